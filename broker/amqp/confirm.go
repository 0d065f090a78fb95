package amqp

import (
	"errors"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// maxUnconfirmedBatches holds a publisher back when syncs fall far behind.
const maxUnconfirmedBatches = 4096

// confirmation is the confirms that one batch of publishes is owed.
type confirmation struct {
	conn *conn
	runs []confirmRun
	// awaited says that some run is of a channel in confirm mode.
	awaited bool

	// Guarded by the outbox.
	done, failed bool
	refused      []int
}

// confirmRun is consecutive messages of one channel.
type confirmRun struct {
	channel *channel
	count   int
	// firstTag is zero unless the channel is in confirm mode.
	firstTag uint64
}

func (f *confirmation) add(ch *channel, count int) {
	run := confirmRun{channel: ch, count: count}
	if ch.confirming {
		run.firstTag = ch.published + 1
		f.awaited = true
		ch.published += uint64(count)
		ch.core.Activity.Unconfirmed.Add(int64(count))
	}
	f.runs = append(f.runs, run)
}

func (f *confirmation) enqueue() {
	o := &f.conn.out
	o.mu.Lock()
	defer o.mu.Unlock()
	o.unconfirmed = append(o.unconfirmed, f)
}

func (f *confirmation) hasFailed() bool {
	f.conn.out.mu.Lock()
	defer f.conn.out.mu.Unlock()
	return f.failed
}

// complete takes the batch's outcome, and sends all confirms that are then due.
func (f *confirmation) complete(refused []int, err error) {
	if err != nil && !errors.Is(err, queue.ErrCancelled) {
		f.conn.stop(exceptionf(wire.InternalError, wire.IDBasicPublish, "messages could not be stored: %v", err))
	}
	o := &f.conn.out
	o.mu.Lock()
	f.done = true
	f.failed = err != nil
	f.refused = refused
	before := len(o.frames)
	due := 0
	for ; due < len(o.unconfirmed) && o.unconfirmed[due].done; due++ {
		if next := o.unconfirmed[due]; next.awaited && !o.closed {
			o.frames = next.append(o.frames)
		}
	}
	o.unconfirmed = slices.Delete(o.unconfirmed, 0, due)
	o.charge()
	wrote := len(o.frames) > before
	o.mu.Unlock()
	if wrote {
		signal(o.wake)
	}
	signal(o.progress)
}

// append encodes the confirms in order of tag, so that an ack with the multiple
// flag never covers a tag that is to be nacked.
func (f *confirmation) append(frames []byte) []byte {
	refused := f.refused
	first := 0
	for _, run := range f.runs {
		ch := run.channel
		end := first + run.count
		heard := run.firstTag != 0 && !ch.silenced
		for at := first; at < end; {
			next := end
			nack := f.failed
			if len(refused) > 0 && refused[0] < end && !nack {
				next = refused[0]
				nack = refused[0] == at
				if nack {
					next = at + 1
					refused = refused[1:]
				}
			}
			tag := run.firstTag + uint64(next-1-first)
			multiple := next-at > 1
			if heard && nack {
				frames = wire.AppendNack(frames, ch.number, tag, multiple, false)
			} else if heard {
				frames = wire.AppendAck(frames, ch.number, tag, multiple)
			}
			at = next
		}
		first = end
		if heard {
			ch.core.Activity.Unconfirmed.Add(-int64(run.count))
			ch.core.Activity.Confirmed.Add(int64(run.count))
		}
	}
	return frames
}

// awaitConfirms lets the confirms that are on their way go out before a close.
func (c *conn) awaitConfirms() {
	o := &c.out
	var timeout <-chan time.Time
	for {
		o.mu.Lock()
		waiting := slices.ContainsFunc(o.unconfirmed, func(f *confirmation) bool { return f.awaited })
		o.mu.Unlock()
		if !waiting {
			return
		}
		if timeout == nil {
			timeout = time.After(closeTimeout)
		}
		select {
		case <-o.progress:
		case <-timeout:
			return
		}
	}
}
