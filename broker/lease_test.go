package broker

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// leasedLog is the definitions of a cluster's member, whose lease the test takes and gives.
type leasedLog struct {
	meta.Log
	// renewed is nil while it holds the lease.
	renewed atomic.Pointer[chan struct{}]
	left    chan struct{}
}

func (l *leasedLog) Left() <-chan struct{} { return l.left }

func (l *leasedLog) lose()  { l.renewed.Store(new(make(chan struct{}))) }
func (l *leasedLog) renew() { close(*l.renewed.Swap(nil)) }

func (l *leasedLog) HoldsLease() bool   { return l.renewed.Load() == nil }
func (l *leasedLog) AwaitSpread() error { return nil }
func (l *leasedLog) Conditional() bool  { return true }

func (l *leasedLog) AwaitDeclared(meta.Queue) error { return nil }

func (l *leasedLog) AwaitLease(cancel <-chan struct{}, limit time.Duration) bool {
	if renewed := l.renewed.Load(); renewed != nil {
		select {
		case <-*renewed:
		case <-cancel:
		case <-time.After(limit):
		}
	}
	return l.HoldsLease()
}

var leasedQueue = meta.Queue{VHost: "/", Name: "q", Durable: true}

// withLeases runs a test on a fake clock, with a broker that has leasedQueue.
func withLeases(t *testing.T, test func(*testing.T, *rig, *leasedLog)) {
	synctest.Test(t, func(t *testing.T) {
		log := &leasedLog{Log: meta.NewMemory(), left: make(chan struct{})}
		r := newRig(t, Config{Definitions: log})
		r.put(leasedQueue)
		test(t, r, log)
	})
}

func TestNothingIsDecidedByTablesThatMayBeStale(t *testing.T) {
	withLeases(t, func(t *testing.T, r *rig, log *leasedLog) {
		log.lose()
		_, declareQueue := r.admin.DeclareQueue(leasedQueue, false)
		_, declareExchange := r.admin.DeclareExchange(meta.Exchange{Name: "x", Type: "direct"})
		_, deleteQueue := r.admin.DeleteQueue("q", false, false)
		published := publish(r.admin.NewPublisher(nil, nil), "", "q", wire.Properties{})
		for i, err := range []error{declareQueue, declareExchange, deleteQueue, published} {
			if !errors.Is(err, errNoLease) {
				t.Errorf("request %d: %v", i, err)
			}
		}
		if len(r.reached) > 0 || r.Queue("/", "q") == nil {
			t.Error("a request took effect")
		}
		if alarm := r.Alarm(); alarm == nil || alarm.Reason() != outOfTouch {
			t.Errorf("the alarm is %v", alarm)
		}
	})
}

func TestAPublishWaitsForTheLeaseUnlessItIsCancelled(t *testing.T) {
	withLeases(t, func(t *testing.T, r *rig, log *leasedLog) {
		log.lose()
		cancel := make(chan struct{})
		close(cancel)
		if err := publish(r.admin.NewPublisher(cancel, nil), "", "q", wire.Properties{}); !errors.Is(err, queue.ErrCancelled) {
			t.Errorf("a cancelled publish gives %v", err)
		}
		time.AfterFunc(leaseTimeout/2, log.renew)
		r.ok(publish(r.admin.NewPublisher(nil, nil), "", "q", wire.Properties{}))
		if len(r.reached) != 1 {
			t.Errorf("reached %v", r.reached)
		}
	})
}

func TestAQueueExpiresOnlyUnderALease(t *testing.T) {
	withLeases(t, func(t *testing.T, r *rig, log *leasedLog) {
		r.put(meta.Queue{VHost: "/", Name: "brief", Durable: true, Arguments: wire.Table{"x-expires": int32(500)}})
		log.lose()
		time.Sleep(time.Minute)
		if r.Queue("/", "brief") == nil {
			t.Fatal("it was deleted without a lease")
		}
		log.renew()
		time.Sleep(deletionRetry)
		if r.Queue("/", "brief") != nil {
			t.Error("the deletion was not tried again")
		}
	})
}

type undecidedError chan struct{}

func (e undecidedError) Error() string            { return "undecided" }
func (e undecidedError) Decided() <-chan struct{} { return e }

func TestWhatFollowsAnUndecidedChangeWaitsForItsFate(t *testing.T) {
	withLeases(t, func(t *testing.T, r *rig, _ *leasedLog) {
		var calls atomic.Int32
		then := func() { calls.Add(1) }
		want := func(n int32, when string) {
			synctest.Wait()
			if calls.Load() != n {
				t.Fatalf("%d calls %s, want %d", calls.Load(), when, n)
			}
		}
		first := make(undecidedError)
		second := make(undecidedError)
		r.whenDecided(errors.New("refused"), then)
		r.whenDecided(first, then)
		r.whenDecided(second, then)
		want(1, "before any decision")
		close(first)
		want(2, "after a decision")
		r.Close()
		close(second)
		want(2, "after Close")
	})
}

func TestADeclarationWaitsForTheFateOfAMarkedQueue(t *testing.T) {
	mark := meta.Parameter{VHost: "/", Component: markComponent, Name: "m", Value: []byte(`{"queue": "cQ==", "id": 1, "empty": true}`)}
	const pause = 1234 * time.Millisecond
	for name, c := range map[string]struct {
		// after is what happens at the end of the pause.
		after       func(*leasedLog)
		wantWait    time.Duration
		wantCreated bool
		wantError   error
	}{
		"the deletion is refused": {
			after:    func(l *leasedLog) { _, _ = l.Submit(meta.Delete(mark)) },
			wantWait: pause,
		},
		"the deletion takes effect": {
			after:    func(l *leasedLog) { _, _ = l.Submit(meta.Delete(mark), meta.Delete(leasedQueue)) },
			wantWait: pause, wantCreated: true,
		},
		"someone else deletes the queue": {
			after:    func(l *leasedLog) { _, _ = l.Submit(meta.Delete(leasedQueue)) },
			wantWait: pause, wantCreated: true,
		},
		"the deleter is never heard of again": {after: func(*leasedLog) {}, wantWait: markLifetime},
		"the node stops":                      {after: func(l *leasedLog) { close(l.left) }, wantWait: pause, wantError: errNoLease},
		"the node loses touch":                {after: (*leasedLog).lose, wantWait: markLifetime + leaseTimeout, wantError: errNoLease},
	} {
		withLeases(t, func(t *testing.T, r *rig, log *leasedLog) {
			_, err := log.Submit(meta.Put(mark))
			r.ok(err)
			start := time.Now()
			time.AfterFunc(pause, func() { c.after(log) })
			declared, err := r.admin.DeclareQueue(leasedQueue, false)
			if !errors.Is(err, c.wantError) || declared.Created != c.wantCreated || time.Since(start) != c.wantWait {
				t.Errorf("%s: got %+v and %v after %v", name, declared, err, time.Since(start))
			}
		})
	}
}
