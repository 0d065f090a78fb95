package link

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
)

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
	// refused for the same cause only the oldest is tried, and the rest follow if it crosses.
	retryAlone
	// retryNever leaves the message unacknowledged until the pump ends.
	retryNever
)

// refusal is why a message has not crossed.
type refusal struct {
	cause error
	retry retryMode
	// lasting says that the message will be refused until someone changes a setting.
	lasting bool
}

// hold is a message that was refused, from then until it crosses.
type hold struct {
	refusal
	message message
	// label tells an operator which message it is.
	label string
	// retrying is set while a copy of message is waiting or sent.
	retrying, crossed bool
}

// holds is a pump's refused messages. Pump.mu guards it.
type holds struct {
	// list is in the order of delivery.
	list     []*hold
	backoffs [retryNever]backoff
	// lastingBytes is the content of those that are refused for a lasting cause.
	lastingBytes int
	// nextCause is where the next round of retryAlone begins, so that each cause has its turn.
	nextCause int
}

type backoff struct {
	pause time.Duration
	due   time.Time // zero if no retry is planned
}

// hold sets aside a message that has a refusal. It needs mu.
func (p *Pump) hold(m *message) {
	h := m.hold
	if h == nil {
		h = &hold{label: labelOf(m)}
		at, _ := slices.BinarySearchFunc(p.held.list, m.tag, func(h *hold, tag uint64) int { return cmp.Compare(h.message.tag, tag) })
		p.held.list = slices.Insert(p.held.list, at, h)
	}
	p.held.uncount(h)
	h.refusal = *m.refusal
	h.retrying = false
	if h.lasting && p.held.lastingBytes+len(m.content) > lastingBudget {
		// A few huge messages must not take the room that healthy ones need to pass.
		h.retry = retryNever
	}
	m.leaveChunk(h.retry != retryNever)
	if h.retry == retryNever {
		p.copied -= len(m.content)
		m.content = nil
	}
	if h.lasting {
		p.held.lastingBytes += len(m.content)
	}
	m.resetTry()
	m.hold = h
	h.message = *m
}

func (hs *holds) uncount(h *hold) {
	if h.lasting {
		hs.lastingBytes -= len(h.message.content)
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

// describe follows the oldest message's cause in the link's status.
func (hs *holds) describe() string {
	oldest := hs.list[0]
	text := fmt.Sprintf("; the source keeps it (%s)", oldest.label)
	if others := len(hs.list) - 1; others > 0 {
		text += fmt.Sprintf(", and %d more that were refused", others)
	}
	if slices.ContainsFunc(hs.list, func(h *hold) bool { return h.retry == retryNever }) {
		text += "; restart the link to try all again"
	}
	return text
}

// takeDue returns the messages whose pause is over, and when to call it again.
func (hs *holds) takeDue() (retries []message, next time.Time) {
	if len(hs.list) == 0 {
		return nil, time.Time{}
	}
	now := time.Now()
	for mode := range retryNever {
		b := &hs.backoffs[mode]
		resting := func(h *hold) bool { return h.retry == mode && !h.retrying }
		if !b.due.IsZero() && !now.Before(b.due) {
			b.due = time.Time{}
			for _, h := range hs.round(mode, resting) {
				retries = append(retries, h.take(mode == retryAlone))
			}
		}
		if b.due.IsZero() && slices.ContainsFunc(hs.list, resting) {
			b.pause = min(max(2*b.pause, minBackoff), maxBackoff)
			b.due = now.Add(b.pause)
		}
		if next.IsZero() || !b.due.IsZero() && b.due.Before(next) {
			next = b.due
		}
	}
	return retries, next
}

// round picks the messages to try again at one time.
func (hs *holds) round(mode retryMode, resting func(*hold) bool) (picked []*hold) {
	seen := map[string]bool{}
	for _, h := range hs.list {
		if h.retry != mode {
			continue
		}
		if mode == retryAlone {
			cause := h.cause.Error()
			if seen[cause] {
				continue
			}
			seen[cause] = true
		}
		if resting(h) {
			picked = append(picked, h)
		}
	}
	if mode == retryAlone && len(picked) > maxAloneRetries {
		start := hs.nextCause % len(picked)
		hs.nextCause = start + maxAloneRetries
		picked = slices.Concat(picked[start:], picked[:start])[:maxAloneRetries]
	}
	return picked
}

func (h *hold) take(alone bool) message {
	h.retrying = true
	m := h.message
	m.alone = alone
	return m
}

// removeCrossed forgets the messages that have crossed at last. Their success
// ends the backoff, and frees those that waited on them, which it returns.
func (hs *holds) removeCrossed() (freed []message) {
	var cured map[string]bool
	hs.list = slices.DeleteFunc(hs.list, func(h *hold) bool {
		if !h.crossed {
			return false
		}
		hs.uncount(h)
		hs.backoffs[h.retry] = backoff{}
		if h.retry == retryAlone {
			if cured == nil {
				cured = map[string]bool{}
			}
			cured[h.cause.Error()] = true
		}
		return true
	})
	if len(hs.list) == 0 {
		clear(hs.backoffs[:])
	}
	if cured == nil {
		return nil
	}
	for _, h := range hs.list {
		if h.retry == retryAlone && !h.retrying && cured[h.cause.Error()] {
			freed = append(freed, h.take(false))
		}
	}
	return freed
}
