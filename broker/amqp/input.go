package amqp

import (
	"context"
	"net"
	"sync"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/base/budget"
)

const (
	// A connection reads into its own small buffer, and borrows a large one
	// only while it is busy.
	smallBuffer = 4 << 10
	largeBuffer = 256 << 10
	// largeBufferCost also pays for what describes and routes the buffer's messages.
	largeBufferCost = 4 * largeBuffer
)

var largeBuffers = sync.Pool{New: func() any { return new([largeBuffer]byte) }}

// input is a connection's read buffer.
type input struct {
	socket   net.Conn
	small    []byte
	buffer   []byte
	from, to int
	lastRead int

	// buffers pays for a large buffer, and frames for one of just the size that is needed.
	buffers *budget.Allowance
	frames  *budget.Pool
	life    context.Context
	// borrowed says that the buffer is a large one. turn, if set, gives its charge back to frames.
	borrowed bool
	turn     func()

	received atomic.Int64
	// waiting is true while the reader waits for the client, as opposed to
	// the client waiting for the broker.
	waiting atomic.Bool
}

// unread is valid until the next fill.
func (in *input) unread() []byte { return in.buffer[in.from:in.to] }

// fill reads once, with room for unread to grow to need bytes.
func (in *input) fill(need int) error {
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
func (in *input) makeRoom(need int) {
	busy := in.lastRead >= smallBuffer/2
	switch {
	case need <= smallBuffer && !busy:
		in.replace(in.small)
	case need <= largeBuffer && in.borrowed:
	case need <= largeBuffer && in.buffers.TryCharge(largeBufferCost, in.buffers.Limit()):
		in.replace(largeBuffers.Get().(*[largeBuffer]byte)[:])
		in.borrowed = true
	case need <= smallBuffer:
		in.replace(in.small)
	case need > len(in.buffer):
		in.growFor(need)
	}
	if in.from > 0 {
		in.from, in.to = 0, copy(in.buffer, in.unread())
	}
}

// growFor waits for its turn to take a buffer for one long frame. A connection
// that is closing, or that needs no more than a handshake may, does not wait.
func (in *input) growFor(need int) {
	in.endTurn() // nobody waits for a pool while holding some of it
	var end func()
	if need > handshakeFrameMax {
		end, _ = in.frames.Admit(in.life, min(int64(need), in.frames.Largest()))
	}
	in.replace(make([]byte, need))
	in.turn = end
}

func (in *input) endTurn() {
	if in.turn != nil {
		in.turn()
		in.turn = nil
	}
}

func (in *input) replace(next []byte) {
	in.from, in.to = 0, copy(next, in.unread())
	in.release()
	in.buffer = next
}

func (in *input) release() {
	if in.borrowed {
		largeBuffers.Put((*[largeBuffer]byte)(in.buffer))
		in.buffers.Release(largeBufferCost)
	}
	in.endTurn()
	in.buffer = nil
	in.borrowed = false
}
