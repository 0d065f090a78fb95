package qindex

import (
	"errors"
	"iter"
	"sort"
)

// maxSkipReads is how many entries one Skip reads.
const maxSkipReads = 1 << 17

// Each visits, in order, the entries from seq on that are ready or taken, until
// visit returns false. It changes no entry. After a *NotLoadedError it can go on at its Seq.
func (x *Index) Each(seq uint64, visit func(item *Item, isTaken bool) bool) error {
	return x.eachQueued(seq, noSeq, visit)
}

func (x *Index) eachQueued(from, to uint64, visit func(item *Item, isTaken bool) bool) error {
	var item Item
	for _, e := range x.outstanding.entries[x.outstanding.search(from):] {
		if e.seq >= to {
			return nil
		}
		item = Item{
			Entry:       e.Entry,
			Seq:         e.seq,
			Redelivered: e.deliveries > 0 || x.isSuspect(&e.Entry, e.seq),
			Returns:     e.deliveries,
		}
		if e.state == taken { // it is not back from this delivery
			item.Returns--
			item.Redelivered = item.Returns > 0 || x.isSuspect(&e.Entry, e.seq)
		}
		if e.state != settled && !visit(&item, e.state == taken) {
			return nil
		}
	}
	return x.eachUnread(from, to, &x.sidePage, visit)
}

// Probe is one search for the oldest entry. It has a page of its own, so that
// the index keeps nothing of what it reads. The zero Probe is ready for use.
type Probe struct {
	from uint64
	page page
}

// Oldest returns the first entry that is ready or taken, if there is one. It
// changes no entry. After a *NotLoadedError it can go on with the same Probe.
func (x *Index) Oldest(p *Probe) (oldest Item, found bool, err error) {
	for i := range x.outstanding.entries {
		if e := &x.outstanding.entries[i]; e.state != settled {
			return Item{Entry: e.Entry, Seq: e.seq}, true, nil
		}
	}
	err = x.eachUnread(p.from, noSeq, &p.page, func(item *Item, _ bool) bool {
		oldest = *item
		found = true
		return false
	})
	if read, deferred := errors.AsType[*NotLoadedError](err); deferred {
		p.from = read.Seq
	}
	return oldest, found, err
}

func (x *Index) eachUnread(from, to uint64, p *page, visit func(item *Item, isTaken bool) bool) error {
	return x.eachIn(x.removed.gaps(max(from, x.cursor), min(to, x.Next())), p, func(item *Item) bool {
		_, isTaken := x.takenAhead[item.Seq]
		return visit(item, isTaken)
	})
}

// EachPurged is like Each for the entries that have left and are not given back: first
// those that were purged, and then those of the past.
func (x *Index) EachPurged(visit func(*Item) bool) error {
	more := true
	err := x.eachIn(x.purged.runs(0, noSeq), &x.sidePage, func(item *Item) bool {
		more = visit(item)
		return more
	})
	if err != nil || !more || x.past == nil {
		return err
	}
	for from, to := range x.past.held.Runs() {
		if more, err := x.eachPast(from, to, visit); !more {
			return err
		}
	}
	return nil
}

func (x *Index) eachIn(stretches iter.Seq2[uint64, uint64], p *page, visit func(*Item) bool) error {
	var item Item
	for from, to := range stretches {
		for seq := from; seq < to; seq++ {
			e, err := x.at(seq, p)
			if err != nil {
				return err
			}
			if e == nil {
				continue
			}
			item = Item{Entry: *e, Seq: seq, Redelivered: x.isSuspect(e, seq)}
			if !visit(&item) {
				return nil
			}
		}
	}
	return nil
}

// Skip passes over up to n of the entries that Each would visit from seq on, and
// returns where that ends. It is arithmetic unless a restart has left holes, and
// may then stop short, at less than Next. Its results hold with a *NotLoadedError too.
func (x *Index) Skip(seq uint64, n int64) (end uint64, skipped int64, err error) {
	for _, e := range x.outstanding.entries[x.outstanding.search(seq):] {
		if skipped == n {
			return e.seq, skipped, nil
		}
		if e.state != settled {
			skipped++
		}
	}
	end = x.Next()
	hasHoles := x.removed.countGaps(x.cursor, end) != uint64(x.unread.Count)+uint64(len(x.takenAhead))
	if hasHoles {
		n = min(n, skipped+maxSkipReads)
		err = x.eachUnread(seq, end, &x.sidePage, func(item *Item, _ bool) bool {
			if skipped == n {
				end = item.Seq
				return false
			}
			skipped++
			return true
		})
		if read, deferred := errors.AsType[*NotLoadedError](err); deferred {
			end = read.Seq
		}
		return end, skipped, err
	}
	from := min(max(seq, x.cursor), end)
	count := min(uint64(n-skipped), x.removed.countGaps(from, end))
	distance := sort.Search(int(end-from), func(d int) bool {
		return x.removed.countGaps(from, from+uint64(d)+1) > count
	})
	return from + uint64(distance), skipped + int64(count), nil
}
