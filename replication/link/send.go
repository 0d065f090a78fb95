package link

import (
	"fmt"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/base/client"
)

// writeSize is how much is gathered for one write to the destination.
const writeSize = 256 << 10

// sender is the state of the goroutine that publishes.
type sender struct {
	*Pump
	batch []message
	// addressed is the message being encoded.
	addressed client.Delivery
}

// send publishes what waits, over one channel after another, until the pump ends.
func (p *Pump) send() {
	s := &sender{Pump: p}
	for {
		s.sendUntilClosed(p.to) // only this goroutine changes p.to
		if p.life.Err() != nil {
			return
		}
		if err := p.replaceDestination(); err != nil {
			p.end(fmt.Errorf("destination: %w", err))
			return
		}
	}
}

func (s *sender) sendUntilClosed(to *destination) {
	retry := time.NewTimer(maxBackoff)
	defer retry.Stop()
	for to.channel.Err() == nil && s.life.Err() == nil {
		due := s.takeBatch(to)
		if len(s.batch) > 0 {
			s.publishBatch(to)
			continue
		}
		retry.Stop()
		if !due.IsZero() {
			retry.Reset(time.Until(due))
		}
		select {
		case <-s.sendable:
		case <-retry.C:
		case <-to.channel.Done():
		case <-s.Done():
		}
	}
}

// takeBatch fills batch with what may be sent now. It returns when the next
// parked message is due, or zero.
func (s *sender) takeBatch(to *destination) (due time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.batch = s.batch[:0]
	if s.draining && s.flow.AckMode != NoAck {
		return time.Time{}
	}
	retries, due := s.parked.takeDue()
	s.sendAgain(retries)
	n := s.batchLength(to)
	s.batch = append(s.batch, s.waiting[:n]...)
	s.waiting = slices.Delete(s.waiting, 0, n)
	s.encoding = n > 0
	return due
}

// batchLength returns how many waiting messages may be sent now. It needs mu.
func (p *Pump) batchLength(to *destination) int {
	inFlight := len(to.sent)
	suspectInFlight := inFlight > 0 && to.sent[0].alone
	if len(p.waiting) == 0 || suspectInFlight {
		return 0
	}
	most := min(len(p.waiting), p.window-inFlight)
	if p.flow.AckMode != OnConfirm {
		most = len(p.waiting)
	}
	if p.flow.Limit > 0 {
		most = int(min(int64(most), p.flow.Limit-p.moved-int64(inFlight)))
	}
	if most > 0 && inFlight == 0 && p.waiting[0].alone {
		return 1
	}
	n := 0
	size := 0
	for n < most && size < writeSize && !p.waiting[n].alone {
		size += p.waiting[n].cost()
		n++
	}
	return n
}

// sendAgain puts messages back among those that wait. It needs mu.
func (p *Pump) sendAgain(messages []message) {
	if len(messages) > 0 {
		p.waiting = append(p.waiting, messages...)
		slices.SortFunc(p.waiting, byTag)
	}
}

// publishBatch blocks while the destination does not read.
func (s *sender) publishBatch(to *destination) {
	for i := range s.batch {
		m := &s.batch[i]
		m.refusal = s.encode(to, m)
		if m.refusal != nil && s.flow.AckMode == NoAck {
			// The source keeps nothing, so going on would lose every such message.
			s.end(fmt.Errorf("destination: %w", m.refusal.cause))
			s.batch = s.batch[:i]
			break
		}
	}
	s.recordBatch(to)
	if to.outgoing.Flush() != nil {
		select { // a write can fail a moment before the channel says why
		case <-to.channel.Done():
		case <-s.Done():
		}
		return
	}
	if s.flow.AckMode != OnConfirm { // being written counts as being confirmed
		s.confirmed(to, 0, true, true)
		s.settle(to)
	}
}

// encode adds a message to the next write, or returns why it cannot be sent.
func (s *sender) encode(to *destination, m *message) *refusal {
	d := &s.addressed
	m.view(d)
	s.flow.Address(d)
	if s.flow.Permit != nil {
		if err := s.flow.Permit(d); err != nil {
			return &refusal{cause: err, retry: retryAlone, lasting: true}
		}
	}
	mandatory := s.flow.Mandatory && s.flow.AckMode == OnConfirm
	if mandatory && to.mayDelay(d.Exchange, d.Properties) {
		mandatory = !to.isDelayedExchange(s.life, d.Exchange)
	}
	if err := to.outgoing.Publish(d.Exchange, d.Key, mandatory, d.Properties, d.Body); err != nil {
		return &refusal{cause: fmt.Errorf("the destination cannot take a message: %w", err), retry: retryAlone, lasting: true}
	}
	if mandatory {
		m.fingerprint = fingerprintOf(d.Key, d.Properties, d.Body)
	}
	return nil
}

// recordBatch lists the encoded messages as sent, before an answer can come for
// any of them, and parks the others.
func (s *sender) recordBatch(to *destination) {
	s.mu.Lock()
	defer s.mu.Unlock()
	refused := 0
	for i := range s.batch {
		if m := &s.batch[i]; m.refusal != nil {
			s.park(m)
			refused++
		} else {
			to.sent = append(to.sent, *m)
		}
	}
	clear(s.batch)
	s.encoding = false
	if refused > 0 {
		s.reportCounts(0, refused)
		s.reportState()
		signal(s.room)
		signal(s.progress)
	}
}
