package front

import (
	"bytes"
	"testing"
	"time"
)

// passThrough passes a message of one repeated byte through a Partial, and returns where it lay.
func (r *rig) passThrough(fill byte, size int) (place *byte) {
	r.Helper()
	p := r.newPartial(size)
	defer p.Release()
	message := bytes.Repeat([]byte{fill}, size)
	r.is(p.Write(message), nil)
	r.is(p.Use(false, noFlush, func(content []byte) error {
		r.is(bytes.Equal(content, message), true)
		place = &content[0]
		return nil
	}), nil)
	return place
}

func TestTheMemoryOfALargeMessageServesTheNextUntilTheConnectionIsIdle(t *testing.T) {
	withRig(t, func(r *rig) {
		buffers := r.server.Memory.ReadBuffers
		first := r.passThrough('a', 300_000)
		r.is(buffers.Used(), 300_000)
		r.is(r.passThrough('b', 200_000) == first, true)
		r.is(r.passThrough('c', 400_000) == first, false)
		r.is(buffers.Used(), 400_000)

		// Each byte is paid for once, and two messages never share any.
		open := r.newPartial(300_000)
		r.is(buffers.Used(), 100_000)
		r.is(r.passThrough('d', 300_000) == &open.data[:1][0], false)
		open.Release()
		r.is(buffers.Used(), 400_000)

		time.Sleep(2 * shrinkDelay)
		r.runTasks()
		r.is(buffers.Used(), 0)
	})
}

func TestNoSpareIsKeptWhenReadBuffersAreShort(t *testing.T) {
	withRig(t, func(r *rig) {
		buffers := r.server.Memory.ReadBuffers
		defer leave(buffers, buffers.Limit()/2)()
		r.passThrough('a', 300_000)
		r.is(buffers.Used(), buffers.Limit()/2)
	})
}
