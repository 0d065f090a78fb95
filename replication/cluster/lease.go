package cluster

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/replication/internal/feature"
)

// A node routes by its own copy of the definitions. Leases make sure that this
// copy has every change that was answered, however the node is cut off.
//
// Each node asks all others for a grant, several times a second. A grant names
// the index that its giver has applied, and counts once the asker has applied
// that too. A node holds a lease while it has grants that count from a
// majority, itself included. No leader is involved, so an election costs no lease.
//
// The asker counts leaseTime from when it asked, and the giver grantTime from
// when it answered. So the holder always stops first, as long as their
// monotonic clocks run at about the same rate. Wall clocks play no part.
//
// A change at index i is answered once, for every other node X, either
//
//   - X is known to have applied i, or
//   - a majority says "I have applied i, and no grant of mine to X is running".
//     Any lease that X gets later has a grant from one of those, and so needs i.
//
// A node that does not reach the index of its last grant gets no other. So one
// that lags or vanishes delays changes for grantTime, once, and not for as long
// as it is away.
//
// For example, of nodes A, B and C, C is cut off just after it has renewed its lease:
//
//	0.0 s  C asks. A and B grant at index 7, so C's lease lasts until 2.5 s.
//	1.0 s  A and B apply change 8. A cannot answer it, since C may still route by 7.
//	2.5 s  C's lease ends, and C blocks its publishers.
//	3.0 s  The grants of A and B end. They are a majority, so A answers change 8.
//	4.0 s  Change 9 is answered at once, since no grant to C is running.
//	9.0 s  C is back. Its new grants name index 9, and count once it has applied that.

const (
	// leaseTime is how long a grant counts for its asker, and grantTime how long it binds its giver.
	leaseTime = 2500 * time.Millisecond
	grantTime = 3 * time.Second
)

// leases is this node's own lease, and what it knows of the others'. It does no
// I/O and reads no clock but the one that it is given.
type leases struct {
	self uint64
	// run is random, and tells this run's requests from an earlier one's.
	run uint64
	// now returns the time since the leases were made. All their times are of that kind.
	now func() time.Duration
	// changed is called under mu after each change, but not when time alone ends a lease or a grant.
	changed func()
	// expiry is when the lease ends. It is read for each batch of publishes.
	expiry atomic.Int64
	// begun counts the times that the node has gained a lease after being without one.
	begun atomic.Uint64

	mu      sync.Mutex
	roster  *roster
	applied uint64
	peers   map[uint64]*peerLease
	// carriedUntil carries the lease over to the first grant of a new member, which the larger majority may need.
	carriedUntil time.Duration
	// enabled is false while the node starts and after it has stopped, when it must not use a lease.
	enabled bool
	// missesBlock says that the tables may lack unlogged queues (unlogged.go), which rules out a lease.
	missesBlock bool
}

// peerLease is the grants between this node and one other.
type peerLease struct {
	// applied is the highest index that the peer is known to have applied.
	applied uint64

	// offered is its latest grant to this node, which counts once this node has
	// applied the grant's index. countsUntil is when the last one that counted ends.
	offered     grant
	countsUntil time.Duration

	// This node's latest grant to it went to run, named the index required, and ends at grantedUntil.
	run, required uint64
	grantedUntil  time.Duration

	// report is what it last said of its own grants.
	report report
}

// grant answers the request that a run made at askedAt, by its own clock.
type grant struct {
	run     uint64
	askedAt time.Duration
	index   uint64
}

// report is a node's applied index, and the nodes to which a grant of its own
// is running, each with the index that it is known to have applied.
type report struct {
	applied  uint64
	grantees map[uint64]uint64
}

func newLeases(self, applied uint64, r *roster, now func() time.Duration, changed func()) *leases {
	l := &leases{
		self:    self,
		run:     rand.Uint64(),
		now:     now,
		changed: changed,
		roster:  r,
		applied: applied,
		peers:   map[uint64]*peerLease{},
	}
	for _, m := range r.Members {
		if m.ID != self {
			l.peer(m.ID).grantedUntil = grantTime // the last run may have given one
		}
	}
	return l
}

// held reports whether this node holds a lease now. It takes no lock.
func (l *leases) held() bool { return l.now() < time.Duration(l.expiry.Load()) }

// peer returns the record of a node, which it makes if there is none. It needs mu.
func (l *leases) peer(id uint64) *peerLease {
	if l.peers[id] == nil {
		l.peers[id] = new(peerLease)
	}
	return l.peers[id]
}

// update makes a change under the lock, and then works out the lease anew.
func (l *leases) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	for _, p := range l.peers {
		if p.offered.run == l.run && p.offered.index <= l.applied {
			p.countsUntil = max(p.countsUntil, p.offered.askedAt+leaseTime)
		}
	}
	var expiry time.Duration
	if me := l.roster.byID(l.self); l.enabled && !l.missesBlock && me.ID != 0 && !me.Away {
		expiry = l.backedUntil()
	}
	previous := time.Duration(l.expiry.Swap(int64(expiry)))
	// The clock is read after the swap, so that any gap that held could have seen is counted.
	if now := l.now(); previous <= now && now < expiry {
		l.begun.Add(1)
	}
	l.changed()
}

