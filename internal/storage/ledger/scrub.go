package ledger

import (
	"errors"

	"github.com/siltmq/siltmq/msgstore"
)

// A scrub looks for damage that no reader has met yet, and must not change what a
// queue holds. So it counts no loss, and its wants are quiet: the peers are asked
// once, and if none has the message it stays as it is until somebody needs it.

// LastKey comes after all others in the order of delivery.
const LastKey Key = maxSeq

// checkStep is how many index entries one Check looks at.
const checkStep = 1024

// Check is a pass over the messages that a queue holds or keeps at its start. It reads their
// index entries, which has a damaged index rebuilt, and the records of some.
type Check struct {
	// From and Through bound the pass, in the order of delivery.
	From, Through Key
	// Suspect chooses the segments whose records are read.
	Suspect func(segment uint64) bool

	ends []Key
}

// Rot is a damaged message that is still in its queue.
type Rot struct {
	Item Item
	// At is the damaged record: the message's own, or its copy.
	At     msgstore.Address
	Reason string
	// Unreadable says that the disk or the file refused the read.
	Unreadable bool
}

// Check takes the next step of c, without the queue's lock. It returns what it
// found, about how many bytes it read, and whether there is more to do.
func (q *Queue) Check(c *Check) (found []Rot, read int64, more bool, err error) {
	const entrySize = 24
	var items []Item
	looked := 0
	q.Lock()
	if c.ends == nil {
		c.ends = q.Ends()
	}
	if !q.dropped {
		err = q.eachWithKept(c.From, c.ends, func(item *Item, _ bool) bool {
			c.From = item.Key()
			if isAfter(c.From, c.Through) {
				return false
			}
			more = looked == checkStep || read > probeBytes
			if more {
				return false
			}
			looked++
			if c.Suspect(q.ledger.recordOf(item).Segment()) {
				items = append(items, *item)
				read += int64(item.Size)
			}
			return true
		})
	}
	q.Unlock()
	for i := range items {
		if rot, damaged := q.FindRot(&items[i]); damaged {
			found = append(found, rot)
		}
	}
	return found, read + int64(looked)*entrySize, more, errors.Join(err, q.ledger.store.Err())
}

func isAfter(key, other Key) bool { return key^FirstKey > other^FirstKey } // a higher priority comes first

// recordOf returns the record that a message depends on: its copy, if it has one.
func (l *Ledger) recordOf(item *Item) msgstore.Address {
	if l.mending.size.Load() > 0 {
		if loc, found := l.CopyOf(item); found {
			return loc.Addr
		}
	}
	return msgstore.Address(item.Addr)
}

// FindRot reads a message, without the queue's lock, and reports whether it is damaged and still queued.
func (q *Queue) FindRot(item *Item) (rot Rot, damaged bool) {
	err := q.ledger.store.Glance(func(r *msgstore.Reader) error {
		_, _, err := q.ledger.readMessage(r, &item.Entry)
		return err
	})
	if err == nil {
		return rot, false
	}
	rot = Rot{Item: *item, At: q.ledger.recordOf(item), Reason: err.Error(), Unreadable: true}
	if damage, ok := errors.AsType[*msgstore.DamageError](err); ok {
		rot.Reason = damage.Reason
		rot.Unreadable = false
	}
	q.Lock()
	defer q.Unlock()
	return rot, q.stillHolds(item) // or else GC has freed it, which is no damage
}

// stillHolds needs the lock.
func (q *Queue) stillHolds(item *Item) bool {
	if q.replica != nil { // whose numbers start again if it is reset
		e, err := q.replica.queuedAt(item.Seq)
		return err == nil && e.Addr == item.Addr
	}
	l := q.lane(item.Priority)
	return !q.dropped && l != nil && (l.Queued(item.Seq) || l.IsKept(item.Seq))
}

// AskPeers has a replica's damaged messages fetched, without the queue's lock. It returns
// a channel for each that it asks for, which is closed once the peers have been tried.
func (q *Queue) AskPeers(found []Rot) (tried []<-chan struct{}) {
	for _, rot := range found {
		q.Lock()
		hasRoom := q.ledger.mending.countWanted() < maxWanted
		if q.replica != nil && hasRoom && q.stillHolds(&rot.Item) {
			tried = append(tried, q.replica.addWant(rot.Item.Seq, locate(&rot.Item.Entry), rot.Reason, true).Done)
		}
		q.Unlock()
	}
	return tried
}

func (m *mending) countWanted() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.wanted)
}

// Forget ends a quiet want that no peer has supplied, unless a reader has come to need the message.
func (l *Ledger) Forget(want Want) {
	m := &l.mending
	m.mu.Lock()
	defer m.unlock()
	if w := m.wanted[want.addr]; w != nil && w.quiet {
		w.replica.askedInVain.Store(uint64(want.addr))
		close(w.done)
		delete(m.wanted, want.addr)
	}
}
