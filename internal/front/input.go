package front

import (
	"context"
	"io"
	"sync"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/base/budget"
)

const (
	// smallBuffer is the size of the read buffer that every connection has.
	smallBuffer = 4 << 10
	// LargeBuffer is the size of the one that it borrows while it is busy.
	LargeBuffer = 256 << 10
	// largeBufferCost also pays for what describes and routes the buffer's messages.
	largeBufferCost = 4 * LargeBuffer
	// MaxHandshakeFrame is the longest frame that needs no charge, and so the most
	// that a protocol should take from a client that has not logged in.
	MaxHandshakeFrame = 16 << 10
)

var largeBuffers = sync.Pool{New: func() any { return new([LargeBuffer]byte) }}

// Input is a connection's read buffer, which Conn.Fill fills. It is one of three:
// the connection's own small one, a borrowed large one, or, for a frame that fits
// in neither or when no large one can be paid for, one of just that frame's size.
type Input struct {
	socket io.Reader
	small  []byte
	buffer []byte
	// buffer[from:to] is unread.
	from, to int
	lastRead int

	// buffers pays for a large buffer, and frames for one of a frame's size.
	buffers *budget.Allowance
	frames  *budget.Pool
	life    context.Context
	// borrowed says that the buffer is a large one.
	borrowed bool
	// refund, if set, gives the buffer's charge back to frames.
	refund func()

	received atomic.Int64
	// waiting is true while the reader waits for the client, as opposed to
	// the client waiting for the broker.
	waiting atomic.Bool
}

func (in *Input) init(life context.Context, socket io.Reader, memory *budget.Memory) {
	in.life = life
	in.socket = socket
	in.buffers = memory.ReadBuffers
	in.frames = memory.Frames
}

// Unread returns what has arrived and has not been skipped. The bytes stay valid
// until the next Fill, so a batch of messages may point into them.
func (in *Input) Unread() []byte { return in.buffer[in.from:in.to] }

// Skip marks the first n unread bytes as read.
func (in *Input) Skip(n int) { in.from += n }

// SkipAll marks all bytes as read.
func (in *Input) SkipAll() { in.from = in.to }

// IsLarge reports whether the connection has paid for a large buffer, and with
// it for the routing of a large batch.
func (in *Input) IsLarge() bool { return in.borrowed }

// Received counts the bytes that were read. Any goroutine may call it.
func (in *Input) Received() int64 { return in.received.Load() }

// fill reads once, with room for Unread to grow to need bytes.
func (in *Input) fill(need int) error {
	if in.small == nil {
		in.small = make([]byte, smallBuffer)
	}
	in.makeRoom(need)

	in.waiting.Store(true)
	n, err := in.socket.Read(in.buffer[in.to:])
	in.waiting.Store(false)
	in.to += n
	in.lastRead = n
	in.received.Add(int64(n))
	if n > 0 {
		return nil
	}
	return err
}

// makeRoom moves what is unread to the start of a buffer of at least need bytes.
func (in *Input) makeRoom(need int) {
	busy := in.lastRead >= smallBuffer/2
	switch {
	case need <= smallBuffer && !busy:
		in.replace(in.small)
	case need <= LargeBuffer && in.borrowed:
		// It keeps the large buffer.
	case need <= LargeBuffer && in.buffers.TryCharge(largeBufferCost, in.buffers.Limit()):
		in.replace(largeBuffers.Get().(*[LargeBuffer]byte)[:])
		in.borrowed = true
	case need <= smallBuffer:
		in.replace(in.small)
	case need > len(in.buffer):
		in.growFor(need)
	}
	if in.from > 0 {
		in.moveUnreadTo(in.buffer)
	}
}

// growFor waits until it can pay for a buffer for one long frame. A connection
// that is closing, or that needs no more than a handshake may, does not wait.
func (in *Input) growFor(need int) {
	in.refundFrame() // Nobody waits for a Pool while holding some of it.
	var refund func()
	if need > MaxHandshakeFrame {
		refund, _ = in.frames.Admit(in.life, min(int64(need), in.frames.Largest()))
	}
	in.replace(make([]byte, need))
	in.refund = refund
}

func (in *Input) refundFrame() {
	if in.refund != nil {
		in.refund()
		in.refund = nil
	}
}

func (in *Input) moveUnreadTo(buffer []byte) {
	in.to = copy(buffer, in.Unread())
	in.from = 0
}

func (in *Input) replace(next []byte) {
	in.moveUnreadTo(next)
	in.release()
	in.buffer = next
}

func (in *Input) release() {
	if in.borrowed {
		largeBuffers.Put((*[LargeBuffer]byte)(in.buffer))
		in.buffers.Release(largeBufferCost)
	}
	in.refundFrame()
	in.buffer = nil
	in.borrowed = false
}
