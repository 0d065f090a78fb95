//go:build simulation

package world

import (
	"fmt"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// The stated times within which a healthy majority confirms again.
const (
	recoveryTime = 5 * time.Second
	failoverTime = 200 * time.Millisecond
)

// A promise is the service that is due while a fault lasts.
type promise struct {
	// healthy nodes must serve.
	healthy []*node
	// confirmTime is how long a confirm may take there. Zero promises none.
	confirmTime time.Duration
	// slack is what the fault's own delays may add.
	slack time.Duration
}

// declareProbe makes a queue with a replica on every node, so that any healthy majority has its majority.
func (a *actor) declareProbe() {
	a.probes = a.newHistory()
	a.probes.replicated = true
	a.request("/", quorumQueue(serviceSubject, wire.Table{"x-quorum-initial-group-size": int64(a.mix.nodes)}))
}

// sustain lets a fault last, for longer if that is what it takes to see the promise kept or broken.
// Only a fault that struck a whole cluster comes with a promise.
func (a *actor) sustain(length time.Duration, s target, p promise) {
	// Some go unchecked anyway: probes wake what sleeps, and a broken promise hides what would break later.
	if !s.wasWhole || a.oneIn(3) {
		a.sustainUnchecked(length+a.between(0, recoveryTime), s)
		return
	}
	a.count("faults with service checked while they lasted", 1)
	a.setSteady(p.confirmTime != 0 && p.slack == 0)
	defer a.setSteady(false)
	// An election and a confirm take a dozen hops and half as many syncs, and a relay doubles the hops.
	p.slack += 20*a.mix.networkDelay + 10*a.mix.syncDelay
	end := time.Now().Add(length)
	var probing sync.WaitGroup
	for i, n := range p.healthy {
		prober := a.fork(serviceSubject)
		if p.confirmTime != 0 {
			probing.Go(func() { prober.probeMessages(n, p, end) })
		}
		if i == int(a.mix.seed)%len(p.healthy) {
			declarer := a.fork(serviceSubject)
			probing.Go(func() { declarer.probeDefinitions(n, p) })
		}
	}
	probing.Wait()
	time.Sleep(time.Until(end))
}

// within repeats an attempt until it succeeds, which must be within limit.
func (a *actor) within(limit time.Duration, what string, attempt func() bool) {
	began := a.now()
	alarm := time.AfterFunc(limit, func() {
		a.fail("no %s within %v of %.3f, while a healthy majority was there", what, limit, began.Seconds())
	})
	defer alarm.Stop()
	for !attempt() {
		time.Sleep(20 * time.Millisecond)
	}
}

// probeMessages requires confirms in the stated time. Deliveries follow an election too, and get twice recoveryTime.
func (a *actor) probeMessages(n *node, p promise, end time.Time) {
	var s *session
	var subscribed bool
	connected := func() bool {
		if s != nil && s.alive() {
			return true
		}
		if s != nil {
			s.close()
		}
		s = a.connectWith(n, "/", &wire.ConfirmSelect{})
		subscribed = false
		return s != nil
	}
	for first := true; first || time.Now().Before(end); first = false {
		var m *message
		a.within(p.confirmTime+p.slack, "confirm through "+n.name, func() (ok bool) {
			if connected() {
				m = a.newMessage(a.probes, "", serviceSubject)
				s.publish(m)
				s.awaitConfirms()
				a.locked(func() { ok = m.outcome == confirmed })
			}
			return ok
		})
		a.within(2*recoveryTime+p.slack, "delivery through "+n.name, func() (ok bool) {
			if connected() && !subscribed {
				subscribed = s.consume(a.probes, serviceSubject, 100) == nil
			}
			a.locked(func() { ok = len(m.deliveries) > 0 })
			return ok
		})
		if s != nil {
			s.settle(ackAll)
		}
		time.Sleep(min(a.between(0, 3*time.Second), time.Until(end)))
	}
	if s != nil {
		s.close()
	}
}

// probeDefinitions allows twice recoveryTime, since a change also waits out the leases that it cannot reach.
func (a *actor) probeDefinitions(n *node, p promise) {
	declare := &wire.ExchangeDeclare{Exchange: fmt.Sprint("service.", int64(a.now())), Type: "fanout", Durable: true}
	a.within(2*recoveryTime+p.slack, "declaration through "+n.name, func() bool {
		s := a.connectWith(n, "/", declare)
		if s != nil {
			s.close()
		}
		return s != nil
	})
}

// probeWarning requires a node that has just been cut off to block or close a publisher, and not leave it hanging.
func (a *actor) probeWarning(n *node) {
	const leaseTime = 3 * time.Second
	time.Sleep(leaseTime)
	s := a.connectWith(n, "/", &wire.ConfirmSelect{})
	if s == nil {
		return
	}
	defer s.close()
	s.publish(a.newMessage(a.probes, "", serviceSubject))
	time.Sleep(time.Second)
	if _, blocked := s.conn.Blocked(); !blocked && s.alive() {
		a.fail("%s is cut off, and has told its publisher nothing", n.name)
	}
	s.awaitConfirms()
}
