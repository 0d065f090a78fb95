//go:build simulation

package world

import "github.com/siltmq/siltmq/internal/base/drops"

// startClassic uses a durable classic queue from all nodes.
func startClassic(a *actor) {
	h := a.newHistory()
	h.expectClassic(a.subject)
	a.keepDeclared(classicQueue(a.subject, nil))
	a.startPublishers(2, "/", func(a *actor) *message { return a.newMessage(h, "", a.subject) })
	a.startConsumers(2, consumer{history: h, queue: a.subject, decide: shuffle})
	a.audits = append(a.audits, h.auditRottenLosses)
}

// auditRottenLosses requires that no loss to damage was silent.
func (h *history) auditRottenLosses() {
	counted := h.harm.dropped[drops.Damaged]
	for _, m := range h.messages {
		if m.outcome == confirmed && m.acked == 0 && h.excuse(m) == rotted {
			counted--
		}
		if counted < 0 {
			m.violated("is lost to damage, and no node counted that")
		}
	}
}
