//go:build simulation

package world

import (
	"fmt"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// evictionTime is how long a connection may outlive its exclusive queue. It covers a pause of the node.
const evictionTime = 30 * time.Second

// startExclusive has clients come and go with queues that must last just as long as they do.
func startExclusive(a *actor) {
	h := a.newHistory()
	h.mayRefuse = always
	h.mayReturn = always // if the connection then ends, which ownQueue checks
	h.excuse = func(m *message) string {
		if m.session.alive() {
			return ""
		}
		return "its exclusive queue's connection ended"
	}
	var mustGo []string
	for i := range 3 {
		name := fmt.Sprint(a.subject, ".", i)
		mustGo = append(mustGo, name)
		a.spawn(&a.producers, func(a *actor) {
			for a.pause(retryPause) {
				s := a.connectWith(a.anyNode(), "/", &wire.ConfirmSelect{}, &wire.QueueDeclare{Queue: name, Exclusive: true})
				if s == nil {
					continue
				}
				a.note("%s is declared at %s", name, s.node.name)
				a.ownQueue(s, h, name)
				// An auto-delete queue goes only if it has had a consumer.
				passing := fmt.Sprint(name, ".auto-delete.", int64(a.now()))
				if s.call(&wire.QueueDeclare{Queue: passing, AutoDelete: true}, &wire.BasicConsume{Queue: passing, ConsumerTag: passing}) == nil {
					a.locked(func() { mustGo = append(mustGo, passing) })
					a.sleep(2 * time.Second)
				}
				a.announce(s.node)
				s.close()
				a.note("the owner of %s has left", name)
			}
		})
	}
	a.atEnd("the queues of departed clients to be deleted", func() error {
		if i := slices.IndexFunc(mustGo, a.exists); i >= 0 {
			return fmt.Errorf("%s is still there", mustGo[i])
		}
		return nil
	})
}

// ownQueue uses an exclusive queue for a while, and returns once it is empty or the connection has ended.
func (a *actor) ownQueue(s *session, h *history, name string) {
	intact := s.consume(h, name, 100) == nil
	mine := func(o outcome) func(*message) bool {
		return func(m *message) bool { return m.session == s && m.outcome == o && m.acked == 0 }
	}
	var owed bool
	for rounds := 1 + a.random.IntN(8); intact && (rounds > 0 || owed); rounds-- {
		if rounds > 0 {
			a.publishSomeOn(s, h, name)
		}
		a.sleep(3 * time.Second)
		s.settle(ackAll)
		a.locked(func() {
			owed = slices.ContainsFunc(h.messages, mine(confirmed))
			intact = !slices.ContainsFunc(h.messages, mine(returned)) && !slices.ContainsFunc(h.messages, mine(refused))
		})
		intact = intact && s.subscribed()
	}
	if intact {
		return
	}
	select {
	case <-s.channel.Done():
	case <-time.After(evictionTime):
		a.fail("%s was taken from its owner at %s, whose connection stays open", name, s.node.name)
	}
}
