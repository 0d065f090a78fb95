//go:build simulation

package world

import "time"

func (a *actor) isolate(n *node) {
	a.note("%s is cut off from all", n.name)
	for _, other := range a.others(n) {
		a.net.Partition(n.name, other.name)
	}
	n.minoritySince.Store(int64(a.now()))
}

func (a *actor) heal() {
	for _, n := range a.members() {
		n.minoritySince.Store(0)
	}
	a.note("the network heals")
	a.net.Heal()
}

func (a *actor) reset(one, other *node) {
	a.note("the connections between %s and %s are reset", one.name, other.name)
	a.net.Cut(one.name, other.name)
}

func resetConnections(a *actor) {
	for range 1 + a.random.IntN(6) {
		s, other := a.aimAtPair()
		a.reset(s.node, other)
		a.sleep(time.Second)
	}
}

// sustainUnchecked lets a fault last. Half the time it also resets connections among the other nodes, whose operations the fault keeps in flight.
func (a *actor) sustainUnchecked(length time.Duration, s target) {
	end := time.Now().Add(length)
	for range oneOf(a.random, 0, 4) {
		time.Sleep(min(a.between(0, 1500*time.Millisecond), time.Until(end)))
		others := a.others(s.node)
		pair := a.random.Perm(len(others))
		a.reset(others[pair[0]], others[pair[1]])
	}
	time.Sleep(time.Until(end))
}

// partitionPartly leaves both nodes in touch with the rest, so all must serve.
func partitionPartly(a *actor) {
	s, other := a.aimAtPair()
	a.note("%s and %s cannot reach each other", s.name, other.name)
	a.net.Partition(s.name, other.name)
	// It lasts long, since the two sides come to disagree only after the broker's time-outs.
	a.sustain(max(a.faultLength(), a.faultLength()), s, promise{healthy: a.members(), confirmTime: recoveryTime})
	a.heal()
}

func cutOneWay(a *actor) {
	s, other := a.aimAtPair()
	peers := a.others(s.node)
	p := s.othersServe()
	if a.oneIn(2) {
		peers = []*node{other}
		p.healthy = a.members()
	}
	outward := a.oneIn(2)
	for _, peer := range peers {
		from := peer.name
		to := s.name
		if outward {
			from, to = to, from
		}
		a.note("nothing gets from %s to %s", from, to)
		a.net.Block(from, to)
	}
	a.sustain(a.faultLength(), s, p)
	a.heal()
}

func isolateNode(a *actor) {
	s := a.aim()
	a.isolate(s.node)
	length := a.faultLength()
	if s.wasWhole && length > recoveryTime {
		a.fork(serviceSubject).spawn(&a.producers, func(a *actor) { a.probeWarning(s.node) })
	}
	a.sustain(length, s, s.othersServe())
	a.heal()
}

// isolateThenCrash makes a majority depend on a node that has fallen behind.
func isolateThenCrash(a *actor) {
	s, other := a.aimAtPair()
	a.isolate(s.node)
	a.sleep(6 * time.Second)
	a.crash(other)
	a.heal()
	a.sleep(3 * time.Second)
	a.restart(other)
}

// slowLinks lets less reach a node than the clients send. Data may wait for it, but definitions must not.
func slowLinks(a *actor) {
	s := a.aim()
	rate := oneOf(a.random, 32, 128, 512) << 10
	a.note("%s receives %d KiB a second on each connection", s.name, rate>>10)
	for _, other := range a.others(s.node) {
		a.net.Throttle(other.name, s.name, rate)
	}
	a.bulky.Store(true)
	a.sustain(a.between(time.Second, 7*time.Second), s, promise{healthy: a.others(s.node)})
	a.bulky.Store(false)
	a.heal()
}
