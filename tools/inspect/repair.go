package inspect

import (
	"bufio"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/meta"
	"github.com/siltmq/siltmq/internal/disk"
	"github.com/siltmq/siltmq/internal/ledger"
)

// repairStep is one line of JSON: the plan, and then what came of it.
type repairStep struct {
	// Status is "healthy", "interrupted", "planned" or "repaired".
	Status string `json:"status"`
	*repairPlan
	Originals string `json:"originals,omitempty"`
}

type repairPlan struct {
	FaultCount  int64        `json:"fault_count"`
	Faults      []fault      `json:"faults"`
	Queues      []outlookRow `json:"queues"`
	Uncounted   bool         `json:"more_may_be_lost"`
	SpaceNeeded int64        `json:"space_needed"`
	SpaceFree   int64        `json:"space_free"`
	// Rejoins says that the node has peers, which refill the Dropped replicas.
	Rejoins bool        `json:"rejoins_cluster"`
	Dropped []queueName `json:"dropped_replicas,omitempty"`
}

type outlookRow struct {
	queueName
	Kept     int64 `json:"kept"`
	Lost     int64 `json:"lost"`
	Doubtful int64 `json:"maybe_acknowledged"`
}

// Repair says what a damaged store would lose and, given yes or a yes on the
// terminal, replaces it with a fresh one of the surviving messages.
func (in *Inspector) Repair(yes bool) error {
	unlock, err := in.exclude("repair", true)
	if err != nil {
		return err
	}
	defer unlock()
	bar := in.progress()
	defer bar.clear()
	run, err := in.planRepair(bar)
	if err != nil || run == nil {
		return err
	}
	if !yes {
		if err := in.confirm(); err != nil {
			return err
		}
	}
	kept, err := run(time.Now())
	if bar.clear(); err != nil {
		return fmt.Errorf("the repair stopped, and can be run again: %w", err)
	}
	return in.print(repairStep{Status: "repaired", Originals: kept}, func(p *page) {
		if kept == "" {
			kept = in.data().Messages() + ".damaged-*"
		}
		p.line("\nRepaired. The old files are in %s; delete that once you are content.", kept)
	})
}

// planRepair prints what is to be done and returns what does it, if anything is.
func (in *Inspector) planRepair(bar *progress) (run func(time.Time) (string, error), err error) {
	dir := in.data().Messages()
	if ledger.RepairInterrupted(dir, disk.OS) {
		run = func(now time.Time) (string, error) { return ledger.FinishRepair(dir, disk.OS, now) }
		return run, in.print(repairStep{Status: "interrupted"}, func(p *page) {
			p.line("An earlier repair stopped while it moved files into place. Finishing it loses nothing more.")
		})
	}
	names, err := readCatalog(in.data())
	if errors.Is(err, meta.ErrNewerFormat) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("repair must know which queues exist, so restore the definitions from a backup first: %w", err)
	}
	v := in.verifier(names)
	if err := v.run(); err != nil {
		return nil, err
	}
	if v.OK {
		return nil, in.print(repairStep{Status: "healthy"}, func(p *page) { p.line("No faults, so there is nothing to repair.") })
	}
	rejoins, err := hasPeers(in.data())
	if err != nil {
		return nil, err
	}
	dropped := func(q queueName) bool { return rejoins && q.kind == broker.QuorumType }
	definitions, err := meta.ReadLocal(in.data().Definitions())
	if err != nil {
		return nil, err
	}
	repair, err := ledger.PlanRepair(dir, ledger.RepairOptions{
		FS: disk.OS, Progress: bar.start, Taking: broker.TakingShards(definitions),
		Defined: func(id uint64) bool {
			q, ok := names[id]
			return ok && !dropped(q)
		},
	})
	if bar.clear(); err != nil {
		return nil, err
	}
	plan := &repairPlan{FaultCount: v.FaultCount, Faults: v.Faults, Queues: []outlookRow{}, Uncounted: repair.Uncounted, SpaceNeeded: repair.Space, Rejoins: rejoins}
	for _, q := range names {
		if dropped(q) {
			plan.Dropped = append(plan.Dropped, q)
		}
	}
	slices.SortFunc(plan.Dropped, compareNames)
	for id, outlook := range repair.Queues {
		plan.Queues = append(plan.Queues, outlookRow{names.queue(id), outlook.Kept, outlook.Lost, outlook.Doubtful})
	}
	slices.SortFunc(plan.Queues, func(a, b outlookRow) int { return compareNames(a.queueName, b.queueName) })
	if plan.SpaceFree, err = disk.OS.Free(in.Dir); err != nil {
		return nil, err
	}
	err = in.print(repairStep{Status: "planned", repairPlan: plan}, func(p *page) {
		p.faults(&v.verdict)
		p.plan(plan)
	})
	if err == nil && plan.SpaceFree < plan.SpaceNeeded {
		err = fmt.Errorf("nothing was changed: the repair needs %s of free space, and %s has %s", size(plan.SpaceNeeded), in.Dir, size(plan.SpaceFree))
	}
	return repair.Run, err
}

func (in *Inspector) confirm() error {
	if !isTerminal(in.In) {
		return errors.New("nothing was changed; add --yes to repair")
	}
	_, _ = fmt.Fprint(in.Err, "\nRepair? [y/N] ")
	answer, _ := bufio.NewReader(in.In).ReadString('\n') // no answer is a no
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}

func (p *page) plan(plan *repairPlan) {
	table := [][]string{{"QUEUE", "KEPT", "LOST", "MAYBE ACKED"}}
	var total outlookRow
	for _, q := range plan.Queues {
		table = append(table, []string{q.String(), humanize.Comma(q.Kept), humanize.Comma(q.Lost), humanize.Comma(q.Doubtful)})
		total.Kept, total.Lost, total.Doubtful = total.Kept+q.Kept, total.Lost+q.Lost, total.Doubtful+q.Doubtful
	}
	p.table("lrrr", table)
	p.line("\nA repair keeps %s, flagged as redelivered, and loses %s.", counted(total.Kept, "message"), humanize.Comma(total.Lost))
	if plan.Uncounted {
		p.line("More may be lost: no checkpoint says what was written where the damage is.")
	}
	if total.Doubtful > 0 {
		p.line("Up to %s of those kept were acknowledged or purged by records that are gone, and will come again.", humanize.Comma(total.Doubtful))
	}
	if plan.Rejoins {
		p.line("This node is a cluster member, and rejoins under a new id when it next starts. That needs a majority of the cluster without it.")
	}
	if n := int64(len(plan.Dropped)); n > 0 {
		p.line("Its replicas of the cluster's %s are dropped, and fetched again from the other nodes.", counted(n, "quorum queue"))
		p.line("A quorum queue that has no majority without this node does not come back; \"siltmq inspect dump\" can save its messages first.")
	}
	p.line("It needs %s of free space (there is %s), and keeps the old files.", size(plan.SpaceNeeded), size(plan.SpaceFree))
}
