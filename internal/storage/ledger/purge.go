package ledger

import (
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

const (
	// sweepStep is how many entries are released in one hold of the Writer.
	sweepStep = 4096
	// idleAfter is how often queues that did nothing give up their buffers.
	idleAfter = 10 * time.Second
)

// Purge discards q's ready messages at once, whatever their number, and frees
// their space in the background. It returns their number and, like Commit, a
// position to await.
func (l *Ledger) Purge(q *Queue) (count int64, position msgstore.Address, err error) {
	return l.PurgeNoting(q, leaving.Note{})
}

// PurgeNoting is Purge, but keeps the messages in the queue's past if the note says so.
func (l *Ledger) PurgeNoting(q *Queue, left leaving.Note) (count int64, position msgstore.Address, err error) {
	t := l.Begin()
	defer t.end()
	var requeued []Key
	lanes := records.AppendNote(nil, left)
	q.Lock()
	count = q.Ready().Count
	for _, lane := range q.lanes {
		q.touch(lane)
		t.purgeWaiting(lane, left, func(seq uint64) { requeued = append(requeued, keyOf(lane.owner.Priority(), seq)) })
		lanes = records.AppendPurge(lanes, lane.owner, lane.Cursor())
		_ = lane.purge(lane.Cursor(), left) // from the cursor, it reads nothing
	}
	l.startSweep(q)
	q.Unlock()
	if count == 0 || !q.durable {
		return count, 0, nil
	}

	settled := appendSettle(records.AppendNote(nil, left), q.id, requeued)
	err = t.writer.Reserve(msgstore.RecordSize(len(settled), 0) + msgstore.RecordSize(len(lanes), 0))
	if disk.IsFull(err) {
		return count, 0, nil // the next checkpoint makes it durable
	}
	if err != nil {
		return 0, 0, err
	}
	t.writer.Append(records.SettleKind(left), nil, settled)
	t.writer.Append(records.PurgeKind(left), nil, lanes)
	position, err = t.writer.Flush()
	return count, position, err
}

func (t *Tx) purgeWaiting(l *lane, left leaving.Note, visit func(seq uint64)) {
	if left.Keeps() {
		l.KeepWaiting(left, visit)
		return
	}
	l.PurgeWaiting(func(seq uint64, e *qindex.Entry) {
		visit(seq)
		t.release(e)
	})
}

// Drop deletes q, whose definition must be gone for good, and returns how many
// messages were ready in it.
func (l *Ledger) Drop(q *Queue) int64 {
	ready, _ := l.DropCounting(q)
	return ready
}

// DropCounting is Drop, and also returns how many messages were taken.
func (l *Ledger) DropCounting(q *Queue) (ready, taken int64) {
	t := l.Begin()
	defer t.end()
	q.Lock()
	defer q.Unlock()
	ready = q.Ready().Count
	taken = q.Taken()
	q.dropped = true
	if q.replica != nil {
		q.replica.truncate(0)
	}
	for _, lane := range q.lanes {
		q.touch(lane)
		lane.Drop(t.release)
	}
	l.startSweep(q)
	return ready, taken
}

// startSweep needs the Writer and q's lock. A short queue in memory is done at once.
func (l *Ledger) startSweep(q *Queue) {
	if l.sweepQueue(q) {
		l.sweepLater(q)
	}
}

// sweepLater needs the Writer.
func (l *Ledger) sweepLater(q *Queue) {
	if !q.inSweep {
		q.inSweep = true
		l.sweeping = append(l.sweeping, q)
	}
	l.wakeSweeper()
}

func (l *Ledger) wakeSweeper() {
	select {
	case l.sweepWanted <- struct{}{}:
	default:
	}
}

func (l *Ledger) sweepQueue(q *Queue) (more bool) {
	for _, lane := range q.lanes {
		if !lane.Sweeping() {
			continue
		}
		q.touch(lane)
		l.tx.writer.Touch()
		done, err := q.withoutReading(lane, func() error { return lane.Sweep(sweepStep, l.tx.release) })
		if err != nil {
			l.fail(err)
			return false
		}
		if !done || lane.Sweeping() {
			break
		}
	}
	q.account()
	more = q.sweeping()
	if !more && q.dropped && l.queues[q.id] == q {
		q.noteLanesChanged()
		if len(q.lanes) > 0 { // no checkpoint knows a queue that never had a message
			l.tx.writer.Touch()
		}
		delete(l.queues, q.id)
		l.replicas.Delete(q.id)
	}
	return more
}

// Sweep releases some purged messages, and reports whether more remain.
func (l *Ledger) Sweep() bool {
	q, more := l.sweepFirst()
	if q != nil {
		q.AwaitPage()
	}
	return more
}

// sweepFirst returns the queue that it worked on, unless that is done.
func (l *Ledger) sweepFirst() (unfinished *Queue, more bool) {
	t := l.Begin()
	defer t.end()
	if len(l.sweeping) == 0 || l.store.Err() != nil {
		return nil, false
	}
	q := l.sweeping[0]
	q.Lock()
	defer q.Unlock()
	if l.sweepQueue(q) {
		return q, true
	}
	q.inSweep = false
	l.sweeping[0] = nil
	l.sweeping = l.sweeping[1:]
	return nil, len(l.sweeping) > 0
}

func (l *Ledger) runSweeper() {
	idle := time.NewTicker(idleAfter)
	defer idle.Stop()
	for {
		select {
		case <-l.closing:
			return
		case <-idle.C:
			l.checkClock()
			l.shrinkIdle()
		case <-l.sweepWanted:
			if l.Sweep() {
				l.wakeSweeper()
			}
		}
	}
}
