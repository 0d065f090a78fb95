//go:build simulation

package world

import (
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// startTransactions commits to two queues at once. A commit that has no answer is still whole or absent in each.
func startTransactions(a *actor) {
	names := []string{a.subject + ".0", a.subject + ".1"}
	var histories []*history
	for _, name := range names {
		h := a.newHistory()
		histories = append(histories, h)
		a.keepDeclared(a.eitherQueue(h, name, nil))
		a.startConsumers(1, consumer{history: h, queue: name})
	}
	// A part is one transaction's messages for one queue.
	var parts [][]*message
	transact := func(a *actor, s *session) {
		var all []*message
		for i, h := range histories {
			part := make([]*message, 1+a.random.IntN(3))
			for j := range part {
				part[j] = a.newMessage(h, "", names[i])
			}
			a.locked(func() { parts = append(parts, part) })
			all = append(all, part...)
		}
		s.publish(all...)
		a.sleep(100 * time.Millisecond)
		end := wire.Method(&wire.TxCommit{})
		result := confirmed
		if a.oneIn(5) {
			end = &wire.TxRollback{}
			result = rolledBack
		}
		a.announce(s.node)
		if err := s.call(end); err != nil && result == confirmed {
			a.note("the commit of messages %d to %d through %s: %v", all[0].id, all[len(all)-1].id, s.node.name, err)
			return
		}
		a.locked(func() {
			for _, m := range all {
				if m.outcome != returned {
					m.answer(result)
				}
			}
		})
	}
	for range 2 {
		a.spawn(&a.producers, func(a *actor) {
			for a.pause(retryPause) {
				if s := a.connectWith(a.anyNode(), "/", &wire.TxSelect{}); s != nil {
					for s.alive() && !a.oneIn(30) && a.pause(2*publishPause) {
						transact(a, s)
					}
					s.close()
				}
			}
		})
	}
	a.audits = append(a.audits, func() {
		for _, part := range parts {
			a.auditAtomic(part)
		}
	})
}

func (w *world) auditAtomic(part []*message) {
	i := slices.IndexFunc(part, w.provesStored)
	for _, m := range part {
		if i >= 0 && len(m.deliveries) == 0 && m.outcome != returned && m.history.excuseFor(m) == "" {
			m.violated("is missing from a transaction that stored %v", part[i])
		}
	}
}

// provesStored reports whether a message was delivered from a disk. A classic queue
// delivers before it syncs, so its node's death may take the whole commit after that.
func (w *world) provesStored(m *message) bool {
	return slices.ContainsFunc(m.deliveries, func(d *delivery) bool {
		mayBeUnsynced := func(death death) bool {
			recovered := d.redelivered && d.at > death.at
			return w.journal.latest(m.key).Home == death.node && death.startedAt < m.sent && m.sent <= death.at && !recovered
		}
		return m.outcome == confirmed || !slices.ContainsFunc(w.harm.deaths, mayBeUnsynced)
	})
}
