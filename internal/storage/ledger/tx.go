package ledger

import (
	"slices"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// Target is a message's place in one queue.
type Target struct {
	Queue *Queue
	// Expires is a Unix time in milliseconds, or zero for never.
	Expires  int64
	Priority uint8
	// Gated is for a repair: the message waits for its shard's next turn.
	Gated bool
}

// Tx adds and settles messages in one atomic write. It holds the store's
// Writer from Begin to Commit: first Settle, then Reserve, then Publish.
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
	durable bool
	head    []byte
	refs    []msgstore.Ref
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

// MessageSize bounds the log space that m takes, for Reserve.
func MessageSize(m *Message, targets int) int { return msgstore.RecordSize(m.PayloadSize(), targets) }

// Reserve makes room for messages whose MessageSizes add up to size. After an
// error nothing may be published, and Commit changes nothing.
func (t *Tx) Reserve(size int) error {
	if size == 0 { // a transaction that only settles
		return t.ReserveVital(0)
	}
	t.refused = t.reserve(t.writer.Reserve, size)
	return t.refused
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
	return err
}

// Publish stores m once and queues it at each target. Unless it is persistent
// and the queue durable, it does not survive a restart there.
func (t *Tx) Publish(m *Message, persistent bool, targets []Target) {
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
		ref.Owner, ref.Seq, ref.Tag, ref.Volatile = uint64(l.owner), l.next, qindex.Entry{Expires: target.Expires, Gated: target.Gated}.Tag(), volatile
		l.next++
	}
	if len(t.refs) == 0 {
		return
	}
	t.head = m.appendHead(t.head[:0])
	loc := t.writer.Append(KindMessage, t.refs, t.head, m.Body)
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
			t.writer.Append(KindSettle, nil, t.encoded[s.from:s.to])
			t.durable = true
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
	if cap(t.touched) > keep {
		t.touched = nil
		t.refs = nil
	}
	if cap(t.settlements) > keep || cap(t.encoded) > 32*keep {
		t.settlements = nil
		t.encoded = nil
	}
	t.reserved = false
	t.refused = nil
	t.durable = false
	t.writer.Unlock()
}
