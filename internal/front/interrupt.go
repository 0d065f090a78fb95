package front

import (
	"errors"
	"os"
	"time"
)

// The reader spends its idle time in the socket's Read, and only this file knows
// how it is woken: by a read deadline in the past. That costs a read nothing,
// and the protocol's state needs no lock. A transport that cannot bear an
// expired deadline is wrapped by WithDeadlines.
//
// No wake is lost. A waker leaves its task or its cause first, and sets the
// deadline second. The reader clears the deadline first, and looks second. So
// what it does not see leaves a deadline behind, which ends its next Read.

// shrinkDelay is how long an idle connection may keep a large read buffer.
const shrinkDelay = time.Second

func (c *Conn) wakeReader() { _ = c.socket.SetReadDeadline(time.Unix(1, 0)) }

// Interrupt has the reader run task in its next Fill, which is between two
// batches. Any goroutine may call it. A stopped connection runs no more tasks.
func (c *Conn) Interrupt(task func()) {
	c.tasksMu.Lock()
	c.tasks = append(c.tasks, task)
	c.tasksMu.Unlock()
	c.wakeReader()
}

// Fill waits for input, with room for In.Unread to grow to need bytes. If it is
// interrupted, it runs the tasks and returns with nothing new. If the connection
// is stopped, it returns the cause.
func (c *Conn) Fill(need int) error {
	err := c.In.fill(need)
	if len(c.In.buffer) > smallBuffer && !c.shrinking {
		c.shrinkLater()
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	_ = c.socket.SetReadDeadline(time.Time{})
	if c.life.Err() != nil {
		return c.cause
	}
	c.tasksMu.Lock()
	tasks := c.tasks
	c.tasks = nil
	c.tasksMu.Unlock()
	for _, task := range tasks {
		task()
	}
	return nil
}

// shrinkLater takes the large buffer from a reader that may be idle by then. It
// need only interrupt, since the read after an empty one takes the small buffer.
// The spare goes too, which costs a busy publisher one allocation.
func (c *Conn) shrinkLater() {
	c.shrinking = true
	time.AfterFunc(shrinkDelay, func() {
		c.Interrupt(func() {
			c.shrinking = false
			c.spare.drop()
		})
	})
}
