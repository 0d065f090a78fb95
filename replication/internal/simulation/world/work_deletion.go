//go:build simulation

package world

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// startDeletion races deletions with publishes, and uses each name again and again.
func startDeletion(a *actor) {
	for i := range 4 {
		a.spawn(&a.producers, func(a *actor) {
			for a.pause(500 * time.Millisecond) {
				a.raceDeletion(fmt.Sprint(a.subject, ".", i))
			}
		})
	}
}

// raceDeletion is one life of a queue. It has no consumer while it is deleted with if-empty, so that may take no message.
func (a *actor) raceDeletion(name string) {
	h := a.newHistory()
	a.request("/", a.eitherQueue(h, name, nil))
	var q *incarnation
	var deletionAnswered moment
	a.locked(func() {
		q = a.journal.latest(name)
		h.expectDeletion(q, &deletionAnswered)
	})

	publisher := a.connectWith(a.anyNode(), "/", &wire.ConfirmSelect{})
	first := a.awaitFault(10 * time.Second)
	deleter := a.connect(first, "/")
	a.requireAlive(q)
	var deleting sync.WaitGroup
	var pending atomic.Bool
	if deleter != nil {
		pending.Store(true)
		a.announce(first)
		a.note("deleting %s if it is empty, through %s", name, first.name)
		deleting.Go(func() {
			defer deleter.close()
			defer pending.Store(false)
			err := deleter.call(&wire.QueueDelete{Queue: name, IfEmpty: true})
			a.note("deleting %s if it is empty: %v", name, answer(err))
			if err == nil {
				a.requireDeleted(q)
				a.locked(func() { deletionAnswered = a.now() })
			}
		})
	}
	if publisher != nil {
		a.sleep(oneOf(a.random, 0, 6*a.mix.networkDelay+4*a.mix.syncDelay, time.Second, time.Second))
		for ; pending.Load() && publisher.alive(); a.sleep(700 * time.Millisecond) {
			a.publishSomeOn(publisher, h, name)
		}
		deleting.Wait()
		a.publishSomeOn(publisher, h, name)
		publisher.close()
	}
	deleting.Wait()
	a.sleep(time.Second)
	a.locked(func() {
		if owed := h.owed(); len(owed) > 0 && q.deleted != 0 {
			owed[0].violated("is lost: its queue was deleted as empty at %.3f", q.deleted.Seconds())
		}
	})
	a.collect(h, "/", name)
	a.request("/", &wire.QueueDelete{Queue: name})
	a.requireDeleted(q)
}

// expectDeletion allows for what arrives while a queue is being deleted, which is until that is answered.
func (h *history) expectDeletion(q *incarnation, answered *moment) {
	classicExcuse := h.excuse
	h.mayRefuse = always
	h.mayReturn = func(m *message) bool { return q.deleted != 0 && q.deleted < m.answered }
	h.excuse = func(m *message) string {
		switch {
		case h.mayReturn(m) && (*answered == 0 || m.sent < *answered):
			return arrivedAsDeleted
		case classicExcuse != nil:
			return classicExcuse(m)
		}
		return ""
	}
}

// requireAlive is for a queue whose deletion nobody has asked for yet.
func (a *actor) requireAlive(q *incarnation) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if q.deleted != 0 && !a.harm.wentWithItsNode(q) {
		a.fail("%s (id %d) was deleted at %.3f, by a request from before it was declared", q.Name, q.ID, q.deleted.Seconds())
	}
}

func (a *actor) requireDeleted(q *incarnation) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if q.deleted == 0 {
		a.fail("the deletion of %s (id %d) was answered, and it is still there", q.Name, q.ID)
	}
}
