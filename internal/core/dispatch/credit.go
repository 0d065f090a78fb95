package dispatch

import (
	"math"

	"github.com/siltmq/siltmq/internal/core/queue"
)

// Credit is how many more deliveries one consumer may have.
//
// The goal is that no client holds more unsettled messages than it asked for, and
// that no queue sits on a message while a consumer has room, with no round trip
// and no lock between queues. A delivery needs two kinds of credit:
//
//   - The consumer's own, Prefetch less what is unsettled. Its queue's lock guards that.
//   - A place in the Window, which the consumers of a channel share across
//     queues. That is one atomic counter.
//
// Take spends both when a message goes into the consumer's mailbox, once its caller
// has seen that Own is above zero. Refund gives both back when the message is
// settled or returned. A consumer that acknowledges nothing needs neither, and only
// the size of its mailbox holds it back.
//
// A refund to a bounded Window is not spent at once. The queue that got the
// acknowledgement would always be first to take the place, and starve the others.
// Instead the channel calls Resume on its consumers in rotation.
//
// For example, a channel with a Window of 3 has consumers A and B, each with a
// Prefetch of 2, on two full queues:
//
//	                        A's own   B's own   Window
//	at first                   2         2        3
//	A gets a1, a2              0         2        1
//	B gets b1                  0         1        0     B waits for Resume
//	a1 is acknowledged         1         1        1     and now so does A
//	Resume, B first: b2        1         0        0
//
// If the queue is on another node, that node sees only the consumer's own credit,
// as Grant gives it, and the Window is spent here as the deliveries are read.
type Credit struct {
	NoAck    bool
	Prefetch int
	Window   *queue.Window

	unsettled int
}

// NewCredit returns the credit of a new consumer.
func NewCredit(options *queue.ConsumerOptions) Credit {
	return Credit{NoAck: options.NoAck, Prefetch: options.Prefetch, Window: options.Window}
}

// Unsettled counts what was taken and not yet refunded.
func (c *Credit) Unsettled() int { return c.unsettled }

// Own returns the consumer's own credit, whatever its Window allows.
func (c *Credit) Own() int {
	if c.NoAck {
		return math.MaxInt
	}
	return max(c.Prefetch-c.unsettled, 0)
}

// IsShared reports whether a bounded Window may leave less than Own.
func (c *Credit) IsShared() bool { return !c.NoAck && c.Window.Limit() != 0 }

// WindowHasRoom reports whether Take would succeed just now.
func (c *Credit) WindowHasRoom() bool { return c.NoAck || !c.Window.Full() }

// Take spends credit on one delivery, unless the Window is full. Own is the caller's to check.
func (c *Credit) Take() bool {
	if !c.NoAck && !c.Window.Acquire() {
		return false
	}
	c.unsettled++
	return true
}

// Refund gives back the credit of n deliveries.
func (c *Credit) Refund(n int) {
	c.unsettled -= n
	if !c.NoAck {
		c.Window.Release(n)
	}
}

// noAckGrant is the credit of a remote consumer whose deliveries its own node acknowledges.
const noAckGrant = 4096

// Grant returns the prefetch for a queue on another node. That cannot see the
// Window, so without this a consumer would hoard what others could take.
func (c *Credit) Grant() int {
	switch {
	case c.NoAck:
		return noAckGrant
	case c.IsShared():
		return min(c.Prefetch, max(c.Window.Limit(), 0))
	}
	return c.Prefetch
}
