package broker

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/forward"
	"github.com/siltmq/siltmq/internal/core/message"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// Forwarding takes dead letters and due messages from their queue to the next.
//
// Their publisher was told long ago that they are safe, and nobody will send them
// again. So the goal is that a crash at any moment leaves each one in its old queue,
// in its new ones, or at worst in both. The invariant is that a letter is removed from
// its queue only in the write that republishes it, or after that write is safe.
//
//  1. The queue takes a letter out of the ready ones, and keeps it stored. It
//     hands copies of some to the core, as a round.
//  2. The core rewrites and routes each, as for a publisher (route).
//  3. If all targets are of the source's type, and that type is local, one batch
//     has the new messages and the acknowledgement of the old (sendAtomically). It
//     is one flush, so it needs no sync: a crash undoes both halves. Only if a target
//     dead-letters some of it does the acknowledgement follow, after those letters.
//  4. Otherwise the targets get their batch first. Only when they have confirmed
//     it is the letter removed (removeFromSource). A crash in between repeats it.
//
// For example, message 7 of the classic queue "work" expires, and its dead-letter
// exchange leads to "failed":
//
//	"failed" is classic    | 7 with x-death, for failed | settle work 7 | mark |
//	"failed" is quorum     propose 7 to failed, await a majority, | settle work 7 | mark |
//
// Each letter of a round has one of three dispositions:
//
//   - It goes, as above.
//   - It is dropped and counted, if it has nowhere to go or a full target refuses it.
//   - It stays, behind an obstacle (obstacle.go), and holds up no letter for another
//     target. Any letter waits for a target that is down or sealed, and an at-least-once
//     letter for a route too. overflow.go has the table of which wait for a full target.
//
// A full queue may also dead-letter what it refuses. Such a letter has no ID, since it
// is not stored in that queue. If it cannot go, then the letter that was refused stays
// in its own queue. If it was a publish that was refused, the nack is all that remains.
//
// A due message may be refused by some targets and taken by others. It then goes
// back into its own queue as a remainder, which names those that have it already.

// What routing a letter costs in memory, in bytes.
const (
	// messageCost is beside its rewritten properties.
	messageCost = 384
	// referenceCost is for each target: here, in the queue type and in the ledger.
	referenceCost = 192
	// remoteCopies is how often a message is copied on its way to one remote queue.
	remoteCopies = 3
)

// costOf returns the memory that sending m takes, beside m itself.
func costOf(m *queue.Content, queues []target) int64 {
	cost := int64(messageCost + len(queues)*referenceCost)
	for _, to := range queues {
		if to.Remote() != nil {
			cost += remoteCopies * int64(messageCost+len(m.Properties)+len(m.Body))
		}
	}
	return cost
}

// forwarding is one try at one write of a round.
type forwarding struct {
	source   *Queue
	settings *queueSettings
	round    *forward.Round
	// allOrNone, if set, is the settlement of a round of which all must go or none.
	allOrNone *queue.Settlement
	// firstRefused has the first letter that each queue refused in an earlier try.
	firstRefused map[*Queue]int

	now        time.Time
	version    uint64
	router     router
	properties wire.Properties

	out outgoing
	// letters has the letter of each of out's messages, and targets backs the dispositions' lists.
	letters      []int
	targets      []*Queue
	dispositions []disposition
	byQueue      map[queue.Queue]*Queue
	// newObstacles has the obstacles that the round does not have yet.
	newObstacles map[uint64]forward.Obstacle
	// depths has what the queues that must not refuse a letter will hold after the write.
	depths map[*Queue]*depth
	// fansOut says that some letter so far has several targets.
	fansOut bool
}

// disposition is what becomes of one letter.
type disposition struct {
	// recipients are the queues that it is sent to, less those that have refused it.
	recipients []*Queue
	// obstacles has the keys of what keeps it from targets.
	obstacles []uint64
	// dropped counts the copies that are given up in routing, for reason.
	reason  drops.Reason
	dropped int
	// refused counts the full targets that go without it.
	refused int
}

// blockBy keeps no more keys than awaitAny needs.
func (d *disposition) blockBy(key uint64) {
	if len(d.obstacles) <= maxAnyOf {
		d.obstacles = append(d.obstacles, key)
	}
}

func (d *disposition) isBlocked() bool { return len(d.obstacles) > 0 }

func (d *disposition) drop(reason drops.Reason, count int) {
	d.reason = reason
	d.dropped = count
}

// forward sends as many of a round's letters as make one write.
func (q *Queue) forward(round *forward.Round, allOrNone *queue.Settlement) error {
	<-q.installed // its dead-letter exchange may be part of the same change
	if !q.broker.holdsLease() {
		return errNoLease
	}
	firstRefused := map[*Queue]int{}
	cost := round.Cost
	for { // each try that is refused adds to firstRefused, or lowers it
		round.Cost = cost
		f := &forwarding{source: q, round: round, allOrNone: allOrNone, firstRefused: firstRefused, now: time.Now()}
		f.out.broker = q.broker
		err := f.route()
		if err == nil {
			err = f.send()
		}
		f.out.reset()
		if err == nil {
			f.report()
		}
		if !errors.Is(err, errTryAgain) {
			return err
		}
	}
}

