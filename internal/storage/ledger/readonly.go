package ledger

import (
	"sort"

	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// Queued reports whether a stored reference still stands for a message in its
// queue, or in an entry that has yet to be applied. It takes no lock, so it is
// only for a read-only ledger on one goroutine.
func (l *Ledger) Queued(ref msgstore.Ref) bool {
	owner := records.Owner(ref.Owner)
	lane := l.findLane(owner)
	if lane == nil {
		return false
	}
	replica := l.queues[owner.Queue()].replica
	isUnapplied := replica != nil && lane.Next() <= ref.Seq && ref.Seq < replica.log.TailSeq()
	return isUnapplied || lane.Queued(ref.Seq) || lane.wasRewound(ref.Seq)
}

// Superseded reports whether a queued reference's number belongs to a later record than the one
// at addr. A replica uses numbers again after a new leader overwrites its entries, and after it
// is emptied. This reads the index, and like Queued is only for a read-only ledger.
func (l *Ledger) Superseded(addr msgstore.Address, ref msgstore.Ref) (bool, error) {
	q := l.queues[records.Owner(ref.Owner).Queue()]
	if q == nil || q.replica == nil {
		return false, nil
	}
	r := q.replica
	e, err := r.queuedAt(ref.Seq)
	if ref.Seq >= r.lane.Next() {
		e = r.unappliedAt(ref.Seq)
	}
	return addr < msgstore.Address(e.Addr), err
}

// unappliedAt returns the message at seq in the entries that are not applied yet, or else a hole.
func (r *Replica) unappliedAt(seq uint64) qindex.Entry {
	entries := r.log.Unapplied
	at := sort.Search(len(entries), func(i int) bool { return entries[i].EndSeq() > seq })
	if at == len(entries) || seq-entries[at].FirstSeq >= uint64(len(entries[at].Bodies)) {
		return qindex.Entry{}
	}
	return entries[at].Bodies[seq-entries[at].FirstSeq]
}

// RecordedAs returns the number that a message's record has for it, which differs from
// its own if it was rewound. Like Queued, it is only for a read-only ledger.
func (l *Ledger) RecordedAs(queue uint64, item *Item) uint64 {
	if lane := l.findLane(records.OwnerOf(queue, item.Priority)); lane != nil {
		return lane.RecordedAs(item.Seq)
	}
	return item.Seq
}

// wasRewound reports whether a message that once had a number is queued under another.
func (l *lane) wasRewound(seq uint64) bool {
	if l.rewound == nil {
		l.rewound = new(l.QueuedRewound())
		l.Forwards().AddSources(l.rewound)
	}
	return l.rewound.Has(seq)
}

// ReplicaStatus is how a stored replica stands.
type ReplicaStatus struct {
	raftlog.Progress
	LastIndex uint64
	Damaged   bool
}

// ReplicaStatus reports false unless q has Raft state. It needs the Writer,
// unless the ledger is read-only.
func (q *Queue) ReplicaStatus() (ReplicaStatus, bool) {
	r := q.replica
	if r == nil || len(r.log.Progress.Membership) == 0 { // it is unused, or was reset
		return ReplicaStatus{}, false
	}
	return ReplicaStatus{Progress: r.log.Progress, LastIndex: r.log.LastIndex(), Damaged: r.Damaged()}, true
}

// Unapplied yields the messages of the entries that are stored and not yet
// applied, in order. It needs the Writer, unless the ledger is read-only.
func (q *Queue) Unapplied(yield func(*Item) bool) {
	if q.replica == nil {
		return
	}
	for seq, body := range q.replica.log.Bodies {
		isNew := seq >= q.replica.lane.Next()
		if isNew && !yield(&Item{Item: qindex.Item{Entry: body, Seq: seq}}) {
			return
		}
	}
}
