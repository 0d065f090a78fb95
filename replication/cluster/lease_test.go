package cluster

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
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

func startLeases(id, applied uint64, r *roster) *leases {
	l := newLeases(id, applied, r)
	l.withhold(false)
	return l
}

// exchange has from ask to for a grant, and returns the delivery of the answer.
func exchange(from, to *leases) (deliver func() (answer func())) {
	report, request := from.report(), grant{boot: from.boot, askedAt: from.now()}
	return func() func() {
		to.heard(from.self, report)
		g, granted := to.grant(from.self, request)
		return func() {
			if granted {
				from.granted(to.self, g)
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
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			r := leasedRoster(2 + random.IntN(4))
			var nodes []*leases
			for _, m := range r.Members {
				nodes = append(nodes, startLeases(m.ID, 1, r))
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
					nodes[i] = startLeases(nodes[i].self, nodes[i].applied, r)
				case choice < 4:
					committed++
				case choice < 40 && i != lagging:
					nodes[i].advance(committed)
				case choice < 80:
					time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond)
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
				for index := answered + 1; index <= nodes[i].applied && nodes[i].spread(index); index++ {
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
		})
	}
	if held < 10_000 || answeredWithoutAll < 100 {
		t.Errorf("leases were held %d times, and only %d changes were answered past a node that lags", held, answeredWithoutAll)
	}
}

func TestVanishedNodeDelaysChangesOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := leasedRoster(3)
		a, b, c := startLeases(1, 1, r), startLeases(2, 1, r), startLeases(3, 1, r)
		exchangeAll(a, b, c)
		change := func(index uint64) {
			a.advance(index)
			b.advance(index)
			exchangeAll(a, b)
		}
		if change(2); a.spread(2) || !c.held() {
			t.Fatal("the change did not wait for the lease of the node that lacks it")
		}
		time.Sleep(grantTime)
		if exchangeAll(a, b); !a.spread(2) || c.held() || !a.held() {
			t.Fatal("the change still waits, or the wrong node holds a lease")
		}
		if change(3); !a.spread(3) {
			t.Fatal("the next change waits again")
		}
		if exchangeAll(a, b, c); c.held() {
			t.Fatal("the node got a lease without catching up")
		}
		if c.advance(3); !c.held() {
			t.Fatal("the node has caught up, and has no lease")
		}
	})
}

func TestReleasedLeaseDelaysNoChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := leasedRoster(3)
		a, b, c := startLeases(1, 1, r), startLeases(2, 1, r), startLeases(3, 1, r)
		exchangeAll(a, b, c)
		release := func(boot uint64) {
			for _, n := range []*leases{a, b} {
				n.released(c.self, boot)
				n.advance(2)
			}
			exchangeAll(a, b)
		}
		if release(c.boot + 1); a.spread(2) {
			t.Fatal("another run's release ended the grants")
		}
		if release(c.boot); !a.spread(2) {
			t.Fatal("the change waits for a lease that was released")
		}
	})
}
