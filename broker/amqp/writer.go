package amqp

import (
	"sync"
	"sync/atomic"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/queue"
)

const (
	// writeSize is how much is gathered for one write to the socket, and how much
	// one consumer delivers before the next has a turn. A writer that cannot pay
	// writeBufferCost for that makes do with leanWriteSize.
	writeSize       = 256 << 10
	writeBufferCost = 2 * writeSize
	leanWriteSize   = 8 << 10
)

var (
	writeBuffers     = sync.Pool{New: func() any { return new(writeBuffer) }}
	leanWriteBuffers = sync.Pool{New: func() any { return new(writeBuffer) }}
)

// writeBuffer is borrowed for as long as a connection has something to send.
type writeBuffer struct {
	frames []byte
	// handedOut are deliveries in frames that their channel does not list yet.
	handedOut []delivery
}

// writer encodes deliveries and writes to the socket.
type writer struct {
	conn *conn
	sent atomic.Int64
	// writing is true while the writer waits for the socket.
	writing atomic.Bool
	// done is closed when the writer's goroutine ends.
	done chan struct{}

	// mu is held from begin to end: by the writer's goroutine, or by the
	// reader for a basic.get. It guards the channels' delivery tags too.
	mu sync.Mutex
	*writeBuffer
	// size is how much the buffer gathers, and pool where it goes back to.
	size int
	pool *sync.Pool
	// answered is the charge that came with the outbox's frames.
	answered int64
	failed   bool
	ready    []*consumer

	// Of the deliveries being encoded.
	channel                *channel
	consumer               *consumer
	delivered, redelivered int64
}

func (w *writer) begin() {
	w.mu.Lock()
	buffers := w.conn.server.memory.WriteBuffers
	w.size = leanWriteSize
	w.pool = &leanWriteBuffers
	if buffers.TryCharge(writeBufferCost, buffers.Limit()) {
		w.size = writeSize
		w.pool = &writeBuffers
	}
	w.writeBuffer = w.pool.Get().(*writeBuffer)
}

func (w *writer) end() {
	w.flush()
	if cap(w.frames) <= 4*w.size {
		w.pool.Put(w.writeBuffer)
	}
	memory := &w.conn.server.memory
	if w.size == writeSize {
		memory.WriteBuffers.Release(writeBufferCost)
	}
	if w.answered > 0 {
		memory.Answers.Release(w.answered)
	}
	w.writeBuffer = nil
	w.answered = 0
	w.mu.Unlock()
}

// between runs work while every delivery is either listed with its channel or
// still in its queue, so that all can be put back in order.
func (w *writer) between(work func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	work()
}

func (w *writer) hasEnded() bool {
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

func (w *writer) run() {
	defer close(w.done)
	out := &w.conn.out
	deliver := w.deliver
	for closed := false; !closed; {
		<-out.wake
		w.begin()
		closed = out.take(w, &w.ready)
		for _, c := range w.ready {
			if !w.failed {
				w.pull(c, deliver)
			}
		}
		clear(w.ready)
		w.ready = w.ready[:0]
		w.end()
	}
}

func (w *writer) pull(c *consumer, deliver func(*queue.Delivery)) {
	w.channel = c.channel
	w.consumer = c
	ch := c.channel
	before := c.channel.lastTag
	size := w.size
	if !c.noAck {
		may, singly := ch.mayDeliver()
		if !may {
			ch.throttle()
			return
		}
		if singly {
			size = 1
		}
	}
	more, err := c.core.Read(size, deliver)
	w.register()
	if ch.lastTag == before && !c.noAck && ch.core.SharedPrefetch() > 0 {
		// Damaged messages free shared credit, and no acknowledgement will say so.
		w.conn.interrupt(func() error {
			ch.core.Settled()
			return nil
		})
	}
	if err != nil {
		w.abort(err)
	} else if more {
		c.Wake()
	}
}

// abort ends the connection after a read that may have left half a message in frames.
func (w *writer) abort(err error) {
	w.failed = true
	w.conn.stop(err)
}

func (w *writer) deliver(d *queue.Delivery) {
	c := w.consumer
	ch := w.channel
	ch.lastTag++
	w.frames = wire.AppendDeliver(w.frames, ch.number, c.tag, ch.lastTag, d.Redelivered, d.Exchange, d.RoutingKey)
	w.content(d, &c.core.Source, c.noAck)
}

// content follows a method frame that carries the channel's last tag. A large
// body goes out in pieces, so a slow client holds a pinned file and no copy.
func (w *writer) content(d *queue.Delivery, from *broker.Source, noAck bool) {
	ch := w.channel
	if !noAck {
		w.handedOut = append(w.handedOut, delivery{tag: ch.lastTag, id: d.ID, source: from})
	}
	w.delivered++
	if d.Redelivered {
		w.redelivered++
	}
	w.frames = wire.AppendContentHeader(w.frames, ch.number, len(d.Body), d.Properties)
	for body := d.Body; len(body) > 0; {
		payload := body[:min(len(body), w.conn.frameMax-wire.FrameOverhead)]
		body = body[len(payload):]
		w.frames = wire.BeginBodyFrame(w.frames, ch.number, len(payload))
		for len(w.frames)+len(payload) > w.size+w.size/2 {
			n := max(w.size-len(w.frames), 0)
			w.frames = append(w.frames, payload[:n]...)
			payload = payload[n:]
			w.send()
		}
		w.frames = wire.EndFrame(append(w.frames, payload...))
	}
	if len(w.frames) >= w.size {
		w.send()
	}
}

// send writes what was encoded in the middle of a consumer's turn.
func (w *writer) send() {
	w.register()
	w.flush()
}

// register lists the encoded deliveries with their channel.
func (w *writer) register() {
	activity := &w.channel.core.Activity
	activity.Delivered.Add(w.delivered)
	activity.Redelivered.Add(w.redelivered)
	w.delivered = 0
	w.redelivered = 0
	if len(w.handedOut) > 0 {
		w.channel.track(w.handedOut)
		clear(w.handedOut)
		w.handedOut = w.handedOut[:0]
	}
}

func (w *writer) flush() {
	// In pieces, so that the heartbeat can tell a slow client from a dead one.
	for rest := w.frames; len(rest) > 0 && !w.failed; {
		w.writing.Store(true)
		n, err := w.conn.socket.Write(rest[:min(len(rest), 2*writeSize)])
		w.writing.Store(false)
		w.sent.Add(int64(n))
		rest = rest[n:]
		if err != nil {
			w.abort(err)
		}
	}
	w.frames = w.frames[:0]
}

// get answers a basic.get on the reader's goroutine, in order with all else.
func (w *writer) get(ch *channel, name string, noAck bool) error {
	w.begin()
	defer w.end()
	w.conn.out.take(w, nil)
	w.channel = ch
	visited := false
	found, err := w.conn.session.Get(name, noAck, func(d *queue.Delivery, from *broker.Source, remaining int64) {
		ch.lastTag++
		visited = true
		w.frames = wire.AppendMethod(w.frames, ch.number, &wire.BasicGetOk{
			DeliveryTag: ch.lastTag, Redelivered: d.Redelivered, Exchange: string(d.Exchange), RoutingKey: string(d.RoutingKey),
			MessageCount: count32(remaining),
		})
		w.content(d, from, noAck)
	})
	w.register()
	if err != nil && visited {
		w.abort(err)
	} else if err == nil && !found {
		w.frames = wire.AppendMethod(w.frames, ch.number, &wire.BasicGetEmpty{})
	}
	return err
}
