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
//     is one flush, so it needs no sync: a crash undoes both halves.
//  4. Otherwise the targets get their batch first. Only when they have confirmed
//     it is the letter removed (depart). A crash in between repeats it.
//
// For example, message 7 of the classic queue "work" expires, and its dead-letter
// exchange leads to "failed":
//
//	"failed" is classic    | 7 with x-death, for failed | settle work 7 | mark |
//	"failed" is quorum     propose 7 to failed, await a majority, | settle work 7 | mark |
//
// Each letter of a round ends in one of three ways:
//
//   - It goes, as above.
//   - It is dropped and counted, if it has nowhere to go.
//   - It stays, behind an obstacle (obstacle.go), and holds up no letter for another
//     target. Any letter waits for a target that is down or sealed. Due messages and
//     at-least-once letters wait for a full one too, as does any letter for a full
//     one that would dead-letter it only after it has answered.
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
	// whole, if set, is the settlement of a round of which all must go or none.
	whole *queue.Settlement
	// full has the first letter that each queue refused in an earlier try.
	full map[*Queue]int

	now        time.Time
	version    uint64
	router     router
	properties wire.Properties

	out outgoing
	// letters has the letter of each of out's messages, and targets backs the fates' lists.
	letters []int
	targets []*Queue
	fates   []fate
	byQueue map[queue.Queue]*Queue
	// found has the obstacles that the round does not have yet.
	found map[uint64]forward.Obstacle
	// depths has what the queues that must not refuse a letter will hold after the write.
	depths map[*Queue]*depth
	// spreadsRefused says that a letter which its source refused has several targets. It has no
	// ID by which to remember who took it, so each try that failed in part would repeat it.
	spreadsRefused bool
}

// fate is what becomes of one letter.
type fate struct {
	// takers are the queues that it is sent to, less those that have refused it.
	takers []*Queue
	// obstacles has the keys of what keeps it from targets.
	obstacles []uint64
	reason    drops.Reason
	dropped   int
	// refused counts the full targets that go without it.
	refused int
}

// blockBy keeps no more keys than awaitAny needs.
func (f *fate) blockBy(key uint64) {
	if len(f.obstacles) <= maxAnyOf {
		f.obstacles = append(f.obstacles, key)
	}
}

func (f *fate) isBlocked() bool { return len(f.obstacles) > 0 }

func (f *fate) drop(reason drops.Reason, count int) {
	f.reason = reason
	f.dropped = count
}

func (q *Queue) forward(round *forward.Round, whole *queue.Settlement) error {
	<-q.installed // its dead-letter exchange may be part of the same change
	if !q.broker.holdsLease() {
		return errNoLease
	}
	full := map[*Queue]int{}
	cost := round.Cost
	for { // each try that is refused adds to full, or lowers it
		round.Cost = cost
		f := &forwarding{source: q, round: round, whole: whole, full: full, now: time.Now()}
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
		var fate fate
		m := f.routeOne(&round.Letters[i], &fate)
		queues, earlier := f.skipTakers(i, f.router.queues)
		references += len(queues)
		cost := round.Cost + costOf(&m.Content, queues) + int64(len(m.Properties))
		if f.whole == nil && (i > 0 && references > forward.MaxReferences || !round.Charge.Cover(cost)) {
			if i > 0 {
				break
			}
			round.Cost = cost
			return forward.ErrUnpaid
		}
		round.Cost = cost
		queues = f.passable(i, &fate, queues)
		f.add(m, queues, earlier, fate)
	}
	return f.checkWhole()
}

// routeOne leaves in the router where a letter goes. It needs Broker.mu.
func (f *forwarding) routeOne(letter *queue.Letter, fate *fate) queue.Message {
	queue.Envelope(&letter.Content).UnmarkKeys() // see outgoing.annotate
	message.Read(&letter.Content, &f.properties)
	if f.source.heldFor != nil {
		return f.routeDue(letter, fate)
	}
	return f.routeLetter(letter, fate)
}

// passable returns the queues that a letter is sent to now, and notes what keeps it from the others.
func (f *forwarding) passable(letter int, fate *fate, queues []target) []target {
	if f.settings.AtLeastOnce && fate.reason == drops.DeadLetterUnroutable {
		fate.blockBy(f.awaitChange(f.source))
	}
	several := len(queues) > 1
	if several && len(f.round.IDs) == 0 {
		f.spreadsRefused = true
	}
	queues = slices.DeleteFunc(queues, func(to target) bool {
		// Such a letter stays if it is refused, and each try would leave a copy elsewhere.
		mustFit := f.settings.AtLeastOnce && several || f.leavesCopyIfRefused(to.Queue)
		obstacle := f.obstacleTo(to.Queue, letter, mustFit)
		if obstacle != 0 {
			fate.blockBy(obstacle)
		}
		return obstacle != 0
	})
	if fate.isBlocked() && f.source.heldFor == nil { // or each try would give the other queues another copy
		return nil
	}
	return queues
}

// add sends a letter to queues, while earlier have it already. It needs Broker.mu.
func (f *forwarding) add(m queue.Message, queues []target, earlier []*Queue, fate fate) {
	if len(queues) > 0 {
		m.Queues = f.out.addTargets(queues)
		f.out.Messages = append(f.out.Messages, m)
		f.letters = append(f.letters, len(f.fates))
	}
	from := len(f.targets)
	f.targets = append(f.targets, earlier...)
	for _, to := range queues {
		f.targets = append(f.targets, to.Queue)
		// A later letter may set spreadsRefused, and must then know what this one takes.
		maySpread := len(f.round.IDs) == 0 && !f.round.Nacked && to.settings.Load().passesRefusedOn()
		if maySpread || f.settings.AtLeastOnce && f.waitsWhenFull(to.Queue) || f.leavesCopyIfRefused(to.Queue) {
			f.depthOf(to.Queue).add(len(m.Body))
		}
	}
	fate.takers = f.targets[from:]
	f.fates = append(f.fates, fate)
}

// hasRemainder reports whether a due message goes to some of its targets and not to all.
func (f *forwarding) hasRemainder(fate *fate) bool {
	return f.source.heldFor != nil && fate.isBlocked() && len(fate.takers) > 0
}

func (f *forwarding) stays(fate *fate) bool { return fate.isBlocked() && !f.hasRemainder(fate) }

func (f *forwarding) checkWhole() error {
	if f.whole != nil && slices.ContainsFunc(f.fates, func(fate fate) bool { return fate.isBlocked() }) {
		return errors.New("a dead letter must wait for a queue that is full, down, sealed or not yet bound")
	}
	return nil
}

// report follows the write.
func (f *forwarding) report() {
	round := f.round
	round.Waits = make([]uint64, len(f.fates))
	var counts drops.Counts
	for i := range f.fates {
		fate := &f.fates[i]
		if f.stays(fate) {
			round.Waits[i] = f.awaitAny(fate.obstacles)
			continue
		}
		if i < len(round.IDs) {
			delete(round.Recipients, round.IDs[i])
		}
		counts[fate.reason] += int64(fate.dropped)
		counts[drops.DeadLetterRefused] += int64(fate.refused)
	}
	if round.Obstacles == nil {
		round.Obstacles = f.found
	} else {
		maps.Copy(round.Obstacles, f.found)
	}
	for reason, count := range counts {
		f.source.drop(drops.Reason(reason), count)
	}
}
