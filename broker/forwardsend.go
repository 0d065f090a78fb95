package broker

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/core/forward"
	"github.com/siltmq/siltmq/internal/core/message"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// forwardTimeout is how long letters wait for other nodes before they are tried again.
const forwardTimeout = 5 * time.Second

// errTryAgain says that a write was called off, because a letter must wait for a queue that refused it.
var errTryAgain = errors.New("a queue refused a message that waits for room")

// errUnconfirmed says that it is not known what became of a write.
var errUnconfirmed = errors.New("the messages were not confirmed in time")

// queueRefusal is one queue's refusal of one message of a batch.
type queueRefusal struct {
	message int
	by      queue.Queue
}

// send writes the letters that route has gathered, and removes those that go.
func (f *forwarding) send() error {
	source := f.round.Source
	isOtherType := func(t queue.Type) bool { return t != source.Type() }
	if source != nil && !slices.ContainsFunc(f.out.types, isOtherType) {
		return f.sendAtomically()
	}
	// A full disk is then an error at once, and holds no memory. The wait is better
	// if the other types would get a copy at each try, for want of the letters' IDs.
	f.out.Impatient = len(f.out.types) == 1 || len(f.round.IDs) > 0
	stored := f.out.collectReceipts()
	refusals, err := f.out.sendAndWait(f.awaited())
	if errors.Is(err, errUnconfirmed) {
		return err
	}
	f.noteRefusals(refusals)
	err = f.noteOutcome(stored, err)
	if err == nil {
		err = f.removeFromSource()
	}
	f.rememberRecipients(stored, err != nil)
	return err
}

// removeFromSource takes the letters out of their queue once their targets have them.
func (f *forwarding) removeFromSource() error {
	if err := f.checkAllOrNone(); err != nil {
		return err
	}
	f.addRemoval()
	refusals, err := f.out.sendAndWait(nil)
	if err == nil && len(refusals) > 0 {
		return errors.New("the queue of delayed messages refused one")
	}
	return err
}

// awaited returns the targets for whose room the letters wait.
func (f *forwarding) awaited() (awaited map[queue.Queue]*Queue) {
	for _, to := range f.targets {
		if f.ruleFor(to).waits {
			if awaited == nil {
				awaited = map[queue.Queue]*Queue{}
			}
			awaited[to.queue] = to
		}
	}
	return awaited
}

// sendAtomically has the letters arrive and leave in one write.
func (f *forwarding) sendAtomically() error {
	f.addRemoval()
	awaited := f.awaited()
	refusals, err := f.out.sendAndWait(awaited)
	again := false
	for _, r := range refusals {
		if to := awaited[r.by]; to != nil {
			letter := f.letters[r.message]
			if first, found := f.firstRefused[to]; !found || letter < first {
				f.firstRefused[to] = letter
				again = true
			}
		}
	}
	if err != nil && again {
		return errTryAgain
	}
	if _, inPart := errors.AsType[*forward.UnsentError](err); inPart {
		stored := newReceipts()
		f.noteRefusals(refusals)
		err = f.noteOutcome(stored, err)
		f.rememberRecipients(stored, true)
		return err
	}
	if err == nil {
		for _, r := range refusals {
			if to := f.refuser(r); to != nil {
				f.countRefusal(&f.dispositions[f.letters[r.message]], to)
			}
		}
	}
	return err
}

// addRemoval adds to the batch the settlement of the letters that go, and their remainders.
func (f *forwarding) addRemoval() {
	round := f.round
	settlement := queue.Settlement{Queue: round.Source, Outcome: queue.Ack, Why: round.Why}
	for i := range f.dispositions {
		d := &f.dispositions[i]
		if f.hasRemainder(d) {
			recipients := make([]uint64, len(d.recipients))
			for n, q := range d.recipients {
				recipients[n] = q.def.ID
			}
			m := message.Remainder(round.Letters[i].Content, recipients)
			m.Queues = f.out.addTargets([]target{{Queue: f.source}})
			f.out.Messages = append(f.out.Messages, m)
		}
		if !f.stays(d) && i < len(round.IDs) {
			settlement.IDs = append(settlement.IDs, round.IDs[i])
		}
	}
	if f.allOrNone != nil {
		settlement = *f.allOrNone
	}
	if round.Source != nil {
		f.out.Mode = queue.Transfer
		f.out.Settlements = []queue.Settlement{settlement}
		f.out.involve(round.Source.Type())
	}
}

// refuser returns the target that made a refusal, or nil if its type did not say.
func (f *forwarding) refuser(r queueRefusal) *Queue {
	if f.byQueue == nil {
		f.byQueue = map[queue.Queue]*Queue{}
		for _, to := range f.targets {
			f.byQueue[to.queue] = to
		}
	}
	return f.byQueue[r.by]
}

// noteRefusals follows a write in which each queue decided alone.
func (f *forwarding) noteRefusals(refusals []queueRefusal) {
	refusers := map[*disposition]map[*Queue]bool{}
	for _, r := range refusals {
		d := &f.dispositions[f.letters[r.message]]
		if refusers[d] == nil {
			refusers[d] = map[*Queue]bool{}
		}
		refusers[d][f.refuser(r)] = true
	}
	for _, letter := range f.letters {
		d := &f.dispositions[letter]
		by := refusers[d]
		d.recipients = slices.DeleteFunc(d.recipients, func(to *Queue) bool {
			// Without a name, it may have been any.
			if !by[to] && !by[nil] {
				return false
			}
			// A seal is the only other reason for a refusal, and a sealed queue passes nothing on.
			wasSealed := !queue.RefusesWhenFull(&to.settings.Load().Settings) || to.isClosed()
			if wasSealed || f.ruleFor(to).waits {
				d.blockBy(f.awaitQueue(to, letter))
				return true
			}
			f.countRefusal(d, to)
			// If the letter stays, its next try must meet this refusal again, or nobody would count it.
			return !queue.DeadLettersRefused(&to.settings.Load().Settings)
		})
	}
}

// countRefusal notes that a full queue goes without a letter.
func (f *forwarding) countRefusal(d *disposition, by *Queue) {
	if !queue.DeadLettersRefused(&by.settings.Load().Settings) {
		d.refused++
	}
}

// sendAndWait returns who refused what. The caller keeps what one of awaited refuses.
func (o *outgoing) sendAndWait(awaited map[queue.Queue]*Queue) ([]queueRefusal, error) {
	ctx, cancel := context.WithTimeout(context.Background(), forwardTimeout)
	defer cancel()
	var mu sync.Mutex // a type may answer after the time-out
	var refusals []queueRefusal
	named := map[int]bool{}
	o.Cancel = ctx.Done()
	o.Strict = true
	o.Awaits = func(by queue.Queue) bool { return awaited[by] != nil }
	o.Refusing = func(message int, by queue.Queue) {
		mu.Lock()
		defer mu.Unlock()
		refusals = append(refusals, queueRefusal{message: message, by: by})
		named[message] = true
	}
	for i := range o.epochUses {
		o.epochUses[i].holdsConfirm = false // that wait could time out, and store them twice
	}
	stored := make(chan error, 1)
	o.send(func(refused []int, err error) {
		mu.Lock()
		for _, message := range refused {
			if !named[message] {
				refusals = append(refusals, queueRefusal{message: message})
			}
		}
		mu.Unlock()
		stored <- err
	})
	select {
	case err := <-stored:
		return refusals, err
	case <-ctx.Done():
		if len(stored) == 0 {
			return nil, errUnconfirmed
		}
		err := <-stored
		return refusals, err
	}
}
