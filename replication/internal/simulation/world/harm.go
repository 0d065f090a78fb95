//go:build simulation

package world

import (
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/base/drops"
)

// spreadTime is how long a change of definitions that nobody waits for may take to reach every node that serves.
const spreadTime = 5 * time.Second

// Excuses that more than one place needs.
const (
	arrivedAsDeleted = "its queue was deleted as it arrived"
	rotted           = "its only copy rotted"
)

// harm is what the faults did that justifies a loss or an oddity. world.mu guards it.
type harm struct {
	lostDisks []lostDisk
	deaths    []death
	rotten    map[copyID]rot
	// dropped sums what the nodes counted, once they have shut down.
	dropped drops.Counts
	// steadySince is when a healthy majority last had to adapt, or zero if there may be none.
	steadySince moment
	// upgraded is since when all nodes have had all features, and gaveWay when one last gave up kept messages.
	upgraded, gaveWay moment
	// freedEarly is when a node last freed a deleted queue for lack of room.
	freedEarly moment
}

// A lostDisk was destroyed by a moment, along with its node's classic queues.
type lostDisk struct {
	node      string
	at        moment
	forgotten bool
}

// A death ends the run of a node.
type death struct {
	node          string
	startedAt, at moment
}

// rot is a flipped bit in a node's copy of a message, whose body had the checksum sum.
type rot struct {
	node string
	sum  uint32
}

func (w *world) setSteady(steady bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.harm.steadySince = 0
	if steady {
		w.harm.steadySince = w.now()
	}
}

// wentWithItsNode reports whether a queue was deleted because its node was forgotten.
func (h *harm) wentWithItsNode(q *incarnation) bool {
	return q.deleted != 0 && slices.ContainsFunc(h.lostDisks, func(lost lostDisk) bool {
		return lost.forgotten && lost.node == q.Home && lost.at < q.deleted && q.created < lost.at+spreadTime
	})
}

// isEarly reports whether a message came before its time, which no step of a wall clock excuses.
func (m *message) isEarly(at moment) bool {
	return at < m.sent+m.wait-time.Millisecond // the broker rounds down
}

// expectClassic allows for what befalls a classic queue along with its node.
func (h *history) expectClassic(queue string) {
	anyIncarnation := func(matches func(*incarnation) bool) bool {
		return slices.ContainsFunc(h.journal.named(queue), matches)
	}
	h.mayRefuse = func(m *message) bool {
		return anyIncarnation(func(q *incarnation) bool { return q.Home != m.session.node.name || h.harm.wentWithItsNode(q) })
	}
	h.mayReturn = func(m *message) bool {
		return anyIncarnation(func(q *incarnation) bool { return h.harm.wentWithItsNode(q) && q.deleted < m.answered })
	}
	h.excuse = func(m *message) string {
		wasOn := func(lost lostDisk) bool {
			return m.sent < lost.at && anyIncarnation(func(q *incarnation) bool {
				return q.Home == lost.node && q.created < lost.at && (q.deleted == 0 || m.sent < q.deleted)
			})
		}
		// What is routed to a queue just as it is deleted is confirmed, as in RabbitMQ.
		metDeletion := func(q *incarnation) bool {
			return h.harm.wentWithItsNode(q) && q.deleted < m.answered && m.sent < q.deleted+spreadTime
		}
		switch {
		case slices.ContainsFunc(h.harm.lostDisks, wasOn):
			return "its classic queue's disk was destroyed"
		case anyIncarnation(metDeletion):
			return arrivedAsDeleted
		case m.rotten:
			return rotted
		}
		return ""
	}
}
