package qindex

import (
	"maps"
	"slices"

	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/base/varint"
)

// The past
//
// # Goal
//
// An entry that leaves may be kept instead of given back, so that it can be queued
// again later (rewind.go). That must cost next to nothing for each entry, take no
// more memory for a million entries than for a thousand, and nothing at all in an
// index that keeps none.
//
// So a kept entry stays where it is, in its block, with its number. The index only
// notes the number in a Set, and in a departure that says when and why it left.
// To the queue it is gone like any other that was settled or removed.
//
//	                Keep, KeepTaken,             Forget               Sweep
//	any state that  KeepWaiting, KeepPurged  +------+    +-----------+
//	is Ready or   -------------------------> | kept | -> | forgotten | -> given back
//	Taken                                    +------+    +-----------+
//	                                             | Rewind
//	                                             v
//	                               unread, under a new number
//
// # Invariants
//
//   - A Snapshot holds the kept and the forgotten entries.
//   - Each kept entry is in one departure, and no other entry is in any.
//   - From indexedFrom on, the blocks of kept, forgotten and outstanding entries stay
//     readable. The outstanding are among them because they may be kept next. Before
//     the index had a past it let those blocks go, so such entries are loose: in memory.
//
// # Example
//
// The cursor is at 100, and 98 and 99 are with a consumer, when the owner first keeps
// an entry. indexedFrom becomes 100. The consumer goes on to settle all up to 5,000
// in one second, and up to 9,000 in the next.
//
//	held         [98, 9000)
//	departures   [98, 5000) at 12:00:00, [5000, 9000) at 12:00:01
//	loose        98, 99
//
// When the first departure is older than the owner's window, it Forgets those numbers.
// Sweep gives them back, and the next checkpoint frees their blocks.

// past is what an index has of the entries that have left it.
type past struct {
	History
	// held has the kept and the forgotten entries.
	held, forgotten Set
	indexedFrom     uint64
	loose           map[uint64]Entry
	page            page

	// While entries are being kept they go to into, a run at a time.
	into   *departure
	run    span
	onKeep func(addr uint64)
}

// ExpectKeeping says whether the entries that are taken from now on are likely to be kept. None of them is then loose.
func (x *Index) ExpectKeeping(expects bool) {
	x.expectsKeeping = expects
	if expects {
		x.needPast()
	}
}

func (x *Index) needPast() {
	if x.past == nil {
		x.past = &past{indexedFrom: x.cursor}
	}
}

// beginKeeping has giveBack keep entries with a note, until endKeeping.
func (x *Index) beginKeeping(note leaving.Note) *past {
	x.needPast()
	x.past.into = x.past.open(note)
	x.past.onKeep = x.dir.OnKeep
	return x.past
}

func (p *past) keep(seq uint64, e *Entry) {
	p.into.count(e)
	if p.onKeep != nil {
		p.onKeep(e.Addr)
	}
	if seq != p.run.to {
		p.endRun()
		p.run.from = seq
	}
	p.run.to = seq + 1
	if seq >= p.indexedFrom {
		return
	}
	if p.loose == nil {
		p.loose = map[uint64]Entry{}
	}
	p.loose[seq] = *e
}

func (p *past) keepRange(from, to uint64) {
	if from < to {
		p.into.add(from, to)
		p.held.Add(from, to)
	}
}

func (p *past) endRun() {
	p.keepRange(p.run.from, p.run.to)
	p.run = span{}
}

func (p *past) endKeeping() {
	p.endRun()
	if p.into.isEmpty() {
		p.dropEmpty()
	}
	p.into = nil
}

// giveBack passes an entry to release or, if that is nil, to the past.
func (x *Index) giveBack(seq uint64, e *Entry, release func(*Entry)) {
	if release != nil {
		release(e)
	} else {
		x.past.keep(seq, e)
	}
}

// Keep is Remove, but keeps the entries.
func (x *Index) Keep(from, to uint64, note leaving.Note) error {
	defer x.beginKeeping(note).endKeeping()
	return x.Remove(from, to, nil)
}

// KeepTaken is Settle for each of keys less base, but keeps the entries.
func (x *Index) KeepTaken(keys []uint64, base uint64, note leaving.Note) {
	p := x.beginKeeping(note)
	defer p.endKeeping()
	for _, key := range keys {
		seq := key - base
		if seq >= x.cursor {
			if e, ok := x.Settle(seq); ok {
				p.keep(seq, &e)
			}
		} else if e := x.outstanding.find(seq); e != nil && e.state == taken {
			x.outstanding.settle(e)
			p.keep(seq, &e.Entry)
		}
	}
	x.outstanding.tidy()
}

// KeepWaiting is PurgeWaiting, but keeps the entries. It tells visit their numbers.
func (x *Index) KeepWaiting(note leaving.Note, visit func(seq uint64)) {
	p := x.beginKeeping(note)
	defer p.endKeeping()
	x.PurgeWaiting(func(seq uint64, e *Entry) {
		p.keep(seq, e)
		visit(seq)
	})
}

