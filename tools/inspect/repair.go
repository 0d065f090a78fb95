package inspect

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/storage/repair"
)

// repairStep is one line of JSON: the plan, and then what came of it.
type repairStep struct {
	// Status is "healthy", "interrupted", "planned" or "repaired".
	Status string `json:"status"`
	*repairPlan
	originals
}

// originals is where a repair left what it replaced.
type originals struct {
	Messages    string `json:"originals,omitempty"`
	Definitions string `json:"original_definitions,omitempty"`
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
	// Adopted are the new queues for messages that no definition claims.
	Adopted []queueName `json:"adopted,omitempty"`
	// LeavesCluster says that a member is turned into a node that runs alone.
	LeavesCluster bool `json:"leaves_cluster,omitempty"`

	// rewrite is nil if the ledger stays as it is.
	rewrite *repair.Plan
	// redefine says that the definitions are replaced.
	redefine bool
	// lastStored is the highest id of a stored queue.
	lastStored uint64
}

type outlookRow struct {
	queueName
	Kept     int64 `json:"kept"`
	Lost     int64 `json:"lost"`
	Doubtful int64 `json:"maybe_acknowledged"`
}

// Repair says what a damaged store would lose and, given yes or a yes on the
// terminal, replaces it with a fresh one of the surviving messages. Those that
// no definition claims get queues of their own.
func (in *Inspector) Repair(yes bool) error {
	if in.isRabbitMQ() {
		return in.refuseRabbitRepair()
	}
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
	bar.clear()
	if err != nil {
		return fmt.Errorf("the repair stopped, and can be run again: %w", err)
	}
	return in.print(repairStep{Status: "repaired", originals: kept}, func(p *page) {
		p.line("\nRepaired.")
		for _, path := range []string{kept.Messages, kept.Definitions} {
			if path != "" {
				p.line("The old files are in %s; delete that once you are content.", path)
			}
		}
	})
}

// planRepair prints what is to be done and returns what does it, if anything is.
func (in *Inspector) planRepair(bar *progress) (run func(time.Time) (originals, error), err error) {
	if repair.Interrupted(in.data().Messages(), disk.OS) {
		return in.finishRepair, in.print(repairStep{Status: "interrupted"}, func(p *page) {
			p.line("An earlier repair stopped while it moved files into place. Finishing it loses nothing more.")
		})
	}
	v, err := in.checkStopped()
	if err != nil {
		return nil, err
	}
	if v.OK {
		return nil, in.print(repairStep{Status: "healthy"}, func(p *page) { p.line("No faults, so there is nothing to repair.") })
	}
	plan, err := v.planRepair(bar)
	if err != nil {
		return nil, err
	}
	plan.SpaceFree, err = disk.OS.Free(in.Dir)
	if err != nil {
		return nil, err
	}
	err = in.print(repairStep{Status: "planned", repairPlan: plan}, func(p *page) {
		p.faults(&v.verdict)
		p.plan(plan)
	})
	if err == nil && plan.SpaceFree < plan.SpaceNeeded {
		err = fmt.Errorf("nothing was changed: the repair needs %s of free space, and %s has %s", size(plan.SpaceNeeded), in.Dir, size(plan.SpaceFree))
	}
	return func(now time.Time) (originals, error) { return v.runRepair(plan, now) }, err
}

// finishRepair leaves any adoption to another run, which start-up then asks for.
func (in *Inspector) finishRepair(now time.Time) (originals, error) {
	kept, err := repair.Finish(in.data().Messages(), disk.OS, now)
	return originals{Messages: cmp.Or(kept, in.data().Messages()+".damaged-*")}, err
}

// runRepair does the ledger first, since start-up refuses to drop unclaimed
// messages but would let adopted ones expire.
func (v *verifier) runRepair(plan *repairPlan, now time.Time) (kept originals, err error) {
	if plan.rewrite != nil {
		kept.Messages, err = plan.rewrite.Run(now)
	}
	if err == nil && plan.redefine {
		kept.Definitions, err = v.adopt(plan.Adopted, plan.lastStored, now)
	}
	return kept, err
}

func (in *Inspector) confirm() error {
	if !isTerminal(in.In) {
		return errors.New("nothing was changed; add --yes to repair")
	}
	_, _ = fmt.Fprint(in.Err, "\nRepair? [y/N] ")
	answer, _ := bufio.NewReader(in.In).ReadString('\n') // no answer is a no
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer != "y" && answer != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}

func (p *page) plan(plan *repairPlan) {
	table := [][]string{{"QUEUE", "KEPT", "LOST", "MAYBE ACKED"}}
	var total outlookRow
	for _, q := range plan.Queues {
		table = append(table, []string{q.String(), humanize.Comma(q.Kept), humanize.Comma(q.Lost), humanize.Comma(q.Doubtful)})
		total.Kept += q.Kept
		total.Lost += q.Lost
		total.Doubtful += q.Doubtful
	}
	p.table("lrrr", table)
	if plan.rewrite == nil {
		p.line("\nA repair keeps %s, and replaces only the definitions.", counted(total.Kept, "message"))
		p.adoption(plan)
		return
	}
	p.line("\nA repair keeps %s, flagged as redelivered, and loses %s.", counted(total.Kept, "message"), humanize.Comma(total.Lost))
	if plan.Uncounted {
		p.line("More may be lost: no checkpoint says what was written where the damage is.")
	}
	if total.Doubtful > 0 {
		p.line("Up to %s of those kept were acknowledged or purged by records that are gone, and will come again.", humanize.Comma(total.Doubtful))
	}
	p.adoption(plan)
	if plan.Rejoins {
		p.line("This node is a cluster member, and rejoins under a new id when it next starts. That needs a majority of the cluster without it.")
	}
	if n := int64(len(plan.Dropped)); n > 0 {
		p.line("Its replicas of the cluster's %s are dropped, and fetched again from the other nodes.", counted(n, "quorum queue"))
		p.line("A quorum queue that has no majority without this node does not come back; \"siltmq inspect dump\" can save its messages first.")
	}
	p.line("It needs %s of free space (there is %s), and keeps the old files.", size(plan.SpaceNeeded), size(plan.SpaceFree))
}
