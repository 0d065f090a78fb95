package front

import (
	"errors"
	"time"

	"github.com/siltmq/siltmq/internal/base/budget"
)

// This file keeps messages that arrive in pieces, so that any number of clients
// may send large ones at once, slowly, on a node with little memory and disk.
//
// A message takes three steps. NewPartial finds space for all of it, in memory or
// in a file, so that what has begun can be received to its end. Write fills that
// space. Use waits until the node can take the message, reads it back if it was
// spilled, and has it stored.
//
// The first step and the last may wait, and the reader reads nothing meanwhile.
// These rules keep it from waiting for something that only it can bring about:
//
//  1. It flushes before it waits for room, since the acknowledgements that came
//     before the message may be what frees the disk.
//  2. It waits out an alarm with no charge on Memory.Writes, which a commit that
//     would end the alarm may need.
//  3. Once admitted, a message waits for no later alarm. It has such a charge by
//     then, and the room that it was admitted to could be gone afterwards.
//  4. A transaction that holds a message does not wait for room, since only its
//     end frees what it holds.
//  5. A connection with other unfinished messages or transactions waits for room
//     no longer than InterleavedTimeout, since they may be what takes it. Time
//     under an alarm does not count.
//
// For example, the disk has 5 MiB of room. A client begins a message of 4 MiB,
// which is kept in memory, and on another channel one of 2 MiB, which is spilled.
// It finishes the first, which does not fit in the 3 MiB that are left. The frames
// that would free the file come next, and are not read. By rule 5 the first
// message is refused after 30 seconds, and the second is then stored.

const (
	// DefaultSpillAbove is the memory that all half-received messages take while
	// there is room on disk for the others, however large the budget is.
	DefaultSpillAbove = 64 << 20
	// LargeMessage is the size from which the disk is measured before a message is stored. The
	// alarm would come too late, and they would take the room in which messages are copied.
	LargeMessage = 1 << 20
	// InterleavedTimeout is the limit of rule 5.
	InterleavedTimeout = 30 * time.Second
	// roomSamplePeriod is how often a publisher that found no room measures the disk
	// again. Free space is the file system's to tell, and other programs change it.
	roomSamplePeriod = 50 * time.Millisecond
	// noRoomLogPeriod is how often such waits are logged, at most.
	noRoomLogPeriod = time.Minute
)

// Partial is space for a half-received message. It must be released.
type Partial struct {
	conn          *Conn
	size, written int
	// The bytes are in data if file is nil.
	data []byte
	file *budget.SpillFile
}

// PartialBytes returns the memory that all half-received messages take.
func (s *Server) PartialBytes() int64 { return s.partialBytes.Load() }

// NewPartial blocks the publisher until there is space for size bytes.
// inTransaction says that the message joins a transaction that holds others.
// flush hands the core what the protocol has gathered so far.
//
// The error is flush's, ErrStopped, a *NoRoomError or a *SpillError.
func (c *Conn) NewPartial(size int, inTransaction bool, flush func() error) (*Partial, error) {
	if err := c.checkWrite("the message", int64(size)); err != nil {
		return nil, err
	}
	if !c.server.hasAlarm() {
		if p, err := c.tryPartial(size); err == nil {
			return p, nil
		}
	}
	if err := flush(); err != nil { // rule 1
		return nil, err
	}
	defer c.unblock()
	for {
		if c.server.hasAlarm() {
			c.noRoomSince = time.Time{}
		}
		if err := c.blockForAlarm(); err != nil {
			return nil, err
		}
		p, err := c.tryPartial(size)
		if err == nil {
			return p, nil
		}
		if !isShortage(err) {
			return nil, &SpillError{Cause: err}
		}
		if c.noRoomSince.IsZero() {
			c.noRoomSince = time.Now()
		}
		interleaved := c.partials+c.transactions > 0
		timedOut := interleaved && time.Since(c.noRoomSince) > InterleavedTimeout
		if inTransaction || timedOut { // rules 4 and 5
			return nil, c.clientsFull(err)
		}
		if err := c.pauseForRoom(err); err != nil {
			return nil, err
		}
	}
}

// tryPartial finds space without waiting: in memory while that is plentiful, then
// in a file, and then in whatever memory is left. The last quarter of the
// allowance is for what cannot be spilled.
func (c *Conn) tryPartial(size int) (*Partial, error) {
	s := c.server
	n := int64(size)
	p := &Partial{conn: c, size: size}
	plentiful := s.partialBytes.Load()+n <= s.SpillAbove
	if !plentiful || !c.chargeWithin(n, s.Memory.Clients.Limit()/4*3) {
		file, err := s.Spill.Create(n, c.partials > 0)
		if err != nil && !c.chargeScarce(n) {
			return nil, err
		}
		p.file = file
	}
	if p.file == nil {
		p.data = c.spare.take(size)
		s.partialBytes.Add(n)
	}
	c.partials++
	c.noRoomSince = time.Time{}
	return p, nil
}

