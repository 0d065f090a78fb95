//go:build simulation

package world

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
)

// An absence is one deletion of a queue and its undo.
type absence struct {
	queue *incarnation
	// The queue may be gone from asked until restored, and must be from answered, if that is set, until undoing.
	asked, answered, undoing, restored moment
}

func (p *absence) overlaps(m *message) bool { return p.asked < m.answered && m.sent < p.restored }

// startUndo deletes a queue that is in use and undoes that, again and again. Sometimes it is declared again in between.
func startUndo(a *actor) {
	name := a.subject
	h := a.newHistory()
	declare := a.eitherQueue(h, name, nil)
	bind := &wire.QueueBind{Queue: name, Exchange: name}
	var absences []*absence
	a.locked(func() { h.expectAbsences(&absences) })

	a.request("/", &wire.ExchangeDeclare{Exchange: name, Type: "fanout", Durable: true}, declare, bind)
	a.spawn(&a.producers, func(a *actor) {
		for a.pause(3 * time.Second) {
			if !a.exists(name) { // it went with its node
				a.request("/", declare, bind)
			}
			p := &absence{undoing: math.MaxInt64, restored: math.MaxInt64}
			a.locked(func() {
				p.queue = a.journal.latest(name)
				p.asked = a.now()
				absences = append(absences, p)
			})
			a.deleteUndoably(p)
			a.awaitFault(3 * time.Second)
			a.locked(func() { p.undoing = a.now() })
			if a.oneIn(3) {
				a.request("/", declare)
				a.count("deletions undone into a new queue", 1)
			}
			a.undoDeletion(p)
			a.count("deletions undone", 1)
			a.locked(func() { p.restored = a.now() })
		}
	})
	a.startPublishers(2, "/", func(a *actor) *message { return a.newMessage(h, name, "") })
	a.startConsumers(1, consumer{history: h, queue: name, decide: shuffle, paces: unevenPaces})
	a.audits = append(a.audits, func() {
		for _, m := range h.messages {
			for _, p := range absences {
				if m.outcome == confirmed && p.answered != 0 && p.answered < m.sent && m.answered < p.undoing {
					m.violated("was taken by a queue whose deletion was answered at %.3f", p.answered.Seconds())
				}
			}
		}
	})
}

// expectAbsences allows for what is published while the queue may be gone. Only what
// was still on its way when a deleted queue was freed may be lost, or all if a full disk has freed it.
func (h *history) expectAbsences(absences *[]*absence) {
	classic := *h
	metAbsence := func(m *message) bool {
		return slices.ContainsFunc(*absences, func(p *absence) bool { return p.overlaps(m) })
	}
	h.mayReturn = func(m *message) bool { return metAbsence(m) || classic.mayReturn != nil && classic.mayReturn(m) }
	h.mayRefuse = func(m *message) bool { return metAbsence(m) || classic.mayRefuse != nil && classic.mayRefuse(m) }
	h.excuse = func(m *message) string {
		metFreeing := func(p *absence) bool {
			return p.queue.deleted != 0 && m.sent < p.undoing && p.queue.deleted < m.answered
		}
		if slices.ContainsFunc(*absences, metFreeing) {
			return arrivedAsDeleted
		}
		if h.mix.has("full-disk") && m.sent < h.harm.freedEarly {
			return "its deleted queue was freed for lack of room"
		}
		return classic.excuseFor(m)
	}
}

// inSession runs an operator's request on a node.
func inSession(b *broker.Broker, request func(*broker.Session) error) error {
	s, err := b.ConnectTrusted("/", nil)
	if err != nil {
		return err
	}
	defer s.Close()
	return request(s)
}

func (a *actor) deleteUndoably(p *absence) {
	a.administer("deleting "+p.queue.Name+" so that it can be undone", func(b *broker.Broker) error {
		return inSession(b, func(s *broker.Session) error {
			_, err := s.DeleteQueueUndoably(p.queue.Name, false, false)
			if err == nil {
				a.locked(func() { p.answered = a.now() })
			}
			if broker.KindOf(err) == broker.NotFound { // an earlier try succeeded after all, or it went with its node
				return nil
			}
			return err
		})
	})
}

var errStillRestoring = errors.New("its messages are being moved")

// undoDeletion returns once the deleted queue is back, or has been emptied into its successor.
func (a *actor) undoDeletion(p *absence) {
	a.administer("undoing the deletion of "+p.queue.Name, func(b *broker.Broker) error {
		return inSession(b, func(s *broker.Session) error {
			restored, err := s.UndoDeletion(p.queue.Name, p.queue.ID)
			switch {
			case broker.KindOf(err) == broker.NotFound: // nothing is left to undo, though not every node may know that yet
				time.Sleep(spreadTime)
				return nil
			case err == nil && len(restored.Missing) > 0:
				a.note("bindings are missing: %+v", restored.Missing)
			case err == nil && restored.Move != nil:
				time.Sleep(time.Second)
				return errStillRestoring
			}
			return err
		})
	})
}
