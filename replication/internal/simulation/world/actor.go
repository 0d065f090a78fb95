//go:build simulation

package world

import (
	"math/rand/v2"
	"time"

	"github.com/siltmq/siltmq/broker"
)

// An actor is a client, an administrator or the inflicter of faults. It belongs to one goroutine.
type actor struct {
	*world
	subject string
	random  *rand.Rand
	group   *actorGroup // nil for those that the main goroutine plays
}

func (a *actor) fork(subject string) *actor {
	return &actor{world: a.world, subject: subject, random: rand.New(rand.NewPCG(a.random.Uint64(), 0))}
}

// spawn runs a new actor of a group, on the same subject.
func (a *actor) spawn(c *actorGroup, run func(*actor)) {
	child := a.fork(a.subject)
	child.group = c
	a.locked(func() { c.busy[a.subject]++ })
	go func() {
		run(child)
		a.locked(func() { c.busy[a.subject]-- })
	}()
}

func (a *actor) note(format string, args ...any) { a.record(a.subject, format, args...) }

func (a *actor) fail(format string, args ...any) { a.violate(a.subject, a.now(), format, args...) }

func (a *actor) oneIn(n int) bool { return a.random.IntN(n) == 0 }

func (a *actor) between(least, most time.Duration) time.Duration {
	return least + time.Duration(a.random.Int64N(int64(most-least)+1))
}

// sleep takes a random time up to limit.
func (a *actor) sleep(limit time.Duration) { time.Sleep(a.between(0, limit)) }

// pause is a sleep that also lasts while the actor's group is suspended. It reports whether to go on.
func (a *actor) pause(limit time.Duration) bool {
	for wait := a.between(1, limit); ; wait = 100 * time.Millisecond {
		select {
		case <-time.After(wait):
		case <-a.group.life.Done():
		}
		if stopped := a.group.life.Err() != nil; stopped || !a.group.suspended.Load() {
			return !stopped
		}
	}
}

// poll returns nil once condition does, or else its error when patience is over.
func (a *actor) poll(condition func() error) error {
	deadline := time.Now().Add(patience)
	for wait := 50 * time.Millisecond; ; wait = min(wait+wait/2, time.Second) {
		if err := condition(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(wait)
	}
}

func (a *actor) await(what string, condition func() error) {
	if err := a.poll(condition); err != nil {
		a.fail("waited %v for %s: %v", patience, what, err)
	}
}

// atEnd adds what must come to hold once the queues have drained.
func (a *actor) atEnd(what string, holds func() error) {
	a.endings = append(a.endings, ending{subject: a.subject, what: what, holds: holds})
}

func (a *actor) anyNode() *node { return oneOf(a.random, a.members()...) }

// announce invites a fault to strike the operation that is about to begin on n.
func (a *actor) announce(n *node) {
	select {
	case a.operations <- n:
	default:
	}
}

// administer makes a change through one node after another, until one answers that it is made.
func (a *actor) administer(what string, change func(*broker.Broker) error) {
	for ; ; a.sleep(500 * time.Millisecond) {
		n := a.anyNode()
		if !n.serving.Load() {
			continue
		}
		a.announce(n)
		a.note("%s through %s", what, n.name)
		err := n.ask(func() error { return change(n.broker) })
		a.note("%s through %s: %v", what, n.name, answer(err))
		if err == nil {
			return
		}
	}
}

func answer(err error) any {
	if err == nil {
		return "ok"
	}
	return err
}