// route gathers as many letters as are paid for and make one write.
func (f *forwarding) route() error {
	b := f.source.broker
	round := f.round
	b.mu.RLock()
	defer b.mu.RUnlock()
	f.version = b.version
	f.settings = f.source.settings.Load()
	references := 0
	for i := range round.Letters {
		var d disposition
		m := f.routeOne(&round.Letters[i], &d)
		queues, earlier := f.skipRecipients(i, f.router.queues)
		references += len(queues)
		cost := round.Cost + costOf(&m.Content, queues) + int64(len(m.Properties))
		if f.allOrNone == nil {
			fillsWrite := i > 0 && references > forward.MaxReferences
			if fillsWrite {
				break
			}
			paid := round.Charge.Cover(cost)
			if !paid && i > 0 {
				break
			}
			if !paid {
				round.Cost = cost
				return forward.ErrUnpaid
			}
		}
		round.Cost = cost
		queues = f.unblockedTargets(i, &d, queues)
		f.add(m, queues, earlier, d)
	}
	return f.checkAllOrNone()
}

// routeOne leaves in the router where a letter goes. It needs Broker.mu.
func (f *forwarding) routeOne(letter *queue.Letter, d *disposition) queue.Message {
	queue.Envelope(&letter.Content).UnmarkKeys() // see outgoing.annotate
	message.Read(&letter.Content, &f.properties)
	if f.source.delaysFor != nil {
		return f.routeDue(letter, d)
	}
	return f.routeLetter(letter, d)
}

// unblockedTargets returns the queues that a letter is sent to now, and notes what keeps it from the others.
func (f *forwarding) unblockedTargets(letter int, d *disposition, queues []target) []target {
	if f.settings.AtLeastOnce && d.reason == drops.DeadLetterUnroutable {
		d.blockBy(f.awaitChange(f.source))
	}
	several := len(queues) > 1
	f.fansOut = f.fansOut || several
	queues = slices.DeleteFunc(queues, func(to target) bool {
		obstacle := f.obstacleTo(to.Queue, letter, several)
		if obstacle != 0 {
			d.blockBy(obstacle)
		}
		return obstacle != 0
	})
	if d.isBlocked() && f.source.delaysFor == nil { // or each try would give the other queues another copy
		return nil
	}
	return queues
}

// add sends a letter to queues, while earlier have it already. It needs Broker.mu.
func (f *forwarding) add(m queue.Message, queues []target, earlier []*Queue, d disposition) {
	if len(queues) > 0 {
		m.Queues = f.out.addTargets(queues)
		f.out.Messages = append(f.out.Messages, m)
		f.letters = append(f.letters, len(f.dispositions))
	}
	from := len(f.targets)
	f.targets = append(f.targets, earlier...)
	for _, to := range queues {
		f.targets = append(f.targets, to.Queue)
		if f.ruleFor(to.Queue).countsDepth {
			f.depthOf(to.Queue).add(len(m.Body))
		}
	}
	d.recipients = f.targets[from:]
	f.dispositions = append(f.dispositions, d)
}

// hasRemainder reports whether a due message goes to some of its targets and not to all.
func (f *forwarding) hasRemainder(d *disposition) bool {
	return f.source.delaysFor != nil && d.isBlocked() && len(d.recipients) > 0
}

func (f *forwarding) stays(d *disposition) bool { return d.isBlocked() && !f.hasRemainder(d) }

func (f *forwarding) checkAllOrNone() error {
	if f.allOrNone != nil && slices.ContainsFunc(f.dispositions, func(d disposition) bool { return d.isBlocked() }) {
		return errors.New("a dead letter must wait for a queue that is full, down, sealed or not yet bound")
	}
	return nil
}

// report follows the write. It fills in the round's result, and counts the drops.
func (f *forwarding) report() {
	round := f.round
	round.Waits = make([]uint64, len(f.dispositions))
	var counts drops.Counts
	for i := range f.dispositions {
		d := &f.dispositions[i]
		if f.stays(d) {
			round.Waits[i] = f.awaitAny(d.obstacles)
			continue
		}
		if i < len(round.IDs) {
			delete(round.Recipients, round.IDs[i])
		}
		counts[d.reason] += int64(d.dropped)
		counts[drops.DeadLetterRefused] += int64(d.refused)
	}
	if round.Obstacles == nil {
		round.Obstacles = f.newObstacles
	} else {
		maps.Copy(round.Obstacles, f.newObstacles)
	}
	for reason, count := range counts {
		f.source.drop(drops.Reason(reason), count)
	}
}
