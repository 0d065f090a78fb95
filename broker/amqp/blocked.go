package amqp

import (
	"github.com/siltmq/siltmq/internal/base/wire"
)

// awaitNoAlarm stops reading from a publisher while the node is short of something.
// A message that has just been admitted goes on: after a wait, its room could be gone.
func (c *conn) awaitNoAlarm() error {
	if c.admitted || c.server.broker.Alarm() == nil {
		return nil
	}
	defer c.setBlocked("")
	return c.blockForAlarm()
}

// blockForAlarm is awaitNoAlarm, but leaves it to the caller to tell the client that it may go on.
func (c *conn) blockForAlarm() error {
	footprint := c.footprint()
	c.server.memory.Blocked.Charge(footprint)
	defer c.server.memory.Blocked.Release(footprint)
	for alarm := c.server.broker.Alarm(); alarm != nil; alarm = c.server.broker.Alarm() {
		c.setBlocked(alarm.Reason())
		select {
		case <-alarm.Changed:
		case <-c.stopped:
			return errStopped
		}
	}
	return nil
}

// stalled is told when a write waits because the disk filled up before any alarm.
func (c *conn) stalled(stalled bool) {
	if stalled {
		c.setBlocked("low on disk")
	} else {
		c.setBlocked("")
	}
}

// setBlocked tells the client when it becomes blocked, and, with no reason, when that ends.
func (c *conn) setBlocked(reason string) {
	blocked := reason != ""
	was := c.blocked.Swap(blocked)
	switch {
	case was == blocked || !c.features.blocked:
	case reason != "":
		c.out.send(0, &wire.ConnectionBlocked{Reason: reason})
	default:
		c.out.send(0, &wire.ConnectionUnblocked{})
	}
}
