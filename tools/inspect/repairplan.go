package inspect

import (
	"os"
	"slices"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/core/claims"
	"github.com/siltmq/siltmq/internal/storage/repair"
)

// planRepair decides what becomes of each queue, given the faults that were found.
//
// A member with peers and its own definitions rejoins: its cluster has the
// replicas, and the definitions that claim its other queues. Any other node
// adopts what is unclaimed, and for that it runs alone.
func (v *verifier) planRepair(bar *progress) (*repairPlan, error) {
	plan, err := v.planQueues(bar, v.names.HasPeers())
	if err != nil {
		return nil, err
	}
	// Only a ledger that opens tells which unclaimed queues are replicas, which must not rejoin.
	if plan.Rejoins && !v.Opens && slices.ContainsFunc(plan.Queues, func(q outlookRow) bool { return q.Unclaimed }) {
		return v.planQueues(bar, false)
	}
	return plan, nil
}

func (v *verifier) planQueues(bar *progress, rejoins bool) (*repairPlan, error) {
	plan := &repairPlan{FaultCount: v.FaultCount, Faults: v.Faults, Queues: []outlookRow{}, Rejoins: rejoins}
	if rejoins {
		plan.Dropped = v.replicas()
	}
	outlooks, err := v.outlooks(bar, plan)
	if err != nil {
		return nil, err
	}
	for id, outlook := range outlooks {
		name := v.names.queue(id)
		unclaimed := v.names.Fate(id) != claims.Claimed
		if unclaimed && outlook.Kept == 0 { // its id may come from a damaged record
			continue
		}
		if unclaimed && !rejoins {
			name = queueName{ID: id, VHost: claims.VHost, Name: v.names.AdoptedName(id)}
			plan.Adopted = append(plan.Adopted, name)
		}
		plan.lastStored = max(plan.lastStored, id)
		plan.Queues = append(plan.Queues, outlookRow{
			queueName: name,
			Kept:      outlook.Kept,
			Lost:      outlook.Lost,
			Doubtful:  outlook.Doubtful,
		})
	}
	for _, stored := range v.stored {
		plan.lastStored = max(plan.lastStored, stored.ID)
	}
	slices.SortFunc(plan.Queues, func(a, b outlookRow) int { return compareNames(a.queueName, b.queueName) })
	slices.SortFunc(plan.Adopted, compareNames)

	definitionsAreUnfit := len(plan.Adopted) > 0 || v.definitionFaults > 0 || v.names.Standing != claims.Current
	plan.redefine = !rejoins && definitionsAreUnfit
	_, notMember := os.Stat(v.data().Membership())
	plan.LeavesCluster = plan.redefine && notMember == nil
	return plan, nil
}

// replicas lists the quorum queues, unclaimed ones included.
func (v *verifier) replicas() (queues []queueName) {
	for _, q := range v.names.queues {
		if q.kind == broker.QuorumType {
			queues = append(queues, q)
		}
	}
	for _, stored := range slices.Concat(v.found.Orphaned, v.found.Unsure) {
		if stored.Replicated {
			queues = append(queues, v.names.queue(stored.ID))
		}
	}
	slices.SortFunc(queues, compareNames)
	return queues
}

// outlooks returns what is kept of each queue, and plans the ledger's rewrite if it needs one.
func (v *verifier) outlooks(bar *progress, plan *repairPlan) (map[uint64]*repair.Outlook, error) {
	dropped := map[uint64]bool{definitionsID: true}
	for _, q := range plan.Dropped {
		dropped[q.ID] = true
	}
	keeps := func(id uint64) bool { return !dropped[id] && v.names.Fate(id) != claims.Deleted }
	if !plan.Rejoins && !v.mustRewrite() {
		outlooks := map[uint64]*repair.Outlook{}
		for _, stored := range v.stored {
			if keeps(stored.ID) {
				outlooks[stored.ID] = &repair.Outlook{Kept: stored.Messages}
			}
		}
		return outlooks, nil
	}
	options := repair.Options{
		FS:       disk.OS,
		Progress: bar.start,
		Defined:  keeps,
		// An adopted queue has no dead-letter exchange, and its messages may be delayed ones that are due.
		Ageless: func(id uint64) bool { return !plan.Rejoins && v.names.Fate(id) != claims.Claimed },
	}
	if v.names.Own() {
		options.AwaitsEpoch = broker.TakingShards(v.names.state)
	}
	rewrite, err := repair.NewPlan(v.data().Messages(), options)
	bar.clear()
	if err != nil {
		return nil, err
	}
	plan.rewrite = rewrite
	plan.Uncounted = rewrite.Uncounted
	plan.SpaceNeeded = rewrite.Space
	return rewrite.Queues, nil
}
