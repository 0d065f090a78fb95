package amqp

import (
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// delivery is a message that a client has yet to settle.
type delivery struct {
	tag, id uint64
	source  *broker.Source // nil once settled
	sentAt  time.Duration  // since epoch
}

// keptDeliveries is how many a channel keeps space for after a burst.
const keptDeliveries = 8192

// epoch makes times of delivery small and monotonic.
var epoch = time.Now()

// unacked is a channel's unsettled deliveries in order of tag. Settled ones
// linger until they are half of the slice.
type unacked struct {
	mu         sync.Mutex
	deliveries []delivery
	first      int // all before it are settled
	live       int
	ended      bool

	timer   *time.Timer
	timerAt time.Duration // since epoch, or zero
}

// track lists deliveries from one source. It runs on the writer.
func (ch *channel) track(deliveries []delivery) {
	u := &ch.unacked
	now := time.Since(epoch)
	u.mu.Lock()
	if u.ended { // while the writer was reading them
		u.mu.Unlock()
		ch.conn.requeue(deliveries)
		return
	}
	defer u.mu.Unlock()
	for i := range deliveries {
		deliveries[i].sentAt = now
	}
	u.deliveries = append(u.deliveries, deliveries...)
	u.live += len(deliveries)
	ch.chargeDeliveries(len(deliveries))
	ch.core.Activity.Unacked.Store(int64(u.live))
	if timeout := deliveries[0].source.Timeout(); timeout > 0 {
		ch.checkTimeoutsAt(now + timeout)
	}
}

// checkTimeoutsAt needs the lock.
func (ch *channel) checkTimeoutsAt(at time.Duration) {
	u := &ch.unacked
	if u.timerAt != 0 && u.timerAt <= at {
		return
	}
	u.timerAt = at
	if wait := at - time.Since(epoch); u.timer != nil {
		u.timer.Reset(wait)
	} else {
		u.timer = time.AfterFunc(wait, func() { ch.conn.interrupt(ch.checkTimeouts) })
	}
}

// resumeTimeouts covers deliveries that were off the list when the timer last fired.
func (ch *channel) resumeTimeouts() {
	ch.unacked.mu.Lock()
	defer ch.unacked.mu.Unlock()
	if ch.unacked.timerAt == 0 {
		ch.checkTimeoutsAt(time.Since(epoch))
	}
}

func (ch *channel) checkTimeouts() error {
	u := &ch.unacked
	now := time.Since(epoch)
	var overdue, next time.Duration
	u.mu.Lock()
	u.timerAt = 0
	for _, d := range u.deliveries[u.first:] {
		if d.source == nil {
			continue
		}
		if timeout := d.source.Timeout(); timeout > 0 && d.sentAt+timeout <= now {
			overdue = timeout
		} else if timeout > 0 && (next == 0 || d.sentAt+timeout < next) {
			next = d.sentAt + timeout
		}
	}
	if next != 0 {
		ch.checkTimeoutsAt(next)
	}
	u.mu.Unlock()
	if overdue != 0 {
		ch.fail(exceptionf(wire.PreconditionFailed, 0, "delivery acknowledgement on channel %d timed out. Timeout value used: %d ms. "+
			"This timeout value can be configured, see consumers doc guide to learn more", ch.number, overdue.Milliseconds()))
	}
	return nil
}

// ack is a basic.ack, basic.nack or basic.reject.
type ack struct {
	channel  *channel // nil once void
	tag      uint64
	method   wire.MethodID
	multiple bool
	outcome  queue.Outcome
}

// resolve removes the deliveries that acks name and passes each to settle. It
// stops at an unknown tag, and returns its ack.
func (u *unacked) resolve(acks []ack, settle func(*delivery, queue.Outcome)) (unknown *ack, live int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for i := range acks {
		a := &acks[i]
		last := len(u.deliveries) - 1
		found := true
		if a.tag != 0 || !a.multiple {
			last, found = u.find(a.tag)
		}
		if !found {
			unknown = a
			break
		}
		from := last
		if a.multiple {
			from = u.first
		}
		for j := from; j <= last; j++ {
			if d := &u.deliveries[j]; d.source != nil {
				settle(d, a.outcome)
				d.source = nil
				u.live--
			}
		}
		for u.first < len(u.deliveries) && u.deliveries[u.first].source == nil {
			u.first++
		}
	}
	if len(u.deliveries) > 2*u.live {
		u.deliveries = slices.DeleteFunc(u.deliveries, func(d delivery) bool { return d.source == nil })
		u.first = 0
	}
	if cap(u.deliveries) > keptDeliveries && len(u.deliveries) < cap(u.deliveries)/16 {
		u.deliveries = append([]delivery(nil), u.deliveries...)
	}
	return unknown, u.live
}

func (u *unacked) find(tag uint64) (int, bool) {
	i := u.first
	if i < len(u.deliveries) && u.deliveries[i].tag != tag {
		i += sort.Search(len(u.deliveries)-i, func(j int) bool { return u.deliveries[i+j].tag >= tag })
	}
	return i, i < len(u.deliveries) && u.deliveries[i].tag == tag && u.deliveries[i].source != nil
}

// restore lists again what a rolled-back transaction had resolved.
func (u *unacked) restore(deliveries []delivery) (live int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.deliveries = append(slices.DeleteFunc(u.deliveries, func(d delivery) bool { return d.source == nil }), deliveries...)
	sort.Slice(u.deliveries, func(i, j int) bool { return u.deliveries[i].tag < u.deliveries[j].tag })
	u.first = 0
	u.live = len(u.deliveries)
	return u.live
}

// end returns all that is listed, and has track requeue whatever comes later.
func (u *unacked) end() []delivery {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.timer != nil {
		u.timer.Stop()
	}
	left := slices.DeleteFunc(u.deliveries, func(d delivery) bool { return d.source == nil })
	u.deliveries = nil
	u.first = 0
	u.live = 0
	u.ended = true
	return left
}
