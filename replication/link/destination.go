package link

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
)

// destination is one channel that a pump publishes on.
type destination struct {
	conn    *client.Conn
	channel *client.Channel
	// foreign says that the broker is not a SiltMQ.
	foreign bool

	// These belong to the sender's goroutine.
	outgoing *client.Batch
	delayed  delayedExchanges

	// sent is the messages in flight, in the order of publishing. settled counts those
	// that came before them, so sent[0] has the tag settled+1. Pump.mu guards both.
	sent    []message
	settled uint64
}

// openDestination opens a channel on conn, and makes it the one that the pump uses.
func (p *Pump) openDestination(ctx context.Context, conn *client.Conn) (err error) {
	to := &destination{conn: conn, foreign: !isSiltMQ(conn)}
	to.channel, err = conn.Channel(ctx, client.Handler{
		Confirm:   func(tag uint64, multiple, ack bool) { p.confirmed(to, tag, multiple, ack) },
		Return:    func(reason *wire.BasicReturn, properties, body []byte) { p.returned(to, reason, properties, body) },
		EndOfRead: func() { p.settle(to) },
	})
	if err == nil && p.flow.AckMode == OnConfirm {
		_, err = to.channel.Call(ctx, &wire.ConfirmSelect{})
	}
	if err != nil {
		return err
	}
	to.outgoing = to.channel.NewBatch()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.to = to
	p.outage = nil
	return nil
}

// replaceDestination opens another channel after the destination's has ended. It returns
// an error if the pump cannot go on.
func (p *Pump) replaceDestination() error {
	to := p.to
	cause := to.channel.Err()
	// A broker that shuts down closes with ConnectionForced. Any other close may
	// be its answer to a message, but without confirms nothing says to which.
	closed, ok := errors.AsType[*client.CloseError](cause)
	refused := ok && closed.Code != wire.ConnectionForced
	if refused && p.flow.Recheck != nil && to.conn.Err() == nil {
		if err := p.flow.Recheck(p.life, to.conn, closed); err != nil {
			cause = err
			refused = false
		}
	}
	if !refused || p.flow.AckMode != OnConfirm {
		p.recoverInFlight(to, nil)
		return p.reconnect(cause)
	}
	// If a message may be the cause, a new channel on the same connection is enough.
	if hadSuspects := p.recoverInFlight(to, closed); hadSuspects {
		if err := p.openDestination(p.life, to.conn); err == nil {
			return nil
		}
	}
	return p.reconnect(cause)
}

// recoverInFlight deals with the messages that were in flight on a channel that has
// ended: those without an answer wait again. It reports whether there were any.
//
// If closed is set, one of them is probably its cause. AMQP does not say which,
// and RabbitMQ drops the confirms that it still owes for earlier ones. So the
// suspects are sent again one at a time, and the one that closes a channel all
// by itself is parked. With a, B, c and d in flight, of which B is too large:
//
//	a B c d   the channel closes; all four are suspects
//	a         confirmed, and perhaps now a duplicate
//	B         the channel closes, so B is parked
//	c, d...   the window grows again from one, in case more are like B
func (p *Pump) recoverInFlight(to *destination, closed *client.CloseError) bool {
	p.settling.Lock()
	defer p.settling.Unlock()
	p.mu.Lock()
	var answered, unanswered []message
	for _, m := range to.sent {
		if m.answered || m.refusal != nil {
			answered = append(answered, m)
		} else {
			m.alone = m.alone || closed != nil
			unanswered = append(unanswered, m)
		}
	}
	to.sent = nil
	newCulprit := false
	if closed != nil && len(unanswered) == 1 {
		culprit := unanswered[0]
		newCulprit = culprit.parked == nil || culprit.parked.retry != retryAlone
		culprit.refusal = refusalFor(closed)
		answered = append(answered, culprit)
	} else {
		p.sendAgain(unanswered)
	}
	moved := p.applyAnswers(answered, false)
	if newCulprit {
		p.clearSuspects()
		p.window = 1
	}
	p.mu.Unlock()
	p.flushAcks(moved)
	return len(unanswered) > 0
}

// clearSuspects lets the waiting messages be sent together again, once the cause of a close is found. It needs mu.
func (p *Pump) clearSuspects() {
	for i := range p.waiting {
		if m := &p.waiting[i]; m.parked == nil {
			m.alone = false
		}
	}
}

func refusalFor(closed *client.CloseError) *refusal {
	topicIsForbidden := closed.Code == wire.AccessRefused && strings.Contains(closed.Text, "topic")
	return &refusal{
		cause:   fmt.Errorf("the destination refused a message: %w", closed),
		retry:   retryAlone,
		lasting: closed.Code == wire.PreconditionFailed || topicIsForbidden,
	}
}
