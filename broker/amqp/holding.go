package amqp

import (
	"errors"
	"fmt"
	"time"

	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/base/wire"
)

const (
	// maxHeldBytes is the memory that all half-received messages take while
	// there is room on disk for the others, however large the budget is.
	maxHeldBytes = 64 << 20
	// largeMessage is the size from which the disk is measured before a message is stored. The
	// alarm would come too late, and they would take the room in which messages are copied.
	largeMessage = 1 << 20
	// roomRetry is how often a publisher that has found no room looks again.
	roomRetry = 50 * time.Millisecond
	// noRoomLogPeriod is how often such waits are logged, at most.
	noRoomLogPeriod = time.Minute
	// interleavedPatience is how long a connection waits for room, with no alarm
	// on, while it has other work unfinished. That may be what takes the room.
	interleavedPatience = 30 * time.Second
)

// holding is space for a half-received message, in memory or in a file.
type holding struct {
	conn          *conn
	size, written int
	data          []byte
	file          *budget.SpillFile
}

// tryHold finds space without waiting: in memory while that is plentiful, then
// in a file, and then in whatever memory is left. The last quarter of the
// allowance is for what cannot be spilled.
func (c *conn) tryHold(size int) (*holding, error) {
	s := c.server
	n := int64(size)
	h := &holding{conn: c, size: size}
	plentiful := s.halfReceived.Load()+n <= s.maxHeld
	if !plentiful || !c.chargeWithin(n, s.memory.Clients.Limit()/4*3) {
		var err error
		h.file, err = s.spill.Create(n, c.halves > 0)
		if err != nil && !c.chargeScarce(n) {
			return nil, err
		}
	}
	if h.file == nil {
		h.data = make([]byte, 0, size)
		s.halfReceived.Add(n)
	}
	c.halves++
	return h, nil
}

// hold blocks the publisher until there is space for a message. It returns nil
// if what the client sent before has closed the channel meanwhile.
func (ch *channel) hold(size int) (*holding, error) {
	c := ch.conn
	if err := c.server.memory.Writes.Check(int64(size)); err != nil {
		return nil, tooLarge("the message", wire.IDBasicPublish, err)
	}
	if c.server.broker.Alarm() == nil {
		if h, err := c.tryHold(size); err == nil {
			c.noRoomSince = time.Time{}
			return h, nil
		}
	}
	// The acknowledgements that came before may be what makes room.
	if err := c.flush(); err != nil || ch.closing {
		return nil, err
	}
	defer c.setBlocked("")
	for {
		if c.server.broker.Alarm() != nil {
			c.noRoomSince = time.Time{}
		}
		if err := c.blockForAlarm(); err != nil {
			return nil, err
		}
		h, err := c.tryHold(size)
		if err == nil {
			c.noRoomSince = time.Time{}
			return h, nil
		}
		if !isShortage(err) {
			return nil, cannotHold(err)
		}
		if c.noRoomSince.IsZero() {
			c.noRoomSince = time.Now()
		}
		inTransaction := ch.tx != nil && ch.tx.size > 0
		if inTransaction || c.halves+c.transactions > 0 && time.Since(c.noRoomSince) > interleavedPatience {
			return nil, c.noRoom(err)
		}
		if err := c.pauseForRoom(err); err != nil {
			return nil, err
		}
	}
}

func (h *holding) missing() int { return h.size - h.written }

func (h *holding) write(piece []byte) (err error) {
	if h.file == nil {
		h.data = append(h.data, piece...)
	} else {
		_, err = h.file.WriteAt(piece, int64(h.written))
	}
	h.written += len(piece)
	return err
}

