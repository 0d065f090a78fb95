package front

import "time"

// This file keeps unacknowledged deliveries within the node's memory budget.
// The more of it is used, the fewer a list may have, so that consumers that
// never acknowledge leave room for those that do.

const (
	// DeliveryMemory is what an unsettled delivery takes, here and in its queue.
	DeliveryMemory = 128
	// A list may have modestUnacked deliveries once half of the allowance is
	// used, and leastUnacked once all of it is.
	modestUnacked = 1024
	leastUnacked  = 16
	// throttleBackoff is how soon a throttled list sees that others have made room.
	// To notify it would wake all of them for every acknowledgement on the node.
	throttleBackoff = 250 * time.Millisecond
)

func (u *Unacked[S]) charge(deliveries int) {
	u.unsettled.Add(int64(deliveries))
	u.conn.server.Memory.Deliveries.Charge(int64(deliveries) * DeliveryMemory)
}

func (u *Unacked[S]) refund(deliveries int) {
	u.unsettled.Add(-int64(deliveries))
	u.conn.server.Memory.Deliveries.Release(int64(deliveries) * DeliveryMemory)
}

// Unsettled counts the listed deliveries and those that are settled tentatively.
// Any goroutine may call it.
func (u *Unacked[S]) Unsettled() int64 { return u.unsettled.Load() }

// HasRoom reports whether the list may have another delivery. Any goroutine may call it.
func (u *Unacked[S]) HasRoom() bool {
	allowance := u.conn.server.Memory.Deliveries
	switch {
	case allowance.Used() < allowance.Limit()/2:
		return true
	case !allowance.Spent():
		return u.Unsettled() < modestUnacked
	}
	return u.Unsettled() < leastUnacked
}

// ReadBudget tells a pull how many bytes to read from a consumer whose deliveries
// go on this list. If it is zero, the pull reads nothing, and the hook Resume is
// called later.
func (u *Unacked[S]) ReadBudget() int {
	switch {
	case !u.HasRoom():
		u.throttle()
		return 0
	case u.conn.server.Memory.Deliveries.Spent():
		return 1 // which reads one message
	}
	return u.conn.Writer.Size()
}

func (u *Unacked[S]) throttle() {
	u.throttled.Store(true)
	if u.retrying.Swap(true) {
		return
	}
	time.AfterFunc(throttleBackoff, func() {
		u.conn.Interrupt(func() {
			u.retrying.Store(false)
			u.Unthrottle()
		})
	})
}

// Unthrottle follows the settling of deliveries, and lets consumers that were
// turned away try again.
func (u *Unacked[S]) Unthrottle() {
	if u.throttled.Swap(false) {
		u.hooks.Resume()
	}
}
