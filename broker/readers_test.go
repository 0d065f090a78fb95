package broker

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// midBatch returns a publisher that has begun to route, and does not end.
func (r *rig) midBatch() *Publisher {
	p := r.admin.NewPublisher(nil, nil)
	p.enterTables()
	return p
}

// begin runs work in the background until it ends or blocks. hasEnded tells which, then and later.
func begin(work func()) (hasEnded func() bool) {
	ended := make(chan struct{})
	go func() {
		work()
		close(ended)
	}()
	synctest.Wait()
	return func() bool {
		synctest.Wait()
		select {
		case <-ended:
			return true
		default:
			return false
		}
	}
}

func (r *rig) wantReached(exchange, key string, want ...string) {
	r.t.Helper()
	r.reached = nil
	r.ok(publish(r.admin.NewPublisher(nil, nil), exchange, key, wire.Properties{}))
	slices.Sort(r.reached)
	if !slices.Equal(r.reached, want) {
		r.t.Fatalf("key %q on exchange %q reached %v, want %v", key, exchange, r.reached, want)
	}
}

func TestAChangeWaitsForPublishersAndNoneWaitsForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{})
		r.build("x k q1", "x policy y", "y fanout", "y any q3")
		first := r.midBatch()
		hasEnded := begin(func() { r.put(meta.Binding{VHost: "/", Source: "x", Key: "k", Destination: "q2"}) })

		// The standby has all that came before.
		r.wantReached("x", "k", "q1")
		r.wantReached("x", "other", "q3")
		r.wantReached("", "q2", "q2")
		second := r.midBatch()
		first.leaveTables()
		if hasEnded() {
			t.Fatal("the change ended while a publisher was routing by the old bindings")
		}
		r.wantReached("x", "k", "q1", "q2")
		second.leaveTables()
		if !hasEnded() {
			t.Fatal("the change still waits")
		}

		// The next change shows the standby again.
		third := r.midBatch()
		defer third.leaveTables()
		begin(func() { r.remove(meta.Queue{VHost: "/", Name: "q2"}) })
		r.wantReached("x", "k", "q1", "q2")
	})
}

func TestPublishersTakeNoLockOnTheTables(t *testing.T) {
	r := newRig(t, Config{})
	r.build("x k q1")
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wantReached("x", "k", "q1")
}

func TestAPermissionDoesNotChangeDuringABatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{})
		r.put(meta.User{Name: "ann"})
		ann := r.users.Principal("ann")
		first := r.midBatch()
		hasEnded := begin(func() { r.put(meta.Permission{VHost: "/", User: "ann"}) })
		second := r.midBatch()
		if ann.MayEnter("/") || second.router.pass.count != nil {
			t.Error("the permission may change while a publisher routes")
		}
		second.leaveTables()
		first.leaveTables()
		if !hasEnded() || !ann.MayEnter("/") {
			t.Error("the permission was not granted")
		}
	})
}

// Each change leaves the two numbers of a side equal, and the race detector sees any overlap.
func TestNoReaderSeesHalfOfAChangeOrMissesOneThatHasEnded(t *testing.T) {
	r := &readers{left: make(chan struct{}, 1)}
	var mu sync.RWMutex
	var sides [2]struct{ first, second int }
	const changes = 2000
	var running sync.WaitGroup
	for i := range 4 {
		running.Go(func() {
			for seen := 0; seen < changes; {
				p := r.enter(&r.stripes[i/2], &mu)
				first := sides[p.side].first
				runtime.Gosched()
				second := sides[p.side].second
				r.leave(p, &mu)
				if first != second || first < seen {
					t.Errorf("read %d and %d after %d", first, second, seen)
					return
				}
				seen = first
			}
		})
	}
	for i := range changes {
		detour := []side{standby, standby, locked}[i%3]
		r.change(&mu, detour, func(s side) {
			sides[s].first++
			runtime.Gosched()
			sides[s].second++
		})
	}
	running.Wait()
}

// BenchmarkRouting routes batches of one message on every core, which is the worst
// case for what publishers share. Each has an exchange of its own.
func BenchmarkRouting(b *testing.B) {
	for _, changing := range []bool{false, true} {
		b.Run(fmt.Sprint("changing=", changing), func(b *testing.B) {
			r := newRig(b, Config{})
			r.put(meta.Queue{VHost: "/", Name: "q"})
			names := make(chan string, runtime.GOMAXPROCS(0))
			for i := range cap(names) {
				name := fmt.Sprint("x", i)
				r.put(meta.Exchange{VHost: "/", Name: name, Type: "direct"}, meta.Binding{VHost: "/", Source: name, Destination: "q"})
				names <- name
			}
			var stopped atomic.Bool
			var changer sync.WaitGroup
			changer.Go(func() {
				for binding := (meta.Binding{VHost: "/", Source: "x0", Key: "k", Destination: "q"}); changing && !stopped.Load(); {
					r.put(binding)
					r.remove(binding)
				}
			})
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				p := r.admin.NewPublisher(nil, nil)
				batch := []Publishing{{Exchange: []byte(<-names), Properties: []byte{0, 0}}}
				for pb.Next() {
					if _, err := p.Add(batch); err != nil {
						b.Error(err)
					}
					p.out.reset()
					p.finish(false)
				}
			})
			stopped.Store(true)
			changer.Wait()
		})
	}
}
