package front

import (
	"cmp"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// keptDeliveries is how many a list keeps space for after a burst.
const keptDeliveries = 8192

// Source is where deliveries came from, and what they are settled with. In the
// broker it is a *broker.Source. The zero value is no source.
type Source interface {
	comparable
	// Timeout is how long a delivery may stay unacknowledged. Zero or less means for ever.
	Timeout() time.Duration
}

// Delivery is a message that a client has yet to settle.
type Delivery[S Source] struct {
	// Tag is the protocol's number for it, which rises with each delivery.
	Tag uint64
	// ID is the queue's.
	ID uint64
	// Source is zero in a tombstone.
	Source S
	sentAt time.Duration // by clock
}

// Ack is a client's request to settle a delivery, with any outcome.
type Ack struct {
	Tag uint64
	// Multiple includes all earlier deliveries or, with a Tag of zero, all.
	Multiple bool
	Outcome  queue.Outcome
}

// UnackedHooks connect an Unacked to its owner. The functions run on the reader.
type UnackedHooks struct {
	// Length is kept at the number of listed deliveries, for those who watch.
	Length *atomic.Int64
	// TimedOut is called when a delivery has been unacknowledged for that timeout.
	TimedOut func(timeout time.Duration)
	// Resume must wake the consumers, since ReadBudget turned one away.
	Resume func()
}

// Unacked lists the unacknowledged deliveries of a connection or of one of its
// channels, in order of tag. The writer adds to it, and the reader removes.
//
// A settled delivery leaves a tombstone, and those are swept out once they are
// more than half of the slice. So settling takes constant time on average if it
// is in order, and a binary search if not.
type Unacked[S Source] struct {
	conn  *Conn
	hooks UnackedHooks

	mu         sync.Mutex
	deliveries []Delivery[S]
	// All before first are tombstones, and live counts those that are not.
	first, live int
	ended       bool
	timer       *time.Timer
	// timerAt is when the timer fires, by clock, or zero if it is not set.
	timerAt time.Duration

	// unsettled counts the live deliveries, and those that are settled tentatively.
	unsettled atomic.Int64
	// throttled says that a consumer was turned away, and retrying that a timer will wake it.
	throttled, retrying atomic.Bool
}

// Init must come before any other use.
func (u *Unacked[S]) Init(c *Conn, hooks UnackedHooks) {
	u.conn = c
	u.hooks = hooks
}

// Track lists one or more deliveries from one source. It runs on the writer,
// before the client can have all of any of them. It reports false if the list has
// ended while they were being read, and the caller must then requeue them.
func (u *Unacked[S]) Track(deliveries []Delivery[S]) bool {
	now := clock()
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.ended {
		return false
	}
	if n := len(u.deliveries); invariant.Enabled && n > 0 && u.deliveries[n-1].Tag >= deliveries[0].Tag {
		invariant.Failf("delivery tag %d follows %d", deliveries[0].Tag, u.deliveries[n-1].Tag)
	}
	for i := range deliveries {
		deliveries[i].sentAt = now
	}
	u.deliveries = append(u.deliveries, deliveries...)
	u.setLive(u.live + len(deliveries))
	u.charge(len(deliveries))
	if timeout := deliveries[0].Source.Timeout(); timeout > 0 {
		u.checkTimeoutsAt(now + timeout)
	}
	return true
}

// Settle moves the deliveries that acks name to into. It stops at an unknown tag,
// and returns how many of acks came before that, and how many deliveries had the
// outcome queue.Ack. Call Unthrottle once into has been sent.
func (u *Unacked[S]) Settle(acks []Ack, into *Settlements[S]) (known, acked int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	before := u.live
	known, acked = u.remove(acks, into, nil)
	u.refund(before - u.live)
	return known, acked
}

// Tentative is what an open transaction has settled. The deliveries stay charged.
type Tentative[S Source] struct {
	Settlements[S]
	deliveries []Delivery[S]
}

// SettleTentatively is Settle in a transaction. Commit or Rollback must follow.
func (u *Unacked[S]) SettleTentatively(acks []Ack, into *Tentative[S]) (known, acked int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.remove(acks, &into.Settlements, &into.deliveries)
}

// Commit follows a transaction that has stored the settlements of t.
func (u *Unacked[S]) Commit(t *Tentative[S]) {
	u.refund(len(t.deliveries))
	*t = Tentative[S]{}
}

// Rollback lists the deliveries of t again.
func (u *Unacked[S]) Rollback(t *Tentative[S]) {
	if len(t.deliveries) == 0 {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.sweep()
	u.deliveries = append(u.deliveries, t.deliveries...)
	slices.SortFunc(u.deliveries, func(a, b Delivery[S]) int { return cmp.Compare(a.Tag, b.Tag) })
	u.setLive(len(u.deliveries))
	// They may have been off the list when the timer last fired.
	u.checkTimeoutsAt(clock())
	*t = Tentative[S]{}
}

// TakeAll empties the list, and returns the deliveries for the caller to requeue.
func (u *Unacked[S]) TakeAll() []Delivery[S] {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.sweep()
	all := u.deliveries
	u.deliveries = nil
	u.setLive(0)
	u.refund(len(all))
	return all
}

// End is TakeAll for the last time. Open transactions must be rolled back first.
func (u *Unacked[S]) End() []Delivery[S] {
	u.mu.Lock()
	u.ended = true
	if u.timer != nil {
		u.timer.Stop()
	}
	u.mu.Unlock()
	all := u.TakeAll()
	if invariant.Enabled && u.Unsettled() != 0 {
		invariant.Failf("an ended list is charged for %d deliveries", u.Unsettled())
	}
	return all
}

// The methods from here on need the lock.

// remove does the work of Settle. If copies is set, it appends the deliveries to it too.
func (u *Unacked[S]) remove(acks []Ack, into *Settlements[S], copies *[]Delivery[S]) (known, acked int) {
	var none S
	live := u.live
	for _, a := range acks {
		last, found := u.findLast(a)
		if !found {
			break
		}
		known++
		from := last
		if a.Multiple {
			from = u.first
		}
		for i := from; i <= last; i++ {
			d := &u.deliveries[i]
			if d.Source == none {
				continue
			}
			into.Add(d.Source, d.ID, a.Outcome)
			if copies != nil {
				*copies = append(*copies, *d)
			}
			if a.Outcome == queue.Ack {
				acked++
			}
			d.Source = none
			live--
		}
		for u.first < len(u.deliveries) && u.deliveries[u.first].Source == none {
			u.first++
		}
	}
	u.setLive(live)
	u.compact()
	return known, acked
}

// findLast returns the place of the last delivery that a names.
func (u *Unacked[S]) findLast(a Ack) (place int, found bool) {
	all := u.deliveries
	if a.Tag == 0 && a.Multiple {
		return len(all) - 1, true
	}
	place = u.first
	if place < len(all) && all[place].Tag != a.Tag {
		rest := all[place:]
		place += sort.Search(len(rest), func(i int) bool { return rest[i].Tag >= a.Tag })
	}
	var none S
	return place, place < len(all) && all[place].Tag == a.Tag && all[place].Source != none
}

// compact frees the space that tombstones and a past burst take.
func (u *Unacked[S]) compact() {
	if len(u.deliveries) > 2*u.live {
		u.sweep()
	}
	if cap(u.deliveries) > keptDeliveries && len(u.deliveries) < cap(u.deliveries)/16 {
		u.deliveries = append([]Delivery[S](nil), u.deliveries...)
	}
}

func (u *Unacked[S]) sweep() {
	var none S
	kept := u.deliveries[:0]
	for _, d := range u.deliveries[u.first:] {
		if d.Source != none {
			kept = append(kept, d)
		}
	}
	clear(u.deliveries[len(kept):])
	u.deliveries = kept
	u.first = 0
	if invariant.Enabled && len(kept) != u.live {
		invariant.Failf("%d deliveries are listed, and %d are counted", len(kept), u.live)
	}
}

func (u *Unacked[S]) setLive(n int) {
	u.live = n
	u.hooks.Length.Store(int64(n))
}
