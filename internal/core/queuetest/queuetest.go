// Package queuetest is the contract suite that every queue type must pass.
//
// It uses only package queue, waits for whatever a type may do asynchronously,
// and starts no goroutine.
package queuetest

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// patience is how long the suite waits for something that must happen.
const patience = 10 * time.Second

// Capability is a part of the contract that a type may lack.
type Capability int

// The capabilities.
const (
	// Priorities order messages by Settings.MaxPriority.
	Priorities Capability = iota
	// AtomicTransactions span queues.
	AtomicTransactions
	// Nearness means that no network lies between a queue and its consumers, so
	// that hardly anything is sent ahead, and a shared Window is exact.
	Nearness
)

// Run tests the types that start returns: a new one for each test, empty, not
// yet started, and stopped by the test's cleanup.
func Run(t *testing.T, start func(*testing.T) queue.Type, lacks ...Capability) {
	cases := slices.Concat(deliveryCases, lifetimeCases, limitCases, searchCases, statusCases)
	for capability, more := range [...][]contractCase{Priorities: append(priorityCases, oldestOfAnyPriority), AtomicTransactions: atomicCases, Nearness: nearCases} {
		if !slices.Contains(lacks, Capability(capability)) {
			cases = append(cases, more...)
		}
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			f := &fixture{T: t, typ: start(t)}
			f.typ.Start()
			c.run(f)
		})
	}
}

type contractCase struct {
	name string
	run  func(*fixture)
}

type fixture struct {
	*testing.T
	typ    queue.Type
	lastID uint64
}

// subject is a queue under test, and its Host.
type subject struct {
	queue.Queue
	f *fixture

	mu sync.Mutex
	// letters takes the dead letters, with their reason added to the body.
	letters *subject
	// outages is how many more calls of DeadLetter fail.
	outages int
}

func unlimited() queue.Settings {
	return queue.NoLimits()
}

func (f *fixture) open(adjust func(*queue.Settings)) *subject {
	settings := unlimited()
	s := &subject{f: f}
	if adjust != nil {
		adjust(&settings)
	}
	if settings.DeadLetters {
		s.letters = f.open(nil)
	}
	f.lastID++
	var err error
	def := meta.Queue{ID: f.lastID, VHost: "/", Name: fmt.Sprint("q", f.lastID), Durable: true}
	if placer, ok := f.typ.(queue.Placer); ok {
		placer.Place(&def)
	}
	s.Queue, err = f.typ.Open(def, settings, s)
	f.is(err, nil)
	return s
}

func (s *subject) DeadLetter(letters []queue.Letter, settle queue.Settlement) error {
	s.mu.Lock()
	s.outages--
	down := s.outages >= 0
	s.mu.Unlock()
	if down {
		return fmt.Errorf("no room for %d letters", len(letters))
	}
	var batch queue.Batch
	for _, l := range letters {
		batch.Messages = append(batch.Messages, messages(fmt.Sprintf("%s:%s", l.Body, l.Reason), s.letters)...)
	}
	if settle.Queue == nil || settle.Queue.Type() != s.f.typ {
		if err := store(s.f.typ, &batch); err != nil || settle.Queue == nil {
			return err
		}
		batch.Messages = nil
	}
	batch.Mode = queue.Transfer
	batch.Settlements = []queue.Settlement{settle}
	return store(settle.Queue.Type(), &batch)
}

func store(typ queue.Type, batch *queue.Batch) error {
	stored := make(chan error, 1)
	typ.Apply(batch, func(_ []int, err error) { stored <- err })
	return <-stored
}

// is compares by printed form.
func (f *fixture) is(got, want any) {
	f.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		f.Fatalf("got %v, want %v", got, want)
	}
}

func (f *fixture) await(what string, holds func() bool) {
	f.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatalf("gave up waiting for %s", what)
		}
	}
}

// messages returns one for each word of bodies.
func messages(bodies string, to ...*subject) (all []queue.Message) {
	for body := range strings.FieldsSeq(bodies) {
		m := queue.Message{Content: queue.Content{Body: []byte(body)}, TTL: queue.Unlimited, Persistent: true}
		for _, s := range to {
			m.Queues = append(m.Queues, s.Queue)
		}
		all = append(all, m)
	}
	return all
}

func numbers(n int) string {
	words := make([]string, n)
	for i := range words {
		words[i] = fmt.Sprint(i)
	}
	return strings.Join(words, " ")
}

func (f *fixture) apply(batch queue.Batch) (refused []int) {
	f.Helper()
	done := make(chan error, 1)
	f.typ.Apply(&batch, func(r []int, err error) {
		refused = r
		done <- err
	})
	select {
	case err := <-done:
		f.is(err, nil)
	case <-time.After(patience):
		f.Fatal("the batch never completed")
	}
	return refused
}

func (s *subject) publish(bodies string) (refused []int) {
	s.f.Helper()
	return s.f.apply(queue.Batch{Messages: messages(bodies, s)})
}

// holds waits for the queue's counts.
func (s *subject) holds(ready, unacked int64) {
	s.f.Helper()
	s.f.await(fmt.Sprintf("%d ready and %d unacknowledged", ready, unacked), func() bool {
		status := s.Status()
		return status.Ready == ready && status.Unacked == unacked
	})
}

// label is a delivery's body, with a star if it is a redelivery.
func label(d *queue.Delivery) string {
	if d.Redelivered {
		return string(d.Body) + "*"
	}
	return string(d.Body)
}

// drains checks all that the queue holds, and empties it.
func (s *subject) drains(want string) {
	s.f.Helper()
	s.holds(int64(len(strings.Fields(want))), 0)
	var got []string
	for found := true; found; {
		var err error
		found, err = s.Get(true, func(d *queue.Delivery, _ int64) { got = append(got, label(d)) })
		s.f.is(err, nil)
	}
	s.f.is(strings.Join(got, " "), want)
	s.holds(0, 0)
}

// Use implements queue.Host.
func (*subject) Use(int) {}
