package multiraft

import (
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/msgstore"
)

// portion is the part of a write that goes into one flush.
type portion struct {
	*write
	// count is how many of its entries do.
	count int
}

// store puts the waiting writes of all groups in the log, as one flush of about
// a quarter of a segment at most. The rest follows in the next round.
func (l *loop) store() {
	stored := true
	if limit := int(l.segments(1) / 4); len(l.writes) > 0 && !l.flushSteady(limit) {
		l.writes, stored = l.flush(l.writes, limit)
	}
	if !stored {
		l.storeWhatFits()
	} else if len(l.writes) > 0 {
		l.wakeLoop()
	}
	l.stuck = !stored && len(l.writes) > 0
	if writing := len(l.writes) > 0; writing != l.writing {
		l.writing = writing
		l.room.noteWriting(writing)
	}
	l.room.endPromises()
}

// flushSteady stores all the writes through the log's pipeline, where other loops can
// write at the same time. It reports false, and does nothing, unless each only adds
// entries or moves the commit index, and they fit in limit bytes.
func (l *loop) flushSteady(limit int) bool {
	for i := range l.writes {
		w := &l.writes[i]
		if !w.isSteady() || !w.addTo(&l.appends) || l.appends.Size() > limit {
			l.appends.Clear()
			return false
		}
	}
	size := l.appends.Size()
	var position msgstore.Address
	if size > 0 {
		end, written, err := l.appends.Commit(l.ledger)
		if !written || err != nil { // flush then meets the same error
			return false
		}
		position = end
	}
	l.room.written(size)
	l.lastWrite++
	for i := range l.writes {
		w := &l.writes[i]
		w.group.takeHardState(w)
		w.group.tail.append(w.Entries)
		l.noteUnsynced(w)
	}
	clear(l.writes)
	l.writes = l.writes[:0]
	l.awaitSync(position)
	return true
}

// isSteady reports whether the write changes neither the term nor the vote of an open group, and has no snapshot.
func (w *write) isSteady() bool {
	g := w.group
	return g.node != nil && w.Snapshot == nil && (w.Term == nil || w.GetTerm() == g.term && w.GetVote() == g.vote)
}

func (w *write) addTo(appends *ledger.Appends) bool {
	if len(w.entries) == 0 {
		return true
	}
	p := w.group.progress()
	p.Commit = max(p.Commit, w.GetCommit())
	return appends.Add(w.group.spec.Replica, w.entries, p)
}

// noteUnsynced has the responses of a write that is in the latest flush wait for its sync.
func (l *loop) noteUnsynced(w *write) {
	if len(w.Responses) > 0 || len(w.entries) > 0 {
		l.unsynced = append(l.unsynced, unsyncedWrite{group: w.group, flush: l.lastWrite, responses: w.Responses, intake: w.intake})
	}
}

// storeWhatFits writes in small flushes, so that on a full disk no group waits
// behind another's messages. What does not fit waits for the next tick, with
// all later writes of its group.
func (l *loop) storeWhatFits() {
	blocked := map[*Group]bool{}
	var waiting []write
	for _, w := range l.writes {
		rest := []write{w}
		for len(rest) > 0 && !blocked[w.group] {
			var stored bool
			rest, stored = l.flush(rest, msgstore.MinSegmentSize)
			blocked[w.group] = !stored
		}
		waiting = append(waiting, rest...)
	}
	l.writes = waiting
}

