package front

import (
	"net"
	"sync"
	"sync/atomic"
)

const (
	// writeSize is how much is gathered for one write to the socket, and how much
	// one consumer delivers before the next is served. A writer that cannot pay
	// writeBufferCost for that makes do with leanWriteSize.
	writeSize       = 256 << 10
	writeBufferCost = 2 * writeSize
	leanWriteSize   = 8 << 10
	// maxWrite keeps writes short, so that the heartbeat can tell a slow client from a dead one.
	maxWrite = 2 * writeSize
)

// A connection borrows a write buffer for as long as it has something to send.
var (
	writeBuffers     = sync.Pool{New: func() any { return new([]byte) }}
	leanWriteBuffers = sync.Pool{New: func() any { return new([]byte) }}
)

// Writer writes to the socket. In each round it takes the outbox's frames, has
// each ready Sink pull deliveries behind them, and flushes.
//
// Frames and the methods from Size to Abort, and Lend, need the Writer's lock, which a
// Sink's pull function and the work of WriteNow have.
type Writer struct {
	// Frames is what the next Flush writes. A protocol appends deliveries to it.
	Frames []byte

	conn *Conn
	// tcp is nil unless the socket is plain TCP.
	tcp  *net.TCPConn
	sent atomic.Int64
	// writing is true while the Writer waits for the socket.
	writing atomic.Bool
	// done is closed when the goroutine ends.
	done chan struct{}

	// mu is held for a whole round.
	mu sync.Mutex
	// size is how much the round gathers. Frames goes back to pool in buffer.
	size   int
	pool   *sync.Pool
	buffer *[]byte
	// answersCharge came with the outbox's frames.
	answersCharge int64
	failed        bool
	ready         []*Sink

	// loans are what the next Flush writes among Frames, and vectors is its scratch space.
	loans     []loan
	lentBytes int
	vectors   net.Buffers
}

func (w *Writer) init(c *Conn) {
	w.conn = c
	w.tcp = plainTCP(c.socket)
	w.done = make(chan struct{})
}

func (w *Writer) run() {
	defer close(w.done)
	out := &w.conn.Out
	closed := false
	for !closed {
		<-out.wake
		w.beginRound()
		closed = out.take(w, true)
		w.pullReady()
		w.endRound()
	}
}

func (w *Writer) pullReady() {
	for _, s := range w.ready {
		if w.failed {
			break
		}
		s.pull()
		if w.IsFull() {
			w.Flush()
		}
	}
	clear(w.ready)
	w.ready = w.ready[:0]
}

func (w *Writer) beginRound() {
	w.mu.Lock()
	allowance := w.conn.server.Memory.WriteBuffers
	w.size = leanWriteSize
	w.pool = &leanWriteBuffers
	if allowance.TryCharge(writeBufferCost, allowance.Limit()) {
		w.size = writeSize
		w.pool = &writeBuffers
	}
	w.buffer = w.pool.Get().(*[]byte)
	w.Frames = *w.buffer
}

func (w *Writer) endRound() {
	w.Flush()
	if cap(w.Frames) <= 4*w.size {
		*w.buffer = w.Frames
		w.pool.Put(w.buffer)
	}
	memory := &w.conn.server.Memory
	if w.size == writeSize {
		memory.WriteBuffers.Release(writeBufferCost)
	}
	if w.answersCharge > 0 {
		memory.Answers.Release(w.answersCharge)
	}
	w.Frames = nil
	w.buffer = nil
	w.answersCharge = 0
	w.mu.Unlock()
}

func (w *Writer) hasEnded() bool {
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

// Sent counts the bytes that were written. Any goroutine may call it.
func (w *Writer) Sent() int64 { return w.sent.Load() }

// WriteNow runs a round on the reader, for a request that is answered with a
// message. What work appends to Frames follows all that was in the outbox.
func (w *Writer) WriteNow(work func()) {
	w.beginRound()
	defer w.endRound()
	w.conn.Out.take(w, false)
	work()
}

// Quiesce runs work between two rounds. Every delivery is then either on its
// unacknowledged list or still in its queue, so that all can be put back in order.
func (w *Writer) Quiesce(work func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	work()
}

// Size is how many bytes one pull should read from its consumer.
func (w *Writer) Size() int { return w.size }

// IsFull reports whether it is time to Flush.
func (w *Writer) IsFull() bool { return len(w.Frames) >= w.size }

// Fits reports whether Frames may grow by n bytes. If not, see WriteMost.
func (w *Writer) Fits(n int) bool { return len(w.Frames)+n <= w.size+w.size/2 }

// WriteMost flushes Frames and as much of body as it must, and returns a rest
// that Fits. So a slow client of a large message holds a pinned file and no copy.
func (w *Writer) WriteMost(body []byte) (rest []byte) {
	for !w.Fits(len(body)) {
		n := max(w.size-len(w.Frames), 0)
		w.Frames = append(w.Frames, body[:n]...)
		body = body[n:]
		w.Flush()
	}
	return body
}

// Flush writes Frames to the socket. The deliveries in them must have been
// tracked, since their acknowledgements may come at once.
func (w *Writer) Flush() {
	if len(w.loans) > 0 {
		w.flushLoans()
		return
	}
	rest := w.Frames
	for len(rest) > 0 && !w.failed {
		w.writing.Store(true)
		n, err := w.conn.socket.Write(rest[:min(len(rest), maxWrite)])
		w.wrote(int64(n), err)
		rest = rest[n:]
	}
	w.Frames = w.Frames[:0]
}

// wrote follows a write to the socket.
func (w *Writer) wrote(n int64, err error) {
	w.writing.Store(false)
	w.sent.Add(n)
	if err != nil {
		w.Abort(err)
	}
}

// Abort stops the connection, and has nothing more written. It follows a failure
// that may have left half a message in Frames or on the wire.
func (w *Writer) Abort(cause error) {
	w.failed = true
	w.conn.Stop(cause)
}