// KeepPurged is Purge, but keeps the entries. It is as quick.
func (x *Index) KeepPurged(from uint64, note leaving.Note) error {
	if err := x.Advance(from); err != nil {
		return err
	}
	x.skipVanished()
	p := x.beginKeeping(note)
	defer p.endKeeping()
	for from, to := range x.removed.gaps(x.cursor, x.Next()) {
		p.keepRange(from, to)
	}
	p.into.Tally = p.into.plus(x.unread)
	p.into.volatile = p.into.volatile.plus(x.unreadVolatile)
	for _, e := range x.takenAhead {
		p.into.count(&e)
	}
	x.passAll()
	return nil
}

// IsKept reports whether the entry at seq, unless it is a hole, is kept.
func (x *Index) IsKept(seq uint64) bool {
	return x.past != nil && x.past.held.Has(seq) && !x.past.forgotten.Has(seq)
}

// Forget leaves those of a set that are kept for Sweep.
func (x *Index) Forget(set *Set) {
	p := x.past
	if p == nil {
		return
	}
	for from, to := range set.Runs() {
		for from, to := range p.held.runs(from, to) {
			p.forgotten.Add(from, to)
		}
	}
	p.subtract(set)
}

// pastEntry returns a kept or forgotten entry, or nil for a hole.
func (x *Index) pastEntry(seq uint64, through *page) (*Entry, error) {
	if seq >= x.past.indexedFrom {
		return x.at(seq, through)
	}
	if e, found := x.past.loose[seq]; found {
		return &e, nil
	}
	return nil, nil
}

// sweepForgotten gives back up to limit forgotten entries.
func (x *Index) sweepForgotten(limit int, release func(*Entry)) error {
	p := x.past
	for from, to := range p.forgotten.Runs() {
		to = min(to, from+uint64(limit))
		end, err := x.releasePast(from, to, release)
		p.forgotten.remove(from, end)
		p.letGo(from, end)
		limit -= int(end - from)
		if err != nil || limit == 0 {
			return err
		}
	}
	return nil
}

// releasePast returns how far it got.
func (x *Index) releasePast(from, to uint64, release func(*Entry)) (end uint64, err error) {
	for end = from; end < to; end++ {
		e, err := x.pastEntry(end, &x.sidePage)
		if err != nil {
			return end, err
		}
		if e != nil {
			release(e)
		}
	}
	return end, nil
}

// letGo ends the past's hold on a range.
func (p *past) letGo(from, to uint64) {
	p.held.remove(from, to)
	for seq := from; seq < min(to, p.indexedFrom) && len(p.loose) > 0; seq++ {
		delete(p.loose, seq)
	}
	if len(p.loose) == 0 {
		p.loose = nil
	}
}

// tidyPast drops what is left of a past that holds nothing.
func (x *Index) tidyPast() {
	if x.past != nil && x.past.held.empty() && !x.expectsKeeping {
		x.past = nil
	}
	x.dropDeadForwards()
}

// lowestRetained returns the first number whose block the past needs, or noSeq.
func (x *Index) lowestRetained() uint64 {
	p := x.past
	lowest := p.held.nextIn(p.indexedFrom)
	if i := x.outstanding.search(p.indexedFrom); i < len(x.outstanding.entries) {
		lowest = min(lowest, x.outstanding.entries[i].seq)
	}
	return lowest
}

// retained returns the entries whose blocks only the past needs.
func (x *Index) retained() Set {
	if x.past == nil {
		return Set{}
	}
	retained := x.past.held.clone()
	retained.dropBelow(x.past.indexedFrom)
	for _, e := range x.outstanding.entries[x.outstanding.search(x.past.indexedFrom):] {
		if e.state != settled {
			retained.Add(e.seq, e.seq+1)
		}
	}
	return retained
}

// appendPast encodes the past and the forwards.
func (x *Index) appendPast(dst []byte) []byte {
	dst = x.forwards.append(dst)
	p := x.past
	if p == nil {
		return dst
	}
	dst = varint.Append(dst, p.indexedFrom, uint64(len(p.loose)))
	for _, seq := range slices.Sorted(maps.Keys(p.loose)) {
		e := p.loose[seq]
		dst = varint.Append(dst, p.indexedFrom-seq, entrySize)
		dst = appendEntry(dst, &e)
	}
	dst = p.forgotten.AppendPacked(dst)
	return p.Append(dst)
}

// readPast reverses appendPast, in an index that has the rest of its state.
func (x *Index) readPast(r *varint.Reader) (ok bool) {
	forwards, ok := readForwards(r, x.Next())
	x.forwards = forwards
	if !ok || len(r.Rest()) == 0 {
		return ok
	}
	p := &past{indexedFrom: r.Uint(), loose: map[uint64]Entry{}}
	for range r.Count(2 + entrySize) {
		seq := p.indexedFrom - r.Uint()
		b := r.Bytes()
		if len(b) != entrySize {
			return false
		}
		if e := decodeEntry(b); !e.Volatile {
			p.loose[seq] = e
		}
	}
	var forgottenFits, historyFits bool
	p.forgotten, forgottenFits = ReadPackedSet(r)
	p.History, historyFits = ReadHistory(r)
	p.held = p.Members()
	p.held.addAll(&p.forgotten)
	x.past = p
	return forgottenFits && historyFits && p.held.End() <= x.Next()
}
