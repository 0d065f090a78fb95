package ledger

import (
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/qindex"
)

// The methods here are for the leader of a replicated queue, which has one
// lane. They need the queue's lock.

// TakeOver readies the queue for consumers. inherited says that another
// replica may have delivered any of its messages.
func (q *Queue) TakeOver(inherited bool) {
	l := q.replica.lane
	q.touch(l)
	l.RequeueAll()
	if inherited {
		l.Suspect()
	}
}

// Claim takes a ready message wherever it is, for a consumer that got it from an
// earlier leader.
func (q *Queue) Claim(key Key) bool {
	l := q.replica.lane
	q.touch(l)
	if err := l.Advance(key + 1); err != nil {
		q.ledger.fail(err)
	}
	if !l.Claim(key) {
		return false
	}
	l.RaiseDeliveries(key, 1) // an earlier term may have recalled it
	return true
}

// ClaimAt is Claim for a message that may lie deep in the queue. It counts a delivery.
func (q *Queue) ClaimAt(key Key) bool {
	l := q.replica.lane
	q.touch(l)
	taken, err := l.TakeAt(key)
	if err != nil {
		q.ledger.fail(err)
	}
	return taken
}

// PageInClaims reads the pages that claiming these messages will need first, and
// releases the lock meanwhile. A claim cannot, since it must not outlast its leader.
func (q *Queue) PageInClaims(keys []Key) {
	if l := q.replica.lane; len(keys) > 0 && keys[0] >= l.Cursor() {
		_ = q.eachOf(l, keys[0], func(*qindex.Item, bool) bool { return false }) // the claim reports an index that cannot be read
	}
}

// Recall requeues a taken message that a consumer may have seen, without
// counting the delivery. It is flagged as redelivered, with all before it.
func (q *Queue) Recall(key Key) {
	if !q.IsAheadInReplica(key) {
		q.replica.lane.SuspectBelow(key + 1)
	}
	q.Requeue(key, false)
}

// IsAheadInReplica is IsAhead without the search for the lane, since every acknowledgement comes here.
func (q *Queue) IsAheadInReplica(key Key) bool { return key >= q.replica.lane.Cursor() }

// Deliveries returns how often a taken message has been taken.
func (q *Queue) Deliveries(key Key) uint32 {
	n, _ := q.replica.lane.Deliveries(key)
	return n
}

// AddRemoval adds taken messages to those that c removes.
func (q *Queue) AddRemoval(c *queuemachine.Command, keys []Key) {
	for _, seq := range keys {
		c.Remove(seq, q.IsAheadInReplica(seq))
	}
}

// PurgeCommand returns the command that removes the ready messages.
func (q *Queue) PurgeCommand() queuemachine.Command {
	l := q.replica.lane
	c := queuemachine.Command{Purge: true, PurgeFrom: l.Cursor()}
	q.AddRemoval(&c, l.Waiting())
	return c
}

// Sessions returns what the replica remembers of each node's requests. It is valid while the lock is held.
func (q *Queue) Sessions() raftlog.Sessions { return q.replica.machine.Sessions }
