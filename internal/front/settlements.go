package front

import (
	"slices"

	"github.com/siltmq/siltmq/internal/core/queue"
)

// Settler is the part of a *broker.Publisher that takes settlements.
type Settler[S Source] interface {
	Sender
	Settle(from S, outcome queue.Outcome, ids []uint64)
}

// Settlements groups settled deliveries by source and outcome, so that the core
// is called once for each group. The zero value is empty, and one that is used
// again allocates nothing.
type Settlements[S Source] struct {
	groups []group[S]
	// last is the group of the last Add, which most often is that of the next.
	last  *group[S]
	byKey map[groupKey[S]]int
}

type groupKey[S Source] struct {
	source  S
	outcome queue.Outcome
}

type group[S Source] struct {
	key groupKey[S]
	ids []uint64
}

// Add adds one delivery.
func (s *Settlements[S]) Add(source S, id uint64, outcome queue.Outcome) {
	key := groupKey[S]{source: source, outcome: outcome}
	if s.last == nil || s.last.key != key {
		s.last = s.groupOf(key)
	}
	s.last.ids = append(s.last.ids, id)
}

func (s *Settlements[S]) groupOf(key groupKey[S]) *group[S] {
	if i, found := s.byKey[key]; found {
		return &s.groups[i]
	}
	if s.byKey == nil {
		s.byKey = map[groupKey[S]]int{}
	}
	i := len(s.groups)
	s.byKey[key] = i
	// Reslicing finds the space for ids that an earlier batch left there.
	s.groups = slices.Grow(s.groups, 1)[:i+1]
	g := &s.groups[i]
	g.key = key
	g.ids = g.ids[:0]
	return g
}

// MoveTo empties s into p, which must send or commit before the next Add.
func (s *Settlements[S]) MoveTo(p Settler[S]) {
	for i := range s.groups {
		g := &s.groups[i]
		p.Settle(g.key.source, g.key.outcome, g.ids)
		g.key = groupKey[S]{} // It would keep a deleted queue alive.
	}
	s.groups = s.groups[:0]
	s.last = nil
	clear(s.byKey)
}

// Send empties s into p, and has p send. Nobody waits for the outcome, since a
// lost settlement only causes a redelivery.
func (s *Settlements[S]) Send(p Settler[S]) {
	if len(s.groups) > 0 {
		s.MoveTo(p)
		p.Send(ignoreOutcome)
	}
}

func ignoreOutcome([]int, error) {}
