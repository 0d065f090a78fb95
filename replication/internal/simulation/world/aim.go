//go:build simulation

package world

import (
	"time"

	"github.com/siltmq/siltmq/internal/core/meta"
)

// A target is the node on which a fault is to begin at once.
type target struct {
	*node
	// wasWhole says that nothing else was wrong, so that the other nodes are a healthy majority.
	wasWhole bool
}

// aim favours the nodes that lead something, and the moments when an operation begins.
func (a *actor) aim() target {
	s := target{node: a.anyNode(), wasWhole: a.whole() == nil}
	for _, n := range a.members() {
		s.wasWhole = s.wasWhole && !n.withholds
	}
	var name string
	switch a.random.IntN(6) {
	case 0:
		a.locked(func() { name = a.definitionsLeader })
	case 1:
		name = a.servingNode(s.node, a.queues()[0]) // the probes' queue
	case 2, 3:
		name = a.servingNode(s.node, oneOf(a.random, a.queues()...))
	case 4:
		select {
		case n := <-a.operations:
			name = n.name
			a.sleep(4*a.mix.networkDelay + 2*a.mix.syncDelay)
		case <-time.After(2 * time.Second):
		}
	}
	if n := a.member(name); n != nil {
		s.node = n
	}
	a.locked(func() {
		for _, watcher := range a.faultWatchers {
			watcher <- s.node
		}
		a.faultWatchers = nil
	})
	return s
}

// awaitFault times an operation to follow a fault, as announce times a fault to follow an
// operation. It waits a random time up to limit, but ends just after a fault has
// begun. It returns a node to use, which is then often the target.
func (a *actor) awaitFault(limit time.Duration) *node {
	struck := make(chan *node, 1)
	a.locked(func() { a.faultWatchers = append(a.faultWatchers, struck) })
	select {
	case n := <-struck:
		a.sleep(500 * time.Millisecond)
		return oneOf(a.random, n, a.anyNode(), a.anyNode())
	case <-time.After(a.between(0, limit)):
		return a.anyNode()
	}
}

// servingNode returns the name of a queue's home or leader as a witness knows it, or none.
func (w *world) servingNode(witness *node, def meta.Queue) string {
	if def.Home != "" {
		return def.Home
	}
	leader, _ := inspect(witness, time.After(time.Millisecond), func() (string, error) { return witness.placement(def).Leader, nil })
	return leader
}

// aimAtPair returns a target and another node, which often leads something too.
func (a *actor) aimAtPair() (target, *node) {
	s := a.aim()
	var leader string
	a.locked(func() { leader = a.definitionsLeader })
	if n := a.member(leader); n != nil && n != s.node && a.oneIn(2) {
		return s, n
	}
	return s, oneOf(a.random, a.others(s.node)...)
}

// majorityWithout returns a majority, or on occasion all, of the nodes but n.
func (a *actor) majorityWithout(n *node) []*node {
	others := a.others(n)
	a.random.Shuffle(len(others), func(i, j int) {
		others[i], others[j] = others[j], others[i]
	})
	if a.oneIn(2) {
		return others
	}
	return others[:a.mix.nodes/2+1]
}

// faultLength is mostly about the broker's time-outs of 3 and 5 s, and at times past that of 10 s.
func (a *actor) faultLength() time.Duration {
	return a.between(500*time.Millisecond, time.Duration(oneOf(a.random, 5, 8, 14))*time.Second)
}

// othersServe is the promise of all nodes but the struck one.
func (s target) othersServe() promise {
	return promise{healthy: s.others(s.node), confirmTime: recoveryTime}
}
