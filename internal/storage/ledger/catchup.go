package ledger

import (
	"errors"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// A replica that is behind its leader's log catches up in three steps, and
// receives only the live messages that it lacks. The leader takes an Outline.
// The follower Prunes what that says is gone, Receives what the leader Sends,
// and Installs it. The first two bring only committed facts, so the follower
// is sound wherever they are cut short.

// maxChunkSpan bounds the holes that one chunk adds to an index in memory.
const maxChunkSpan = 1 << 17

var (
	errBadOutline = errors.New("a replica's outline cannot be decoded")
	errEmptied    = errors.New("the replica was emptied meanwhile")
)

// Outline describes the replica as of Applied, without its messages.
func (t *Tx) Outline(r *Replica) []byte {
	r.queue.Lock()
	defer r.queue.Unlock()
	var c Command
	c.Dropped = r.lane.Outline(
		func(from, to uint64) { c.Removed = append(c.Removed, Range{From: from, To: to}) },
		func(seq uint64, deliveries uint32) {
			c.Returned = append(c.Returned, Return{Seq: seq, Deliveries: deliveries})
		})
	return c.append(r.appendSessions(nil))
}

// OutlineEnd returns the sequence number that follows an outline's messages.
func OutlineEnd(outline []byte) uint64 {
	in := varint.NewReader(outline)
	return in.Uint()
}

// catchUp runs one step as a flush of at most size bytes. Replay must have
// applied as much as the replica had, so that is logged first.
func (l *Ledger) catchUp(r *Replica, reserve func(*Tx, int) error, size int, step func(*Tx) error) error {
	t := l.Begin()
	err := reserve(t, size+LogSize(nil, r.progress.Membership))
	if err == nil && !r.queue.dropped {
		t.SetProgress(r, r.progress)
		r.queue.Lock()
		r.queue.touch(r.lane)
		if err = step(t); err != nil {
			l.fail(err)
		}
		r.queue.account()
		r.queue.Unlock()
	}
	_, failure := t.Commit()
	return errors.Join(err, failure)
}

// Prune removes what an outline says is gone, and returns the first sequence
// number that the replica lacks. It works on a full disk.
func (l *Ledger) Prune(r *Replica, outline []byte) (next uint64, err error) {
	in := varint.NewReader(outline)
	end, _, _ := readSessions(&in)
	c, ok := decodeCommand(in.Rest())
	if !ok || end > maxSeq {
		return 0, errBadOutline
	}
	var begun *lane
	done := true
	err = l.catchUp(r, (*Tx).ReserveVital, progressSize+len(outline), func(t *Tx) (err error) {
		t.writer.Append(KindPrune, nil, varint.Append(nil, r.queue.id), in.Rest())
		next = r.lane.Next()
		begun = r.lane
		done, err = r.queue.deferred(r.lane, func() error { return r.settle(&c) })
		return err
	})
	// A checkpoint between these steps loses the rest to a crash, which the next Prune makes up for.
	for !done && err == nil {
		if !r.queue.AwaitPage() {
			return 0, errors.New("the queue cannot be read")
		}
		done, err = l.pruneMore(r, begun, &c)
	}
	return next, err
}

func (l *Ledger) pruneMore(r *Replica, begun *lane, c *Command) (done bool, err error) {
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
	defer q.account()
	return q.deferred(r.lane, func() error { return r.settle(c) })
}

// Send appends about budget bytes of the live messages from from up to to, and
// returns where to go on. At a damaged message it stops with a *MendingError,
// and chunk and next still hold.
func (l *Ledger) Send(r *Replica, dst []byte, from, to uint64, budget int) (chunk []byte, next uint64, err error) {
	q := r.queue
	var items []Item
	next = to
	q.Lock()
	err = q.Each(keyOf(0, from), func(item *Item, _ bool) bool {
		if item.Seq >= to || budget <= 0 || len(items) > 0 && item.Seq-items[0].Seq > maxChunkSpan {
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
	err = l.store.View(func(reader *msgstore.Reader) error {
		for i := range items {
			item := &items[i]
			payload, tag, err := r.readQueued(reader, &item.Item)
			if errors.Is(err, ErrLost) {
				continue // settled and freed meanwhile
			}
			if err != nil {
				next = item.Seq
				return err
			}
			dst = appendBytes(varint.Append(dst, item.Seq, tag), payload)
		}
		return nil
	})
	return dst, next, err
}

// Receive stores a chunk from Send. from is what Prune, or the Receive before,
// returned as next.
func (l *Ledger) Receive(r *Replica, from uint64, chunk []byte) (next uint64, err error) {
	size := len(chunk)
	for in := varint.NewReader(chunk); len(in.Rest()) > 0; size += msgstore.RecordSize(0, 1) {
		if seq, _, payload := in.Uint(), in.Uint(), in.Bytes(); seq > maxSeq || !new(Message).Decode(payload) {
			return 0, errors.New("a replica's messages cannot be decoded")
		}
	}
	l.store.Throttle(l.closing)
	err = l.catchUp(r, (*Tx).Reserve, size, func(t *Tx) error {
		next = r.lane.Next()
		if next < from {
			return nil
		}
		var m Message
		for in := varint.NewReader(chunk); len(in.Rest()) > 0; {
			seq := in.Uint()
			tag := in.Uint()
			payload := in.Bytes()
			if seq < r.lane.Next() {
				continue
			}
			if err := r.lane.SkipTo(seq, t.release); err != nil {
				return err
			}
			t.refs = append(t.refs[:0], msgstore.Ref{Owner: uint64(r.lane.owner), Seq: seq, Tag: tag})
			loc := t.writer.Append(KindCaughtUp, t.refs, payload)
			m.Decode(payload)
			r.lane.Append(qindex.Entry{Addr: uint64(loc.Addr), Size: loc.Size, BodySize: uint32(len(m.Body))}.WithTag(tag))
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

// Install makes the replica what the outline describes, at p's Applied. It
// takes LogSize of nothing, plus the outline.
func (t *Tx) Install(r *Replica, p Progress, outline []byte) {
	q := r.queue
	q.Lock()
	defer q.Unlock()
	if q.dropped {
		return
	}
	t.head = p.append(varint.Append(t.head[:0], q.id))
	t.writer.Append(KindInstall, nil, t.head, outline)
	t.durable = true
	if ok, err := r.install(p, outline); !ok || err != nil {
		t.ledger.fail(errors.Join(err, errBadOutline))
	}
	q.account()
}

func (r *Replica) install(p Progress, outline []byte) (ok bool, err error) {
	r.queue.touch(r.lane)
	r.truncate(0)
	r.progress = p
	in := varint.NewReader(outline)
	r.restoreSessions(&in)
	c, ok := decodeCommand(in.Rest())
	if err := r.lane.SkipTo(r.nextSeq, r.queue.ledger.tx.release); err != nil {
		return ok, err
	}
	return ok, r.settle(&c)
}
