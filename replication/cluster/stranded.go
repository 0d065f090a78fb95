package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/loss"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// strandedQueue is a quorum queue without a majority.
type strandedQueue struct {
	loss.QuorumQueue
	id uint64
	// seat is the replica that it would go on from (see multiraft.Group.Reseat). If
	// none survives, it names only the node on which the queue starts empty.
	seat replica
}

// stranded returns those of queues that have no majority, or of which no member that answered knows anything.
func (s *census) stranded(queues []meta.Queue) (stranded []strandedQueue) {
	nodes := s.answered()
	for _, def := range queues {
		if s.hasMajority(def.ID) {
			continue
		}
		q := strandedQueue{id: def.ID}
		q.Queue = loss.Queue{VHost: def.VHost, Name: def.Name}
		if len(s.silent) > 0 {
			q.Outcome = loss.Waits
			stranded = append(stranded, q)
			continue
		}
		// Every node must make the same choice, or two commands at once would start two histories.
		q.seat = replica{node: nodes[def.ID%uint64(len(nodes))]}
		if replicas := s.replicas(def.ID); len(replicas) > 0 {
			q.seat = replicas[0]
		}
		q.Node = s.roster.byID(q.seat.node).Name
		q.Messages = s.answers[q.seat.node].Ready[def.ID] + q.seat.Unapplied
		q.Outcome = loss.Continues
		if q.seat.Last == 0 && q.Messages == 0 {
			q.Outcome = loss.Empty
		}
		stranded = append(stranded, q)
	}
	return stranded
}

// queuesOfType returns the definitions of all queues of a type, sorted by vhost and name.
func (c *Cluster) queuesOfType(typ string) (queues []meta.Queue) {
	c.config.Definitions.View(func(s *meta.State) {
		for v := range s.VHosts() {
			for def := range s.StoredQueues(v.Name) {
				if def.Type == typ {
					queues = append(queues, def)
				}
			}
		}
	})
	slices.SortFunc(queues, func(a, b meta.Queue) int { return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name)) })
	return queues
}

// findStranded judges the quorum queues by a census of r. It needs the
// definitions to have a majority, since every member must first know these queues.
func (c *Cluster) findStranded(ctx context.Context, r *roster) (*census, []strandedQueue) {
	queues := c.queuesOfType(broker.QuorumType)
	s := c.takeCensus(ctx, r, c.config.Definitions.Applied())
	// A queue that was deleted meanwhile has no replica, and has lost nothing.
	var latest uint64
	for _, answer := range s.answers {
		latest = max(latest, answer.Applied)
	}
	_, _ = c.awaitApplied(ctx, latest) // at worst such a queue is named
	remaining := map[uint64]bool{}
	for _, def := range c.queuesOfType(broker.QuorumType) {
		remaining[def.ID] = true
	}
	return s, s.stranded(slices.DeleteFunc(queues, func(def meta.Queue) bool { return !remaining[def.ID] }))
}

// reviveQueues reseats the quorum queues that have no majority among the
// members. If one of those does not answer, it only names the queues.
func (c *Cluster) reviveQueues() (revived []loss.QuorumQueue, err error) {
	// A census is not taken at one instant, so a queue whose replicas are moving
	// can seem stranded in one. A stranded queue looks the same in the next.
	_, first := c.findStranded(c.life, c.roster.Load())
	suspects := map[uint64]bool{}
	for _, q := range first {
		suspects[q.id] = true
	}
	s, stranded := c.findStranded(c.life, c.roster.Load())
	if err := c.life.Err(); err != nil {
		return nil, err
	}
	revived = []loss.QuorumQueue{}
	for _, q := range stranded {
		if !suspects[q.id] {
			continue
		}
		if q.Outcome != loss.Waits {
			if err := c.revive(s, q); err != nil {
				return nil, fmt.Errorf("quorum queue %s was not revived: %w", q.Queue, err)
			}
		}
		revived = append(revived, q.QuorumQueue)
	}
	return revived, nil
}

// revive reseats one queue, after discarding the replicas that could not follow it.
func (c *Cluster) revive(s *census, q strandedQueue) error {
	replicas := s.replicas(q.id)
	order := &reseatOrder{Group: q.id, Seam: seamAt(q.seat, replicas)}
	// The lost replicas may have been past a seam that no surviving one has reached.
	for _, answer := range s.answers {
		order.HighestTerm = max(order.HighestTerm, answer.Terms[q.id])
	}
	for _, other := range replicas {
		if other.node == q.seat.node {
			continue
		}
		if slices.Contains(q.seat.Members, other.node) {
			order.Learners = append(order.Learners, other.node)
		}
		// A snapshot sends only what a replica lacks, so it would keep a message of another history.
		if !other.Precedes(&q.seat.Position) {
			m := s.roster.byID(other.node)
			discard := &discardOrder{Group: q.id, Last: other.Last, LastTerm: other.LastTerm}
			if _, err := c.requestRecovery(c.life, m, recoveryRequest{Discard: discard}); err != nil {
				return fmt.Errorf("node '%s': %w", m.Name, err)
			}
		}
	}
	if _, err := c.requestRecovery(c.life, s.roster.byID(q.seat.node), recoveryRequest{Reseat: order}); err != nil {
		return fmt.Errorf("node '%s': %w", q.Node, err)
	}
	// Logged at once, since an interrupted command reports nothing.
	c.log.Warn("revived a quorum queue that had lost its majority; it may lack confirmed messages",
		"vhost", q.VHost, "queue", q.Name, "outcome", q.Outcome, "node", q.Node, "messages", q.Messages)
	return nil
}
