package quorum

import (
	"cmp"
	"slices"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// defaultSize is how many replicas a queue has when there are enough nodes.
const defaultSize = 3

// sizeOf returns how many replicas a queue is to start with.
func sizeOf(def *meta.Queue) int {
	size, _ := wire.Int(def.Arguments["x-quorum-initial-group-size"])
	return cmp.Or(int(size), defaultSize)
}

// count adds n to the load of the nodes that a queue was first placed on. It needs mu.
func (t *Type) count(def meta.Queue, n int) {
	for i, id := range def.Members {
		t.replicas[id] += n
		if i == 0 {
			t.leaders[id] += n
		}
	}
}

// Place implements queue.Placer. The leader is on this node, unless the queue
// asks for the one with the fewest.
func (t *Type) Place(def *meta.Queue) {
	nodes := t.config.Nodes()
	t.mu.Lock()
	defer t.mu.Unlock()
	// Queues that are defined together are not counted yet, so ties go round.
	t.rotation++
	first := t.rotation % len(nodes)
	nodes = slices.Concat(nodes[first:], nodes[:first])
	locator, _ := def.Arguments["x-queue-leader-locator"].(string)
	leader := slices.MinFunc(nodes, func(a, b Node) int {
		if locator == "" || locator == "client-local" {
			return cmp.Or(t.compareFitness(a, b), compareBools(b.ID == t.config.Self, a.ID == t.config.Self))
		}
		return cmp.Or(t.compareFitness(a, b), cmp.Compare(t.leaders[a.ID], t.leaders[b.ID]))
	})
	def.Members = t.fill([]uint64{leader.ID}, sizeOf(def), nodes)
}

// compareBools puts false before true.
func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// fit reports whether a node may be given replicas and leaders.
func (t *Type) fit(n Node) bool { return !n.Drained && t.config.Engine.Live(n.ID) }

func (t *Type) compareFitness(a, b Node) int { return compareBools(t.fit(b), t.fit(a)) }

// fill adds the nodes with the fewest replicas until there are size. It needs mu.
func (t *Type) fill(members []uint64, size int, nodes []Node) []uint64 {
	slices.SortStableFunc(nodes, func(a, b Node) int {
		return cmp.Or(t.compareFitness(a, b), cmp.Compare(t.replicas[a.ID], t.replicas[b.ID]))
	})
	for _, n := range nodes {
		if len(members) < size && !slices.Contains(members, n.ID) {
			members = append(members, n.ID)
		}
	}
	return members
}

// Place implements multiraft.Machine. It drops the replicas of forgotten nodes,
// and makes up the number from the nodes that are fit.
func (r *replicated) Place(current []uint64, size int) []uint64 {
	t := r.typ
	lastID := t.config.LastNodeID() // first, so that nodes is at least as recent
	nodes := t.config.Nodes()
	// Ids rise, so a greater one is of a node that this one has yet to hear of.
	kept := slices.DeleteFunc(slices.Clone(current), func(id uint64) bool {
		return id <= lastID && !slices.ContainsFunc(nodes, func(n Node) bool { return n.ID == id })
	})
	if len(kept) >= size {
		return kept
	}
	nodes = slices.DeleteFunc(nodes, func(n Node) bool { return !t.fit(n) })
	// Ties go a different way for each queue.
	first := int(r.def.ID % uint64(max(len(nodes), 1)))
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.fill(kept, size, slices.Concat(nodes[first:], nodes[:first]))
}
