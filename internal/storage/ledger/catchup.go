package ledger

import (
	"errors"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// Catching up
//
// Applied entries are not kept, so a follower that has missed some cannot be sent
// them. The goal is to bring it level by sending only the live messages that it
// lacks, while the leader goes on serving, and so that a crash or a broken
// connection at any point leaves the follower sound.
//
//  1. The leader takes an Outline as of its last applied entry: which messages are
//     gone, the counts of deliveries, and the rest of the machine's state. It is
//     small, and is all that Raft sees of the snapshot.
//  2. The follower Prunes what the outline says is gone, and answers with the first
//     number that it lacks. That works on a full disk, since its one record may use
//     the room that the log keeps back, and it gives space back.
//  3. The leader Sends the messages from there on that are still live, in chunks.
//     The follower Receives them into its index, with holes for the others.
//  4. The follower Installs the outline. Only now does its Raft log move: the
//     unapplied entries go, and Applied jumps to the leader's.
//
// Steps 2 and 3 bring only committed facts, which every future leader has too. So
// they need no undoing. They leave the index ahead of the log, and applying an
// entry skips the messages that the index already has.
//
// For example, a follower has messages 0 to 99, and is away while the leader gets
// up to 9,999 and its consumers acknowledge all below 9,900.
//
//	outline    ends at 10,000; [0, 9900) is gone
//	Prune      frees the follower's 100 messages, and asks for 100 on
//	Send       finds 9,900 to 9,999 live, and sends those 100
//	Install    the follower's log goes on from the outline's entry
//
// If 9,900 is acknowledged meanwhile, it is not sent. The entry that removes it
// comes after the outline, and finds a hole. The one thing that must never happen
// is a hole for a message that is live. So Send stops at a damaged message, and
// Receive refuses to go on in a replica that was emptied since Prune.
//
// The messages that the leader keeps in its past count as live here, and the outline has
// their history. The follower Prunes again before it Installs, which moves them to its own
// past. One that is rewound meanwhile is not sent, and is fetched for the entry that rewinds it (lack.go).
//
// Messages that several replicas share come ahead of all this: see joint.go.

// maxChunkSpan bounds the holes that one chunk adds to an index in memory.
const maxChunkSpan = 1 << 17

var (
	errBadOutline = errors.New("a replica's outline cannot be decoded")
	errEmptied    = errors.New("the replica was emptied meanwhile")
)

// Outline describes the replica as of Applied, without its messages.
func (t *Tx) Outline(r *Replica) []byte { return r.outline().Append(nil) }

// outline needs the Writer, and is valid while that is held.
func (r *Replica) outline() *queuemachine.Outline {
	r.queue.Lock()
	defer r.queue.Unlock()
	o := &queuemachine.Outline{NextSeq: r.log.NextSeq, State: r.machine.State}
	c := &o.Settled
	removed := func(from, to uint64) { c.Removed = append(c.Removed, queuemachine.Range{From: from, To: to}) }
	returned := func(seq uint64, deliveries uint32) {
		c.Returned = append(c.Returned, queuemachine.Return{Seq: seq, Deliveries: deliveries})
	}
	c.Dropped = r.lane.Outline(removed, returned)
	c.History = r.lane.AppendHistory(nil)
	return o
}

// OutlineEnd returns the sequence number that follows an outline's messages.
func OutlineEnd(outline []byte) uint64 {
	in := varint.NewReader(outline)
	return in.Uint()
}

// OutlineHasPast reports whether the leader keeps messages that have left.
func OutlineHasPast(outline []byte) bool {
	decoded, _ := queuemachine.DecodeOutline(outline) // Prune reports a bad one
	return len(decoded.Settled.History) > 0
}

// catchUp runs one step as a flush of at most size bytes. Replay must have
// applied as much as the replica had, so that is logged first.
func (l *Ledger) catchUp(r *Replica, reserve func(*Tx, int) error, size int, step func(*Tx) error) error {
	t := l.Begin()
	err := reserve(t, size+LogSize(nil, r.log.Progress.Membership))
	if err == nil && !r.queue.dropped {
		t.SetProgress(r, r.log.Progress)
		r.queue.Lock()
		r.queue.touch(r.lane)
		err = step(t)
		if err != nil {
			l.fail(err)
		}
		r.afterCatchUp()
		r.queue.Unlock()
	}
	_, failure := t.Commit()
	return errors.Join(err, failure)
}

// Prune removes what an outline says is gone, and returns the first sequence
// number that the replica lacks. It works on a full disk.
func (l *Ledger) Prune(r *Replica, outline []byte) (next uint64, err error) {
	decoded, ok := queuemachine.DecodeOutline(outline)
	if !ok || decoded.NextSeq > maxSeq {
		return 0, errBadOutline
	}
	c := &decoded.Settled
	var begun *lane
	done := true
	err = l.catchUp(r, (*Tx).ReserveVital, progressSize+len(outline), func(t *Tx) (err error) {
		t.writer.Append(records.KindPrune, nil, records.AppendPrune(nil, r.Group(), c))
		next = r.lane.Next()
		begun = r.lane
		done, err = r.queue.withoutReading(r.lane, func() error { return r.machine.CatchUp(c) })
		return err
	})
	// A checkpoint between these steps loses the rest to a crash, which the next Prune makes up for.
	for !done && err == nil {
		if !r.queue.AwaitPage() {
			return 0, errors.New("the queue cannot be read")
		}
		done, err = l.pruneMore(r, begun, c)
	}
	return next, err
}

func (l *Ledger) pruneMore(r *Replica, begun *lane, c *queuemachine.Command) (done bool, err error) {
	t := l.Begin()
	q := r.queue
	defer t.end()
	q.Lock()
	defer q.Unlock()
	if q.dropped || r.lane != begun {
		return false, errEmptied
	}
	q.touch(r.lane)
	t.writer.Touch()
	defer r.afterCatchUp()
	return q.withoutReading(r.lane, func() error { return r.machine.CatchUp(c) })
}

// Send appends about budget bytes of the live messages from from up to to, and
// returns where to go on. At a damaged message it stops with a *MendingError,
// and chunk and next still hold. plain leaves out what release 0.1 cannot read.
func (l *Ledger) Send(r *Replica, dst []byte, from, to uint64, budget int, plain bool) (chunk []byte, next uint64, err error) {
	q := r.queue
	var items []qindex.Item
	next = to
	q.Lock()
	err = r.eachWithKept(from, func(item *qindex.Item) bool {
		spansTooMany := len(items) > 0 && item.Seq-items[0].Seq > maxChunkSpan
		if item.Seq >= to || budget <= 0 || spansTooMany {
			next = min(item.Seq, to)
			return false
		}
		items = append(items, *item)
		budget -= int(item.Size)
		return true
	})
	dropped := q.dropped
	q.Unlock()
	if err != nil || dropped {
		return dst, 0, errors.Join(err, errors.New("the queue cannot be read"))
	}
	out := exporter{store: l.store, plain: plain}
	err = l.store.View(func(reader *msgstore.Reader) error {
		for i := range items {
			item := &items[i]
			payload, tag, err := r.readQueued(reader, item)
			if errors.Is(err, ErrLost) {
				continue // settled and freed meanwhile
			}
			if err != nil {
				next = item.Seq
				return err
			}
			dst = out.append(varint.Append(dst, item.Seq, tag), item.Addr, payload)
		}
		return nil
	})
	return dst, next, err
}

// Receive stores a chunk from Send. from is what Prune, or the Receive before,
// returned as next.
func (l *Ledger) Receive(r *Replica, from uint64, chunk []byte) (next uint64, err error) {
	size, ok := chunkLogSize(chunk)
	if !ok {
		return 0, errors.New("a replica's messages cannot be decoded")
	}
	l.store.Throttle(l.closing)
	err = l.catchUp(r, (*Tx).Reserve, size, func(t *Tx) error {
		next = r.lane.Next()
		if next < from {
			return nil
		}
		if err := t.appendChunk(r, chunk); err != nil {
			return err
		}
		next = r.lane.Next()
		_, err := t.writer.Flush() // before the queue's lock lets anyone read them
		return err
	})
	if err == nil && next < from { // going on would pass off the earlier messages as settled
		err = errEmptied
	}
	return next, err
}

// chunkLogSize bounds the log space that a chunk takes, if all of it can be decoded.
func chunkLogSize(chunk []byte) (size int, ok bool) {
	var sequence envelope.Sequence
	var m envelope.Envelope
	for in := varint.NewReader(chunk); len(in.Rest()) > 0; {
		seq := in.Uint()
		in.Uint() // the tag
		payload := in.Bytes()
		if seq > maxSeq || !sequence.Decode(payload, &m) {
			return 0, false
		}
		size += payloadOverhead(payload)
	}
	return size + len(chunk), true
}

func (t *Tx) appendChunk(r *Replica, chunk []byte) error {
	var sequence envelope.Sequence
	for in := varint.NewReader(chunk); len(in.Rest()) > 0; {
		ref := msgstore.Ref{Owner: uint64(r.lane.owner)}
		ref.Seq = in.Uint()
		ref.Tag = in.Uint()
		payload := in.Bytes()
		if ref.Seq < r.lane.Next() {
			sequence.Decode(payload, new(envelope.Envelope)) // the next may repeat its origin
			continue
		}
		if err := r.lane.SkipTo(ref.Seq, t.release); err != nil {
			return err
		}
		r.lane.Append(t.appendBody(records.KindCaughtUp, ref, &sequence, payload))
	}
	return nil
}

// Install makes the replica what the outline describes, at p's Applied. It
// takes LogSize of nothing, plus the outline.
func (t *Tx) Install(r *Replica, p raftlog.Progress, outline []byte) {
	q := r.queue
	q.Lock()
	defer q.Unlock()
	if q.dropped {
		return
	}
	decoded, ok := queuemachine.DecodeOutline(outline)
	if !ok {
		t.ledger.fail(errBadOutline)
		return
	}
	t.head = records.AppendProgress(t.head[:0], r.Group(), &p)
	t.appendRecord(records.KindInstall, t.head, outline)
	if err := r.install(p, &decoded); err != nil {
		t.ledger.fail(err)
	}
	r.afterCatchUp()
}

// afterCatchUp ends a step. It needs the Writer and the queue's lock.
func (r *Replica) afterCatchUp() {
	r.queue.account()
	if r.lane.Sweeping() {
		r.queue.ledger.sweepLater(r.queue)
	}
}

func (r *Replica) install(p raftlog.Progress, outline *queuemachine.Outline) error {
	r.queue.touch(r.lane)
	r.truncate(0)
	r.log.Progress = p
	r.log.NextSeq = outline.NextSeq
	r.machine.Restore(outline.State)
	if err := r.lane.SkipTo(outline.NextSeq, r.queue.ledger.tx.release); err != nil {
		return err
	}
	return r.machine.CatchUp(&outline.Settled)
}
