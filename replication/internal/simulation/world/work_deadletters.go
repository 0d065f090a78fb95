//go:build simulation

package world

import (
	"fmt"
	"strconv"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// startDeadLetters lets messages die in every way. Each must be acknowledged in one queue or the other, and die only for cause.
func startDeadLetters(a *actor) {
	h := a.newHistory()
	source := a.subject
	dead := a.subject + ".dead"
	arguments := wire.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead}
	queueTTL := oneOf[time.Duration](a.random, 0, 2*time.Second)
	if queueTTL != 0 {
		arguments["x-message-ttl"] = queueTTL.Milliseconds()
	}
	limitsLength := a.oneIn(2)
	if limitsLength {
		arguments["x-max-length"] = int64(5)
	}
	declare := a.eitherQueue(h, source, arguments)
	limitsDeliveries := h.replicated && a.oneIn(2)
	if limitsDeliveries {
		declare.Arguments["x-delivery-limit"] = int64(1)
	}
	h.checkDelivery = func(m *message, d *delivery) error {
		justified := map[string]bool{
			"expired":        m.wait != 0 && !m.isEarly(d.at),
			"rejected":       m.rejected != 0,
			"maxlen":         limitsLength,
			"delivery_limit": limitsDeliveries,
		}
		if d.queue != dead {
			return nil
		}
		if !justified[d.death] {
			return fmt.Errorf("was dead-lettered as %q without cause; its time to live is %v", d.death, m.wait)
		}
		h.counts["dead letters: "+d.death]++
		return nil
	}
	a.request("/", quorumQueue(dead, nil))
	a.keepDeclared(declare)
	a.startPublishers(2, "/", func(a *actor) *message {
		m := a.newMessage(h, "", source)
		m.wait = queueTTL
		if a.oneIn(2) {
			m.wait = a.between(time.Millisecond, time.Second).Truncate(time.Millisecond)
			m.properties.Flags |= wire.FlagExpiration
			m.properties.Expiration = strconv.AppendInt(nil, m.wait.Milliseconds(), 10)
		}
		return m
	})
	a.startConsumers(1, consumer{history: h, queue: source, paces: []pace{{3, time.Second}, {30, 2 * time.Second}}, decide: func(a *actor, _ *delivery) verdict {
		return oneOf(a.random, ack, ack, reject, requeue)
	}})
	a.startConsumers(1, consumer{history: h, queue: dead})
}
