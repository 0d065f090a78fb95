package remote

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

var noLimits = queue.NoLimits()

// openWrapped returns a stand-in for a queue with one message, whose Backend is wrapped.
func openWrapped(t *testing.T, d *distant, id uint64, wrap func(Backend) Backend) *Queue {
	t.Helper()
	local, err := d.Type.Open(meta.Queue{ID: id}, noLimits, idleHost{})
	if err != nil {
		t.Fatal(err)
	}
	d.Type.Apply(&queue.Batch{Messages: []queue.Message{{Queues: []queue.Queue{local}, TTL: queue.Unlimited}}}, func([]int, error) {})
	d.server.Offer(id, 0, wrap(Plain(local)), idleHost{})
	q := d.gateway.Open(Spec{ID: id, Type: d})
	synctest.Wait()
	return q
}

func unwrapped(b Backend) Backend { return b }

// slowBackend's first call that takes something outlasts its caller's patience.
type slowBackend struct {
	Backend
	waited atomic.Bool
}

func (b *slowBackend) wait() {
	if !b.waited.Swap(true) {
		time.Sleep(leaderTimeout + time.Second)
	}
}

func (b *slowBackend) Get(noAck bool, visit func(*queue.Delivery, int64)) (bool, error) {
	b.wait()
	return b.Backend.Get(noAck, visit)
}

func (b *slowBackend) Search(s queue.Search) (queue.Page, error) {
	b.wait()
	return b.Backend.Search(s)
}

func (b *slowBackend) Seal(ifUnused, ifEmpty bool) (func(), error) {
	b.wait()
	return b.Backend.Seal(ifUnused, ifEmpty)
}

type countingSink struct{ wakes, cancels atomic.Int64 }

func (s *countingSink) Wake()      { s.wakes.Add(1) }
func (s *countingSink) Cancelled() { s.cancels.Add(1) }

func TestLateAnswerIsUndoneAndSparesOtherQueues(t *testing.T) {
	for name, call := range map[string]func(*Queue) error{
		"get": func(q *Queue) error {
			_, err := q.Get(true, func(*queue.Delivery, int64) {})
			return err
		},
		"take": func(q *Queue) error {
			_, err := q.Search(queue.Search{Limit: 1, BodyLimit: queue.Unlimited, ReadyOnly: true, Take: true})
			return err
		},
		"seal": func(q *Queue) error {
			_, err := q.Seal(true, false)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d := start(t).(*distant)
				d.Start()
				slow := openWrapped(t, d, 1, func(b Backend) Backend { return &slowBackend{Backend: b} })
				var bystander countingSink
				options := queue.ConsumerOptions{Sink: &bystander, Window: new(queue.Window)}
				if _, err := openWrapped(t, d, 2, unwrapped).Consume(options); err != nil {
					t.Fatal(err)
				}
				if err := call(slow); !errors.Is(err, queue.ErrUnavailable) {
					t.Fatalf("the slow call: %v", err)
				}
				time.Sleep(2 * time.Second)
				if bystander.cancels.Load() > 0 {
					t.Error("another queue's consumer was cancelled")
				}
				found, err := slow.Get(false, func(d *queue.Delivery, _ int64) {
					if d.Redelivered {
						t.Error("a message that no client saw is flagged as redelivered")
					}
				})
				if !found {
					t.Errorf("the message is not back in the queue: %v", err)
				}
				if _, err := slow.Consume(options); err != nil {
					t.Errorf("the queue is still sealed: %v", err)
				}
			})
		})
	}
}

// failingBackend fails purges and batches.
type failingBackend struct {
	Backend
	err error
}

func (b *failingBackend) Purge(<-chan struct{}) (int64, error) { return 0, b.err }

func (b *failingBackend) Apply(_ raftlog.Request, _ *queue.Batch, done func([]int, error)) {
	done([]int{0}, b.err)
}

func TestErrorsKeepTheirIdentityBetweenNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := start(t).(*distant)
		d.Start()
		backend := new(failingBackend)
		q := openWrapped(t, d, 1, func(b Backend) Backend {
			backend.Backend = b
			return backend
		})
		cross := func(sent error, same func(got error) bool) {
			t.Helper()
			backend.err = sent
			_, ofCall := q.Purge()
			ofBatch := make(chan error, 1)
			d.Apply(&queue.Batch{Strict: true, Messages: []queue.Message{{Queues: []queue.Queue{q}}}}, func(_ []int, err error) { ofBatch <- err })
			for _, got := range []error{ofCall, <-ofBatch} {
				if got == nil || got.Error() != sent.Error() || !same(got) {
					t.Errorf("%q arrived as %#v", sent, got)
				}
			}
		}
		for _, known := range []error{
			queue.ErrDeleted, queue.ErrInUse, queue.ErrNotEmpty, queue.ErrExclusive, queue.ErrCancelled, queue.ErrStaleEpoch, queue.ErrUnavailable,
		} {
			same := func(got error) bool { return errors.Is(got, known) }
			cross(known, same)
			cross(fmt.Errorf("the target %w", known), same)
		}
		for kind := broker.Refused; kind <= broker.Unsupported; kind++ {
			cross(&broker.Error{Kind: kind, Text: "in use"}, func(got error) bool { return broker.KindOf(got) == kind })
		}
		cross(errors.New("the disk is on fire"), func(got error) bool { return broker.KindOf(got) == 0 })
	})
}

func TestResumeWakesOnlyAConsumerThatCanRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := start(t).(*distant)
		d.Start()
		var sink countingSink
		var window queue.Window
		window.SetLimit(1)
		c, err := openWrapped(t, d, 1, unwrapped).Consume(queue.ConsumerOptions{Sink: &sink, Prefetch: 1, Window: &window})
		if err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		sink.wakes.Store(0)
		window.Acquire() // as another queue's consumer on the channel does
		c.Resume()
		if sink.wakes.Load() > 0 {
			t.Error("it was woken with no shared credit")
		}
		window.Release(1)
		c.Resume()
		if sink.wakes.Load() == 0 {
			t.Error("it was not woken when the credit came back")
		}
	})
}
