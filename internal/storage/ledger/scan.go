package ledger

import "github.com/siltmq/siltmq/qindex"

// Taking messages in order moves a lane's cursor, and all before the cursor is
// in memory until it is settled. The methods here take messages ahead: they reach
// past any number that must stay, at no cost in memory. They need the queue's lock.

// Scan is how far TakeWhere has got at each priority. The zero Scan is at the head.
type Scan struct{ next map[uint8]uint64 }

// Rewind has the scan meet a message again.
func (s *Scan) Rewind(key Key) {
	priority, seq := splitKey(key)
	if s.next[priority] > seq {
		s.next[priority] = seq
	}
}

// Choice is what TakeWhere is to do with a message.
type Choice uint8

// The choices. After Stop, the scan meets the same message again.
const (
	Pass Choice = iota
	Take
	Stop
)

// scanStep is how many messages one TakeWhere looks at.
const scanStep = 4096

// TakeWhere offers ready messages to choose in the order of delivery, and takes
// the chosen ones as TakeAt does. It returns true if it should be called again,
// because it gave up before a Stop or the end of the queue, perhaps as it WantsPage.
func (q *Queue) TakeWhere(s *Scan, choose func(*Item) Choice) (more bool) {
	if s.next == nil {
		s.next = map[uint8]uint64{}
	}
	var chosen []qindex.Item
	var item Item
	looked := 0
	stopped := false
	for _, l := range q.lanes {
		item.Priority = l.owner.Priority()
		next := l.Next()
		chosen = chosen[:0]
		visit := func(found *qindex.Item, taken bool) bool {
			item.Item = *found
			looked++
			more = looked > scanStep
			choice := Pass
			if more {
				choice = Stop
			} else if !taken {
				choice = choose(&item)
			}
			switch choice {
			case Take:
				chosen = append(chosen, item.Item)
			case Stop:
				next = item.Seq
				stopped = true
			}
			return !stopped
		}
		done, err := q.withoutReading(l, func() error { return l.Each(s.next[item.Priority], visit) })
		if err != nil {
			q.ledger.fail(err)
			return false
		}
		if !done {
			next = q.missingPage.Seq
			stopped = true
			more = true
		}
		for i := range chosen {
			q.touch(l)
			l.TakeItem(&chosen[i])
		}
		s.next[item.Priority] = next
		if stopped {
			break
		}
	}
	return more
}

// IsAhead reports whether a taken message is past its lane's cursor, so that some
// before it may never have been taken. Requeued, it takes no memory, and is as if
// it had never been taken itself.
func (q *Queue) IsAhead(key Key) bool {
	priority, seq := splitKey(key)
	l := q.lane(priority)
	return l != nil && seq >= l.Cursor()
}

// FlagUpTo marks a message as redelivered, along with all before it at its priority.
func (q *Queue) FlagUpTo(key Key) {
	priority, seq := splitKey(key)
	if l := q.lane(priority); l != nil {
		q.touch(l)
		l.SuspectBelow(seq + 1)
	}
}

// Has reports whether a message is ready or taken.
func (q *Queue) Has(key Key) bool {
	priority, seq := splitKey(key)
	l := q.lane(priority)
	return l != nil && !q.dropped && l.Queued(seq)
}
