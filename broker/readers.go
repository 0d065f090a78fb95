package broker

import (
	"sync"
	"sync/atomic"
)

// Publishers route from tables that do not change under them, with no lock and
// no counter that all of them share, and a change of definitions does not stop them.
//
// What routing reads exists twice: each vhost's names, and each exchange's bindings
// and alternate. The primary copy is the one that Broker.mu guards, and the only one
// that the rest of the package knows. The standby copy is for publishers alone.
// A change is made to both in turn, so it costs twice its own size whatever the
// size of the tables. This is the left-right technique of Ramalhete and Correia.
//
// # Invariants
//
//  1. A copy is not written while a publisher has a pass for it.
//  2. Between two changes the copies are equal, and passes are for the primary.
//  3. When a change returns, no publisher routes by what was there before. So a
//     deleted queue may be ended, and the change answered, as if under one lock.
//  4. Two passes of the same version show the same tables.
//
// # Steps of a change
//
//  1. Send new publishers to the standby, and wait for those on the primary.
//  2. Under Broker.mu, change the primary and send new publishers back to it.
//  3. Wait for those on the standby, and change that.
//
// Some things that publishers read exist once: permissions, and the state of a stage.
// They change rarely, and must do so together with the names. Step 1 of such a
// change sends publishers to Broker.mu instead, where they wait for step 2.
//
// For example, A is routing a batch when a binding is added. The update waits for A,
// while B routes by the standby. It adds the binding to the primary, where A's next
// batch finds it. It waits for B, adds the binding to the standby, and answers.

// side names a copy of the tables.
type side uint8

const (
	primary side = iota
	standby
	// locked is the primary, under Broker.mu.
	locked

	sideBits = 2
)

// readerStripes is how many publishers can route before two share a cache line.
const readerStripes = 64

// readers knows which publishers are reading which copy.
type readers struct {
	// version has the side that new passes are for, below a count of its own changes.
	version atomic.Uint64
	// left wakes a change that waits for a stripe to empty.
	left chan struct{}
	// lastStripe deals the stripes out to publishers in turn.
	lastStripe atomic.Uint32
	stripes    [readerStripes]readerStripe
}

// readerStripe counts the passes of some publishers, by side.
type readerStripe struct {
	_      [112]byte // keeps the counts off their neighbours' cache lines
	passes [2]atomic.Int64
}

// pass is the right to read one copy until leave.
type pass struct {
	side    side
	version uint64
	// count is nil if the pass holds the read lock instead.
	count *atomic.Int64
}

func sideOf(version uint64) side { return side(version & (1<<sideBits - 1)) }

func (r *readers) nextStripe() *readerStripe {
	return &r.stripes[r.lastStripe.Add(1)%readerStripes]
}

// enter counts the pass first and checks the version second, while a change sets
// the version first and checks the counts second. So one of them sees the other.
func (r *readers) enter(stripe *readerStripe, mu *sync.RWMutex) pass {
	for {
		version := r.version.Load()
		s := sideOf(version)
		if s == locked {
			mu.RLock()
			return pass{side: primary, version: r.version.Load()}
		}
		p := pass{side: s, version: version, count: &stripe.passes[s]}
		p.count.Add(1)
		if r.version.Load() == version {
			return p
		}
		r.leave(p, mu)
	}
}

func (r *readers) leave(p pass, mu *sync.RWMutex) {
	if p.count == nil {
		mu.RUnlock()
		return
	}
	wasLast := p.count.Add(-1) == 0
	if wasLast && r.version.Load() != p.version {
		select {
		case r.left <- struct{}{}:
		default:
		}
	}
}

// change calls edit for the primary, under mu, and then for the standby. Publishers
// are sent to detour meanwhile, which is standby or locked. Calls must not overlap.
func (r *readers) change(mu *sync.RWMutex, detour side, edit func(side)) {
	r.sendTo(detour)
	r.awaitNone(primary)

	mu.Lock()
	edit(primary)
	r.sendTo(primary)
	mu.Unlock()

	r.awaitNone(standby)
	edit(standby)
}

func (r *readers) sendTo(s side) {
	changes := r.version.Load()>>sideBits + 1
	r.version.Store(changes<<sideBits | uint64(s))
}

func (r *readers) awaitNone(s side) {
	for i := range r.stripes {
		for r.stripes[i].passes[s].Load() != 0 {
			<-r.left
		}
	}
}
