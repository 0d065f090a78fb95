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
	write
	entries []raftlog.Entry
}

// store puts the waiting writes of all groups in the log, as one flush of about
// a quarter of a segment at most. The rest follows in the next round.
func (e *Engine) store() {
	stored := true
	if len(e.writes) > 0 {
		e.writes, stored = e.flush(e.writes, int(e.segments(1)/4))
	}
	if !stored {
		e.storeWhatFits()
	} else if len(e.writes) > 0 {
		e.wakeLoop()
	}
	e.stuck = !stored && len(e.writes) > 0
	if len(e.writes) == 0 {
		e.room.endPromises()
	}
}

// storeWhatFits writes in small flushes, so that on a full disk no group waits
// behind another's messages. What does not fit waits for the next tick, with
// all later writes of its group.
func (e *Engine) storeWhatFits() {
	blocked := map[*Group]bool{}
	var waiting []write
	for _, w := range e.writes {
		rest := []write{w}
		for len(rest) > 0 && !blocked[w.group] {
			var stored bool
			rest, stored = e.flush(rest, msgstore.MinSegmentSize)
			blocked[w.group] = !stored
		}
		waiting = append(waiting, rest...)
	}
	e.writes = waiting
}

// flush stores the first of writes, up to limit bytes or one entry, and returns
// those that remain. It reports false if the disk had no room. Bodies were
// admitted before Raft had them, so they too may use what the log keeps back.
func (e *Engine) flush(writes []write, limit int) (rest []write, stored bool) {
	portions, remainder, size := planFlush(writes, limit)
	tx := e.ledger.Begin()
	if size > 0 {
		if err := tx.ReserveVital(size); err != nil {
			_, _ = tx.Commit() // it repeats the error
			if disk.IsFull(err) {
				return writes, false
			}
			e.ledger.Store().Fail(err)
			return nil, true
		}
	}
	e.room.written(size)
	e.lastWrite++
	for _, p := range portions {
		if g := p.group; g.node != nil {
			g.store(tx, p.write, p.entries, size > 0)
			e.unsynced = append(e.unsynced, unsyncedWrite{group: g, flush: e.lastWrite, responses: p.Responses, intake: p.intake})
		}
	}
	finished := len(portions)
	if remainder != nil {
		finished--
		writes[finished].Message = remainder
	}
	clear(writes[:finished])
	if position, err := tx.Commit(); err == nil { // or else the store has failed, and the node is stopping
		// A write of nothing still waits for the earlier ones.
		e.lastPosition = max(e.lastPosition, position)
		e.awaitSync(e.lastWrite)
	}
	return writes[finished:], true
}

// planFlush returns the portions of one flush, and the log space that they take.
// If the last is only the start of its write, remainder is what follows it.
func planFlush(writes []write, limit int) (portions []portion, remainder *pb.Message, size int) {
	for _, w := range writes {
		if w.group.node == nil || !w.mustSync() {
			portions = append(portions, portion{write: w})
			continue
		}
		entries := toLogEntries(w.Entries)
		whole := w.size(entries)
		firstAndIndivisible := size == 0 && len(entries) <= 1
		if size+whole <= limit || firstAndIndivisible {
			portions = append(portions, portion{write: w, entries: entries})
			size += whole
			continue
		}
		if size > 0 {
			break // it starts the next flush
		}
		count := fitting(entries, limit)
		if count < len(entries) {
			w.Message, remainder = split(w.Message, count)
		}
		return append(portions, portion{write: w, entries: entries[:count]}), remainder, w.size(entries[:count])
	}
	return portions, nil, size
}

// fitting returns how many of the first entries fit in limit bytes, and at least one.
func fitting(entries []raftlog.Entry, limit int) int {
	for i := range entries {
		limit -= ledger.LogSize(entries[i:i+1], nil)
		if limit < 0 {
			return max(i, 1)
		}
	}
	return len(entries)
}

// split cuts a MsgStorageAppend after count entries. A crash between the two
// parts leaves what a shorter append would have: the first has the snapshot, the
// term and the vote, and commits nothing beyond its end. The responses wait for the second.
func split(m *pb.Message, count int) (first, second *pb.Message) {
	first = &pb.Message{Term: m.Term, Vote: m.Vote, Snapshot: m.Snapshot, Entries: m.Entries[:count]}
	first.Commit = new(min(m.GetCommit(), m.Entries[count-1].GetIndex()))
	second = &pb.Message{Term: m.Term, Vote: m.Vote, Commit: m.Commit, Entries: m.Entries[count:], Responses: m.Responses}
	return first, second
}

// awaitSync has the loop told when the flush of that number is on disk.
func (e *Engine) awaitSync(number uint64) {
	e.ledger.Store().AfterSync(e.lastPosition, func(err error) {
		for old := e.synced.Load(); err == nil && old < number; old = e.synced.Load() {
			e.synced.CompareAndSwap(old, number)
		}
		e.wakeLoop()
	})
}
