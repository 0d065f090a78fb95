//go:build simulation

package world

import (
	"time"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/base/wire"
)

// somePart returns the name of a part of a disk's operations, and the test for it.
func (a *actor) somePart() (string, func(fakedisk.Op) bool) {
	switch a.random.IntN(5) {
	case 0:
		return "syncs", isSync
	case 1:
		return "writes of definitions", func(op fakedisk.Op) bool { return op.Path == definitionsPath }
	case 2:
		return "operations on messages", func(op fakedisk.Op) bool { return op.Path != definitionsPath }
	}
	return "operations", func(fakedisk.Op) bool { return true }
}

func slowDisk(a *actor) {
	s := a.aim()
	name, part := a.somePart()
	delay := time.Duration(oneOf(a.random, 50, 200, 600)) * time.Millisecond
	a.note("the %s of %s take up to %v", name, s.name, delay)
	s.storage.setFault(diskFault{affects: part, delay: delay})
	p := s.othersServe()
	p.slack = 20 * delay // a slow leader stays, and a confirm may wait behind a checkpoint
	a.sustain(a.faultLength(), s, p)
	s.storage.heal()
}

// hangDisk ends with a thaw, or with the power switch.
func hangDisk(a *actor) {
	s := a.aim()
	name, part := a.somePart()
	a.note("the %s of %s hang", name, s.name)
	s.storage.setFault(diskFault{affects: part, hangs: true})
	a.sustain(a.faultLength(), s, s.othersServe())
	if a.oneIn(4) {
		a.crash(s.node)
		a.restart(s.node)
		return
	}
	a.note("the disk of %s thaws", s.name)
	s.storage.heal()
}

// fillDisk fills one disk, or all. That blocks publishers everywhere, but what was
// confirmed must still be consumed and purged, and definitions must still change.
func fillDisk(a *actor) {
	a.await("all replicas to vote", a.whole)
	a.fork(serviceSubject).publishSome(a.probes, "/", serviceSubject)
	s := a.aim()
	victims := []*node{s.node}
	healthy := a.others(s.node)
	definitionsFull := a.oneIn(2)
	if !definitionsFull {
		healthy = a.members()
		victims = oneOf(a.random, victims, healthy)
	}
	for _, n := range victims {
		room := oneOf(a.random, 0, 0, a.segmentSize(), a.diskLimit())
		a.note("the disk of %s has %d bytes left (for definitions too: %v)", n.name, room, definitionsFull)
		n.storage.disk.SetCapacity(n.storage.disk.Used() + room)
		n.storage.setFault(diskFault{definitionsFull: definitionsFull})
	}
	a.bulky.Store(true)
	a.sustain(a.between(time.Second, 5*time.Second), s, promise{healthy: healthy})
	a.bulky.Store(false)
	if s.wasWhole {
		a.fork(serviceSubject).purgeProbes(oneOf(a.random, healthy...))
	}
	if a.oneIn(3) {
		a.crash(s.node)
		a.restart(s.node)
		a.sleep(4 * time.Second)
	}
	a.note("the disks have room again")
	for _, n := range a.members() {
		n.storage.disk.SetCapacity(1 << 40)
		n.storage.heal()
	}
}

// purgeProbes consumes what is owed of the probes, and purges the rest.
func (a *actor) purgeProbes(n *node) {
	a.within(2*recoveryTime, "consuming and purging through "+n.name, func() bool {
		s := a.connect(n, "/")
		if s == nil {
			return false
		}
		defer s.close()
		a.collectOn(s, a.probes, serviceSubject)
		return s.call(&wire.QueuePurge{Queue: serviceSubject}) == nil && a.probes.isSettled()
	})
}
