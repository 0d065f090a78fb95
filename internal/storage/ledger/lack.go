package ledger

import (
	"errors"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/qindex"
)

// Lacking what an entry rewinds
//
// # Goal
//
// An entry that rewinds only names its messages, and a sound replica may not have
// them. Catching up gives it the facts of a later moment, when they were rewound and
// so gone from their old numbers. If the entry then comes all the same, because the
// snapshot was cut short or was taken before it, the replica must neither leave holes
// for live messages nor drop out of a majority that needs it.
//
// So it goes on storing and voting, and applies the entry only once it has fetched them.
//
// # Steps
//
//  1. TryApply stops at the entry, and the replica has a [Lack].
//  2. The peers are asked for each message by its old number, and then by its new one. In
//     that order they cannot miss it, whether they apply the entry before, between or after.
//  3. Supply stores the messages under their new numbers, as a snapshot would. One that a
//     peer has since applied the removal of stays a hole.
//  4. Applying goes on, and passes over the numbers that are seen to.
//
// # Invariants
//
//   - The messages are logged before any progress beyond the entry. So whatever replay
//     finds missing there was a hole before the restart too.
//
// # Example
//
// Entry 20 rewinds messages 5 and 6 as 50 and 51, and entry 21 removes 50. A follower
// that has applied 19 Prunes 5 and 6 for a snapshot as of 21, whose sender then dies.
// The next leader sends entry 20. It answers that 50 is settled, and supplies 51.

// errLacks is how applying stops at a Lack.
var errLacks = errors.New("the replica lacks messages that an entry rewinds")

// Lack is the messages that a replica needs before it can go on applying.
type Lack struct {
	// Wants has two for each message: by its old number, and then by its new one.
	Wants []Want
	// tags has those that the messages are to get.
	tags []uint64
	// missing counts those that the replica does not keep.
	missing int64
	// from is the first number that the lane lacked, and emptied the replica's count.
	from, emptied uint64
}

// maxLack is how many messages a Lack has at most. The rest of the entry then makes another.
const maxLack = 512

// Len counts the messages.
func (k *Lack) Len() int { return len(k.tags) }

// Lack returns what the last TryApply stopped for, if anything, and forgets it. It needs no lock.
func (r *Replica) Lack() *Lack { return r.lack.Swap(nil) }

// end follows the new number of its last message.
func (k *Lack) end() uint64 { return k.Wants[len(k.Wants)-1].Seq + 1 }

// noteLack reports whether the first unapplied entry, which has this plan, cannot be applied yet.
func (r *Replica) noteLack(first uint64, plan qindex.Plan) bool {
	isLacking := false
	r.eachToRewind(first, plan, func(seq, _ uint64, _ int64) bool {
		isLacking = !r.lane.IsKept(seq)
		return !isLacking
	})
	if !isLacking {
		return false
	}
	entry := &r.log.Unapplied[0]
	lack := &Lack{from: r.lane.Next(), emptied: r.emptied}
	// Numbers are stored in order, so the messages between those that it lacks are fetched too.
	r.eachToRewind(first, plan, func(seq, to uint64, expires int64) bool {
		old := Want{Seq: seq, Applied: true, Index: entry.Index - 1, Term: entry.Term, Quiet: true}
		rewound := Want{Seq: to, Applied: true, Index: entry.Index - 1, Term: entry.Term}
		lack.Wants = append(lack.Wants, old, rewound)
		lack.tags = append(lack.tags, qindex.Entry{Expires: expires, Rewound: true}.Tag())
		if !r.lane.IsKept(seq) {
			lack.missing++
		}
		return lack.Len() < maxLack
	})
	r.lack.Store(lack)
	return true
}

// eachToRewind visits the old and new numbers of the messages that have yet to be seen to, until visit returns false.
func (r *Replica) eachToRewind(first uint64, plan qindex.Plan, visit func(seq, to uint64, expires int64) bool) {
	done := max(r.lane.Next(), r.suppliedBelow)
	for offset, run := range plan.Places {
		for i := range run.Count {
			if to := first + offset + i; to >= done && !visit(run.From+i, to, run.Expires) {
				return
			}
		}
	}
}

// Supply sees to the first messages of a lack. It stores their payloads, and leaves a hole for each nil.
func (l *Ledger) Supply(r *Replica, lack *Lack, payloads [][]byte) error {
	var chunk []byte
	var end uint64
	for i, payload := range payloads {
		seq := lack.Wants[2*i+1].Seq
		end = seq + 1
		if payload != nil {
			chunk = varint.AppendBytes(varint.Append(chunk, seq, lack.tags[i]), payload)
		}
	}
	if len(chunk) > 0 {
		if _, err := l.Receive(r, lack.from, chunk); err != nil {
			return err
		}
	}
	r.queue.Lock()
	defer r.queue.Unlock()
	if r.emptied == lack.emptied {
		r.suppliedBelow = max(r.suppliedBelow, end)
	}
	return nil
}

// ReportUnsupplied accounts for messages of a Lack that no replica has.
func (l *Ledger) ReportUnsupplied(r *Replica, count int64) {
	if count > 0 {
		l.reportLost(r.queue.id, 0, count, "it was to be rewound, and no replica has it")
	}
}
