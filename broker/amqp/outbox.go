package amqp

import (
	"errors"
	"sync"

	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/base/wire"
)

// maxOutbox is how much may wait for a client that does not read before the
// broker stops reading from it too. leastOutbox replaces it while memory is short.
const (
	maxOutbox   = 4 << 20
	leastOutbox = 32 << 10
)

var errStopped = errors.New("the connection was stopped")

// outbox is the work that waits for the writer. Adding to it never blocks.
type outbox struct {
	mu     sync.Mutex
	frames []byte
	ready  []*consumer // that have something to read
	// unconfirmed holds the batches whose confirms are not yet in frames, oldest first.
	unconfirmed []*confirmation
	closed      bool
	// charged is what answers has paid for frames.
	answers *budget.Allowance
	charged int64

	wake chan struct{} // for the writer
	// progress is for the reader: the writer took frames, or a batch was confirmed.
	progress chan struct{}
}

func (o *outbox) init() {
	o.wake = make(chan struct{}, 1)
	o.progress = make(chan struct{}, 1)
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// write lets add append to the frames. It runs under the lock.
func (o *outbox) write(add func([]byte) []byte) {
	o.mu.Lock()
	if !o.closed {
		o.frames = add(o.frames)
		o.charge()
	}
	o.mu.Unlock()
	signal(o.wake)
}

// charge pays for frames once they have outgrown a small buffer. It needs the lock.
func (o *outbox) charge() {
	if size := int64(cap(o.frames)); size > max(o.charged, smallBuffer) {
		o.answers.Charge(size - o.charged)
		o.charged = size
	}
}

func (o *outbox) send(channel uint16, m wire.Method) {
	o.write(func(b []byte) []byte { return wire.AppendMethod(b, channel, m) })
}

// markReady needs the lock.
func (o *outbox) markReady(c *consumer) {
	if c.started && !c.ready {
		c.ready = true
		o.ready = append(o.ready, c)
	}
}

// take gives the writer, which has no frames yet, those that wait and their
// charge. If ready is set, it appends the ready consumers to it.
func (o *outbox) take(w *writer, ready *[]*consumer) (closed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.frames) > w.size {
		w.frames = o.frames
	} else {
		w.frames = append(w.frames, o.frames...)
	}
	w.answered = o.charged
	o.charged = 0
	if len(o.frames) >= leastOutbox {
		signal(o.progress)
	}
	o.frames = o.frames[:0]
	if cap(o.frames) > smallBuffer {
		o.frames = nil
	}
	if ready != nil {
		for _, c := range o.ready {
			c.ready = false
		}
		*ready = append(*ready, o.ready...)
		clear(o.ready)
		o.ready = o.ready[:0]
	}
	return o.closed
}

// awaitRoom holds the reader back while the outbox is full.
func (o *outbox) awaitRoom(stopped <-chan struct{}) error {
	for {
		o.mu.Lock()
		full := len(o.frames) >= maxOutbox || len(o.unconfirmed) >= maxUnconfirmedBatches ||
			len(o.frames) >= leastOutbox && o.answers.Used() >= o.answers.Limit()/2
		o.mu.Unlock()
		if !full {
			return nil
		}
		select {
		case <-o.progress:
		case <-stopped:
			return errStopped
		}
	}
}

// close ends the writer once it has written what is there.
func (o *outbox) close() {
	o.mu.Lock()
	o.closed = true
	o.mu.Unlock()
	signal(o.wake)
}
