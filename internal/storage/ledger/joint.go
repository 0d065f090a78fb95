package ledger

import (
	"github.com/siltmq/siltmq/qindex"
)

// Catching up jointly
//
// # Goal
//
// A snapshot is of one replica. If each brought its own messages, a node that has
// missed a fanout would get and store a body once for each queue. So step 3 of
// catchup.go is first done for many replicas together, and the snapshots find
// little left to send. replication/multiraft/joint.go says between which replicas.
//
// # Steps
//
//  1. Each node marks a [Stretch] of each replica: the sender up to its last shared
//     message, and the receiver from the first that it lacks.
//  2. A [JointSender] merges the stretches by where their payloads are stored, which
//     brings those who share one together. A chunk has each payload once, in a
//     bundle, and a name for each message: its stretch, number, tag and payload.
//  3. A [JointReceiver] writes a chunk as one flush, and so to one segment. A payload
//     with several names gets an alias for each.
//
// # Invariants
//
//   - Each stretch goes in the order of its numbers, and a number that is passed
//     over was removed by a committed entry. So whichever side cannot go on with
//     a stretch ends it there for good. The others go on.
//   - A stretch ends once its replica is emptied, since the numbers then start again.
//
// # Example
//
// Queue A has x and y as 7 and 8. B has y and x as 3 and 4, and x was stored first.
//
//	payloads   y, x
//	names      B:3 is y,  A:7 is x,  B:4 is x,  A:8 is y
//
// B:3 goes first, since it keeps B from x. Had the chunk ended after the third name,
// the next would have had y again.

// Stretch is the messages of one replica that take part in a joint transfer.
type Stretch struct {
	// From and To bound their sequence numbers.
	From, To uint64

	replica *Replica
	// emptied is the replica's count when the stretch was marked.
	emptied uint64
}

// SharedStretch returns the applied messages up to the last that may share its
// payload, and the term of the last applied entry. The replica's group must be open.
func (t *Tx) SharedStretch(r *Replica) (s Stretch, term uint64) {
	return Stretch{To: min(r.sharedBelow, r.log.NextSeq), replica: r, emptied: r.emptied}, r.log.Progress.AppliedTerm
}

// SharesUnapplied reports whether SharedStretch may grow as the stored entries are applied.
func (t *Tx) SharesUnapplied(r *Replica) bool {
	return min(r.sharedBelow, r.log.TailSeq()) > r.log.NextSeq
}

// LackedStretch returns the messages below to that the replica lacks. That is
// none if its log has reached them all. The replica's group must be open.
func (t *Tx) LackedStretch(r *Replica, to uint64) Stretch {
	r.queue.Lock()
	defer r.queue.Unlock()
	s := Stretch{From: r.lane.Next(), To: to, replica: r, emptied: r.emptied}
	if r.log.TailSeq() >= to {
		s.From = to
	}
	return s
}

// IsEmpty reports whether s spans no number.
func (s *Stretch) IsEmpty() bool { return s.From >= s.To }

// holds reports whether the numbers still mean what they did. It needs the Writer or the queue's lock.
func (s *Stretch) holds() bool {
	r := s.replica
	return !r.queue.dropped && r.emptied == s.emptied && !r.Damaged()
}

// HasMessages reports whether any message of s is still queued or kept. It may read the index.
func (s *Stretch) HasMessages() bool { return len(s.list(1, 0)) > 0 }

// list returns the first such messages until they reach a count or a size, or none if s no longer holds.
func (s *Stretch) list(count, size int) (listed []qindex.Item) {
	if s.IsEmpty() {
		return nil
	}
	q := s.replica.queue
	q.Lock()
	defer q.Unlock()
	err := s.replica.eachWithKept(s.From, func(item *qindex.Item) bool {
		if item.Seq >= s.To {
			return false
		}
		listed = append(listed, *item)
		size -= int(item.Size)
		return len(listed) < count && size > 0
	})
	if err != nil || !s.holds() { // only afterwards, since Each may let go of the lock
		return nil
	}
	return listed
}
