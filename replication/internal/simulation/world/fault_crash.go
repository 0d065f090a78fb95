//go:build simulation

package world

import (
	"time"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

func (a *actor) kill(n *node) {
	a.note("%s is killed", n.name)
	n.die((*fakedisk.Disk).Kill)
}

// crash cuts the power of the nodes at one moment.
func (a *actor) crash(nodes ...*node) {
	for _, n := range nodes {
		a.note("%s loses power", n.name)
		n.die((*fakedisk.Disk).PowerLoss)
	}
}

// crashSoon cuts the power in the middle of one of the node's next disk operations.
func (a *actor) crashSoon(n *node, operations int64) {
	n.storage.opsUntilPowerLoss.Store(1 + a.random.Int64N(operations))
	select {
	case <-n.died:
	case <-time.After(time.Second):
		a.crash(n)
	}
}

// stop is a clean stop, which must leave all on disk.
func (a *actor) stop(n *node) {
	a.note("%s is told to stop", n.name)
	n.stopping.Store(true)
	n.cancel()
	select {
	case <-n.ended:
	case <-time.After(patience):
		a.fail("%s did not stop within %v", n.name, patience)
	}
	n.die((*fakedisk.Disk).PowerLoss)
}

func (a *actor) restart(n *node) *node {
	a.note("%s starts", n.name)
	return a.boot(n.name, n.remains(), n.withholds)
}

func killNode(a *actor) {
	s := a.aim()
	a.kill(s.node)
	a.sustain(a.between(0, 7*time.Second), s, promise{healthy: a.others(s.node), confirmTime: failoverTime})
	a.restart(s.node)
}

// cutPower does so again and again, or else once and in silence, as when the machine itself goes.
func cutPower(a *actor) {
	if a.oneIn(2) {
		s := a.aim()
		a.isolate(s.node)
		a.crashSoon(s.node, 5)
		a.sustain(a.faultLength(), s, s.othersServe())
		a.heal()
		a.restart(s.node)
		return
	}
	for range 3 {
		n := a.aim().node
		a.crashSoon(n, 20)
		a.sleep(time.Second)
		a.restart(n)
		a.sleep(time.Second)
	}
}

// killThenCutPower finds out whether a start trusts what the last run never synced.
func killThenCutPower(a *actor) {
	n := a.aim().node
	a.kill(n)
	n = a.restart(n)
	a.crashSoon(n, 20)
	a.restart(n)
}

func crashMajority(a *actor) {
	survivor := a.aim().node
	victims := a.majorityWithout(survivor)
	a.crash(victims...)
	if len(victims) == a.mix.nodes-1 {
		survivor.minoritySince.Store(int64(a.now()))
	}
	time.Sleep(a.faultLength())
	survivor.minoritySince.Store(0)
	for _, n := range victims {
		a.restart(n)
		a.sleep(time.Second)
	}
}

func crashAll(a *actor) {
	a.aim()
	nodes := a.members()
	a.crash(nodes...)
	for _, i := range a.random.Perm(len(nodes)) {
		a.restart(nodes[i])
		a.sleep(2 * time.Second)
	}
}

func restartEach(a *actor) {
	for _, n := range a.members() {
		a.stop(n)
		a.restart(n)
		a.sleep(2 * time.Second)
	}
}

// leaveBehind keeps a node away until it needs snapshots, and then cuts those short.
func leaveBehind(a *actor) {
	a.await("all replicas to vote", a.whole)
	n := a.aim().node
	a.crash(n)
	a.bulky.Store(true)
	a.sleep(2 * time.Second)
	a.consumers.suspended.Store(true)
	time.Sleep(4 * time.Second)
	a.bulky.Store(false)
	// A group that sleeps forgets its log.
	a.producers.suspended.Store(true)
	time.Sleep(time.Second)
	a.producers.suspended.Store(false)
	a.consumers.suspended.Store(a.oneIn(2))
	for range 2 {
		n = a.restart(n)
		// The count goes below zero from the start, so this waits until the node has opened its store.
		const operationsToOpen = 30
		limit := time.Now().Add(3 * time.Second)
		for n.storage.opsUntilPowerLoss.Load() > -operationsToOpen && time.Now().Before(limit) {
			time.Sleep(time.Millisecond)
		}
		a.crashSoon(n, 30)
	}
	a.restart(n)
	a.consumers.suspended.Store(false)
	a.compareReplicas()
}