// backedUntil returns when this node's majority of grants ends. It needs mu.
func (l *leases) backedUntil() time.Duration {
	needed := len(l.roster.Members) / 2
	if needed == 0 || !l.roster.Features.Has(feature.Leases) {
		return forever
	}
	var ends []time.Duration
	for _, m := range l.roster.Members {
		if m.ID != l.self {
			ends = append(ends, l.peer(m.ID).countsUntil)
		}
	}
	slices.Sort(ends)
	return max(ends[len(ends)-needed], l.carriedUntil)
}

// backed reports whether the node would hold a lease, if it were enabled and not marked as away.
func (l *leases) backed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.now() < l.backedUntil()
}

// untilNextExpiry returns how long it is until the lease, or a grant of this node's, ends by itself.
func (l *leases) untilNextExpiry() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.now()
	next := forever
	if expiry := time.Duration(l.expiry.Load()); now < expiry {
		next = expiry - now
	}
	for _, p := range l.peers {
		if now < p.grantedUntil {
			next = min(next, p.grantedUntil-now)
		}
	}
	return next
}

func (l *leases) setEnabled(enabled bool) { l.update(func() { l.enabled = enabled }) }

// setFollowsAll takes whether the node follows every open block. It comes before setApplied for the same index.
func (l *leases) setFollowsAll(follows bool) { l.update(func() { l.missesBlock = !follows }) }

// setApplied takes the index of the definitions that the core's tables show.
func (l *leases) setApplied(applied uint64) { l.update(func() { l.applied = applied }) }

// adopt switches to another roster, and so to another majority.
func (l *leases) adopt(r *roster) {
	l.update(func() {
		// A newcomer counts every member as a grantee for its first grantTime.
		if len(r.Members) > len(l.roster.Members) {
			l.carriedUntil = min(l.backedUntil(), l.now()+leaseTime)
		}
		l.roster = r
	})
}

// receiveReport takes a peer's report.
func (l *leases) receiveReport(from uint64, r report) {
	l.update(func() {
		p := l.peer(from)
		p.applied = max(p.applied, r.applied)
		p.report = r
		for id, applied := range r.grantees {
			if grantee := l.peers[id]; grantee != nil {
				grantee.applied = max(grantee.applied, applied)
			}
		}
	})
}

// grant answers a request that came with a report. It refuses a node that is no
// member, or that has not reached the index of its last grant.
func (l *leases) grant(to uint64, request grant) (g grant, granted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.peer(to)
	if l.roster.byID(to).ID == 0 || p.report.applied < p.required {
		return g, false
	}
	p.run = request.run
	p.required = l.applied
	p.grantedUntil = l.now() + grantTime
	l.changed()
	return grant{run: request.run, askedAt: request.askedAt, index: l.applied}, true
}

// receiveGrant takes the answer to a request, unless that was another run's.
func (l *leases) receiveGrant(from uint64, g grant) {
	if g.run == l.run && g.askedAt <= l.now() {
		l.update(func() { l.peer(from).offered = g })
	}
}

// receiveRelease takes the word of a peer's run that it will never use its lease again.
func (l *leases) receiveRelease(by, run uint64) {
	l.update(func() {
		if p := l.peer(by); p.run == run {
			p.grantedUntil = 0
		}
	})
}

func (l *leases) report() report {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ownReport()
}

// ownReport needs mu.
func (l *leases) ownReport() report {
	r := report{applied: l.applied, grantees: map[uint64]uint64{}}
	now := l.now()
	for id, p := range l.peers {
		if now < p.grantedUntil {
			r.grantees[id] = p.applied
		}
	}
	return r
}

// lapsed reports whether a majority has applied index and has no grant to a node running. It needs mu.
func (l *leases) lapsed(id, index uint64, own report) bool {
	witnesses := 0
	others := 0
	for _, m := range l.roster.Members {
		if m.ID == id {
			continue
		}
		others++
		r := own
		if m.ID != l.self {
			r = l.peer(m.ID).report
		}
		hasReported := r.grantees != nil
		_, hasGrantRunning := r.grantees[id]
		if hasReported && !hasGrantRunning && r.applied >= index {
			witnesses++
		}
	}
	// Of two members, the other one is enough: every lease needs its grant.
	return witnesses >= min(len(l.roster.Members)/2+1, others)
}

// absent lists the other members whose leases have run out.
func (l *leases) absent() (ids []uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	own := l.ownReport()
	for _, m := range l.roster.Members {
		if m.ID != l.self && l.lapsed(m.ID, l.peer(m.ID).applied, own) {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

// hasSpread reports whether no other node can hold a lease without having applied index.
func (l *leases) hasSpread(index uint64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	own := l.ownReport()
	// A node that was just forgotten is in no roster, and may still have grants.
	holders := slices.Collect(maps.Keys(own.grantees))
	for _, m := range l.roster.Members {
		holders = append(holders, m.ID)
	}
	for _, id := range holders {
		lags := id != l.self && l.peer(id).applied < index
		if lags && !l.lapsed(id, index, own) {
			return false
		}
	}
	return true
}

// appliedBy returns the highest index that a node is known to have applied.
func (l *leases) appliedBy(id uint64) uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if id == l.self {
		return l.applied
	}
	return l.peer(id).applied
}
