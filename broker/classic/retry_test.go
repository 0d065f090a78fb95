package classic

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// diskHost takes dead letters unless its disk is full.
type diskHost struct {
	full    atomic.Bool
	mu      sync.Mutex
	letters map[string][]queue.Reason
}

func (*diskHost) Use(int) {}

func (h *diskHost) DeadLetter(letters []queue.Letter, settle queue.Settlement) error {
	if h.full.Load() {
		return syscall.ENOSPC
	}
	h.mu.Lock()
	for _, l := range letters {
		h.letters[string(l.Body)] = append(h.letters[string(l.Body)], l.Reason)
	}
	h.mu.Unlock()
	apply(settle.Queue, queue.Batch{Mode: queue.Transfer, Settlements: []queue.Settlement{settle}})
	return nil
}

func apply(q queue.Queue, batch queue.Batch) { q.Type().Apply(&batch, func([]int, error) {}) }

var deadLettering = func() queue.Settings {
	s := queue.NoLimits()
	s.MaxPriority = 255
	s.DeadLetters = true
	return s
}()

func open(t *testing.T, typ queue.Type, id int, host queue.Host) queue.Queue {
	q, err := typ.Open(meta.Queue{ID: uint64(id)}, deadLettering, host)
	if err != nil {
		t.Fatal(err)
	}
	return q
}

func numbered(q queue.Queue, n int, ttl int64) queue.Message {
	return queue.Message{Content: queue.Content{Body: []byte(strconv.Itoa(n))}, Queues: []queue.Queue{q}, TTL: ttl}
}

type idleSink struct{}

func (idleSink) Wake()      {}
func (idleSink) Cancelled() {}

// Of each three messages one expires, one is rejected and one acknowledged, while no dead letter can be written.
func TestLiveMessagesPassAnyNumberOfDeadOnesThatMustStay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 9 * 4096
		typ, host := start(t), &diskHost{letters: map[string][]queue.Reason{}}
		host.full.Store(true)
		q := open(t, typ, 1, host)
		typ.Start()
		var messages []queue.Message
		for n := range count {
			messages = append(messages, numbered(q, n, [...]int64{1, queue.Unlimited, queue.Unlimited}[n%3]))
		}
		apply(q, queue.Batch{Messages: messages})
		time.Sleep(100 * time.Millisecond)

		c, err := q.Consume(queue.ConsumerOptions{Sink: idleSink{}, Prefetch: 1, Window: new(queue.Window)})
		if err != nil {
			t.Fatal(err)
		}
		next := func(want string, outcome queue.Outcome) {
			t.Helper()
			synctest.Wait()
			got, s := "", queue.Settlement{Queue: q, Consumer: c, Outcome: outcome}
			_, err := c.Read(1, func(d *queue.Delivery) { got, s.IDs = fmt.Sprintf("%s %t", d.Body, d.Redelivered), []uint64{d.ID} })
			if got != want || err != nil {
				t.Fatalf("got %q (%v), want %q", got, err, want)
			}
			apply(q, queue.Batch{Settlements: []queue.Settlement{s}})
		}
		for n := 0; n < count; n += 3 {
			next(fmt.Sprint(n+1, false), queue.Reject)
			next(fmt.Sprint(n+2, false), queue.Requeue)
			next(fmt.Sprint(n+2, true), queue.Ack)
		}
		c.Cancel()
		urgent := numbered(q, count+1, queue.Unlimited)
		urgent.Priority = 200
		apply(q, queue.Batch{Messages: []queue.Message{numbered(q, count, queue.Unlimited), urgent}})
		for _, want := range []string{strconv.Itoa(count + 1), strconv.Itoa(count), ""} {
			got := ""
			if _, err := q.Get(true, func(d *queue.Delivery, _ int64) { got = string(d.Body) }); got != want || err != nil {
				t.Fatalf("Get gave %q (%v), want %q", got, err, want)
			}
		}
		if held := count/3*2 - q.Status().Ready; held > 4096 {
			t.Errorf("%d dead messages are held in memory", held)
		}

		host.full.Store(false)
		time.Sleep(2 * time.Second)
		synctest.Wait()
		for n := range count {
			if got, want := fmt.Sprint(host.letters[strconv.Itoa(n)]), [...]string{"[expired]", "[rejected]", "[]"}[n%3]; got != want {
				t.Fatalf("message %d was dead-lettered as %s, want %s", n, got, want)
			}
		}
	})
}

// slowHost takes no dead letter until its context ends.
type slowHost struct{ context.Context }

func (slowHost) Use(int) {}

func (h slowHost) DeadLetter(_ []queue.Letter, settle queue.Settlement) error {
	<-h.Done()
	apply(settle.Queue, queue.Batch{Mode: queue.Transfer, Settlements: []queue.Settlement{settle}})
	return nil
}

func TestQueuesShareAFewGoroutines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 2000
		typ := start(t)
		stalled, release := context.WithCancel(t.Context())
		var queues []queue.Queue
		for id := range count {
			q := open(t, typ, id+1, slowHost{stalled})
			apply(q, queue.Batch{Messages: []queue.Message{numbered(q, 0, 1000)}})
			queues = append(queues, q)
		}
		before := runtime.NumGoroutine()
		wantAtMost := func(more int, when string) {
			synctest.Wait()
			if got := runtime.NumGoroutine() - before; got > more {
				t.Errorf("%d more goroutines %s", got, when)
			}
		}
		for _, q := range queues {
			q.Configure(deadLettering)
		}
		wantAtMost(0, "before the start")
		typ.Start()
		time.Sleep(2 * time.Second)
		wantAtMost(100, "when all expire together")
		release()
		synctest.Wait()
		for _, q := range queues {
			if status := q.Status(); status.Ready+status.Unacked > 0 {
				t.Fatalf("a queue is left with %+v", status)
			}
		}
	})
}

func TestRefusedMessagesThatCannotBeDeadLetteredAreCounted(t *testing.T) {
	typ, host := start(t), new(fullHost)
	q, settings := open(t, typ, 1, host), deadLettering
	settings.Overflow, settings.MaxLength = queue.RejectPublishDLX, 1
	q.Configure(settings)
	typ.Start()
	m := numbered(q, 0, queue.Unlimited)
	apply(q, queue.Batch{Messages: []queue.Message{m, m, m}})
	if got := q.Status().Dropped.Of(drops.RefusedBacklog); got != 2 {
		t.Errorf("%d were counted, want 2", got)
	}
}

func TestManyQueuesThatCannotDeadLetterShareTheirMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const queueCount, depth = 200, 1000
		typ, host := startWithSegments(t, 1<<20), new(fullHost)
		var queues []queue.Queue
		for id := range queueCount {
			queues = append(queues, open(t, typ, id+1, host))
		}
		typ.Start()
		apply(queues[0], queue.Batch{Messages: slices.Repeat([]queue.Message{{Queues: queues, TTL: 1000}}, depth)})
		time.Sleep(1500 * time.Millisecond)
		synctest.Wait()
		held := int64(queueCount * depth)
		for _, q := range queues {
			held -= q.Status().Ready
		}
		if held == 0 || held > queueCount*depth*6/10 {
			t.Errorf("%d of %d dead messages are held in memory", held, queueCount*depth)
		}
	})
}
