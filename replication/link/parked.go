package link

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
)

// A message that the destination refuses is parked: it stays unacknowledged at
// the source, the others pass it, and the pump tries its copy again with backoff.

const (
	// The pause before refused messages are tried again doubles between these.
	minBackoff = 100 * time.Millisecond
	maxBackoff = 30 * time.Second
	// maxAloneRetries bounds one round of retryAlone, since all others wait for each.
	maxAloneRetries = 8
	// lastingBudget is the part of copyBudget that lasting refusals may fill.
	lastingBudget = copyBudget - 4<<20
)

// retryMode says how a refused message is tried again.
type retryMode uint8

const (
	// retryTogether is for a refusal that harms no other message: a nack or a return.
	retryTogether retryMode = iota
	// retryAlone is for one that may cost the channel. Of the messages that were
	// refused for the same cause only the oldest is tried, and the rest follow if it is forwarded.
	retryAlone
	// retryNever leaves the message unacknowledged until the pump ends.
	retryNever
)

// refusal is why a message was not forwarded.
type refusal struct {
	cause error
	retry retryMode
	// lasting says that the message will be refused until someone changes a setting.
	lasting bool
}

// parkedMessage is a message that was refused, from then until it is forwarded.
type parkedMessage struct {
	refusal
	message message
	// label tells an operator which message it is.
	label string
	// retrying is set while a copy of message is waiting or sent.
	retrying, forwarded bool
}

// parkingLot is a pump's refused messages. Pump.mu guards it.
type parkingLot struct {
	// list is in the order of delivery.
	list     []*parkedMessage
	backoffs [retryNever]backoff
	// lastingBytes is the content of those that are refused for a lasting cause.
	lastingBytes int
	// nextCause is where the next round of retryAlone begins, so that every cause is tried in time.
	nextCause int
}

type backoff struct {
	pause time.Duration
	due   time.Time // zero if no retry is planned
}

// park sets aside a message that has a refusal. It needs mu.
func (p *Pump) park(m *message) {
	entry := m.parked
	if entry == nil {
		entry = &parkedMessage{label: labelOf(m)}
		at, _ := slices.BinarySearchFunc(p.parked.list, m.tag, func(other *parkedMessage, tag uint64) int {
			return cmp.Compare(other.message.tag, tag)
		})
		p.parked.list = slices.Insert(p.parked.list, at, entry)
	}
	p.parked.uncount(entry)
	entry.refusal = *m.refusal
	entry.retrying = false
	if entry.lasting && p.parked.lastingBytes+len(m.content) > lastingBudget {
		// A few huge messages must not take the room that healthy ones need to pass.
		entry.retry = retryNever
	}
	m.leaveChunk(entry.retry != retryNever)
	if entry.retry == retryNever {
		p.copied -= len(m.content)
		m.content = nil
	}
	if entry.lasting {
		p.parked.lastingBytes += len(m.content)
	}
	m.resetTry()
	m.parked = entry
	entry.message = *m
}

// uncount takes a message's content out of lastingBytes.
func (lot *parkingLot) uncount(entry *parkedMessage) {
	if entry.lasting {
		lot.lastingBytes -= len(entry.message.content)
	}
}

func labelOf(m *message) string {
	var d client.Delivery
	m.view(&d)
	label := fmt.Sprintf("routing key %q and %d bytes", d.Key, len(d.Body))
	var properties wire.Properties
	if properties.Parse(d.Properties) == nil && len(properties.MessageID) > 0 {
		label = fmt.Sprintf("message_id %q, %s", properties.MessageID, label)
	}
	return label
}

// describe returns what the link's status says after the oldest message's cause.
func (lot *parkingLot) describe() string {
	oldest := lot.list[0]
	text := fmt.Sprintf("; the source keeps it (%s)", oldest.label)
	if others := len(lot.list) - 1; others > 0 {
		text += fmt.Sprintf(", and %d more that were refused", others)
	}
	if slices.ContainsFunc(lot.list, func(entry *parkedMessage) bool { return entry.retry == retryNever }) {
		text += "; restart the link to try all again"
	}
	return text
}

// takeDue returns the messages whose pause is over, and when to call it again.
func (lot *parkingLot) takeDue() (retries []message, next time.Time) {
	if len(lot.list) == 0 {
		return nil, time.Time{}
	}
	now := time.Now()
	for mode := range retryNever {
		b := &lot.backoffs[mode]
		isIdle := func(entry *parkedMessage) bool { return entry.retry == mode && !entry.retrying }
		if !b.due.IsZero() && !now.Before(b.due) {
			b.due = time.Time{}
			for _, entry := range lot.round(mode, isIdle) {
				retries = append(retries, entry.take(mode == retryAlone))
			}
		}
		if b.due.IsZero() && slices.ContainsFunc(lot.list, isIdle) {
			b.pause = min(max(2*b.pause, minBackoff), maxBackoff)
			b.due = now.Add(b.pause)
		}
		isPlanned := !b.due.IsZero()
		if isPlanned && (next.IsZero() || b.due.Before(next)) {
			next = b.due
		}
	}
	return retries, next
}

// round picks the messages to try again at one time.
func (lot *parkingLot) round(mode retryMode, isIdle func(*parkedMessage) bool) (picked []*parkedMessage) {
	seen := map[string]bool{}
	for _, entry := range lot.list {
		if entry.retry != mode {
			continue
		}
		if mode == retryAlone {
			cause := entry.cause.Error()
			if seen[cause] {
				continue
			}
			seen[cause] = true
		}
		if isIdle(entry) {
			picked = append(picked, entry)
		}
	}
	if mode == retryAlone && len(picked) > maxAloneRetries {
		start := lot.nextCause % len(picked)
		lot.nextCause = start + maxAloneRetries
		picked = slices.Concat(picked[start:], picked[:start])[:maxAloneRetries]
	}
	return picked
}

// take returns a copy of the message to send again.
func (entry *parkedMessage) take(alone bool) message {
	entry.retrying = true
	m := entry.message
	m.alone = alone
	return m
}

// removeForwarded forgets the messages that were forwarded at last, which ends the
// backoff. It returns those that were refused for the same causes, to be sent at once.
func (lot *parkingLot) removeForwarded() (freed []message) {
	var resolved map[string]bool
	lot.list = slices.DeleteFunc(lot.list, func(entry *parkedMessage) bool {
		if !entry.forwarded {
			return false
		}
		lot.uncount(entry)
		lot.backoffs[entry.retry] = backoff{}
		if entry.retry == retryAlone {
			if resolved == nil {
				resolved = map[string]bool{}
			}
			resolved[entry.cause.Error()] = true
		}
		return true
	})
	if len(lot.list) == 0 {
		clear(lot.backoffs[:])
	}
	if resolved == nil {
		return nil
	}
	for _, entry := range lot.list {
		if entry.retry == retryAlone && !entry.retrying && resolved[entry.cause.Error()] {
			freed = append(freed, entry.take(false))
		}
	}
	return freed
}
