package front

import (
	"bytes"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheReadBufferFollowsNeedAndBudget(t *testing.T) {
	type test struct {
		lastRead, need int
		noBudget       bool
		size, charged  int
	}
	forEach(t, map[string]test{
		"quiet":                      {lastRead: 10, need: 100, size: smallBuffer},
		"busy":                       {lastRead: smallBuffer, need: 100, size: LargeBuffer},
		"busy with no budget":        {lastRead: smallBuffer, need: 100, noBudget: true, size: smallBuffer},
		"long frame":                 {lastRead: 10, need: 100_000, size: LargeBuffer},
		"long frame with no budget":  {lastRead: 10, need: 100_000, noBudget: true, size: 100_000, charged: 100_000},
		"handshake with no budget":   {lastRead: 10, need: MaxHandshakeFrame, noBudget: true, size: MaxHandshakeFrame},
		"longer than a large buffer": {lastRead: 10, need: LargeBuffer + 1, size: LargeBuffer + 1, charged: LargeBuffer + 1},
	}, func(r *rig, c test) {
		if c.noBudget {
			defer leave(r.server.Memory.ReadBuffers, 0)()
		}
		in := &r.conn.In
		in.socket = strings.NewReader(strings.Repeat("x", c.lastRead-4) + "half")
		r.is(in.fill(1), nil)
		in.Skip(c.lastRead - 4)
		in.socket = strings.NewReader(" and half")
		r.is(in.fill(c.need), nil)
		r.is(string(in.Unread()), "half and half")
		r.is(len(in.buffer), c.size)
		r.is(r.server.Memory.Frames.Used(), c.charged)
		r.is(in.Received(), c.lastRead+len(" and half"))
	})
}

func TestALongFrameWaitsForItsCharge(t *testing.T) {
	withRig(t, func(r *rig) {
		frames := r.server.Memory.Frames
		r.is(frames.TryAcquire(frames.Limit()), true)
		r.conn.In.socket = strings.NewReader("x")
		r.begin(func() error { return r.conn.In.fill(2 * LargeBuffer) })
		r.saw("")
		frames.Release(frames.Limit())
		r.saw("returned <nil>")
	})
}

func TestAnIdleConnectionGivesItsLargeBufferBack(t *testing.T) {
	withRig(t, func(r *rig) {
		go func() { _ = r.Serve() }()
		_, err := r.client.Write(bytes.Repeat([]byte("x"), smallBuffer))
		r.is(err, nil)
		r.clientSends(strings.Repeat("y", smallBuffer))
		synctest.Wait()
		r.is(r.server.Memory.ReadBuffers.Used(), largeBufferCost)
		time.Sleep(2 * shrinkDelay)
		r.is(r.server.Memory.ReadBuffers.Used(), 0)
		r.conn.Stop(ErrStopped)
		synctest.Wait()
	})
}
