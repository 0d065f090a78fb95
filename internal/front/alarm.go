package front

import "github.com/siltmq/siltmq/internal/base/budget"

func (s *Server) hasAlarm() bool {
	_, changed := s.Alarm()
	return changed != nil
}

// AwaitNoAlarm comes before messages are published. It holds the reader back, and
// so the client, while the node is short of something. A Partial that has just
// been admitted goes on: after a wait, its room could be gone.
func (c *Conn) AwaitNoAlarm() error {
	if c.admitted || !c.server.hasAlarm() {
		return nil
	}
	defer c.unblock()
	return c.blockForAlarm()
}

// blockForAlarm waits until there is no alarm, and leaves it to the caller to unblock.
func (c *Conn) blockForAlarm() error {
	// The memory alarm leaves out what only going on can free, or it would wait for itself.
	footprint := int64(len(c.In.buffer)) + c.charged + c.writing
	c.server.Memory.Blocked.Charge(footprint)
	defer c.server.Memory.Blocked.Release(footprint)
	for {
		reason, changed := c.server.Alarm()
		if changed == nil {
			return nil
		}
		c.block(reason)
		select {
		case <-changed:
		case <-c.Stopped():
			return ErrStopped
		}
	}
}

// Stalled is for a broker.Publisher, which calls it when a write begins and ends
// waiting because the disk filled up before any alarm.
func (c *Conn) Stalled(stalled bool) {
	if stalled {
		c.block(budget.ErrNoDisk.Error())
	} else {
		c.unblock()
	}
}

// IsBlocked reports whether the client's publishes wait. Any goroutine may call it.
func (c *Conn) IsBlocked() bool { return c.blocked.Load() }

// block tells the client once, however often the reason changes.
func (c *Conn) block(reason string) {
	if !c.blocked.Swap(true) {
		c.protocol.SendBlocked(reason)
	}
}

func (c *Conn) unblock() {
	if c.blocked.Swap(false) {
		c.protocol.SendBlocked("")
	}
}
