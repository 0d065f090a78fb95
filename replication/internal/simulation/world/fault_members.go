//go:build simulation

package world

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

func (a *actor) loseDisk(n *node, forgotten bool) {
	a.locked(func() {
		a.harm.lostDisks = append(a.harm.lostDisks, lostDisk{node: n.name, at: a.now(), forgotten: forgotten})
	})
}

// awaitUnreachable waits until no other node takes n for running, which would refuse its successor.
func (a *actor) awaitUnreachable(n *node) {
	for _, other := range a.others(n) {
		a.await(other.name+" to miss "+n.name, func() error {
			return other.ask(func() error {
				if slices.ContainsFunc(other.broker.Cluster().Nodes(), func(m broker.Node) bool { return m.Name == n.name && m.Running }) {
					return errors.New("it seems to run")
				}
				return nil
			})
		})
	}
}

func (a *actor) bootEmpty(name string) *node {
	a.note("%s starts with an empty disk", name)
	return a.boot(name, image{disk: fakedisk.New(a.random.Uint64()), definitions: meta.NewMemory()}, false)
}

// wipe needs a whole cluster, since a second loss during a rebuild is more than three replicas can bear.
func (a *actor) wipe(n *node) {
	a.crash(n)
	a.loseDisk(n, false)
	a.awaitUnreachable(n)
	a.sleep(3 * time.Second)
	n = a.bootEmpty(n.name)
	if a.oneIn(2) {
		a.sleep(2 * time.Second)
		a.crashSoon(n, 20)
		a.restart(n)
	}
}

func wipeNode(a *actor) {
	a.compareReplicas()
	a.sleep(time.Second)
	a.wipe(a.aim().node)
	a.compareReplicas()
}

// restoreOldCopy does what the manual forbids, in the one case that is safe: nobody needs the node's vote meanwhile.
func restoreOldCopy(a *actor) {
	a.compareReplicas()
	n := a.aim().node
	a.kill(n)
	old := n.remains()
	old.disk = old.disk.Kill() // the next run writes to the original
	n = a.restart(n)
	a.administer("adding a vhost", func(b *broker.Broker) error { return b.Put(meta.VHost{Name: fmt.Sprint("later.", int64(a.now()))}) })
	a.compareReplicas()
	a.crash(n)
	a.loseDisk(n, false)
	time.Sleep(4 * time.Second)
	a.note("%s starts from an old copy", n.name)
	n = a.boot(n.name, old, false)
	time.Sleep(2 * time.Second)
	a.wakeGroups(n)
	a.compareReplicas()
}

// wakeGroups moves the leader of each queue among the nodes but n. A group that sleeps would not notice what n has forgotten.
func (a *actor) wakeGroups(n *node) {
	for _, def := range a.quorumQueues() {
		leader := a.servingNode(a.others(n)[0], def)
		for _, next := range a.holders(def) {
			if next == n || next.name == leader {
				continue
			}
			_ = next.ask(func() error { // a queue that is busy or gone needs no waking
				if q := next.queue(def); q != nil && q.Definition().ID == def.ID {
					return q.Remote().Rearrange(queue.Rearrangement{Lead: next.name})
				}
				return nil
			})
			break
		}
	}
}

// forgetNode removes a node that is down or cut off, and later has an empty one join under its name.
func forgetNode(a *actor) {
	a.compareReplicas()
	n := a.aim().node
	n.forgotten.Store(true)
	stillRuns := a.oneIn(2)
	if stillRuns {
		a.isolate(n)
	} else {
		a.stop(n)
	}
	a.awaitUnreachable(n)
	a.loseDisk(n, true)
	a.await(n.name+" to be forgotten", func() error {
		witness := oneOf(a.random, a.others(n)...)
		a.note("%s is asked to forget %s", witness.name, n.name)
		err := witness.ask(func() error { return witness.broker.Cluster().Forget(n.name) })
		if broker.KindOf(err) == broker.NotFound { // an earlier try succeeded after all
			return nil
		}
		return err
	})
	if stillRuns {
		a.net.Heal() // it stays outnumbered, since the others must refuse it
	}
	time.Sleep(a.between(time.Second, 6*time.Second))
	a.kill(n)
	a.bootEmpty(n.name)
	a.compareReplicas()
}

// moveReplica takes a replica away, which must then be dropped, and adds it again.
func moveReplica(a *actor) {
	a.compareReplicas()
	lasting := slices.DeleteFunc(a.quorumQueues(), func(def meta.Queue) bool {
		return slices.Contains([]string{"deletion", "undo", "expiry", "vhosts", "shards"}, subjectOf(def.Name))
	})
	def := oneOf(a.random, lasting...)
	n := a.leaderFirst(def)[0]
	witness := oneOf(a.random, a.others(n)...)
	rearrange := func(change queue.Rearrangement) {
		a.note("the replicas of %s change: %+v", def.Name, change)
		a.await("the replicas to change", func() error {
			return witness.ask(func() error { return witness.broker.Queue(def.VHost, def.Name).Remote().Rearrange(change) })
		})
	}
	a.consumers.suspended.Store(true)
	a.sleep(time.Second)
	rearrange(queue.Rearrangement{Remove: n.name})
	a.await("the removed replica to be dropped", func() error {
		state, err := n.replicaState(def.ID)
		if err == nil && (state.applied != 0 || state.messages != "") {
			err = fmt.Errorf("%s has %+v", n.name, state)
		}
		return err
	})
	rearrange(queue.Rearrangement{Add: n.name})
	a.compareReplicas()
}

// upgradeEach restarts node after node with all features. Until the last has them, the faults are those that release 0.1 bears.
func upgradeEach(a *actor) {
	for _, i := range a.random.Perm(a.mix.nodes) {
		if a.oneIn(3) {
			a.await("all replicas to vote", a.whole)
			n := a.aim().node
			a.crashSoon(n, 20)
			a.sleep(time.Second)
			a.restart(n)
		}
		a.await("all replicas to vote", a.whole)
		n := a.member(nodeName(i))
		a.stop(n)
		a.note("%s starts with all features", n.name)
		a.boot(n.name, n.remains(), false)
	}
	a.await("all replicas to vote", a.whole)
	time.Sleep(2 * time.Second) // for the features to come into force
}
