//go:build simulation

package world

import (
	"errors"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// startExpiry has clients visit a queue with x-expires, and now and then all stay away for longer than that.
func startExpiry(a *actor) {
	h := a.newHistory()
	name := a.subject
	expires := a.between(time.Second, 4*time.Second).Truncate(time.Millisecond)
	a.note("x-expires is %v", expires)
	declare := a.eitherQueue(h, name, wire.Table{"x-expires": expires.Milliseconds()})
	classicExcuse := h.excuse
	h.mayRefuse = always
	h.mayReturn = always
	// auditExpiries checks that the time was up.
	h.excuse = func(m *message) string {
		if slices.ContainsFunc(h.journal.named(name), func(q *incarnation) bool {
			return q.created < m.answered && q.deleted != 0 && m.sent < q.deleted+spreadTime
		}) {
			return "its queue expired"
		} else if classicExcuse != nil {
			return classicExcuse(m)
		}
		return ""
	}
	// The visitors roam, so that the leader's node often has none of its own.
	for range 2 {
		a.spawn(&a.producers, func(a *actor) {
			for a.pause(retryPause) {
				if s := a.connectWith(a.anyNode(), "/", &wire.ConfirmSelect{}); s != nil {
					a.visit(s, h, declare, expires)
					s.close()
				}
			}
		})
	}
	a.atEnd("the unused queue to expire", func() error {
		if a.exists(name) {
			return errors.New("it is still there")
		}
		return nil
	})
	a.audits = append(a.audits, func() { h.auditExpiries(expires) })
}

func (a *actor) visit(s *session, h *history, declare *wire.QueueDeclare, expires time.Duration) {
	const cycle = 20 * time.Second
	for s.alive() && !a.oneIn(6) && a.pause(expires*2/3) {
		if a.now()%cycle > cycle-expires-time.Second {
			continue
		}
		if s.call(declare) != nil || s.consume(h, declare.Queue, 10) != nil {
			a.note("%s refuses: %v", s.node.name, s.channel.Err())
			return
		}
		s.publish(a.newMessage(h, "", declare.Queue))
		s.awaitConfirms()
		a.sleep(200 * time.Millisecond)
		if s.call(&wire.BasicCancel{ConsumerTag: consumerTag}) == nil {
			s.settle(ackAll)
		}
	}
}

// auditExpiries takes each delivery as proof that the queue was in use, after its message was sent.
func (h *history) auditExpiries(expires time.Duration) {
	for _, q := range h.journal.named(h.subject) {
		if q.deleted == 0 || h.harm.wentWithItsNode(q) {
			continue
		}
		h.counts["queues expired"]++
		for _, m := range h.messages {
			passedThrough := len(m.deliveries) > 0 && q.created < m.sent && m.deliveries[0].at < q.deleted
			if passedThrough && q.deleted < m.sent+expires {
				m.violated("shows that the queue was in use when it expired at %.3f", q.deleted.Seconds())
			}
		}
	}
}
