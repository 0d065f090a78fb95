//go:build simulation

package world

import (
	"slices"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// startSingleActive has consumers with different credit stand by on different nodes.
func startSingleActive(a *actor) {
	h := a.newHistory()
	a.keepDeclared(a.eitherQueue(h, a.subject, wire.Table{"x-single-active-consumer": true}))
	a.startPublishers(2, "/", func(a *actor) *message { return a.newMessage(h, "", a.subject) })
	a.startConsumers(3, consumer{history: h, queue: a.subject, paces: unevenPaces})
	a.audits = append(a.audits, h.auditKeyOrder)
}

// auditKeyOrder requires that whoever gets a message has had all earlier ones of its key that are not acknowledged.
// Two active consumers break that too, since one gets messages while the other holds earlier ones.
func (h *history) auditKeyOrder() {
	byKey := map[string][]*message{}
	for _, m := range h.messages {
		byKey[m.key] = append(byKey[m.key], m)
	}
	for _, m := range h.messages {
		for _, d := range m.deliveries {
			for _, earlier := range byKey[m.key] {
				if earlier.precedes(m) && earlier.isMissedBy(d) && h.excuseFor(earlier) == "" {
					h.violate(h.subject, d.at, "%v broke its key's order: it came through %s at %.3f, before %v", m, d.to.node.name, d.at.Seconds(), earlier)
				}
			}
		}
	}
}

// precedes reports whether m is sure to be stored, and ahead of later.
func (m *message) precedes(later *message) bool {
	earlierOnSameSession := m.session == later.session && m.sent < later.sent
	return m.outcome == confirmed && (m.answered < later.sent || earlierOnSameSession)
}

// isMissedBy reports whether, at the moment of d, m was neither acknowledged nor with d's consumer.
func (m *message) isMissedBy(d *delivery) bool {
	if m.acked != 0 && m.acked < d.at {
		return false
	}
	return !slices.ContainsFunc(m.deliveries, func(own *delivery) bool { return own.to == d.to && own.at < d.at })
}
