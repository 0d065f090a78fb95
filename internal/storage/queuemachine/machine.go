// Package queuemachine is the state machine of a replicated queue: what a
// [Command] does to the queue's order. It does no I/O and reads no clock. A
// running node drives it over an index, and a repair over plain sets.
//
// # Settling on a replica
//
// The goal is that any replica can take over with the right messages ready, and
// flag those that a consumer may have seen, although deliveries are not logged.
//
// Only the leader has consumers. It takes messages from the head of its index,
// which moves a cursor, and the messages before the cursor that are not settled
// are outstanding. A follower hears of none of that. It hears only that some
// messages are gone or have come back, and works the rest out:
//
//  1. Messages leave in order, so if one was removed in turn, all before it have
//     been with consumers. The follower advances its cursor to there.
//  2. One that was taken ahead, because it expired or was moved from deep in the
//     queue, proves nothing of the others. Only it is removed.
//  3. One that came back brings its count of deliveries, for the delivery limit.
//
// For example, a queue has messages 0 to 9, and the leader has delivered 0 to 4.
// A consumer acknowledges 0, 1 and 3, and returns 2. Meanwhile 8 expires.
//
//	command   Removed [0,2) [3,4)   Returned {2: 1 delivery}   Dropped {8}
//
//	           0 1 2 3 4 5 6 7 8 9
//	leader     - - r - d|. . . - .     - gone    d with a consumer
//	follower   - - r -|. . . . - .     r back    . never delivered    | cursor
//
// The follower does not know about 4. If it takes over, the consumer's node
// claims that delivery from it, or else 4 is delivered again.
//
// Two properties keep this safe:
//
//   - Settling twice does no harm, since no applied message's number is used again.
//     So a command's settlements count even if its request is a repeat, and the
//     same code applies a snapshot's list of what is gone.
//   - Settling may stop for an index page that is not in memory. It comes before
//     all else that an entry does, and notes how far it got, so the entry is
//     simply applied again once the page is in.
//
// # The past
//
// Which messages are kept after they have left is replicated like all else: a command
// says whether to keep what it removes, and when that left. Only a command forgets.
// So a Rewind need only name its messages, and every replica has their records.
//
// The package has no goroutines and no locks.
package queuemachine

import (
	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/qindex"
)

// Order is the messages of the queue, by sequence number. After an error, a method is called again.
type Order interface {
	// Add queues an entry's messages or, unless they are wanted, leaves holes in their places.
	Add(entry *raftlog.Stored, wanted bool)
	// Advance notes that all messages below seq have been with consumers.
	Advance(seq uint64) error
	// RaiseDeliveries notes that a message, which Advance has passed, was delivered at least so often.
	RaiseDeliveries(seq uint64, deliveries uint32)
	// Remove takes out the messages in a range that are still there, and keeps them if the note says so.
	Remove(from, to uint64, left leaving.Note) error
	// Purge is Remove for a range that ends with the log, and may be very long.
	Purge(from, to uint64, left leaving.Note) error
	// Forget gives up those of a set that are kept.
	Forget(kept *qindex.Set)
	// Rewind queues kept messages again, with the numbers from first on.
	Rewind(first uint64, plan qindex.Plan) error
	// AdoptHistory gives kept messages the times and causes that the leader has for them.
	AdoptHistory(leaders qindex.History)
	// OpenBarrier lets the messages below seq go to consumers, although they were stored as held back.
	OpenBarrier(seq uint64)
}

// Machine is a raftlog.Machine.
type Machine struct {
	State
	Order Order

	// begun is what is left of the command of entry begunAt, if applying that has stopped short.
	begun   *Command
	begunAt uint64
}

