package qindex

import (
	"cmp"
	"container/heap"
	"slices"
)

// Entries whose times are shuffled come due a few in each block. Reading a block
// for each would be slow, so a read also keeps the block's next few in memory.
const (
	// maxDueBlocks is how many blocks one TakeDue reads.
	maxDueBlocks = 1024
	// upcomingPerBlock is how many it keeps of each, until there are maxUpcoming.
	upcomingPerBlock = 32
	maxUpcoming      = 1 << 15
)

// upcoming is a heap of unread entries, soonest first, that the expiry index's blocks
// no longer cover. Some may have been taken since.
type upcoming []upcomingEntry

type upcomingEntry struct {
	Entry
	seq uint64
}

func compareUpcoming(a, b upcomingEntry) int {
	return cmp.Or(cmp.Compare(a.Expires, b.Expires), cmp.Compare(a.seq, b.seq))
}

func (u upcoming) Len() int           { return len(u) }
func (u upcoming) Less(i, j int) bool { return compareUpcoming(u[i], u[j]) < 0 }
func (u upcoming) Swap(i, j int)      { u[i], u[j] = u[j], u[i] }

// Push and Pop pass no value, since putting one in an interface would allocate.
func (u *upcoming) Push(any) {}
func (u *upcoming) Pop() any { return nil }

func (u *upcoming) push(e upcomingEntry) {
	*u = append(*u, e)
	heap.Push(u, nil)
}

func (u *upcoming) pop() upcomingEntry {
	heap.Pop(u)
	last := len(*u) - 1
	e := (*u)[last]
	*u = (*u)[:last]
	return e
}

func (u upcoming) soonest() int64 {
	if len(u) == 0 {
		return 0
	}
	return u[0].Expires
}

// Soonest returns a time before which no ready entry expires, or zero if none does.
func (x *Index) Soonest() int64 {
	a := &x.expiry
	return Sooner(Sooner(a.soonest, a.requeued), a.upcoming.soonest())
}

// TakeDue takes up to limit ready entries that expire at now or before, wherever
// they are, and appends their numbers: the requeued ones, and then the others by
// time. Its work is bounded, so it may leave some; Soonest then says so.
func (x *Index) TakeDue(now int64, limit int, seqs []uint64) ([]uint64, error) {
	a := &x.expiry
	full := len(seqs) + limit
	if isSooner(a.requeued, now+1) {
		seqs = x.takeDueRequeued(now, full, seqs)
	}
	isDue := func() bool { return isSooner(Sooner(a.soonest, a.upcoming.soonest()), now+1) }
	if isDue() {
		if _, err := x.firstUnread(); err != nil { // with no consumer, nothing else moves the cursor over holes
			return seqs, err
		}
		x.trimExpiry()
	}
	blocks := 0
	for blocks < maxDueBlocks && len(seqs) < full && isDue() {
		if block, others, isNext := a.blockBeforeUpcoming(); isNext {
			if err := x.readUpcoming(block, others, now); err != nil {
				return seqs, err
			}
			blocks++
			continue
		}
		e := a.upcoming.pop()
		if x.isUnread(e.seq) {
			x.takeUnread(&e.Entry, e.seq)
			seqs = append(seqs, e.seq)
		}
	}
	return seqs, nil
}

// takeDueRequeued takes the due ones among the ready entries before the cursor, until seqs has full numbers.
func (x *Index) takeDueRequeued(now int64, full int, seqs []uint64) []uint64 {
	a := &x.expiry
	a.requeued = 0
	for i := range x.outstanding.entries {
		e := &x.outstanding.entries[i]
		switch {
		case !e.ready():
		case isSooner(e.Expires, now+1) && len(seqs) < full:
			x.retake(e)
			seqs = append(seqs, e.seq)
		default:
			a.requeued = Sooner(a.requeued, e.Expires)
		}
	}
	return seqs
}

func (x *Index) isUnread(seq uint64) bool {
	_, isTaken := x.takenAhead[seq]
	return seq >= x.cursor && !isTaken && !x.removed.Has(seq)
}

// blockBeforeUpcoming returns what first does, and whether that block may have an
// entry that is due before all upcoming ones, and so must be read next.
func (a *expiryIndex) blockBeforeUpcoming() (block uint64, others int64, isNext bool) {
	if a.soonest == 0 || isSooner(a.upcoming.soonest(), a.soonest) {
		return 0, 0, false
	}
	block, others = a.first()
	ties := a.upcoming.soonest() == a.soonest
	return block, others, !ties || block <= a.upcoming[0].seq/blockEntries
}

// readUpcoming moves a block's soonest entries to the heap, and corrects its time.
func (x *Index) readUpcoming(block uint64, others, now int64) error {
	a := &x.expiry
	var buffer [blockEntries]upcomingEntry
	found := buffer[:0]
	err := x.eachUnread(block*blockEntries, (block+1)*blockEntries, &x.sidePage, func(item *Item, isTaken bool) bool {
		if !isTaken && item.Expires != 0 {
			found = append(found, upcomingEntry{Entry: item.Entry, seq: item.Seq})
		}
		return true
	})
	if err != nil {
		return err
	}
	slices.SortFunc(found, compareUpcoming)
	// Entries that are due before those of any other block are about to be taken,
	// so all of them go on the heap. A few extra ones follow, and ties stay together.
	before := max(Sooner(others, now+1), a.soonest+1)
	extra := upcomingPerBlock
	if len(a.upcoming) >= maxUpcoming {
		extra = 0
	}
	var rest int64 // the soonest time that stays with the block
	for i, e := range found {
		if e.Expires >= before {
			if extra <= 0 && (i == 0 || e.Expires != found[i-1].Expires) {
				rest = e.Expires
				break
			}
			extra--
		}
		a.upcoming.push(e)
	}
	a.correct(block, rest, others)
	return nil
}

// noteUpcoming has the expiry index's blocks cover those of the entries that are still unread.
func (x *Index) noteUpcoming(a *expiryIndex) {
	for _, e := range x.expiry.upcoming {
		if x.isUnread(e.seq) {
			a.note(e.seq, e.Expires)
		}
	}
}
