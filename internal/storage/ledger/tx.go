package ledger

import (
	"slices"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// Target is a message's place in one queue.
type Target struct {
	Queue *Queue
	// Expires is a Unix time in milliseconds, or zero for never.
	Expires  int64
	Priority uint8
	// Gated is for a Loader: the message waits behind the barrier for the next epoch.
	Gated bool
}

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
//     Writer too. So a checkpoint has all of its effects or none.
//   - No queue gains or loses a message until the flush is written. If there is no
//     room, or the write fails, there is nothing to undo, and no consumer has seen anything.
//
// The steps come in this order:
//
//  1. Settle notes what leaves, and encodes it.
//  2. Reserve finds room in one segment for that and for the messages to come.
//  3. Publish appends each message once, with a reference for each of its queues,
//     and stages an index entry for each reference.
//  4. Commit appends the settlements, flushes, and only then edits the indexes,
//     taking a queue's lock once for each Settle and once for all that it gains.
//     The caller awaits the sync after that, with the Writer free for others.
//
// A Tx that only settles may skip Reserve. On a full disk it then takes effect with
// no record, so that consumers can make room, and a crash may deliver its messages again.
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
	ledger  *Ledger
	writer  *msgstore.Writer
	release func(*qindex.Entry)

	settlements []settlement
	encoded     []byte // the settlements' payloads
	reserved    bool
	refused     error

	staged  []stagedEntry
	touched []*Queue
	durable bool // Commit returns a position, which the caller waits to have synced
	origin  sharedOrigin
	head    []byte
	refs    []msgstore.Ref
	bodies  []qindex.Entry
}

type settlement struct {
	queue    *Queue
	keys     []Key
	from, to int // in encoded
}

// stagedEntry waits for its record to be written, and so become readable.
type stagedEntry struct {
	qindex.Entry
	lane *lane
	next int // 1-based: the queue's next staged entry
}

// Begin waits for the Writer.
func (l *Ledger) Begin() *Tx {
	w := l.store.Lock()
	l.tx.writer = w
	return &l.tx
}

// Settle removes taken messages for good. keys must not change until Commit.
func (t *Tx) Settle(q *Queue, keys []Key) {
	if q.dropped || len(keys) == 0 {
		return
	}
	from := len(t.encoded)
	if q.durable {
		t.encoded = appendSettle(t.encoded, q.id, keys)
	}
	t.settlements = append(t.settlements, settlement{queue: q, keys: keys, from: from, to: len(t.encoded)})
}

// Reserve makes room for messages whose MessageSizes add up to size. After an
// error nothing may be published, and Commit changes nothing.
func (t *Tx) Reserve(size int) error {
	if size == 0 { // a transaction that only settles
		return t.ReserveVital(0)
	}
	t.refused = t.reserve(t.writer.Reserve, size)
	return t.refused
}

// ReserveFor is Reserve for just the messages that were counted.
func (t *Tx) ReserveFor(messages *Sizer) error {
	err := t.Reserve(messages.Bytes)
	t.origin.inline = messages.Messages == 1
	return err
}

// ReserveVital is Reserve for what must be written before space can be given
// back. It may use the room that the log keeps back.
func (t *Tx) ReserveVital(size int) error {
	t.refused = t.reserve(t.writer.ReserveVital, size)
	return t.refused
}

func (t *Tx) reserve(in func(int) error, size int) error {
	err := in(size + len(t.encoded) + len(t.settlements)*msgstore.RecordSize(0, 0))
	t.reserved = err == nil
	t.origin = sharedOrigin{} // this may be another segment
	return err
}

// Publish stores m once and queues it at each target. Unless it is persistent
// and the queue durable, it does not survive a restart there. m's Origin must not change until Commit.
func (t *Tx) Publish(m *envelope.Envelope, persistent bool, targets []Target) {
	first := len(t.staged)
	t.refs = t.refs[:0]
	if n := len(targets); n > cap(t.refs) { // growing by steps would leave five times as much garbage
		t.refs = slices.Grow(t.refs, n)
		t.staged = slices.Grow(t.staged, n)
		t.touched = slices.Grow(t.touched, n)
	}
	for i := range targets {
		target := &targets[i]
		q := target.Queue
		if q.dropped {
			continue
		}
		l := q.lane(target.Priority)
		if l == nil {
			q.Lock()
			l = q.addLane(target.Priority, nil)
			q.Unlock()
		}
		volatile := !persistent || !q.durable
		t.durable = t.durable || !volatile
		// These are filled in place: copying a struct just after its small fields were set stalls the CPU.
		e := t.stage(q, l)
		e.Expires = target.Expires
		e.Gated = target.Gated
		e.BodySize = uint32(len(m.Body))
		e.Volatile = volatile
		t.refs = append(t.refs, msgstore.Ref{})
		ref := &t.refs[len(t.refs)-1]
		ref.Owner = uint64(l.owner)
		ref.Seq = l.next
		ref.Tag = qindex.Entry{Expires: target.Expires, Gated: target.Gated}.Tag()
		ref.Volatile = volatile
		l.next++
	}
	if len(t.refs) == 0 {
		return
	}
	loc := t.appendMessage(m)
	for i := first; i < len(t.staged); i++ {
		t.staged[i].Addr = uint64(loc.Addr)
		t.staged[i].Size = loc.Size
	}
}

