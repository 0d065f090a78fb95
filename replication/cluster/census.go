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

	"github.com/siltmq/siltmq/replication/internal/feature"
	"github.com/siltmq/siltmq/replication/multiraft"
)

// A census asks every member of a roster for its inventory: which replicas it has,
// and how far each has got. Forgetting a node and recovering a cluster go by it.
type census struct {
	roster *roster
	// Each member is in answers or in silent.
	answers map[uint64]*inventory
	silent  map[uint64]noAnswer
}

// noAnswer is why a member gave no inventory.
type noAnswer struct {
	reason string
	// running says that the member is up, and could not answer. old says that its release is too old to.
	running, old bool
}

// takeCensus asks all members of r at once. Each first applies the definitions up to an index, which may be zero.
func (c *Cluster) takeCensus(ctx context.Context, r *roster, applied uint64) *census {
	s := &census{roster: r, answers: map[uint64]*inventory{}, silent: map[uint64]noAnswer{}}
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

func (c *Cluster) askInventory(ctx context.Context, m member, applied uint64) (*inventory, noAnswer) {
	if m.ID != c.Self() {
		peer, err := c.greet(ctx, m)
		switch {
		case err != nil:
			// One that has dropped this node is running, and no reason to drop it in turn.
			return nil, noAnswer{reason: err.Error(), running: strings.Contains(err.Error(), droppedPhrase)}
		case peer.ID != m.ID || peer.Cluster != c.identity.Load().Cluster:
			return nil, noAnswer{reason: "another data directory answers at " + c.addressOf(m)}
		case !feature.Set(peer.Features).Has(feature.Recovery):
			return nil, noAnswer{reason: "its release is too old for this, so upgrade it first", running: true, old: true}
		}
	}
	answer, err := c.requestRecovery(ctx, m, recoveryRequest{Inventory: &applied})
	if err == nil && answer.Inventory == nil {
		err = errors.New("its answer is empty")
	}
	if err != nil {
		return nil, noAnswer{reason: err.Error(), running: true}
	}
	return answer.Inventory, noAnswer{}
}

// explain says why the silent members that match gave no answer. It is empty if none matches.
func (s *census) explain(matches func(noAnswer) bool) string {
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
	return errors.New(s.explain(func(noAnswer) bool { return true }))
}

// answered returns the ids of the members that answered, in order.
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

// repeatWhileConnected repeats a census for as long as some member is still connected
// to a node that seems gone. Other nodes take a few seconds to time such a connection
// out, so this waits for them with a pause between tries.
func (c *Cluster) repeatWhileConnected(ctx context.Context, take func() (connected bool)) {
	const lingering = 5 * time.Second
	deadline := time.Now().Add(lingering)
	for take() && time.Now().Before(deadline) && ctx.Err() == nil {
		if !c.pause(tickPeriod) {
			return
		}
	}
}

// replica is how far one node's replica of one Raft group has got.
type replica struct {
	node uint64
	multiraft.Position
	// reach is the last index that it has, either in its log or already applied.
	reach uint64
}

// replicas returns those of a group, the most advanced first. That is the one that Raft
// would elect, among those that have all that any knows to be committed.
func (s *census) replicas(group uint64) (replicas []replica) {
	var committed uint64
	for _, id := range s.answered() {
		p, has := s.answers[id].Replicas[group]
		if !has {
			continue
		}
		state := p.Commit
		if group == definitionsGroup {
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
			votes := s.answers[id] != nil && s.answers[id].Replicas[group].Votes
			if silent || votes {
				able++
			}
		}
		if able <= len(voters)/2 {
			return false
		}
	}
	return true
}
