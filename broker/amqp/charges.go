package amqp

// This file charges a publisher's work to the node's memory budget. Only the reader calls it.

const (
	// ownBytes is what a connection may hold whatever the others do.
	ownBytes = 32 << 10
	// smallWrite needs no turn: it is no more than a connection's buffers.
	smallWrite = largeBuffer
)

// chargeScarce pays for n bytes that must be in memory. A connection that has
// the allowance to itself may hold as much as one write can take.
func (c *conn) chargeScarce(n int64) bool {
	memory := &c.server.memory
	if c.chargeWithin(n, memory.Clients.Limit()) {
		return true
	}
	alone := c.held + memory.Clients.Limit()/16 // but for others' small change
	return memory.Writes.Check(c.held+n) == nil && c.chargeWithin(n, alone+n)
}

// chargeWithin pays for n bytes if that keeps all clients together within ceiling.
func (c *conn) chargeWithin(n, ceiling int64) bool {
	clients := c.server.memory.Clients
	if c.held+n <= ownBytes {
		clients.Charge(n)
	} else if !clients.TryCharge(n, ceiling) {
		return false
	}
	c.held += n
	return true
}

func (c *conn) release(n int64) {
	c.held -= n
	c.server.memory.Clients.Release(n)
}

// whileWriting runs write once it is its turn to take n bytes. The caller has
// checked that one write may take so many.
func (c *conn) whileWriting(n int64, write func() error) error {
	if n <= smallWrite {
		return write()
	}
	release, err := c.server.memory.Writes.Admit(c.life, n)
	if err != nil {
		return errStopped
	}
	defer release()
	c.writing = n
	defer func() { c.writing = 0 }()
	return write()
}

// footprint is the memory that the connection frees only by going on.
func (c *conn) footprint() int64 { return int64(len(c.in.buffer)) + c.held + c.writing }