// Missing returns how many bytes have yet to be written.
func (p *Partial) Missing() int { return p.size - p.written }

// Write appends a piece that is no longer than Missing. Its error is a *SpillError.
func (p *Partial) Write(piece []byte) error {
	if p.file == nil {
		p.data = append(p.data, piece...)
	} else if _, err := p.file.WriteAt(piece, int64(p.written)); err != nil {
		return &SpillError{Cause: err}
	}
	p.written += len(piece)
	return nil
}

// Use calls work with all that was written, once the node can take it. toLog says
// that work stores the message, and does not just add it to a transaction. The
// content is paid for only until work returns, so work must not keep it.
//
// flush and the errors are as for NewPartial, with work's added.
func (p *Partial) Use(toLog bool, flush func() error, work func(content []byte) error) error {
	c := p.conn
	needsRoom := toLog && p.size >= LargeMessage
	if p.file == nil && !needsRoom {
		return work(p.data)
	}
	defer c.unblock()
	since := time.Now()
	for {
		alarmed := c.server.hasAlarm()
		if err := c.blockForAlarm(); err != nil { // rule 2
			return err
		}
		used, err := p.tryUse(needsRoom, work)
		if used || err != nil {
			return err
		}
		if alarmed || !p.mayWaitForItself() {
			since = time.Now()
		} else if time.Since(since) > InterleavedTimeout { // rule 5
			return noRoomf("the node is %v, and the message does not fit beside open transactions and half-sent messages", budget.ErrNoDisk)
		}
		if err := flush(); err != nil { // rule 1
			return err
		}
		if err := c.pauseForRoom(budget.ErrNoDisk); err != nil {
			return err
		}
	}
}

// mayWaitForItself reports whether the room may be taken by a file that
// stays until the connection reads on.
func (p *Partial) mayWaitForItself() bool {
	c := p.conn
	inOtherFiles := c.server.Spill.Bytes() - p.spilled()
	return inOtherFiles > 0 && (c.partials > 1 || c.transactions > 0)
}

// spilled returns the size of the message's file, or zero.
func (p *Partial) spilled() int64 {
	if p.file == nil {
		return 0
	}
	return int64(p.size)
}

// tryUse reports false, and does nothing, if an alarm has begun or the disk has no room.
func (p *Partial) tryUse(needsRoom bool, work func(content []byte) error) (used bool, err error) {
	c := p.conn
	err = c.WhileWriting(p.spilled(), func() error {
		if c.server.hasAlarm() {
			return nil
		}
		if needsRoom {
			end, ok := c.server.Spill.BeginStore(int64(p.size), p.file != nil)
			if !ok {
				return nil
			}
			defer end()
		}
		used = true
		c.admitted = true // rule 3
		defer func() { c.admitted = false }()
		c.unblock()
		content, err := p.content()
		if err != nil {
			return &SpillError{Cause: err}
		}
		return work(content)
	})
	return used, err
}

func (p *Partial) content() ([]byte, error) {
	if p.file == nil {
		return p.data, nil
	}
	content := make([]byte, p.size)
	_, err := p.file.ReadAt(content, 0)
	return content, err
}

// Release gives the space back, whether or not the message was used.
func (p *Partial) Release() {
	c := p.conn
	c.partials--
	if p.file != nil {
		p.file.Discard()
		return
	}
	c.server.partialBytes.Add(-int64(p.size))
	c.refund(int64(p.size))
	c.spare.giveBack(p.data, p.size)
	p.data = nil
	if c.spare.buffer != nil && !c.shrinking {
		c.shrinkLater()
	}
}

// pauseForRoom tells the client why it is blocked, and returns when it is time to look again.
func (c *Conn) pauseForRoom(cause error) error {
	if c.server.hasAlarm() {
		return nil // An alarm has its own reason, and tells when it ends.
	}
	c.block(cause.Error())
	c.server.logNoRoom(cause)
	select {
	case <-time.After(roomSamplePeriod):
		return nil
	case <-c.Stopped():
		return ErrStopped
	}
}

// logNoRoom tells the operator why publishers wait, since no alarm does.
func (s *Server) logNoRoom(cause error) {
	now := time.Now().UnixNano()
	last := s.noRoomLogged.Load()
	if time.Duration(now-last) < noRoomLogPeriod || !s.noRoomLogged.CompareAndSwap(last, now) {
		return
	}
	resource := "disk"
	if errors.Is(cause, budget.ErrNoDescriptor) {
		resource = "descriptors"
	}
	s.Log.Warn("publishers are blocked until their large messages fit", "low_on", resource)
}

func isShortage(err error) bool {
	return errors.Is(err, budget.ErrNoDisk) || errors.Is(err, budget.ErrNoDescriptor)
}
