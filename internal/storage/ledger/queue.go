package ledger

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// Queue is one queue's messages. Its methods need its lock, which its user may
// also take to guard state of its own.
type Queue struct {
	sync.Mutex
	ledger *Ledger
	id     uint64

	// Changing these takes both the Writer and the lock.
	lanes   []*lane // highest priority first
	durable bool
	claimed bool
	dropped bool
	replica *Replica // nil unless the queue is replicated

	// missingPage is the read that a method has put off, and reading is closed when the one under way ends.
	missingPage *qindex.NotLoadedError
	reading     chan struct{}

	expectsPast bool

	active  bool // since the sweeper last looked
	warm    bool // it is in changes.warm
	unsaved int  // this queue's part of Ledger.unsaved

	// Guarded by the Writer.
	inSweep bool // it is in Ledger.sweeping
}

type lane struct {
	*qindex.Index
	owner records.Owner
	// changed says that it is in changes.lanes.
	changed atomic.Bool
	// next is the sequence number that the next message gets. It runs ahead of
	// the index during a Tx, and is guarded by the Writer.
	next uint64
	// rewound is for a read-only ledger: see wasRewound.
	rewound *qindex.Set
}

// Item is a message that was taken from a queue.
type Item struct {
	qindex.Item
	Priority uint8
}

// Key names the message when it is settled or requeued.
func (i *Item) Key() Key { return keyOf(i.Priority, i.Seq) }

func locate(e *qindex.Entry) msgstore.Location {
	return msgstore.Location{Addr: msgstore.Address(e.Addr), Size: e.Size}
}

// ID returns the queue's id. It needs no lock.
func (q *Queue) ID() uint64 { return q.id }

// IsReplicated reports whether the queue has a Replica.
func (q *Queue) IsReplicated() bool { return q.replica != nil }

// Dropped reports whether the queue was deleted.
func (q *Queue) Dropped() bool { return q.dropped }

func (q *Queue) lane(priority uint8) *lane {
	for _, l := range q.lanes {
		if l.owner.Priority() == priority {
			return l
		}
	}
	return nil
}

func (q *Queue) addLane(priority uint8, index *qindex.Index) *lane {
	added := &lane{Index: index, owner: records.OwnerOf(q.id, priority)}
	if index == nil {
		added.Index = qindex.New(&q.ledger.indexes, uint64(added.owner))
	}
	added.ExpectKeeping(q.expectsPast)
	added.next = added.Next()
	q.noteChanged(added)
	q.lanes = append(q.lanes, added)
	slices.SortFunc(q.lanes, func(a, b *lane) int { return int(b.owner.Priority()) - int(a.owner.Priority()) })
	return added
}

// Ready counts the messages that wait for a consumer.
func (q *Queue) Ready() (ready qindex.Tally) {
	for _, l := range q.lanes {
		tally := l.Ready()
		ready.Count += tally.Count
		ready.Bytes += tally.Bytes
	}
	return ready
}

// Taken counts the messages that were taken and neither settled nor requeued.
func (q *Queue) Taken() (taken int64) {
	for _, l := range q.lanes {
		taken += l.Taken()
	}
	return taken
}

// TakenBytes adds up their bodies.
func (q *Queue) TakenBytes() (bytes int64) {
	for _, l := range q.lanes {
		bytes += l.TakenBytes()
	}
	return bytes
}

// Head returns the priority and expiry time of the first ready
// message, if there is one. It finds none, too, while the queue WantsPage for it.
func (q *Queue) Head() (priority uint8, expires int64, ok bool) {
	for _, l := range q.lanes {
		if l.Ready().Count == 0 {
			continue
		}
		q.touch(l)
		// This is tryWithoutReading without its closure, since every delivery comes here.
		l.DeferReads(q.defersReads())
		e, err := l.Peek()
		l.DeferReads(false)
		if err != nil {
			q.failUnlessDeferred(err)
			break
		}
		if e != nil {
			return l.owner.Priority(), e.Expires, true
		}
	}
	return 0, 0, false
}

// Soonest returns a time before which no ready message expires, or zero if none does.
func (q *Queue) Soonest() (soonest int64) {
	for _, l := range q.lanes {
		soonest = qindex.Sooner(soonest, l.Soonest())
	}
	return soonest
}

// TakeDue takes up to limit ready messages that expire at now or before,
// wherever they are. If it leaves any, Soonest says so, and perhaps WantsPage.
func (q *Queue) TakeDue(now int64, limit int) (keys []Key) {
	for _, l := range q.lanes {
		if soonest := l.Soonest(); soonest == 0 || soonest > now {
			continue
		}
		q.touch(l)
		from := len(keys)
		done := q.tryWithoutReading(l, func() (err error) {
			keys, err = l.TakeDue(now, limit-from, keys)
			return err
		})
		for i := from; i < len(keys); i++ {
			keys[i] = keyOf(l.owner.Priority(), keys[i])
		}
		if !done {
			break
		}
	}
	return keys
}

// TakeAt takes a message, if it is ready, ahead of any before it. A purge may still
// remove it. It takes none while the queue WantsPage for it, and then reports that it is not done.
func (q *Queue) TakeAt(key Key) (taken, done bool) {
	priority, seq := splitKey(key)
	l := q.lane(priority)
	if l == nil {
		return false, true
	}
	q.touch(l)
	done = q.tryWithoutReading(l, func() (err error) {
		taken, err = l.TakeAt(seq)
		return err
	})
	return taken, done
}

// Take moves the first message of a priority, which Head just
// returned, into item. It stays in the queue until a Tx settles it.
func (q *Queue) Take(priority uint8, item *Item) {
	item.Priority = priority
	_, _ = q.lane(priority).Take(&item.Item) // the entry is in memory since the peek
}

// Lookup fills item with a taken message, if key names one.
func (q *Queue) Lookup(key Key, item *Item) (ok bool) {
	item.Priority, item.Seq = splitKey(key)
	if l := q.lane(item.Priority); l != nil {
		item.Entry, ok = l.Lookup(item.Seq)
	}
	return ok
}

// Requeue returns a taken message to its place. seen says whether a consumer got it.
func (q *Queue) Requeue(key Key, seen bool) {
	priority, seq := splitKey(key)
	if l := q.lane(priority); l != nil {
		q.touch(l)
		l.Requeue(seq, seen)
	}
}

// EachPurged visits the messages that hold their records without being in the
// queue: they were purged or are kept, or their Raft entry has yet to be applied.
func (q *Queue) EachPurged(visit func(*Item)) error {
	if r := q.replica; r != nil {
		for seq, body := range r.log.Bodies {
			visit(&Item{Item: qindex.Item{Entry: body, Seq: seq}})
		}
	}
	for _, l := range q.lanes {
		err := l.EachPurged(func(found *qindex.Item) bool {
			visit(&Item{Item: *found, Priority: l.owner.Priority()})
			return true
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// account brings the ledger's count of unsaved entries up to date.
func (q *Queue) account() {
	unsaved := 0
	for _, l := range q.lanes {
		if !q.dropped { // or it may be gone before a checkpoint takes its part off the count
			unsaved += l.Unsaved()
		}
	}
	if unsaved != q.unsaved {
		q.ledger.unsaved.Add(int64(unsaved - q.unsaved))
		if unsaved == 0 || q.unsaved == 0 {
			q.ledger.unsavedQueues.Add(int64(cmp.Compare(unsaved, q.unsaved)))
		}
		q.unsaved = unsaved
	}
}

func (q *Queue) sweeping() bool {
	return slices.ContainsFunc(q.lanes, func(l *lane) bool { return l.Sweeping() })
}