// Apply implements raftlog.Machine.
func (m *Machine) Apply(entry *raftlog.Stored, command []byte) (receipt raftlog.Receipt, err error) {
	c := m.resume(entry, command)
	if err := m.Settle(&c); err != nil {
		return receipt, m.suspend(entry, c, err)
	}
	if c.Purge {
		if err := m.Order.Purge(c.PurgeFrom, entry.FirstSeq, c.Left); err != nil {
			return receipt, m.suspend(entry, c, err)
		}
	}
	if len(c.Rewind) > 0 {
		if err := m.Order.Rewind(entry.FirstSeq, c.Rewind); err != nil {
			return receipt, m.suspend(entry, c, err)
		}
	}
	if c.Forget.End() > 0 {
		m.Order.Forget(&c.Forget)
	}

	verdict := raftlog.Next
	if c.Seq != 0 {
		var refused []int
		verdict, refused = m.Sessions.Admit(c.Request, c.Refused)
		if verdict != raftlog.Early {
			receipt = raftlog.Receipt{Request: c.Request, Refused: refused}
		}
	}
	if c.Epoch > m.Barrier.Epoch {
		m.Barrier = Barrier{Epoch: c.Epoch, Seq: entry.FirstSeq}
		m.Order.OpenBarrier(entry.FirstSeq)
	}
	m.Order.Add(entry, verdict == raftlog.Next)
	return receipt, nil
}

// resume returns what is left to do of an entry's command.
func (m *Machine) resume(entry *raftlog.Stored, command []byte) Command {
	begun := m.begun
	m.begun = nil
	if begun != nil && m.begunAt == entry.Index {
		return *begun
	}
	c, _ := DecodeCommand(command) // every replica reads as much of a bad one, so they still agree
	return c
}

func (m *Machine) suspend(entry *raftlog.Stored, rest Command, cause error) error {
	m.begun = &rest
	m.begunAt = entry.Index
	return cause
}

// Settle does what a command says of the messages that are gone or came back.
// It takes what is done out of c, so that a call after an error repeats no work.
func (m *Machine) Settle(c *Command) error {
	for _, rejected := range c.Rejected {
		if err := m.Order.Remove(rejected.From, rejected.To, leaving.Note{At: c.Left.At, Why: leaving.Rejected}); err != nil {
			return err
		}
		c.Rejected = c.Rejected[1:]
	}
	for from, to := range c.Dropped.RunsFrom(c.droppedBelow) {
		if err := m.Order.Remove(from, to, c.Left); err != nil {
			return err
		}
		c.droppedBelow = to
	}
	for _, gone := range c.Removed {
		if err := m.Order.Advance(gone.From); err != nil {
			return err
		}
		if err := m.Order.Remove(gone.From, gone.To, c.Left); err != nil {
			return err
		}
		c.Removed = c.Removed[1:]
	}
	for _, back := range c.Returned {
		if err := m.Order.Advance(back.Seq + 1); err != nil {
			return err
		}
		m.Order.RaiseDeliveries(back.Seq, back.Deliveries)
		c.Returned = c.Returned[1:]
	}
	return nil
}

// CatchUp is Settle for an Outline. Of what that says is gone, the replica then keeps
// what the leader does, as far as it has it, and nothing else.
func (m *Machine) CatchUp(c *Command) error {
	history, _ := c.history() // decoding has checked it
	kept := history.Members()
	var given qindex.Set
	for _, gone := range c.Gone() {
		given.Add(gone.From, gone.To)
	}
	given.Subtract(&kept)
	m.Order.Forget(&given)
	for from, to := range kept.RunsFrom(c.keptBelow) {
		if err := m.Order.Remove(from, to, leaving.Note{At: 1, Why: leaving.Unknown}); err != nil {
			return err
		}
		c.keptBelow = to
	}
	m.Order.AdoptHistory(history)
	return m.Settle(c)
}

// Restore replaces the state with one from a checkpoint or a snapshot.
func (m *Machine) Restore(state State) {
	m.State = state
	m.begun = nil
	m.Order.OpenBarrier(state.Barrier.Seq)
}
