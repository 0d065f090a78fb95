package ledger

import (
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// Entry is an entry of a Raft log.
type Entry struct {
	Index, Term uint64
	// Type is Raft's. In a queue's log, the Data of type zero is empty, or a
	// Command followed by messages. All other Data is opaque.
	Type uint8
	Data []byte
	// Incomplete is set only by Unapplied, if a message cannot be read. Data then
	// has no messages at all, and must not reach another replica.
	Incomplete bool
}

// Progress is a replica's Raft state.
type Progress struct {
	// Member is the node's id in the group. It is zero until the replica is first used.
	Member               uint64
	Term, Vote, Commit   uint64
	Applied, AppliedTerm uint64
	// Membership is opaque, and as of Applied.
	Membership []byte
}

// Receipt is the outcome of an applied request.
type Receipt struct {
	Origin
	Refused []int
}

// Replica is a Raft log whose messages are written once, as the queue's own
// records: applying an entry only indexes them. Applied entries are not kept,
// so the log pins nothing. Queue zero's Replica is for opaque entries alone.
//
// A message's sequence number is its place among all messages in the log, and
// so the same on every replica. The Writer guards a Replica.
type Replica struct {
	queue    *Queue
	lane     *lane
	progress Progress
	// nextSeq follows the applied messages. The index may be ahead of it, by
	// what a snapshot brought before it was cut short.
	nextSeq  uint64
	pending  []pendingEntry
	sessions map[uint64]*session
	turn     turn
	damaged  atomic.Bool
	// unfound counts the messages that its rebuilt index lacks, until they are reported.
	unfound atomic.Int64
	onWant  atomic.Pointer[func()]
}

// pendingEntry is stored and not yet applied.
type pendingEntry struct {
	Entry    // with Data cut down to the command
	firstSeq uint64
	messages []qindex.Entry
	// begun is what is left of its command, if applying has stopped for a page.
	begun *Command
}

// Replica returns the replica behind q, making an unused one if there is none.
func (l *Ledger) Replica(q *Queue) *Replica {
	w := l.store.Lock()
	defer w.Unlock()
	q.Lock()
	defer q.Unlock()
	return q.makeReplica()
}

func (q *Queue) makeReplica() *Replica {
	if q.replica == nil {
		lane := q.lane(0)
		if lane == nil {
			lane = q.addLane(0, nil)
		}
		q.replica = &Replica{queue: q, lane: lane, nextSeq: lane.Next(), sessions: map[uint64]*session{}}
		q.ledger.replicas.Store(q.id, q.replica)
		q.noteChanged(lane)
	}
	return q.replica
}

// Queue returns the replica's messages.
func (r *Replica) Queue() *Queue { return r.queue }

// Damaged reports whether the replica has lost Raft state. A damaged message
// is no such loss: it is one of the Wants.
func (r *Replica) Damaged() bool { return r.damaged.Load() }

// SetDamaged notes such a loss, or that there is no mending it.
func (r *Replica) SetDamaged(damaged bool) {
	r.damaged.Store(damaged)
	r.queue.ledger.changes.addLanes(ownerOf(r.queue.id, 0))
	if !damaged {
		r.queue.ledger.reportUnfound(r.queue.id, r.unfound.Swap(0))
	}
}

// Progress returns the Raft state.
func (t *Tx) Progress(r *Replica) Progress { return r.progress }

func (e *Entry) hasCommand(queue uint64) bool { return queue != 0 && e.Type == 0 && len(e.Data) > 0 }

func (r *Replica) lastIndex() uint64 { return r.progress.Applied + uint64(len(r.pending)) }

func (r *Replica) tailSeq() uint64 {
	if n := len(r.pending); n > 0 {
		return r.pending[n-1].firstSeq + uint64(len(r.pending[n-1].messages))
	}
	return r.nextSeq
}

// truncate drops the pending entries from index on.
func (r *Replica) truncate(index uint64) {
	for len(r.pending) > 0 && r.lastIndex() >= index {
		last := len(r.pending) - 1
		r.releaseAll(r.pending[last].messages)
		r.pending = r.pending[:last]
	}
}

func (r *Replica) releaseAll(messages []qindex.Entry) {
	for i := range messages {
		if messages[i].Addr != 0 {
			r.queue.ledger.tx.release(&messages[i])
		}
	}
}

// progressSize bounds a KindProgress record, less its membership.
const progressSize = 128

// MaxEntrySize bounds the LogSize of the messages of one entry, since an entry
// is one flush. It leaves the rest of a segment to the entry's command.
const MaxEntrySize = msgstore.MaxSegmentSize - 16<<20

// LogSize bounds the log space that Append and SetProgress take, for Reserve.
func LogSize(entries []Entry, membership []byte) int {
	size := progressSize + len(membership)
	for i := range entries {
		size += progressSize + len(entries[i].Data)
		data := varint.NewReader(entries[i].Data)
		for data.Bytes(); len(data.Rest()) > 0; size += msgstore.RecordSize(0, 1) {
			data.Uint()
			data.Bytes()
		}
	}
	return size
}

// Append stores entries, in the place of any that have their indexes.
func (t *Tx) Append(r *Replica, entries []Entry) {
	if len(entries) == 0 || r.queue.dropped {
		return
	}
	t.durable = true
	r.queue.noteChanged(r.lane)
	r.truncate(entries[0].Index)
	var m Message
	for _, e := range entries {
		p := pendingEntry{Entry: e, firstSeq: r.tailSeq()}
		if e.hasCommand(r.queue.id) {
			data := varint.NewReader(e.Data)
			for p.Data = data.Bytes(); len(data.Rest()) > 0; {
				tag := data.Uint()
				payload := data.Bytes()
				t.refs = append(t.refs[:0], msgstore.Ref{Owner: uint64(r.lane.owner), Seq: p.firstSeq + uint64(len(p.messages)), Tag: tag})
				loc := t.writer.Append(KindReplicated, t.refs, payload)
				m.Decode(payload)
				p.messages = append(p.messages, qindex.Entry{Addr: uint64(loc.Addr), Size: loc.Size, BodySize: uint32(len(m.Body))}.WithTag(tag))
			}
		}
		t.head = varint.Append(t.head[:0], r.queue.id, e.Index, e.Term, uint64(e.Type))
		t.writer.Append(KindEntry, nil, t.head, p.Data)
		r.pending = append(r.pending, p)
	}
}

// SetProgress logs the Raft state. Applied and AppliedTerm are Apply's and
// Install's to change, except to start an unused replica.
func (t *Tx) SetProgress(r *Replica, p Progress) {
	if r.queue.dropped {
		return
	}
	r.progress = p
	t.durable = true
	r.queue.noteChanged(r.lane)
	t.head = p.append(varint.Append(t.head[:0], r.queue.id))
	t.writer.Append(KindProgress, nil, t.head)
}

func (p *Progress) append(dst []byte) []byte {
	return appendBytes(varint.Append(dst, p.Member, p.Term, p.Vote, p.Commit, p.Applied, p.AppliedTerm), p.Membership)
}

func readProgress(r *varint.Reader) Progress {
	return Progress{
		Member:      r.Uint(),
		Term:        r.Uint(),
		Vote:        r.Uint(),
		Commit:      r.Uint(),
		Applied:     r.Uint(),
		AppliedTerm: r.Uint(),
		Membership:  append([]byte(nil), r.Bytes()...),
	}
}

// Apply applies the stored entries up to index, whose membership is given, and
// appends the outcomes of their requests. It writes nothing: after a crash
// they are applied again. It reads the index as it must, so it is for rare events.
func (t *Tx) Apply(r *Replica, index uint64, membership []byte, receipts []Receipt) []Receipt {
	return t.applyBy(func(_ *lane, apply func() error) (bool, error) { return true, apply() }, r, index, membership, receipts)
}

// TryApply is Apply, but stops short at an entry that needs an index page. It
// returns the last index applied. The caller then commits, calls the queue's
// AwaitPage, and tries again.
func (t *Tx) TryApply(r *Replica, index uint64, membership []byte, receipts []Receipt) (uint64, []Receipt) {
	receipts = t.applyBy(r.queue.deferred, r, index, membership, receipts)
	if r.queue.dropped || len(r.pending) == 0 {
		return index, receipts
	}
	return min(r.progress.Applied, index), receipts
}

func (t *Tx) applyBy(run func(*lane, func() error) (bool, error), r *Replica, index uint64, membership []byte, receipts []Receipt) []Receipt {
	q := r.queue
	q.Lock()
	defer q.Unlock()
	if q.dropped {
		return receipts
	}
	_, err := run(r.lane, func() (err error) {
		receipts, err = r.apply(index, receipts)
		return err
	})
	if err != nil {
		t.ledger.fail(err)
	}
	r.progress.Membership = membership
	t.writer.Touch()
	if r.lane.Sweeping() {
		t.ledger.sweepLater(q)
	}
	q.account()
	return receipts
}

func (r *Replica) apply(index uint64, receipts []Receipt) ([]Receipt, error) {
	r.queue.touch(r.lane)
	for len(r.pending) > 0 && r.progress.Applied < index {
		p := r.pending[0]
		var c Command
		if p.begun != nil {
			c = *p.begun
		} else if p.hasCommand(r.queue.id) {
			c, _ = decodeCommand(p.Data)
		}
		// This comes first, since it alone can be cut short and done again.
		if err := r.settle(&c); err != nil {
			r.pending[0].begun = new(c)
			return receipts, err
		}
		r.pending[0], r.pending = pendingEntry{}, r.pending[1:]
		r.progress.Applied = p.Index
		r.progress.AppliedTerm = p.Term
		r.progress.Commit = max(r.progress.Commit, p.Index)
		next := true
		if c.Seq != 0 {
			if r.sessions[c.Node] == nil {
				r.sessions[c.Node] = new(session)
			}
			var known bool
			var refused []int
			next, known, refused = r.sessions[c.Node].admit(&c)
			if known {
				receipts = append(receipts, Receipt{Origin: c.Origin, Refused: refused})
			}
		}
		if c.Turn > r.turn.generation {
			r.setTurn(turn{generation: c.Turn, seq: p.firstSeq})
		}
		r.index(&p, next)
	}
	return receipts, nil
}

// index queues an entry's messages if they are wanted, and otherwise leaves holes.
func (r *Replica) index(p *pendingEntry, wanted bool) {
	for i := range p.messages {
		isNew := p.firstSeq+uint64(i) == r.lane.Next()
		if isNew && wanted {
			r.lane.Append(p.messages[i])
			continue
		}
		r.releaseAll(p.messages[i : i+1])
		if isNew {
			r.lane.Append(qindex.Entry{})
		}
	}
	r.nextSeq = p.firstSeq + uint64(len(p.messages))
}

// settle does what a command says of earlier messages. Doing it twice does no harm.
// It takes what is done out of c, so that going on after a page repeats no work.
func (r *Replica) settle(c *Command) error {
	lane := r.lane
	release := r.queue.ledger.tx.release
	for from, to := range c.Dropped.RunsFrom(c.droppedBelow) {
		if err := lane.Remove(from, to, release); err != nil {
			return err
		}
		c.droppedBelow = to
	}
	for _, gone := range c.Removed {
		// Whatever is older than a removed message has been with a consumer.
		if err := lane.Advance(gone.From); err != nil {
			return err
		}
		if err := lane.Remove(gone.From, gone.To, release); err != nil {
			return err
		}
		c.Removed = c.Removed[1:]
	}
	for _, back := range c.Returned {
		if err := lane.Advance(back.Seq + 1); err != nil {
			return err
		}
		lane.RaiseDeliveries(back.Seq, back.Deliveries)
		c.Returned = c.Returned[1:]
	}
	if !c.Purge {
		return nil
	}
	if err := lane.Advance(c.PurgeFrom); err != nil {
		return err
	}
	if lane.Next() > r.nextSeq { // a snapshot brought messages from after the purge
		return lane.Remove(c.PurgeFrom, r.nextSeq, release)
	}
	if err := lane.Remove(c.PurgeFrom, lane.Cursor(), release); err != nil {
		return err
	}
	return lane.Purge(c.PurgeFrom)
}
