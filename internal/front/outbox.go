package front

import (
	"context"
	"sync"

	"github.com/siltmq/siltmq/internal/base/budget"
)

const (
	// MaxOutbox is how much may wait for a client that does not read before the
	// broker stops reading from it too.
	MaxOutbox = 4 << 20
	// leastOutbox replaces it once half of the allowance for answers is used.
	leastOutbox = 32 << 10
	// maxUnconfirmedBatches holds a publisher back when syncs fall far behind.
	maxUnconfirmedBatches = 4096
)

// Outbox is the work that waits for the writer. Any goroutine may add to it, and
// that never blocks. Its bound comes from the reader, which calls AwaitRoom before
// it takes more requests.
type Outbox struct {
	mu     sync.Mutex
	frames []byte
	// ready holds the sinks whose consumers have something to read.
	ready []*Sink
	// unconfirmed holds the batches whose confirms are not yet in frames, oldest first.
	unconfirmed []*Batch
	closed      bool
	// charged is what answers has paid for frames.
	answers *budget.Allowance
	charged int64

	// wake tells the writer that there is work.
	wake chan struct{}
	// progress tells the reader that the writer took frames, or that a batch completed.
	progress chan struct{}
	stopped  <-chan struct{}
}

func (o *Outbox) init(stopped <-chan struct{}, answers *budget.Allowance) {
	o.stopped = stopped
	o.answers = answers
	o.wake = make(chan struct{}, 1)
	o.progress = make(chan struct{}, 1)
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Write lets add append whole frames to those that wait. add runs under the lock.
func (o *Outbox) Write(add func(frames []byte) []byte) {
	o.mu.Lock()
	if !o.closed {
		o.frames = add(o.frames)
		o.charge()
	}
	o.mu.Unlock()
	signal(o.wake)
}

// charge pays for frames once they have outgrown a small buffer. It needs the lock.
func (o *Outbox) charge() {
	if size := int64(cap(o.frames)); size > max(o.charged, smallBuffer) {
		o.answers.Charge(size - o.charged)
		o.charged = size
	}
}

// AwaitRoom holds the reader back while the outbox is full.
func (o *Outbox) AwaitRoom() error {
	for o.isFull() {
		select {
		case <-o.progress:
		case <-o.stopped:
			return ErrStopped
		}
	}
	return nil
}

func (o *Outbox) isFull() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.frames) >= MaxOutbox || len(o.unconfirmed) >= maxUnconfirmedBatches {
		return true
	}
	return len(o.frames) >= leastOutbox && o.answers.Used() >= o.answers.Limit()/2
}

// AwaitReturnRoom comes before size bytes of returned messages are copied to the
// outbox, and waits while all clients together have too much unread. It waits
// only briefly, since the caller may have a charge on Memory.Writes that others
// need, and then fails with a *NoRoomError.
func (o *Outbox) AwaitReturnRoom(size int) error {
	if size <= SmallWrite || !o.answers.Spent() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if o.answers.AwaitRoom(ctx) != nil {
		return noRoomf("cannot return %d bytes: what clients have not read has reached the limit of %d bytes, an eighth of the memory watermark",
			size, o.answers.Limit())
	}
	return nil
}

// take gives the writer, which has no frames yet, those that wait and their
// charge. With sinks, it gives it the ready ones too.
func (o *Outbox) take(w *Writer, sinks bool) (closed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.frames) > w.size {
		w.Frames = o.frames
	} else {
		w.Frames = append(w.Frames, o.frames...)
	}
	w.answersCharge = o.charged
	o.charged = 0
	if len(o.frames) >= leastOutbox {
		signal(o.progress)
	}
	o.frames = o.frames[:0]
	if cap(o.frames) > smallBuffer {
		o.frames = nil
	}
	if sinks {
		for _, s := range o.ready {
			s.ready = false
		}
		w.ready = append(w.ready, o.ready...)
		clear(o.ready)
		o.ready = o.ready[:0]
	}
	return o.closed
}

// close ends the writer once it has written what is there.
func (o *Outbox) close() {
	o.mu.Lock()
	o.closed = true
	o.mu.Unlock()
	signal(o.wake)
}

// Sink is the queue.Sink of one consumer. Messages stay in their queue until the
// writer is free to pull them, so a slow client costs no memory.
type Sink struct {
	conn            *Conn
	pull, cancelled func()

	// started and ready are guarded by the outbox.
	started, ready bool
}

// NewSink returns a Sink that does nothing until Start. The writer calls pull,
// with its lock, when the consumer has something to read. The reader calls
// cancelled when the core has ended the consumer.
func (c *Conn) NewSink(pull, cancelled func()) *Sink {
	return &Sink{conn: c, pull: pull, cancelled: cancelled}
}

// Start sends answer, which may be empty, and lets deliveries follow it.
func (s *Sink) Start(answer []byte) {
	s.conn.Out.Write(func(frames []byte) []byte {
		s.started = true
		s.markReady()
		return append(frames, answer...)
	})
}

// Wake implements queue.Sink. A pull that leaves messages behind calls it too,
// and so lets the other consumers go first.
func (s *Sink) Wake() {
	o := &s.conn.Out
	o.mu.Lock()
	s.markReady()
	o.mu.Unlock()
	signal(o.wake)
}

// Cancelled implements queue.Sink.
func (s *Sink) Cancelled() { s.conn.Interrupt(s.cancelled) }

// markReady needs the outbox's lock.
func (s *Sink) markReady() {
	if s.started && !s.ready {
		s.ready = true
		s.conn.Out.ready = append(s.conn.Out.ready, s)
	}
}
