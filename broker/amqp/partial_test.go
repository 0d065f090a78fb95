package amqp

import (
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/front"
)

// withHeadroom gives the disk that much room above its limit, less what spill files take.
func (r *rig) withHeadroom(size int64) (headroom *atomic.Int64) {
	headroom = new(atomic.Int64)
	spill := r.server.front.Spill
	headroom.Store(size)
	spill.TakeRoom = func(n int64) (func(), bool) { return func() {}, n <= headroom.Load()-spill.Bytes() }
	return headroom
}

// The frames that would free the file come after the message, and are not read while that waits.
func TestALargeMessageDoesNotWaitForeverForItsOwnConnectionsFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.declare("q", nil)
		r.withHeadroom(5 * front.LargeMessage)
		r.server.front.SpillAbove = 5 * front.LargeMessage
		p := r.pipe(0)
		r.ok(p.socket.SetDeadline(time.Now().Add(2 * front.InterleavedTimeout)))
		held := pieces(1, "q", strings.Repeat("x", 4*front.LargeMessage), 100_000)
		spilled := pieces(2, "q", strings.Repeat("y", 2*front.LargeMessage), 100_000)
		p.send(held[0], held[1], spilled[0], spilled[1])
		p.send(held[2:]...)
		r.is(receive[*wire.ChannelClose](p).ReplyCode, wire.PreconditionFailed)
		p.send(spilled[2:]...)
		r.holds("q", 1, 0)
	})
}

func TestALargeMessageOutwaitsAFullDiskThatNoFileFills(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.declare("q", nil)
		headroom := r.withHeadroom(0)
		p := r.pipe(0)
		p.send(pieces(2, "q", "unfinished", 1)[:3]...)
		p.send(pieces(1, "q", strings.Repeat("x", front.LargeMessage), 100_000)...)
		time.Sleep(2 * front.InterleavedTimeout)
		r.holds("q", 0, 0)
		headroom.Store(2 * front.LargeMessage)
		r.holds("q", 1, 0)
	})
}

// When the alarm ends, the room that it was admitted to may be gone.
func TestAnAdmittedMessageDoesNotWaitOutALaterAlarm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.declare("q", nil)
		r.server.front.Spill.TakeRoom = func(int64) (func(), bool) {
			r.server.broker.SetAlarm(broker.Disk, true)
			return func() {}, true
		}
		r.pipe(0).send(pieces(1, "q", strings.Repeat("x", front.LargeMessage), 100_000)...)
		r.holds("q", 1, 0)
	})
}