// use calls work with all that was written, once the node can take it.
// toLog says that work stores it, and does not just add it to a transaction.
func (h *holding) use(toLog bool, work func(content []byte) error) error {
	c := h.conn
	needsRoom := toLog && h.size >= largeMessage
	if h.file == nil && !needsRoom {
		return work(h.data)
	}
	defer c.setBlocked("")
	for since := time.Now(); ; {
		// An alarm is waited out here, and not with a turn that a commit may need.
		alarmed := c.server.broker.Alarm() != nil
		if err := c.blockForAlarm(); err != nil {
			return err
		}
		used, err := h.tryUse(needsRoom, work)
		if used || err != nil {
			return err
		}
		if alarmed || !h.mayWaitForItself() {
			since = time.Now()
		} else if time.Since(since) > interleavedPatience {
			return exceptionf(wire.PreconditionFailed, wire.IDBasicPublish,
				"the node is %v, and the message does not fit beside open transactions and half-sent messages", budget.ErrNoDisk)
		}
		// The acknowledgements that came before may be what makes room.
		if err := c.flush(); err != nil {
			return err
		}
		if err := c.pauseForRoom(budget.ErrNoDisk); err != nil {
			return err
		}
	}
}

// mayWaitForItself reports whether the room may be taken by a file that
// stays until the connection reads on.
func (h *holding) mayWaitForItself() bool {
	c := h.conn
	others := h.conn.server.spill.Bytes()
	if h.file != nil {
		others -= int64(h.size)
	}
	return others > 0 && (c.halves > 1 || c.transactions > 0)
}

// tryUse reports false, and does nothing, if an alarm has begun or the disk has no room.
func (h *holding) tryUse(needsRoom bool, work func(content []byte) error) (used bool, err error) {
	c := h.conn
	loaded := int64(0)
	if h.file != nil {
		loaded = int64(h.size)
	}
	err = c.whileWriting(loaded, func() error {
		if c.server.broker.Alarm() != nil {
			return nil
		}
		if needsRoom {
			end, ok := c.server.spill.BeginStore(int64(h.size), h.file != nil)
			if !ok {
				return nil
			}
			defer end()
		}
		used = true
		c.admitted = true
		defer func() { c.admitted = false }()
		c.setBlocked("")
		content, err := h.content()
		if err != nil {
			return cannotHold(err)
		}
		return work(content)
	})
	return used, err
}

func (h *holding) content() ([]byte, error) {
	if h.file == nil {
		return h.data, nil
	}
	content := make([]byte, h.size)
	_, err := h.file.ReadAt(content, 0)
	return content, err
}

// pauseForRoom tells the client why it is blocked, and returns when it is time to look again.
func (c *conn) pauseForRoom(cause error) error {
	if c.server.broker.Alarm() != nil {
		return nil // which has its own reason, and tells when it ends
	}
	c.setBlocked(cause.Error())
	c.server.logNoRoom(cause)
	select {
	case <-time.After(roomRetry):
		return nil
	case <-c.stopped:
		return errStopped
	}
}

// logNoRoom stands in for the alarm's line, since there is no alarm.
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
	s.log.Warn("publishers are blocked until their large messages fit", "low_on", resource)
}

func (h *holding) release() {
	c := h.conn
	c.halves--
	if h.file != nil {
		h.file.Discard()
		return
	}
	c.server.halfReceived.Add(-int64(h.size))
	c.release(int64(h.size))
}

func isShortage(err error) bool {
	return errors.Is(err, budget.ErrNoDisk) || errors.Is(err, budget.ErrNoDescriptor)
}

func cannotHold(err error) error {
	if err == nil {
		return nil
	}
	return exceptionf(wire.ResourceError, wire.IDBasicPublish, "cannot hold the message until it is stored: %v", err)
}

// noRoom refuses work that cannot wait for room. cause is why it could not be spilled, or nil.
func (c *conn) noRoom(cause error) error {
	text := fmt.Sprintf("open transactions and half-sent messages have reached the limit of %d bytes, a quarter of the memory watermark",
		c.server.memory.Clients.Limit())
	if cause != nil {
		text += ", and the node is " + cause.Error()
	}
	return exceptionf(wire.PreconditionFailed, wire.IDBasicPublish, "%s", text)
}

func tooLarge(what string, method wire.MethodID, cause error) error {
	return exceptionf(wire.PreconditionFailed, method, "%s is too large: %v", what, cause)
}
