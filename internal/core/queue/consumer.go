package queue

import "sync/atomic"

// Delivery is a message on its way to a consumer. It is valid only during the
// call that it is passed to.
type Delivery struct {
	Content
	ID          uint64
	Redelivered bool
	// Returns counts the times that it came back from a consumer.
	Returns uint32
}

// Sink is a consumer's other end. Its methods must not block or call the queue.
type Sink interface {
	// Wake says that Read has something to return.
	Wake()
	// Cancelled says that the queue has ended the consumer.
	Cancelled()
}

// ConsumerOptions describe a consumer.
type ConsumerOptions struct {
	Sink Sink
	// NoAck settles each message as it is read, and needs no credit.
	NoAck     bool
	Exclusive bool
	Priority  int64
	// Prefetch is the consumer's own credit, and Window one that it shares.
	Prefetch int
	Window   *Window
}

// Consumer takes messages from a queue as its credit allows. Only a few are
// set aside for it at a time, so one that stops reading holds up no other.
type Consumer interface {
	// Read visits messages of about budget bytes in all, and reports whether
	// more wait. visit may block: it holds no lock. Calls must not overlap.
	Read(budget int, visit func(*Delivery)) (more bool, err error)
	SetPrefetch(int)
	// Resume is called when the Window has room again. Settling does not spend
	// a bounded Window's credit by itself, so that its queues can take turns.
	Resume()
	// Active is false while another is the queue's single active consumer.
	Active() bool
	// Cancel returns unread messages to the queue. Those that were read must
	// still be settled.
	Cancel()
}

// Window is credit that consumers of any queues share.
type Window struct{ limit, used atomic.Int64 }

// NoCredit is the limit of a Window that grants nothing.
const NoCredit = -1

// SetLimit bounds the unsettled deliveries. Zero means no bound.
func (w *Window) SetLimit(limit int) { w.limit.Store(int64(limit)) }

// Limit returns the bound.
func (w *Window) Limit() int { return int(w.limit.Load()) }

// Full reports whether Acquire would fail just now.
func (w *Window) Full() bool {
	limit := w.limit.Load()
	return limit != 0 && w.used.Load() >= limit
}

// Acquire takes credit for one delivery, if there is any.
func (w *Window) Acquire() bool {
	limit := w.limit.Load()
	if limit == 0 {
		w.used.Add(1)
		return true
	}
	for used := w.used.Load(); used < limit; used = w.used.Load() {
		if w.used.CompareAndSwap(used, used+1) {
			return true
		}
	}
	return false
}

// Release gives credit back.
func (w *Window) Release(n int) { w.used.Add(-int64(n)) }
