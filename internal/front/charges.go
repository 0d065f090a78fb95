package front

import "fmt"

// This file charges a publisher's work to the node's memory budget: what it keeps
// between reads to Memory.Clients, and a large write to Memory.Writes.

const (
	// ownBytes is what a connection may keep whatever the others do.
	ownBytes = 32 << 10
	// SmallWrite is the largest write that needs no charge, as it is no more than
	// a connection's buffers.
	SmallWrite = LargeBuffer
)

// chargeWithin pays for n bytes if that keeps all clients together within ceiling.
func (c *Conn) chargeWithin(n, ceiling int64) bool {
	clients := c.server.Memory.Clients
	if c.charged+n <= ownBytes {
		clients.Charge(n)
	} else if !clients.TryCharge(n, ceiling) {
		return false
	}
	c.charged += n
	return true
}

// chargeScarce pays for n bytes that must be in memory. A connection that has
// the allowance to itself may keep as much as one write can take.
func (c *Conn) chargeScarce(n int64) bool {
	memory := &c.server.Memory
	if c.chargeWithin(n, memory.Clients.Limit()) {
		return true
	}
	if memory.Writes.Check(c.charged+n) != nil {
		return false
	}
	// It counts as alone while the others have no more than a sixteenth.
	others := memory.Clients.Limit() / 16
	return c.chargeWithin(n, c.charged+n+others)
}

func (c *Conn) refund(n int64) {
	c.charged -= n
	c.server.Memory.Clients.Release(n)
}

// clientsFull refuses work that cannot wait for room. cause is why it could not be spilled, or nil.
func (c *Conn) clientsFull(cause error) error {
	reason := fmt.Sprintf("open transactions and half-sent messages have reached the limit of %d bytes, a quarter of the memory watermark",
		c.server.Memory.Clients.Limit())
	if cause != nil {
		reason += ", and the node is " + cause.Error()
	}
	return &NoRoomError{Reason: reason}
}

// checkWrite refuses what no write could ever take.
func (c *Conn) checkWrite(what string, n int64) error {
	if err := c.server.Memory.Writes.Check(n); err != nil {
		return noRoomf("%s is too large: %v", what, err)
	}
	return nil
}

// WhileWriting waits in line for n bytes of the memory for large writes, and runs
// write with them. The caller has checked that one write may take so many.
func (c *Conn) WhileWriting(n int64, write func() error) error {
	if n <= SmallWrite {
		return write()
	}
	release, err := c.server.Memory.Writes.Admit(c.life, n)
	if err != nil {
		return ErrStopped
	}
	defer release()
	c.writing = n
	defer func() { c.writing = 0 }()
	return write()
}
