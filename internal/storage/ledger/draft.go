package ledger

import (
	"bytes"
	"slices"
	"sync"

	"github.com/siltmq/siltmq/internal/base/idtable"
	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/base/leaving"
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
	// Rewound has the message count as redelivered.
	Rewound bool
}

// Draft is the messages and settlements of one flush, before they have a place in
// the log. Drafting takes no lock, and works out all that does not depend on the
// place. So the Writer is needed only to number each lane's messages, at a cost
// for each lane, and later to put them in the indexes.
//
// A [Tx] has one, and writes it with the Writer held throughout. A [Ledger.Draft]
// goes through the store's pipeline, beside others.
type Draft struct {
	ledger *Ledger

	settlements []settlement
	encoded     []byte // the settlements' payloads

	messages []draftedMessage
	entries  []draftedEntry // of all messages, in order
	lanes    []draftedLane
	places   idtable.Table // of lanes, by owner
	// size is that of the records, if every sequence number takes one byte and no payload is shared.
	size int
	// origin is that of the last message to have one.
	origin []byte
	// shares counts the messages that have a SharedPayload.
	shares int

	annotated bool // a message needs the second data format
	durable   bool // the flush has something whose sync is worth waiting for

	// admitted is the condition of a pipelined draft, and stale says that it failed.
	admitted func() bool
	stale    bool
	encoder  encoder
}

type settlement struct {
	queue    *Queue
	keys     []Key
	left     leaving.Note
	from, to int // in encoded
}

type draftedMessage struct {
	*envelope.Envelope
	shared *msgstore.SharedPayload
	end    int // of its entries
}

// draftedEntry waits for its record to be written, and so become readable.
type draftedEntry struct {
	qindex.Entry
	lane int32 // in lanes
	next int32 // 1-based: the lane's next entry
}

type draftedLane struct {
	queue       *Queue
	owner       records.Owner
	first, last int32 // 1-based, in entries
	count       uint64
	// These are set once the draft is placed. seq is the number of the next entry to be encoded.
	lane *lane
	seq  uint64
}

var drafts = sync.Pool{New: func() any { return new(Draft) }}

// Draft returns an empty one, which must be committed or discarded.
func (l *Ledger) Draft() *Draft {
	d := drafts.Get().(*Draft)
	d.ledger = l
	return d
}

// Settle removes taken messages for good. keys must not change until Commit.
func (d *Draft) Settle(q *Queue, keys []Key) { d.SettleNoting(q, keys, leaving.Note{}) }

// SettleNoting is Settle, but keeps the messages in the queue's past if the note says so.
func (d *Draft) SettleNoting(q *Queue, keys []Key, left leaving.Note) {
	if len(keys) == 0 {
		return
	}
	from := len(d.encoded)
	if q.durable {
		d.encoded = appendSettle(records.AppendNote(d.encoded, left), q.id, keys)
		d.size += msgstore.RecordSize(len(d.encoded)-from, 0)
	}
	d.settlements = append(d.settlements, settlement{queue: q, keys: keys, left: left, from: from, to: len(d.encoded)})
}

// Publish stores m once and queues it at each target. Unless it is persistent and
// the queue durable, it does not survive a restart there. m must not change until Commit.
func (d *Draft) Publish(m *envelope.Envelope, persistent bool, targets []Target) {
	if len(targets) == 0 {
		return
	}
	if n := len(targets); n > cap(d.lanes) { // growing by steps would leave five times as much garbage
		d.entries = slices.Grow(d.entries, n)
		d.lanes = slices.Grow(d.lanes, n)
	}
	for i := range targets {
		target := &targets[i]
		l, e := d.addEntry(target)
		// These are filled in place: copying a struct just after its small fields were set stalls the CPU.
		e.Expires = target.Expires
		e.Gated = target.Gated
		e.Rewound = target.Rewound
		e.BodySize = uint32(len(m.Body))
		e.Volatile = !persistent || !target.Queue.durable
		d.durable = d.durable || !e.Volatile
		ref := msgstore.Ref{Owner: uint64(l.owner), Tag: qindex.Entry{Expires: target.Expires, Gated: target.Gated, Rewound: target.Rewound}.Tag()}
		d.size += ref.Size()
	}
	d.messages = append(d.messages, draftedMessage{Envelope: m, end: len(d.entries)})
	d.size += msgstore.RecordSize(m.StoredSize(true), 0)
	d.annotated = d.annotated || !m.IsPlain()
	if len(m.Origin) > 0 && !bytes.Equal(m.Origin, d.origin) {
		d.origin = m.Origin
		d.size += msgstore.RecordSize(len(m.Origin), 0)
	}
}

// addEntry returns a new, empty entry at the end of the target's lane.
func (d *Draft) addEntry(target *Target) (*draftedLane, *draftedEntry) {
	owner := records.OwnerOf(target.Queue.id, target.Priority)
	place, isNew := d.places.Place(uint64(owner))
	d.entries = append(d.entries, draftedEntry{})
	at := int32(len(d.entries))
	if isNew {
		d.lanes = append(d.lanes, draftedLane{queue: target.Queue, owner: owner, first: at})
	}
	l := &d.lanes[place]
	if !isNew {
		d.entries[l.last-1].next = at
	}
	l.last = at
	l.count++
	e := &d.entries[at-1]
	e.lane = int32(place)
	return l, e
}

// Share has the message that was just published use one payload with all others that are given p.
func (d *Draft) Share(p *msgstore.SharedPayload) {
	d.messages[len(d.messages)-1].shared = p
	d.shares++
}

// Size returns about the log space that the draft takes so far.
func (d *Draft) Size() int { return d.size }

