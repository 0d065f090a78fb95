package ledger

import "github.com/siltmq/siltmq/qindex"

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

// Claim takes a ready message out of turn, for a consumer that got it from an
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
	if !q.OutOfTurn(key) {
		q.replica.lane.SuspectBelow(key + 1)
	}
	q.Requeue(key, false)
}

// OutOfTurn reports whether messages before a taken one may never have been taken.
func (q *Queue) OutOfTurn(key Key) bool { return key >= q.replica.lane.Cursor() }

// Deliveries returns how often a taken message has been taken.
func (q *Queue) Deliveries(key Key) uint32 {
	n, _ := q.replica.lane.Deliveries(key)
	return n
}

// PurgeCommand returns the command that removes the ready messages.
func (q *Queue) PurgeCommand() Command {
	l := q.replica.lane
	c := Command{Purge: true, PurgeFrom: l.Cursor()}
	c.Remove(q, l.Waiting())
	return c
}

// HasApplied reports whether a request has taken effect.
func (q *Queue) HasApplied(o Origin) bool {
	s := q.replica.sessions[o.Node]
	return s != nil && s.boot == o.Boot && o.Seq <= s.last
}

// Outcome is HasApplied with the messages that the request had refused. Those
// are remembered until a later request says that the sender has heard.
func (q *Queue) Outcome(o Origin) (refused []int, applied bool) {
	if !q.HasApplied(o) {
		return nil, false
	}
	for _, r := range q.replica.sessions[o.Node].refused {
		if r.seq == o.Seq {
			return r.messages, true
		}
	}
	return nil, true
}

// LastApplied returns a node's latest request to have taken effect, without its Floor.
func (q *Queue) LastApplied(node uint64) Origin {
	last := Origin{Node: node}
	if s := q.replica.sessions[node]; s != nil {
		last.Boot = s.boot
		last.Seq = s.last
	}
	return last
}
