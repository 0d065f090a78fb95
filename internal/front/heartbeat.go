package front

import (
	"fmt"
	"sync"
	"time"
)

const (
	// A tick is half of a heartbeat interval, so silentTicks is two intervals.
	silentTicks = 4
	// slotsPerTick is how many moments of a tick the connections share. Waking the
	// process for each on its own costs more than the heartbeats do.
	slotsPerTick = 32
)

// heartbeat samples the byte counters at each tick, so that traffic pays nothing for it.
type heartbeat struct {
	mu       sync.Mutex
	interval time.Duration
	frame    []byte
	timer    *time.Timer // nil when stopped

	// sent and received are the counters at the last tick.
	sent, received int64
	// sentIfIdle is sent plus the heartbeat of the last tick, if there was one.
	sentIfIdle int64
	// silent counts the ticks in a row at which the client gave no sign of life.
	silent int
}

// StartHeartbeat sends frame, which may be empty, after each half interval in
// which nothing else was sent. It stops the connection if the client is silent
// for two intervals. An interval of zero means neither.
func (c *Conn) StartHeartbeat(interval time.Duration, frame []byte) {
	tick := interval / 2
	if tick == 0 {
		return
	}
	h := &c.heartbeat
	h.mu.Lock()
	defer h.mu.Unlock()
	h.interval = interval
	h.frame = frame
	h.timer = time.AfterFunc(untilNextSlot(tick), func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.timer != nil {
			h.tick(c)
			h.timer.Reset(untilNextSlot(tick))
		}
	})
}

// untilNextSlot returns a tick, shortened so that it ends on a slot.
func untilNextSlot(tick time.Duration) time.Duration {
	return tick - clock()%(tick/slotsPerTick)
}

func (h *heartbeat) tick(c *Conn) {
	sent := c.Writer.Sent()
	writerStuck := sent == h.sent && c.Writer.writing.Load()
	idle := sent == h.sentIfIdle
	h.sent = sent
	h.sentIfIdle = sent
	if idle {
		h.sentIfIdle += int64(len(h.frame))
		c.Out.Write(h.appendFrame)
	}

	// A reader that is not reading hears nothing through no fault of the client's,
	// unless it waits behind a writer whose frames the client does not take.
	listening := c.In.waiting.Load() || writerStuck
	received := c.In.Received()
	if received != h.received || !listening {
		h.received = received
		h.silent = 0
		return
	}
	h.silent++
	if h.silent >= silentTicks {
		c.Stop(fmt.Errorf("missed heartbeats from client, timeout: %v", h.interval))
	}
}

func (h *heartbeat) appendFrame(frames []byte) []byte {
	if len(frames) > 0 { // The socket is stalled, and one more frame would not help.
		return frames
	}
	return append(frames, h.frame...)
}

func (h *heartbeat) stop() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.timer != nil {
		h.timer.Stop()
		h.timer = nil
	}
}
