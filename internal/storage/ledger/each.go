package ledger

import (
	"errors"
	"iter"
	"math"
	"slices"

	"github.com/siltmq/siltmq/qindex"
)

// FirstKey comes before all others in the order of delivery.
const FirstKey Key = math.MaxUint8 << seqBits

// from yields the lanes from key on, each with the number to start at.
func (q *Queue) from(key Key) iter.Seq2[*lane, uint64] {
	return func(yield func(*lane, uint64) bool) {
		priority, seq := splitKey(key)
		for _, l := range slices.Clone(q.lanes) { // another may be added while a page is read
			more := true
			if p := l.owner.Priority(); p == priority {
				more = yield(l, seq)
			} else if p < priority {
				more = yield(l, 0)
			}
			if !more {
				return
			}
		}
	}
}

// Ends returns the keys that the next messages of each priority will get.
func (q *Queue) Ends() (ends []Key) {
	for _, l := range q.lanes {
		ends = append(ends, keyOf(l.owner.Priority(), l.Next()))
	}
	return ends
}

// Each visits the messages from key on that are ready or taken, in the order of
// delivery, until visit returns false. Like Skip, it releases the lock to read a page.
func (q *Queue) Each(key Key, visit func(item *Item, taken bool) bool) error {
	return q.EachBefore(key, q.Ends(), visit)
}

// EachBefore is Each for the messages that were there when Ends returned ends.
func (q *Queue) EachBefore(key Key, ends []Key, visit func(item *Item, taken bool) bool) error {
	return q.eachBy(q.eachOf, key, ends, visit)
}

// eachWithKept is EachBefore for the kept messages too. It tells none as taken.
func (q *Queue) eachWithKept(key Key, ends []Key, visit func(item *Item, taken bool) bool) error {
	return q.eachBy(func(l *lane, seq uint64, visit func(*qindex.Item, bool) bool) error {
		return q.resumingAt(l, seq, func(seq uint64) error {
			return l.EachWithKept(seq, func(item *qindex.Item) bool { return visit(item, false) })
		})
	}, key, ends, visit)
}

func (q *Queue) eachBy(walk func(*lane, uint64, func(*qindex.Item, bool) bool) error, key Key, ends []Key, visit func(*Item, bool) bool) error {
	var item Item
	more := true
	for l, seq := range q.from(key) {
		item.Priority = l.owner.Priority()
		end := endAt(ends, item.Priority)
		err := walk(l, seq, func(found *qindex.Item, taken bool) bool {
			item.Item = *found
			if item.Key() >= end {
				return false
			}
			more = visit(&item, taken)
			return more
		})
		if err != nil || !more {
			return err
		}
	}
	return nil
}

// endAt returns the one of ends that has a priority, or else zero.
func endAt(ends []Key, priority uint8) Key {
	if at := slices.IndexFunc(ends, func(end Key) bool { return uint8(end>>seqBits) == priority }); at >= 0 {
		return ends[at]
	}
	return 0
}

// eachOf is Each for one lane.
func (q *Queue) eachOf(l *lane, seq uint64, visit func(item *qindex.Item, taken bool) bool) error {
	return q.resumingAt(l, seq, func(seq uint64) error { return l.Each(seq, visit) })
}

// resumingAt is withPages for a walk from a number on, which goes on where it lacked a page.
func (q *Queue) resumingAt(l *lane, seq uint64, walk func(seq uint64) error) error {
	return q.withPages(l, func() error {
		err := walk(seq)
		if read, missing := errors.AsType[*qindex.NotLoadedError](err); missing {
			seq = read.Seq
		}
		return err
	})
}

// Skip passes over up to n of the messages that Each would visit, and returns
// where to go on, or false at the end. Its work is bounded, so it may stop short.
func (q *Queue) Skip(key Key, n int64) (next Key, skipped int64, more bool, err error) {
	for l, seq := range q.from(key) {
		const maxPages = 128
		pages := 0
		err := q.withPages(l, func() error {
			end, count, err := l.Skip(seq, n-skipped)
			seq = end
			skipped += count
			pages++
			if _, missing := errors.AsType[*qindex.NotLoadedError](err); missing && pages > maxPages {
				return nil
			}
			return err
		})
		if err != nil || seq < l.Next() {
			return keyOf(l.owner.Priority(), seq), skipped, true, err
		}
	}
	return 0, skipped, false, nil
}
