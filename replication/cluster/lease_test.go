package cluster

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/siltmq/siltmq/replication/internal/feature"
)

func leasedRoster(size int) *roster {
	r := &roster{Features: feature.All}
	for id := range uint64(size) {
		r = r.with(member{ID: id + 1, Name: string(rune('a' + id))})
	}
	return r
}

// testClock is the time of all nodes in a test.
type testClock struct{ now time.Duration }

// start begins a run of a node, whose own clock starts at zero.
func (c *testClock) start(id, applied uint64, r *roster) *leases {
	started := c.now
	l := newLeases(id, applied, r, func() time.Duration { return c.now - started }, func() {})
	l.setEnabled(true)
	return l
}

// exchange has from ask to for a grant, and returns the delivery of the answer.
func exchange(from, to *leases) (deliver func() (answer func())) {
	report := from.report()
	request := grant{run: from.run, askedAt: from.now()}
	return func() func() {
		to.receiveReport(from.self, report)
		g, granted := to.grant(from.self, request)
		return func() {
			if granted {
				from.receiveGrant(to.self, g)
			}
		}
	}
}

func exchangeAll(nodes ...*leases) {
	for _, from := range nodes {
		for _, to := range nodes {
			if from != to {
				exchange(from, to)()()
			}
		}
	}
}

// Messages are lost, late and out of order, and nodes lag and restart.
func TestNoLeaseLacksAnAnsweredChange(t *testing.T) {
	var held, answeredWithoutAll int
	for seed := range uint64(60) {
		var clock testClock
		random := rand.New(rand.NewPCG(seed, 0))
		r := leasedRoster(2 + random.IntN(4))
		var nodes []*leases
		for _, m := range r.Members {
			nodes = append(nodes, clock.start(m.ID, 1, r))
		}
		var inFlight []func()
		var cut map[[2]int]bool
		var committed, answered uint64 = 1, 1
		lagging := 0
		for step := range 3000 {
			if step%600 == 0 {
				cut, lagging = map[[2]int]bool{}, random.IntN(len(nodes))
				for range random.IntN(3 * len(nodes)) {
					cut[[2]int{random.IntN(len(nodes)), random.IntN(len(nodes))}] = true
				}
			}
			i, j := random.IntN(len(nodes)), random.IntN(len(nodes))
			switch choice := random.IntN(300); {
			case choice == 0:
				nodes[i] = clock.start(nodes[i].self, nodes[i].applied, r)
			case choice < 4:
				committed++
			case choice < 40 && i != lagging:
				nodes[i].setApplied(committed)
			case choice < 80:
				clock.now += time.Duration(random.IntN(200)) * time.Millisecond
			case choice < 150 && i != j && !cut[[2]int{i, j}]:
				deliver, to := exchange(nodes[i], nodes[j]), nodes[j]
				inFlight = append(inFlight, func() {
					if nodes[j] == to { // a run that has ended hears nothing
						inFlight = append(inFlight, deliver())
					}
				})
			case len(inFlight) > 0:
				at := random.IntN(len(inFlight))
				next := inFlight[at]
				inFlight = append(inFlight[:at], inFlight[at+1:]...)
				next()
			}
			for index := answered + 1; index <= nodes[i].applied && nodes[i].hasSpread(index); index++ {
				answered = index
				if nodes[lagging].applied < index {
					answeredWithoutAll++
				}
			}
			for _, n := range nodes {
				if !n.held() {
					continue
				}
				held++
				if n.applied < answered {
					t.Fatalf("seed %d, step %d: node %d holds a lease at index %d, and %d was answered", seed, step, n.self, n.applied, answered)
				}
			}
		}
	}
	if held < 10_000 || answeredWithoutAll < 100 {
		t.Errorf("leases were held %d times, and only %d changes were answered past a node that lags", held, answeredWithoutAll)
	}
}

// threeLeases returns three nodes at index 1 that have just granted each other their leases.
func threeLeases(clock *testClock) (a, b, c *leases) {
	r := leasedRoster(3)
	a = clock.start(1, 1, r)
	b = clock.start(2, 1, r)
	c = clock.start(3, 1, r)
	exchangeAll(a, b, c)
	return a, b, c
}

func TestVanishedNodeDelaysChangesOnce(t *testing.T) {
	var clock testClock
	a, b, c := threeLeases(&clock)
	change := func(index uint64) {
		a.setApplied(index)
		b.setApplied(index)
		exchangeAll(a, b)
	}
	change(2)
	if a.hasSpread(2) || !c.held() {
		t.Fatal("the change did not wait for the lease of the node that lacks it")
	}
	clock.now += grantTime
	exchangeAll(a, b)
	if !a.hasSpread(2) || c.held() || !a.held() {
		t.Fatal("the change still waits, or the wrong node holds a lease")
	}
	change(3)
	if !a.hasSpread(3) {
		t.Fatal("the next change waits again")
	}
	exchangeAll(a, b, c)
	if c.held() {
		t.Fatal("the node got a lease without catching up")
	}
	c.setApplied(3)
	if !c.held() {
		t.Fatal("the node has caught up, and has no lease")
	}
}

func TestReleasedLeaseDelaysNoChange(t *testing.T) {
	a, b, c := threeLeases(new(testClock))
	release := func(run uint64) {
		for _, n := range []*leases{a, b} {
			n.receiveRelease(c.self, run)
			n.setApplied(2)
		}
		exchangeAll(a, b)
	}
	release(c.run + 1)
	if a.hasSpread(2) {
		t.Fatal("another run's release ended the grants")
	}
	release(c.run)
	if !a.hasSpread(2) {
		t.Fatal("the change waits for a lease that was released")
	}
}
