package link

import (
	"fmt"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// reconnect replaces the destination's connection, and keeps the source's
// messages meanwhile. It returns an error if the pump should end instead.
func (p *Pump) reconnect(cause error) error {
	delay := p.link.spec.ReconnectDelay
	if p.flow.Redial == nil || delay == 0 || p.flow.AckMode == NoAck {
		return cause
	}
	p.reportOutage(cause)
	Close(p.to.conn)
	for {
		select {
		case <-time.After(delay):
		case <-p.Done():
			return cause
		}
		p.link.failures.Add(1)
		cause = p.redial()
		if cause == nil || p.life.Err() != nil {
			return cause
		}
		// Ending the pump gives the messages back to the source. Where that does not
		// count against them, other consumers may as well have them.
		if p.flow.Temporary || p.flow.Source.Offers(wire.UncountedRequeue) {
			return cause
		}
		p.reportOutage(cause)
	}
}

func (p *Pump) reportOutage(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.outage = fmt.Errorf("destination: %w", cause)
	p.reportState()
}

func (p *Pump) redial() error {
	a := &Attempt{link: p.link, redialing: true}
	conn, err := p.flow.Redial(p.life, a)
	if err == nil {
		err = p.openDestination(p.life, conn)
	}
	if err != nil {
		a.end()
		return err
	}
	// The connection is closed on a goroutine of its own, since the sender may be stuck in a write to it.
	p.running.Go(func() {
		select {
		case <-conn.Done():
		case <-p.Done():
		}
		a.end()
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reportState()
	return nil
}
