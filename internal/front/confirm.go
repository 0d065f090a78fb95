package front

import (
	"errors"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// This file sends confirms in publish order, although batches complete in any
// order: one of transient messages at once, one for a quorum queue only after a
// round trip. The order lets a protocol confirm a run of messages with one frame
// that means "all up to here", which must never cover a message that is refused
// or not yet safe.
//
// Batch.Send lists a batch in the outbox before the core gets it. When a batch
// completes, it is marked, and the completed ones at the head of the list are
// encoded and removed.
//
// For example, batch A has messages 1 to 5, and batch B has 6 and 7. B completes
// first, and nothing is sent. Then A completes, with its third message refused.
// The protocol is asked to encode: 2 messages up to 2 acknowledged; 1 up to 3
// refused; 2 up to 5 acknowledged; 2 up to 7 acknowledged.

// Sender is the part of a *broker.Publisher that hands a batch to the queues.
type Sender interface {
	Send(done func(refused []int, err error))
}

// Confirm is the outcome of Count consecutive messages, up to the one numbered Last.
type Confirm struct {
	Last  uint64
	Count int
	// Ack is false if a queue refused the messages, or if they could not be stored.
	Ack bool
}

// Sequence numbers, from 1, the publishes of a connection or of one of its
// channels. While Encode is nil they get neither numbers nor confirms.
type Sequence struct {
	// Encode appends the frames for c. It runs on any goroutine, under the
	// outbox's lock. It may be set late, but only once.
	Encode func(frames []byte, c Confirm) []byte

	published uint64
	// silenced is guarded by the outbox.
	silenced bool
}

// Silence keeps all further confirms of s from the client.
func (c *Conn) Silence(s *Sequence) {
	c.Out.mu.Lock()
	defer c.Out.mu.Unlock()
	s.silenced = true
}

// Batch is the confirms that are owed for one Send of a publisher.
type Batch struct {
	conn *Conn
	runs []run
	// awaited says that some run gets confirms.
	awaited bool

	// The outcome is guarded by the outbox.
	done, failed bool
	refused      []int
}

// run is consecutive messages of one Sequence.
type run struct {
	sequence *Sequence
	count    int
	// first is the number of the first message, or zero if they get no confirms.
	first uint64
}

// NewBatch returns an empty Batch.
func (c *Conn) NewBatch() *Batch { return &Batch{conn: c} }

// Add says that the next count messages that the publisher took belong to s.
// Every message must be added, since the core names refused ones by their place.
func (b *Batch) Add(s *Sequence, count int) {
	r := run{sequence: s, count: count}
	if s.Encode != nil {
		r.first = s.published + 1
		s.published += uint64(count)
		b.awaited = true
	}
	b.runs = append(b.runs, r)
}

// Send has p send the batch, and blocks while the store is behind. A batch that
// fails stops the connection with a *StoreError. Send returns ErrStopped if the
// batch has failed already. The caller must then drop the acknowledgements that
// came after it, which may be of the originals of these messages.
func (b *Batch) Send(p Sender) error {
	o := &b.conn.Out
	o.mu.Lock()
	o.unconfirmed = append(o.unconfirmed, b)
	o.mu.Unlock()

	p.Send(b.complete)

	o.mu.Lock()
	defer o.mu.Unlock()
	if b.failed {
		return ErrStopped
	}
	return nil
}

// complete takes the batch's outcome, and sends all confirms that are then due.
func (b *Batch) complete(refused []int, err error) {
	if err != nil && !errors.Is(err, queue.ErrCancelled) {
		b.conn.Stop(&StoreError{Cause: err})
	}
	o := &b.conn.Out
	o.mu.Lock()
	if invariant.Enabled && b.done {
		invariant.Failf("a batch completed twice")
	}
	b.done = true
	b.failed = err != nil
	b.refused = refused
	wrote := o.releaseConfirms()
	o.mu.Unlock()
	if wrote {
		signal(o.wake)
	}
	signal(o.progress)
}

// releaseConfirms encodes the completed batches at the head of the list. It needs the lock.
func (o *Outbox) releaseConfirms() (wrote bool) {
	before := len(o.frames)
	due := 0
	for _, b := range o.unconfirmed {
		if !b.done {
			break
		}
		if b.awaited && !o.closed {
			o.frames = b.encode(o.frames)
		}
		due++
	}
	o.unconfirmed = slices.Delete(o.unconfirmed, 0, due)
	o.charge()
	return len(o.frames) > before
}

// encode cuts each run at its refused messages, each of which gets a Confirm of its own.
func (b *Batch) encode(frames []byte) []byte {
	refused := b.refused
	at := 0 // the place in the batch of the next message
	for _, r := range b.runs {
		end := at + r.count
		wanted := r.first != 0 && !r.sequence.silenced
		next := r.first
		for at < end {
			c := Confirm{Count: end - at, Ack: !b.failed}
			switch {
			case b.failed || len(refused) == 0 || refused[0] >= end:
				// The rest of the run has one outcome.
			case refused[0] > at:
				c.Count = refused[0] - at
			default:
				c = Confirm{Count: 1, Ack: false}
				refused = refused[1:]
			}
			at += c.Count
			next += uint64(c.Count)
			c.Last = next - 1
			if wanted {
				frames = r.sequence.Encode(frames, c)
			}
		}
	}
	return frames
}

// AwaitConfirms lets the confirms that are on their way reach the outbox before
// something is closed. It gives up after a short time.
func (c *Conn) AwaitConfirms() {
	o := &c.Out
	if !o.owesConfirms() {
		return
	}
	timeout := time.After(closeTimeout)
	for o.owesConfirms() {
		select {
		case <-o.progress:
		case <-timeout:
			return
		}
	}
}

func (o *Outbox) owesConfirms() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.ContainsFunc(o.unconfirmed, func(b *Batch) bool { return b.awaited })
}
