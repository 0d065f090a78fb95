package clusterbackup

import (
	"context"
	"slices"
	"strings"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/backupset"
)

// Plan says which members can be copied now, and what a backup would lack without the others.
func (s *Service) Plan(ctx context.Context) backupset.Plan { return s.plan(ctx, nil) }

// plan counts the members in leftOut as missing, even if they answer.
func (s *Service) plan(ctx context.Context, leftOut []string) backupset.Plan {
	plan := backupset.Plan{Cluster: s.config.Cluster.ID()}
	names := map[uint64]string{}
	for _, a := range s.survey(ctx) {
		m := backupset.Member{Name: a.Name, Missing: whyMissing(&a)}
		if m.Missing == "" && slices.Contains(leftOut, a.Name) {
			m.Missing = "was left out"
		}
		plan.Members = append(plan.Members, m)
		names[a.ID] = a.Name
	}
	if plan.MissingNames() != "" {
		s.noteLacks(&plan, names)
	}
	return plan
}

func whyMissing(a *answer) string {
	switch {
	case a.err == nil:
		return ""
	case !a.Running:
		return "is not reachable"
	case strings.HasPrefix(a.Release, "0.1."):
		return "runs release " + a.Release + ", which cannot take part"
	}
	return "does not answer (" + a.err.Error() + ")"
}

// noteLacks lists, under each missing member, the durable queues that need it.
func (s *Service) noteLacks(plan *backupset.Plan, names map[uint64]string) {
	var queues []meta.Queue
	s.config.Broker.View(func(state *meta.State) {
		for v := range state.VHosts() {
			queues = slices.AppendSeq(queues, state.StoredQueues(v.Name))
		}
	})
	for i := range queues {
		def := &queues[i]
		holders := s.holdersOf(def, names)
		var missing []*backupset.Member
		for j := range plan.Members {
			if m := &plan.Members[j]; m.Missing != "" && slices.Contains(holders, m.Name) {
				missing = append(missing, m)
			}
		}
		hasMajority := 2*len(missing) < len(holders)
		if hasMajority || !def.Durable {
			continue
		}
		name := def.Name
		if def.Deletion != nil { // another queue may have its name by now
			name += " (deleted)"
		}
		for _, m := range missing {
			m.Lacks = append(m.Lacks, backupset.Lack{VHost: def.VHost, Name: name, Type: def.Type})
		}
	}
}

// holdersOf names a classic queue's node, or a quorum queue's voters.
func (s *Service) holdersOf(def *meta.Queue, names map[uint64]string) (holders []string) {
	if def.Type != broker.QuorumType {
		return []string{s.config.Cluster.HomeOf(def)}
	}
	if q := s.config.Broker.Queue(def.VHost, def.Name); def.Deletion == nil && q != nil && q.Remote() != nil {
		for _, replica := range q.Remote().Placement().Replicas {
			if replica.Voter {
				holders = append(holders, replica.Node)
			}
		}
	}
	if holders != nil {
		return holders
	}
	for _, id := range def.Members { // this run has heard from no leader
		holders = append(holders, names[id])
	}
	return holders
}