// flush stores the first of writes, up to limit bytes or one entry, and returns
// those that remain. It reports false if the disk had no room. Bodies were
// admitted before Raft had them, so they too may use what the log keeps back.
func (l *loop) flush(writes []write, limit int) (rest []write, stored bool) {
	tx := l.ledger.Begin()
	portions, size := l.planFlush(tx, writes, limit, true)
	if !l.planner.Holds(size) {
		portions, size = l.planFlush(tx, writes, limit, false)
	}
	defer clear(portions)
	if size > 0 {
		if err := tx.ReserveVital(size + l.planner.Slack(size)); err != nil {
			_, _ = tx.Commit() // it repeats the error
			if disk.IsFull(err) {
				return writes, false
			}
			l.ledger.Store().Fail(err)
			return nil, true
		}
	}
	l.room.written(size)
	l.lastWrite++
	finished := 0
	for _, p := range portions {
		w := *p.write
		if p.count < len(w.entries) {
			w, *p.write = w.split(p.count)
		} else {
			finished++
		}
		if g := w.group; g.node != nil {
			g.store(tx, &w, size > 0)
			l.noteUnsynced(&w)
		}
	}
	clear(writes[:finished])
	if position, err := tx.Commit(); err == nil { // or else the store has failed, and the node is stopping
		l.awaitSync(position)
	}
	if finished == len(writes) {
		return writes[:0], true
	}
	return writes[finished:], true
}

// planFlush returns the portions of one flush, and the log space that they take.
// Only the last may be less than its whole write. trusting is the Planner's.
func (l *loop) planFlush(tx *ledger.Tx, writes []write, limit int, trusting bool) (portions []portion, size int) {
	plan := &l.planner
	plan.Begin(tx, trusting)
	portions = l.portions[:0]
	defer func() { l.portions = portions }()
	for i := range writes {
		w := &writes[i]
		if w.group.node == nil || !w.mustSync() {
			portions = append(portions, portion{write: w, count: len(w.entries)})
			continue
		}
		whole := w.overhead() + plan.Size(w.entries)
		firstAndIndivisible := size == 0 && len(w.entries) <= 1
		// The aliases of a large message belong with it, since the next flush may be in another segment.
		smallBesideLarge := size > limit && whole < size/64 && size+whole < msgstore.MaxSegmentSize-limit
		if size+whole <= limit || firstAndIndivisible || smallBesideLarge {
			plan.Keep()
			portions = append(portions, portion{write: w, count: len(w.entries)})
			size += whole
			continue
		}
		plan.Drop()
		if size == 0 { // otherwise it starts the next flush
			count, taken := fitting(plan, w.entries, limit)
			portions = append(portions, portion{write: w, count: count})
			size = w.overhead() + taken
		}
		break
	}
	return portions, size
}

// fitting returns how many of the first entries fit in limit bytes, at least one, and their size.
func fitting(plan *ledger.Planner, entries []raftlog.Entry, limit int) (count, size int) {
	for ; count < len(entries); count++ {
		next := plan.Size(entries[count : count+1])
		if count > 0 && size+next > limit {
			plan.Drop()
			break
		}
		plan.Keep()
		size += next
	}
	return count, size
}

// split cuts a write after count entries. A crash between the two parts leaves what
// a shorter append would have: the first has the snapshot, the term and the vote,
// and commits nothing beyond its end. The responses wait for the second.
func (w write) split(count int) (first, second write) {
	m := w.Message
	first = w
	first.entries = w.entries[:count]
	first.Message = &pb.Message{Term: m.Term, Vote: m.Vote, Snapshot: m.Snapshot, Entries: m.Entries[:count]}
	first.Commit = new(min(m.GetCommit(), m.Entries[count-1].GetIndex()))
	second = w
	second.entries = w.entries[count:]
	second.Message = &pb.Message{Term: m.Term, Vote: m.Vote, Commit: m.Commit, Entries: m.Entries[count:], Responses: m.Responses}
	return first, second
}

// awaitSync has the loop told when the latest flush, which ends at position, is on disk.
func (l *loop) awaitSync(position msgstore.Address) {
	l.lastPosition = max(l.lastPosition, position) // a write of nothing still waits for the earlier ones
	if last := len(l.unsynced) - 1; last < 0 || l.unsynced[last].flush != l.lastWrite {
		return
	}
	number := l.lastWrite
	l.ledger.Store().AfterSync(l.lastPosition, func(err error) {
		for old := l.synced.Load(); err == nil && old < number; old = l.synced.Load() {
			l.synced.CompareAndSwap(old, number)
		}
		l.wakeLoop()
	})
}