// HasMessages reports whether any was published.
func (d *Draft) HasMessages() bool { return len(d.messages) > 0 }

// bound is the most log space that the draft can take.
func (d *Draft) bound() int {
	return d.size + seqGrowth*len(d.entries) + d.shares*msgstore.AliasSize(0)
}

// inlinesOrigin reports whether the draft is one message, which takes less room with its origin inside it.
func (d *Draft) inlinesOrigin() bool { return len(d.messages) == 1 && d.shares == 0 }

// number gives each lane's messages their sequence numbers, and returns the exact
// size of the records, unless any is shared. It needs the Writer.
func (d *Draft) number() (size int) {
	size = d.size
	if d.inlinesOrigin() && len(d.origin) > 0 {
		m := d.messages[0]
		size += m.StoredSize(false) - m.StoredSize(true) - msgstore.RecordSize(len(d.origin), 0)
	}
	for i := range d.lanes {
		l := &d.lanes[i]
		l.lane = l.queue.lane(l.owner.Priority())
		if l.lane == nil {
			l.queue.Lock()
			l.lane = l.queue.addLane(l.owner.Priority(), nil)
			l.queue.Unlock()
		}
		l.seq = l.lane.next
		l.lane.next += l.count
		size += longerSeqs(l.seq, l.lane.next)
	}
	return size
}

// seqGrowth is the most that a sequence number takes beyond one byte.
const seqGrowth = seqBits/7 - 1

// longerSeqs returns how much the numbers of a range take beyond one byte each.
func longerSeqs(from, to uint64) (size int) {
	for longer := uint64(1 << 7); longer < to; longer <<= 7 { // a varint grows at each power of 128
		size += int(to - max(from, longer))
	}
	return size
}

// encode appends the records. mayShare is false while the directory keeps to the first format.
func (d *Draft) encode(out *msgstore.Appender, mayShare bool) {
	e := &d.encoder
	e.begin(out, d.inlinesOrigin())
	from := 0
	for i := range d.messages {
		m := &d.messages[i]
		entries := d.entries[from:m.end]
		from = m.end
		e.refs = slices.Grow(e.refs[:0], len(entries))[:len(entries)]
		for n := range entries {
			entry := &entries[n]
			l := &d.lanes[entry.lane]
			ref := &e.refs[n]
			ref.Owner = uint64(l.owner)
			ref.Seq = l.seq
			ref.Tag = qindex.Entry{Expires: entry.Expires, Gated: entry.Gated, Rewound: entry.Rewound}.Tag()
			ref.Volatile = entry.Volatile
			l.seq++
		}
		var at msgstore.Location
		if m.shared != nil && mayShare {
			at = e.appendShared(m.Envelope, m.shared)
		} else {
			at = out.Append(records.KindMessage, e.refs, e.headOf(m.Envelope), m.Body)
		}
		for n := range entries {
			entries[n].Addr = uint64(at.Addr)
			entries[n].Size = at.Size
		}
	}
	for _, s := range d.settlements {
		if s.to > s.from {
			out.Append(records.SettleKind(s.left), nil, d.encoded[s.from:s.to])
			d.durable = true
		}
	}
}

// apply edits the indexes, once the records are written. It takes a queue's lock
// once for each Settle, and once for each lane that gains messages.
func (d *Draft) apply(w *msgstore.Writer) {
	for _, s := range d.settlements {
		s.apply(w)
	}
	for i := range d.lanes {
		d.applyLane(&d.lanes[i])
	}
}

func (s *settlement) apply(w *msgstore.Writer) {
	q := s.queue
	q.Lock()
	defer q.Unlock()
	if q.dropped {
		return
	}
	if s.left.Keeps() {
		q.keepTaken(s.keys, s.left)
		return
	}
	var l *lane
	touched := false
	for _, key := range s.keys {
		priority, seq := splitKey(key)
		if l == nil || l.owner.Priority() != priority {
			l = q.lane(priority)
			touched = false
		}
		if l == nil {
			continue
		}
		addr, size, volatile, ok := l.SettleRecord(seq)
		if !ok {
			continue
		}
		w.Release(msgstore.Location{Addr: msgstore.Address(addr), Size: size}, volatile)
		if !touched {
			q.touch(l)
			touched = true
		}
	}
	q.account()
}

func (d *Draft) applyLane(l *draftedLane) {
	q := l.queue
	q.Lock()
	defer q.Unlock()
	for at := l.first; at != 0; at = d.entries[at-1].next {
		l.lane.Append(d.entries[at-1].Entry)
	}
	if invariant.Enabled && l.lane.Next() != l.seq {
		invariant.Failf("the records of lane %d are numbered up to %d, and its index up to %d", l.owner, l.seq, l.lane.Next())
	}
	q.touch(l.lane)
	q.account()
}

// Clear empties the draft, as when a transaction is called off.
func (d *Draft) Clear() {
	const keep = 1 << 15 // of a rare, huge draft's buffers
	clear(d.settlements)
	clear(d.messages)
	clear(d.lanes)
	d.places.Reset()
	d.encoder.end()
	if max(cap(d.settlements), cap(d.encoded)/32, cap(d.messages), cap(d.entries), cap(d.lanes)) > keep {
		*d = Draft{ledger: d.ledger}
		return
	}
	d.settlements = d.settlements[:0]
	d.encoded = d.encoded[:0]
	d.messages = d.messages[:0]
	d.entries = d.entries[:0]
	d.lanes = d.lanes[:0]
	d.size = 0
	d.origin = nil
	d.shares = 0
	d.annotated = false
	d.durable = false
	d.admitted = nil
	d.stale = false
}
