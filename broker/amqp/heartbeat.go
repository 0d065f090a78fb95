package amqp

import (
	"fmt"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// silentTicks is two heartbeat intervals, in ticks of half an interval.
const silentTicks = 4

// heartbeat watches the byte counters, so that traffic pays nothing for it.
type heartbeat struct {
	mu             sync.Mutex
	timer          *time.Timer // nil when stopped
	sent, received int64
	// written is sent without the heartbeat that may be on its way.
	written int64
	silent  int
}

// slotsPerTick is how many moments of a tick the connections share. Waking the
// process for each on its own costs more than the heartbeats do.
const slotsPerTick = 32

var firstSlot = time.Now()

// untilNext returns a tick, shortened so that it ends on a slot.
func untilNext(tick time.Duration) time.Duration {
	return tick - time.Since(firstSlot)%(tick/slotsPerTick)
}

func (c *conn) startHeartbeat() {
	h := &c.heartbeat
	tick := c.info.Heartbeat / 2
	if tick == 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.timer = time.AfterFunc(untilNext(tick), func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.timer != nil {
			c.beat()
			h.timer.Reset(untilNext(tick))
		}
	})
}

func (c *conn) beat() {
	h := &c.heartbeat
	sent := c.writer.sent.Load()
	// A reader that waits behind a stuck writer hears nothing, and the client is to blame.
	stuck := sent == h.written && c.writer.writing.Load()
	h.written = sent
	if sent != h.sent {
		h.sent = sent
	} else {
		h.sent += wire.FrameOverhead
		c.out.write(func(b []byte) []byte {
			if len(b) > 0 { // the socket is stalled, and one more frame would not help
				return b
			}
			return wire.AppendHeartbeat(b)
		})
	}
	if received := c.in.received.Load(); received != h.received || !c.in.waiting.Load() && !stuck {
		h.received = received
		h.silent = 0
	} else if h.silent++; h.silent >= silentTicks {
		c.stop(fmt.Errorf("missed heartbeats from client, timeout: %v", c.info.Heartbeat))
	}
}

func (h *heartbeat) stop() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.timer != nil {
		h.timer.Stop()
		h.timer = nil
	}
}
