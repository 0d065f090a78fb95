package cluster

import (
	"maps"
	"math"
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
// The asker counts holdTime from when it asked, and the giver grantTime from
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

const (
	holdTime  = 2500 * time.Millisecond
	grantTime = 3 * time.Second

	forever = time.Duration(math.MaxInt64)
)

// leases is this node's own lease, and what it knows of the others'. It does no
// I/O. Its times are durations since its start.
type leases struct {
	self uint64
	// boot tells this run's requests from an earlier one's.
	boot  uint64
	start time.Time
	// expiry is when the lease ends. It is read for each batch of publishes.
	expiry atomic.Int64

	mu      sync.Mutex
	roster  *roster
	applied uint64
	peers   map[uint64]*peerLease
	// carriedUntil carries the lease over to the first grant of a new member, which the larger majority may need.
	carriedUntil time.Duration
	// withheld keeps the node from using its lease, while it starts and after it has stopped.
	withheld bool
	// changed is closed and replaced when anything here changes, if anyone watches.
	changed chan struct{}
	watched bool
}

// peerLease is how this node and one other stand.
type peerLease struct {
	// applied is the highest index that it is known to have applied.
	applied uint64

	// What it gave us. offered does not count yet.
	offered    grant
	countsTill time.Duration

	// What we gave to its run boot.
	boot, required uint64
	grantedTill    time.Duration

	// What it last said of its own grants.
	report report
}

// grant answers the request that run boot made at askedAt.
type grant struct {
	boot    uint64
	askedAt time.Duration
	index   uint64
}

// report is a node's applied index, and the nodes to which a grant of its own
// is running, each with the index that it is known to have applied.
type report struct {
	applied  uint64
	grantees map[uint64]uint64
}

func newLeases(self, applied uint64, r *roster) *leases {
	l := &leases{
		self: self, boot: rand.Uint64(), start: time.Now(), roster: r, applied: applied,
		peers: map[uint64]*peerLease{}, withheld: true, changed: make(chan struct{}),
	}
	for _, m := range r.Members {
		if m.ID != self {
			l.peer(m.ID).grantedTill = grantTime // the last run may have given one
		}
	}
	return l
}

func (l *leases) now() time.Duration { return time.Since(l.start) }

func (l *leases) held() bool { return l.now() < time.Duration(l.expiry.Load()) }

// peer needs mu.
func (l *leases) peer(id uint64) *peerLease {
	if l.peers[id] == nil {
		l.peers[id] = new(peerLease)
	}
	return l.peers[id]
}

// update makes a change under the lock, and follows it up.
func (l *leases) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	for _, p := range l.peers {
		if p.offered.boot == l.boot && p.offered.index <= l.applied {
			p.countsTill = max(p.countsTill, p.offered.askedAt+holdTime)
		}
	}
	if me := l.roster.byID(l.self); l.withheld || me.ID == 0 || me.Away {
		l.expiry.Store(0)
	} else {
		l.expiry.Store(int64(l.backedUntil()))
	}
	if l.watched {
		close(l.changed)
		l.changed = make(chan struct{})
		l.watched = false
	}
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
			ends = append(ends, l.peer(m.ID).countsTill)
		}
	}
	slices.Sort(ends)
	return max(ends[len(ends)-needed], l.carriedUntil)
}

// backed reports whether the node would hold a lease, if it were not withheld or marked as away.
func (l *leases) backed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.now() < l.backedUntil()
}

// wake has the watchers look again. A grant runs out by itself, and there may be no peer left whose news would wake them.
func (l *leases) wake() { l.update(func() {}) }

func (l *leases) withhold(withheld bool) { l.update(func() { l.withheld = withheld }) }

func (l *leases) advance(applied uint64) { l.update(func() { l.applied = applied }) }

func (l *leases) adopt(r *roster) {
	l.update(func() {
		// A newcomer counts every member as a grantee for its first grantTime.
		if len(r.Members) > len(l.roster.Members) {
			l.carriedUntil = min(l.backedUntil(), l.now()+holdTime)
		}
		l.roster = r
	})
}

// heard takes a peer's report.
func (l *leases) heard(from uint64, r report) {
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

// grant answers a request that came with a report, unless the asker is to get none.
func (l *leases) grant(to uint64, request grant) (g grant, granted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.peer(to)
	if l.roster.byID(to).ID == 0 || p.report.applied < p.required {
		return g, false
	}
	p.boot, p.required, p.grantedTill = request.boot, l.applied, l.now()+grantTime
	return grant{boot: request.boot, askedAt: request.askedAt, index: l.applied}, true
}

func (l *leases) granted(from uint64, g grant) {
	if g.boot == l.boot && g.askedAt <= l.now() {
		l.update(func() { l.peer(from).offered = g })
	}
}

// released takes the word of a peer's run that it will never use its lease again.
func (l *leases) released(by, boot uint64) {
	l.update(func() {
		if p := l.peer(by); p.boot == boot {
			p.grantedTill = 0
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
		if now < p.grantedTill {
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
		if _, running := r.grantees[id]; !running && r.applied >= index && r.grantees != nil {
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

// spread reports whether no other node can hold a lease without having applied index.
func (l *leases) spread(index uint64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	own := l.ownReport()
	// A node that was just forgotten is in no roster, and may still have grants.
	holders := slices.Collect(maps.Keys(own.grantees))
	for _, m := range l.roster.Members {
		holders = append(holders, m.ID)
	}
	return !slices.ContainsFunc(holders, func(id uint64) bool {
		return id != l.self && l.peer(id).applied < index && !l.lapsed(id, index, own)
	})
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

// watch returns a channel that is closed at the next change.
func (l *leases) watch() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watched = true
	return l.changed
}
