package link

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/base/wire"
)

var nacked = &refusal{cause: errors.New("the destination refused a message, perhaps because a queue is full"), retry: retryTogether}

// fingerprint recognises a returned message, since a return carries no tag.
type fingerprint struct{ keyAndBody, properties uint32 }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func fingerprintOf(key, properties, body []byte) fingerprint {
	return fingerprint{
		keyAndBody: crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, body),
		properties: crc32.Checksum(properties, castagnoli),
	}
}

// confirmed records a confirm or a nack. settle acts on them at the end of the read.
func (p *Pump) confirmed(to *destination, tag uint64, multiple, ack bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := to.settled + uint64(len(to.sent))
	if multiple && tag == 0 {
		tag = last
	}
	if tag <= to.settled || tag > last {
		return
	}
	covered := to.sent[:tag-to.settled]
	if !multiple {
		covered = covered[len(covered)-1:]
	}
	for i := range covered {
		m := &covered[i]
		if !m.answered && !ack {
			m.refusal = nacked
		}
		m.answered = true
	}
}

// returned refuses the message that came back, which is not yet confirmed.
// Where that could be one of several, all are tried again: a duplicate is
// better than a loss.
func (p *Pump) returned(to *destination, reason *wire.BasicReturn, properties, body []byte) {
	returned := fingerprintOf([]byte(reason.RoutingKey), properties, body)
	why := &refusal{
		cause: fmt.Errorf("the destination cannot route a message with key %q through exchange %q", reason.RoutingKey, reason.Exchange),
		retry: retryTogether,
	}
	if to.mayDelay([]byte(reason.Exchange), properties) {
		why = delayedReturnRefusal(reason.Exchange)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, matches := range [...]func(fingerprint) bool{
		func(f fingerprint) bool { return f == returned },
		func(f fingerprint) bool { return f.keyAndBody == returned.keyAndBody }, // the peer encoded the properties anew
		func(fingerprint) bool { return true },
	} {
		found := false
		for i := range to.sent {
			if m := &to.sent[i]; !m.answered && matches(m.fingerprint) {
				m.refusal = why
				found = true
			}
		}
		if found {
			return
		}
	}
}

// settle acknowledges what the destination has confirmed and parks what it has
// refused, up to the first message that has no answer yet.
func (p *Pump) settle(to *destination) {
	p.settling.Lock()
	defer p.settling.Unlock()
	p.mu.Lock()
	n := 0
	for n < len(to.sent) && to.sent[n].answered {
		n++
	}
	if n == 0 {
		p.mu.Unlock()
		return
	}
	moved := p.applyAnswers(to.sent[:n], len(p.parked.list) == 0)
	to.sent = slices.Delete(to.sent, 0, n)
	to.settled += uint64(n)
	p.mu.Unlock()
	p.flushAcks(moved)
}

// applyAnswers acts on the answers for messages, and returns how many were forwarded.
// oldest says that no other unacknowledged message comes before or between
// them, so that one acknowledgement can cover many. It needs settling and mu,
// and flushAcks must follow.
func (p *Pump) applyAnswers(answered []message, oldest bool) (moved int) {
	hadParked := len(p.parked.list) > 0
	var through uint64
	for i := range answered {
		m := &answered[i]
		if m.refusal != nil {
			p.park(m)
			oldest = false
			continue
		}
		if oldest {
			through = m.tag
		} else {
			p.acks.Ack(m.tag, false)
		}
		p.copied -= m.cost()
		m.leaveChunk(false)
		if m.parked != nil {
			m.parked.forwarded = true
		}
		moved++
	}
	if through != 0 && p.flow.AckMode != NoAck {
		p.acks.Ack(through, true)
	}
	p.unacked -= moved
	if invariant.Enabled && (p.unacked < 0 || p.copied < 0) {
		invariant.Failf("a pump has %d messages of %d bytes", p.unacked, p.copied)
	}
	p.moved += int64(moved)
	p.window = min(p.window+len(answered), p.flow.Prefetch)
	p.acking = true
	if refused := len(answered) - moved; refused > 0 || hadParked {
		p.sendAgain(p.parked.removeForwarded())
		p.reportCounts(0, refused)
		p.reportState()
	}
	if len(p.waiting) > 0 || len(p.parked.list) > 0 {
		signal(p.sendable)
	}
	signal(p.room)
	return moved
}

// flushAcks sends the source what conclude has gathered. It needs settling.
func (p *Pump) flushAcks(moved int) {
	err := p.acks.Flush()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.acking = false
	signal(p.progress)
	if err != nil {
		return // supervise reports it
	}
	p.reportCounts(moved, 0)
	if p.flow.Limit > 0 && p.moved >= p.flow.Limit {
		p.end(ErrFinished)
	}
}
