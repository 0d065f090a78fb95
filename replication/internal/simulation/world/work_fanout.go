//go:build simulation

package world

import (
	"fmt"
	"slices"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// startFanout sends each message to several queues of both types, which have their
// leaders on different nodes. They share its body, and each must deliver it.
//
// The CC header names the queues, so that one which is declared again needs no binding.
func startFanout(a *actor) {
	names := make([]string, 3+a.random.IntN(8))
	histories := make([]*history, len(names))
	for i := range names {
		names[i] = fmt.Sprint(a.subject, ".", i)
		h := a.newHistory()
		histories[i] = h
		if i == 0 { // so that no message is returned
			h.replicated = true
			a.request("/", quorumQueue(names[i], nil))
		} else {
			a.keepDeclared(a.eitherQueue(h, names[i], nil))
		}
		a.startConsumers(1, consumer{history: h, queue: names[i], decide: shuffle})
	}
	a.locked(func() { expectFanout(histories) })

	a.startPublishers(2, "/", func(a *actor) *message {
		m := a.newMessage(histories[0], "", names[0])
		var others []any
		for i := 1; i < len(names); i++ {
			if !a.oneIn(4) {
				others = append(others, names[i])
				a.addTwin(m, histories[i], names[i])
			}
		}
		m.properties.Flags |= wire.FlagHeaders
		m.properties.Headers = wire.AppendField(nil, "CC", others)
		return m
	})
}

// addTwin notes that m is for another queue too.
func (a *actor) addTwin(m *message, h *history, queue string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	twin := &message{history: h, id: m.id, words: m.words, key: queue, outcome: unanswered}
	m.twins = append(m.twins, twin)
	h.messages = append(h.messages, twin)
}

// twinIn returns what stands for m in a history, or else m.
func (m *message) twinIn(h *history) *message {
	if i := slices.IndexFunc(m.twins, func(twin *message) bool { return twin.history == h }); i >= 0 {
		return m.twins[i]
	}
	return m
}

// expectFanout lets a message be refused by any of its queues, and pass by one that does not exist.
func expectFanout(histories []*history) {
	refuses := map[*history]func(*message) bool{}
	for _, h := range histories {
		refuses[h] = h.mayRefuse
		h.mayRefuse = func(m *message) bool {
			return slices.ContainsFunc(h.world.messages[m.id].twins, func(twin *message) bool {
				return refuses[twin.history] != nil && refuses[twin.history](twin)
			})
		}
		excuse := h.excuse
		if excuse == nil {
			continue
		}
		h.excuse = func(m *message) string {
			existed := func(q *incarnation) bool {
				isFirst := q == h.journal.named(m.key)[0]
				return (isFirst || q.created+spreadTime < m.sent) && (q.deleted == 0 || m.answered < q.deleted)
			}
			if !slices.ContainsFunc(h.journal.named(m.key), existed) {
				return "its classic queue did not exist"
			}
			return excuse(m)
		}
	}
}
