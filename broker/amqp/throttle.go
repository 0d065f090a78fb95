package amqp

import (
	"time"
)

// This file keeps unacknowledged deliveries within the node's memory budget.
// The more of it is used, the fewer a channel may have, so that consumers that
// never acknowledge leave room for those that do.

const (
	// deliveryMemory is what an unsettled delivery takes, here and in its queue.
	deliveryMemory = 128
	// A channel may have modestUnacked deliveries once half of the allowance is
	// used, and leastUnacked once all of it is.
	modestUnacked = 1024
	leastUnacked  = 16
	// throttleRetry is how soon a throttled channel sees that others have made room.
	throttleRetry = 250 * time.Millisecond
)

// chargeDeliveries counts n more unsettled deliveries, or fewer. Any goroutine may call it.
func (ch *channel) chargeDeliveries(n int) {
	ch.unsettled.Add(int64(n))
	ch.conn.server.memory.Deliveries.Charge(int64(n) * deliveryMemory)
}

// mayDeliver reports whether the channel may have another unsettled delivery,
// and whether those must then come one at a time.
func (ch *channel) mayDeliver() (may, singly bool) {
	deliveries := ch.conn.server.memory.Deliveries
	switch {
	case deliveries.Used() < deliveries.Limit()/2:
		return true, false
	case !deliveries.Spent():
		return ch.unsettled.Load() < modestUnacked, false
	}
	return ch.unsettled.Load() < leastUnacked, true
}

// throttle has the channel's consumers woken later. It runs on the writer.
func (ch *channel) throttle() {
	ch.throttled.Store(true)
	if ch.retrying.Swap(true) {
		return
	}
	time.AfterFunc(throttleRetry, func() {
		ch.conn.interrupt(func() error {
			ch.retrying.Store(false)
			ch.unthrottle()
			return nil
		})
	})
}

// unthrottle lets consumers that were passed over try again.
func (ch *channel) unthrottle() {
	if !ch.throttled.Swap(false) {
		return
	}
	for _, c := range ch.consumers {
		c.Wake()
	}
}
