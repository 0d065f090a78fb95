package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/loss"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/replication/internal/feature"
	"github.com/siltmq/siltmq/replication/multiraft"
)

// census is what the members of a roster have said of their replicas.
type census struct {
	roster *roster
	// Each member is in answers or in silent.
	answers map[uint64]*inventory
	silent  map[uint64]silence
}

// silence is why a member gave no inventory.
type silence struct {
	reason string
	// running says that it is there, and could not answer. old says that its release is why.
	running, old bool
}

// takeCensus asks all members of r at once. Each first applies the definitions up to an index, which may be zero.
func (c *Cluster) takeCensus(ctx context.Context, r *roster, applied uint64) *census {
	s := &census{roster: r, answers: map[uint64]*inventory{}, silent: map[uint64]silence{}}
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, m := range r.Members {
		calls.Go(func() {
			answer, why := c.askInventory(ctx, m, applied)
			mu.Lock()
			defer mu.Unlock()
			if answer == nil {
				s.silent[m.ID] = why
				return
			}
			s.answers[m.ID] = answer
		})
	}
	calls.Wait()
	return s
}

func (c *Cluster) askInventory(ctx context.Context, m member, applied uint64) (*inventory, silence) {
	if m.ID != c.Self() {
		peer, err := c.greet(ctx, m)
		switch {
		case err != nil:
			// One that has dropped this node is running, and no reason to drop it in turn.
			return nil, silence{reason: err.Error(), running: strings.Contains(err.Error(), droppedPhrase)}
		case peer.ID != m.ID || peer.Cluster != c.identity.Load().Cluster:
			return nil, silence{reason: "another data directory answers at " + c.addressOf(m)}
		case !feature.Set(peer.Features).Has(feature.Recovery):
			return nil, silence{reason: "its release is too old for this, so upgrade it first", running: true, old: true}
		}
	}
	answer, err := c.instruct(ctx, m, recoveryRequest{Inventory: &applied})
	if err == nil && answer.Inventory == nil {
		err = errors.New("its answer is empty")
	}
	if err != nil {
		return nil, silence{reason: err.Error(), running: true}
	}
	return answer.Inventory, silence{}
}

// explain words the silences that match, and is empty if none does.
func (s *census) explain(matches func(silence) bool) string {
	var parts []string
	for _, m := range s.roster.Members {
		if why, silent := s.silent[m.ID]; silent && matches(why) {
			parts = append(parts, fmt.Sprintf("node '%s' cannot be asked: %s", m.Name, why.reason))
		}
	}
	return strings.Join(parts, "; ")
}

// incomplete is nil if every member has answered.
func (s *census) incomplete() error {
	if len(s.silent) == 0 {
		return nil
	}
	return errors.New(s.explain(func(silence) bool { return true }))
}

// answered returns the ids of the members that did, in order.
func (s *census) answered() []uint64 { return slices.Sorted(maps.Keys(s.answers)) }

func (s *census) names() (names []string) {
	for _, id := range s.answered() {
		names = append(names, s.roster.byID(id).Name)
	}
	return names
}

// seenBy names a member that is connected to a node, or is empty.
func (s *census) seenBy(node uint64) string {
	for _, id := range s.answered() {
		if slices.Contains(s.answers[id].Connected, node) {
			return s.roster.byID(id).Name
		}
	}
	return ""
}

// seesSilent reports whether any member is connected to one that could not be reached.
func (s *census) seesSilent() bool {
	for id, why := range s.silent {
		if !why.running && s.seenBy(id) != "" {
			return true
		}
	}
	return false
}

// whileConnected repeats a census for as long as it reports a connection to a
// node that seems gone, since one that has just gone silent keeps those for a while.
func (c *Cluster) whileConnected(ctx context.Context, take func() (connected bool)) {
	const lingering = 5 * time.Second
	deadline := time.Now().Add(lingering)
	for take() && time.Now().Before(deadline) && ctx.Err() == nil {
		if !c.pause(upkeepPeriod) {
			return
		}
	}
}

// replica is one node's of one group.
type replica struct {
	node uint64
	multiraft.Position
	// reach is the last index that it has, in its log or in the state behind that.
	reach uint64
}

// replicas returns a group's, the most advanced first. That is the one that Raft
// would elect, among those that have all that any knows to be committed.
func (s *census) replicas(group uint64) (replicas []replica) {
	var committed uint64
	for _, id := range s.answered() {
		p, has := s.answers[id].Replicas[group]
		if !has {
			continue
		}
		state := p.Commit
		if group == 0 {
			state = max(state, s.answers[id].Applied)
		}
		committed = max(committed, state)
		replicas = append(replicas, replica{node: id, Position: p, reach: max(p.Last, state)})
	}
	slices.SortStableFunc(replicas, func(a, b replica) int {
		return cmp.Or(
			cmp.Compare(min(b.reach, committed), min(a.reach, committed)),
			cmp.Compare(b.LastTerm, a.LastTerm),
			cmp.Compare(b.Last, a.Last),
			compareVotes(b, a),
			cmp.Compare(s.answers[b.node].Ready[group], s.answers[a.node].Ready[group]))
	})
	return replicas
}

func compareVotes(a, b replica) int {
	switch {
	case a.Votes == b.Votes:
		return 0
	case a.Votes:
		return 1
	}
	return -1
}

// hasMajority reports whether the roster's members can run a group, if the
// silent ones come back. A voter that was forgotten or replaced earlier counts
// against that until the group has removed it, which takes a majority too.
func (s *census) hasMajority(group uint64) bool {
	replicas := s.replicas(group)
	if len(replicas) == 0 {
		return false
	}
	for _, voters := range replicas[0].Voters {
		able := 0
		for _, id := range voters {
			_, silent := s.silent[id]
			if silent || s.answers[id] != nil && s.answers[id].Replicas[group].Votes {
				able++
			}
		}
		if able <= len(voters)/2 {
			return false
		}
	}
	return true
}

// strandedQueue is a quorum queue without a majority.
type strandedQueue struct {
	loss.QuorumQueue
	id uint64
	// seat is the replica that it would go on from, which is empty if there is none.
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
		// Whoever chooses must choose the same, so that two commands at once start one history.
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

// queuesOfType returns their definitions, by vhost and name.
func (c *Cluster) queuesOfType(typ string) (queues []meta.Queue) {
	c.config.Definitions.View(func(s *meta.State) {
		for v := range s.VHosts() {
			for def := range s.Queues(v.Name) {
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
	// One that was deleted meanwhile has no replica, and has lost nothing.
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
