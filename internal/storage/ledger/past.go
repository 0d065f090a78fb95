package ledger

import (
	"cmp"
	"math"
	"slices"

	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// A queue's past is the messages that have left it and are kept. Each lane has its own
// (qindex/past.go), and this file joins them. The ledger keeps what a settlement's note
// tells it to, and gives up what it is told to forget: it knows no window.
//
// The methods of Queue need its lock.

func (l *lane) remove(from, to uint64, left leaving.Note, release func(*qindex.Entry)) error {
	if left.Keeps() {
		return l.Keep(from, to, left)
	}
	return l.Remove(from, to, release)
}

func (l *lane) purge(from uint64, left leaving.Note) error {
	if left.Keeps() {
		return l.KeepPurged(from, left)
	}
	return l.Purge(from)
}

// noteKept needs the Writer.
func (l *Ledger) noteKept(addr uint64) { l.tx.writer.Cool(msgstore.Address(addr)) }

// keepTaken needs the Writer too.
func (q *Queue) keepTaken(keys []Key, left leaving.Note) {
	for len(keys) > 0 {
		priority, _ := splitKey(keys[0])
		n := 1
		for n < len(keys) && uint8(keys[n]>>seqBits) == priority {
			n++
		}
		if l := q.lane(priority); l != nil {
			l.KeepTaken(keys[:n], keyOf(priority, 0), left)
			q.touch(l)
		}
		keys = keys[n:]
	}
	q.account()
}

// Departures yields those of all lanes.
func (q *Queue) Departures(yield func(*qindex.Departure) bool) {
	for _, l := range q.lanes {
		for _, d := range l.Departures {
			if !yield(d) {
				return
			}
		}
	}
}

// HasPast reports whether the queue keeps anything.
func (q *Queue) HasPast() bool {
	for range q.Departures {
		return true
	}
	return false
}

// Kept counts the messages of the past.
func (q *Queue) Kept() (kept qindex.Tally) {
	for d := range q.Departures {
		kept.Count += d.Count
		kept.Bytes += d.Bytes
	}
	return kept
}

// IsKept reports whether a message is in the past.
func (q *Queue) IsKept(key Key) bool {
	priority, seq := splitKey(key)
	l := q.lane(priority)
	return l != nil && l.IsKept(seq)
}

// KeptEnds is Ends for the past: the keys that follow the last kept message of each priority.
func (q *Queue) KeptEnds() (ends []Key) {
	for _, l := range q.lanes {
		ends = append(ends, keyOf(l.owner.Priority(), l.KeptEnd()))
	}
	return ends
}

// EachKept is EachBefore for the kept messages of the departures that pick chooses.
func (q *Queue) EachKept(key Key, ends []Key, pick func(*qindex.Departure) bool, visit func(*Item, *qindex.Departure) bool) error {
	var item Item
	more := true
	for l, seq := range q.from(key) {
		item.Priority = l.owner.Priority()
		end := endAt(ends, item.Priority)
		err := q.resumingAt(l, seq, func(seq uint64) error {
			return l.EachKept(seq, pick, func(found *qindex.Item, d *qindex.Departure) bool {
				item.Item = *found
				if item.Key() >= end {
					return false
				}
				more = visit(&item, d)
				return more
			})
		})
		if err != nil || !more {
			return err
		}
	}
	return nil
}

// eachWithKept visits the messages that a follower needs. It releases the lock to read a page.
func (r *Replica) eachWithKept(seq uint64, visit func(*qindex.Item) bool) error {
	l := r.lane
	return r.queue.resumingAt(l, seq, func(seq uint64) error { return l.EachWithKept(seq, visit) })
}

// Retention says how much of its past a queue may go on keeping.
type Retention struct {
	// Now is in Unix milliseconds, and Window in milliseconds.
	Now, Window int64
	// MaxBytes, unless it is zero, bounds the bodies. It does not count a purge that can be undone.
	MaxBytes int64
	// Yield is a share of the rest, from 0 to 1, that must go too, whatever it is.
	Yield float64
}

// Overdue lists kept messages by their priority.
type Overdue map[uint8]*qindex.Set

type placedDeparture struct {
	*qindex.Departure
	lane  *lane
	place int
}

// Overdue returns the messages that a retention does not allow, which are the first
// to have left. A purge that can be undone goes last.
func (q *Queue) Overdue(r Retention) (overdue Overdue) {
	add := func(d placedDeparture, count int64) {
		priority := d.lane.owner.Priority()
		if overdue == nil {
			overdue = Overdue{}
		}
		if overdue[priority] == nil {
			overdue[priority] = new(qindex.Set)
		}
		d.lane.AddDeparted(overdue[priority], d.place, count)
	}
	var within []placedDeparture
	var count, bytes int64
	for _, l := range q.lanes {
		for place, departure := range l.Departures {
			d := placedDeparture{Departure: departure, lane: l, place: place}
			outOfWindow := r.Window == 0 || d.At+r.Window <= r.Now
			if outOfWindow && d.Until <= r.Now {
				add(d, d.Count)
				continue
			}
			if r.MaxBytes > 0 || r.Yield > 0 {
				within = append(within, d)
			}
			count += d.Count
			if d.Until <= r.Now {
				bytes += d.Bytes
			}
		}
	}
	excessCount := int64(math.Ceil(r.Yield * float64(count)))
	excessBytes := bytes - cmp.Or(r.MaxBytes, bytes)
	slices.SortStableFunc(within, func(a, b placedDeparture) int { return cmp.Compare(max(a.At, a.Until), max(b.At, b.Until)) })
	for _, d := range within {
		going := min(excessCount, d.Count)
		if excessBytes > 0 && d.Until <= r.Now && d.Bytes > 0 {
			share := min(float64(excessBytes)/float64(d.Bytes), 1)
			going = max(going, int64(math.Ceil(share*float64(d.Count))))
			excessBytes -= d.Bytes
		}
		if going > 0 {
			add(d, going)
			excessCount -= going
		}
	}
	return overdue
}

// ForgetKept gives up kept messages of a queue that has no replica, and frees their space in the
// background. It writes nothing: after a crash they are kept again, and overdue again.
func (l *Ledger) ForgetKept(q *Queue, overdue Overdue) {
	t := l.Begin()
	defer t.end()
	q.Lock()
	defer q.Unlock()
	for _, lane := range q.lanes {
		if kept := overdue[lane.owner.Priority()]; kept != nil {
			q.touch(lane)
			lane.Forget(kept)
		}
	}
	l.startSweep(q)
}
