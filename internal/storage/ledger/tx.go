package ledger

import (
	"slices"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// Tx adds and settles messages in one atomic write.
//
// The goal is that a crash keeps all of a change or none of it, without a commit
// record or an undo log. A client's transaction is just one Tx, and so is a dead
// letter with its removal. A plain batch of publishes is one or, if it is large, a few.
//
// Three things make that so:
//
//   - A Tx is one flush, and replay applies a flush only if its closing mark is there.
//   - It holds the store's Writer from Begin to Commit, and a checkpoint needs the
//     Writer too. So a checkpoint has all of its effects or none. It likewise waits
//     for a Draft that is in the store's pipeline.
//   - No queue gains or loses a message until the flush is written. If there is no
//     room, or the write fails, there is nothing to undo, and no consumer has seen anything.
//
// The steps come in this order:
//
//  1. Settle notes what leaves, and Publish each message with its queues, in a [Draft].
//  2. Commit finds room in one segment for all of that, and numbers the messages.
//  3. It appends each message once, with a reference for each of its queues, and
//     then the settlements. It flushes, and only then edits the indexes.
//  4. The caller awaits the sync after that, with the Writer free for others.
//
// On a full disk, a Tx that only settles takes effect with no record, so that
// consumers can make room. A crash may then deliver its messages again.
//
// For example, a client acknowledges message 7 of queue A, publishes m to A and B,
// and commits. A's next number is 12, and B's is 3:
//
//	| m, for A:12 and B:3 | settle A [7,8) | mark |
//
// If the power fails before all of that is on disk, replay ends where the flush
// began: 7 is delivered again, m is in neither queue, and the client was never
// told otherwise.
//
// A Replica's records go into a Tx too (replica.go), after a Reserve. Those methods
// change the replica at once, and not at Commit.
type Tx struct {
	Draft
	writer  *msgstore.Writer
	release func(*qindex.Entry)

	reserved bool
	refused  error
	// mayShare is what the Planner went by.
	mayShare bool
	head     []byte
	bodies   []qindex.Entry
}

// Begin waits for the Writer.
func (l *Ledger) Begin() *Tx {
	w := l.store.Lock()
	l.tx.writer = w
	return &l.tx
}

// Reserve makes room for records that add up to size, beside what is drafted. It
// is not needed for that alone. After an error Commit changes nothing.
func (t *Tx) Reserve(size int) error {
	if size == 0 { // a transaction that only settles
		return t.ReserveVital(0)
	}
	t.refused = t.reserve(t.writer.Reserve, size+t.bound())
	return t.refused
}

// ReserveVital is Reserve for what must be written before space can be given
// back. It may use the room that the log keeps back.
func (t *Tx) ReserveVital(size int) error {
	t.refused = t.reserve(t.writer.ReserveVital, size+t.bound())
	return t.refused
}

func (t *Tx) reserve(in func(int) error, size int) error {
	err := in(size)
	t.reserved = err == nil
	t.encoder.begin(&t.writer.Appender, false)
	return err
}

// Publish is Draft.Publish for those of the targets that still exist.
func (t *Tx) Publish(m *envelope.Envelope, persistent bool, targets []Target) {
	isDropped := func(target Target) bool { return target.Queue.dropped }
	if slices.ContainsFunc(targets, isDropped) {
		targets = slices.DeleteFunc(slices.Clone(targets), isDropped)
	}
	t.Draft.Publish(m, persistent, targets)
}

// Commit writes the records, updates the queues and gives up the Writer. It
// returns the position to await with the store's AfterSync, which is zero if
// nothing durable changed.
func (t *Tx) Commit() (position msgstore.Address, err error) { return t.commit(&t.Draft) }

func (t *Tx) commit(d *Draft) (position msgstore.Address, err error) {
	defer t.end()
	if t.refused != nil {
		return 0, t.refused
	}
	if !t.reserved && d.size > 0 {
		err := t.reserve(t.writer.Reserve, d.bound())
		// On a full disk consumers must go on. Their settlements then take effect
		// unlogged, and the next checkpoint makes them durable.
		unlogged := disk.IsFull(err) && len(d.messages) == 0
		if err != nil && !unlogged {
			return 0, err
		}
	}
	if t.reserved && d.size > 0 {
		if d.annotated {
			t.ledger.noteAnnotated()
		}
		d.number()
		d.encode(&t.writer.Appender, t.ledger.sharesPayloads())
	}
	if position, err = t.writer.Flush(); err != nil {
		return 0, err
	}
	d.apply(t.writer)
	if !t.durable && !d.durable {
		position = 0
	}
	return position, nil
}

// appendRecord adds a record with no references, for whose sync Commit's caller will wait. It follows a Reserve.
func (t *Tx) appendRecord(kind uint8, payload ...[]byte) {
	t.writer.Append(kind, nil, payload...)
	t.durable = true
}

func (t *Tx) end() {
	t.Clear()
	if cap(t.bodies) > 1<<15 { // of a rare, huge entry
		t.bodies = nil
	}
	t.reserved = false
	t.refused = nil
	t.mayShare = false
	t.writer.Unlock()
}