// stage returns a new, empty entry of l, which is one of q's lanes.
func (t *Tx) stage(q *Queue, l *lane) *stagedEntry {
	t.staged = append(t.staged, stagedEntry{})
	e := &t.staged[len(t.staged)-1]
	e.lane = l
	if q.firstStaged == 0 {
		q.firstStaged = len(t.staged)
		t.touched = append(t.touched, q)
	} else {
		t.staged[q.lastStaged-1].next = len(t.staged)
	}
	q.lastStaged = len(t.staged)
	return e
}

// Commit writes the records, updates the queues and gives up the Writer. It
// returns the position to await with the store's AfterSync, which is zero if
// nothing durable changed.
func (t *Tx) Commit() (position msgstore.Address, err error) {
	defer t.end()
	if t.refused != nil {
		return 0, t.refused
	}
	// On a full disk consumers must go on. Their settlements then take effect
	// unlogged, and the next checkpoint makes them durable.
	if !t.reserved && len(t.encoded) > 0 {
		if err := t.reserve(t.writer.Reserve, 0); err != nil && !disk.IsFull(err) {
			return 0, err
		}
	}
	for _, s := range t.settlements {
		if t.reserved && s.to > s.from {
			t.appendRecord(records.KindSettle, t.encoded[s.from:s.to])
		}
	}
	if position, err = t.writer.Flush(); err != nil {
		return 0, err
	}
	for _, s := range t.settlements {
		t.applySettlement(s.queue, s.keys)
	}
	for _, q := range t.touched {
		t.applyStaged(q)
	}
	if !t.durable {
		position = 0
	}
	return position, nil
}

// appendRecord adds a record with no references, for whose sync Commit's caller will wait. It follows a Reserve.
func (t *Tx) appendRecord(kind uint8, payload ...[]byte) {
	t.writer.Append(kind, nil, payload...)
	t.durable = true
}

func (t *Tx) applySettlement(q *Queue, keys []Key) {
	q.Lock()
	defer q.Unlock()
	for _, key := range keys {
		priority, seq := splitKey(key)
		if l := q.lane(priority); l != nil {
			if e, ok := l.Settle(seq); ok {
				q.touch(l)
				t.writer.Release(locate(&e), e.Volatile)
			}
		}
	}
	q.account()
}

func (t *Tx) applyStaged(q *Queue) {
	q.Lock()
	defer q.Unlock()
	for i := q.firstStaged; i != 0; i = t.staged[i-1].next {
		e := &t.staged[i-1]
		e.lane.Append(e.Entry)
		q.touch(e.lane)
	}
	if invariant.Enabled {
		if l := t.staged[q.lastStaged-1].lane; l.Next() != l.next {
			invariant.Failf("the records of lane %d are numbered up to %d, and its index up to %d", l.owner, l.next, l.Next())
		}
	}
	q.account()
}

func (t *Tx) end() {
	const keep = 1 << 15 // of a rare, huge Tx's buffers
	for _, q := range t.touched {
		q.firstStaged = 0
	}
	clear(t.touched)
	clear(t.settlements)
	t.touched = t.touched[:0]
	t.settlements = t.settlements[:0]
	t.staged = t.staged[:0]
	t.encoded = t.encoded[:0]
	if cap(t.staged) > keep {
		t.staged = nil
	}
	if cap(t.bodies) > keep {
		t.bodies = nil
	}
	if cap(t.touched) > keep {
		t.touched = nil
		t.refs = nil
	}
	if cap(t.settlements) > keep || cap(t.encoded) > 32*keep {
		t.settlements = nil
		t.encoded = nil
	}
	t.origin = sharedOrigin{}
	t.reserved = false
	t.refused = nil
	t.durable = false
	t.writer.Unlock()
}
