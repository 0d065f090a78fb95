package ledger

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/msgstore"
)

// stress runs a ledger on the real disk, with its own goroutines. Queue 1 is
// consumed as it fills, queue 2 keeps stragglers, and the others come and go.
type stress struct {
	*Ledger
	churned atomic.Pointer[Queue]
	lastID  uint64 // guarded by the Writer
}

const stragglerEvery = 10

func (s *stress) publish(flowing, stragglers *Queue) error {
	const batch, size = 20, 500
	s.store.Throttle(nil)
	tx := s.Begin()
	if tx.Reserve(batch*MessageSize(messageOf(0, size+8), 3)) == nil {
		for range batch {
			s.lastID++
			targets := []Target{{Queue: flowing}, {Queue: s.churned.Load(), Priority: uint8(s.lastID % 2)}}
			if s.lastID%stragglerEvery == 0 {
				targets = append(targets, Target{Queue: stragglers})
			}
			tx.Publish(messageOf(s.lastID, size), true, targets)
		}
	}
	position, err := tx.Commit()
	if err != nil {
		return err
	}
	confirmed := make(chan error, 1)
	s.store.AfterSync(position, func(err error) { confirmed <- err })
	return <-confirmed
}

// deliver reads up to 64 messages, and settles them or puts them back.
func (s *stress) deliver(q *Queue, settle bool, got func(id uint64) error) error {
	items, keys := make([]Item, 64), []Key(nil)
	q.Lock()
	for priority, _, more := q.pagedHead(); more && len(keys) < len(items); priority, _, more = q.pagedHead() {
		q.Take(priority, &items[len(keys)])
		keys = append(keys, items[len(keys)].Key())
	}
	q.Unlock()
	err := s.store.View(func(r *msgstore.Reader) (err error) {
		var m envelope.Envelope
		for i := 0; i < len(keys) && err == nil; i++ {
			if err = q.Read(r, &items[i], &m); err == nil {
				err = got(identify(&m))
			}
		}
		return err
	})
	if settle {
		tx := s.Begin()
		tx.Settle(q, keys)
		_, settleErr := tx.Commit()
		return errors.Join(err, settleErr)
	}
	q.Lock()
	defer q.Unlock()
	for _, key := range keys {
		q.Requeue(key, true)
	}
	return err
}

// expect returns a check that ids come one step apart, after last.
func expect(last *uint64, step uint64) func(uint64) error {
	return func(id uint64) error {
		if *last += step; id != *last {
			return fmt.Errorf("got message %d, want %d", id, *last)
		}
		return nil
	}
}

func TestEverythingAtOnce(t *testing.T) {
	dir := t.TempDir()
	options := Options{Store: msgstore.Options{SegmentSize: 32 << 10, Compression: msgstore.S2, ColdAfter: time.Nanosecond}}
	l, err := Open(dir, options)
	ok(t, err)
	s := &stress{Ledger: l}
	flowing, stragglers := l.Queue(1, true), l.Queue(2, true)
	s.churned.Store(l.Queue(3, true))

	var done atomic.Bool
	var workers sync.WaitGroup
	repeat := func(pause time.Duration, work func() error) {
		workers.Go(func() {
			for ; !done.Load(); time.Sleep(pause) {
				if err := work(); err != nil {
					t.Error(err)
					done.Store(true)
				}
			}
		})
	}
	var consumed uint64
	for range 2 {
		repeat(time.Millisecond, func() error { return s.publish(flowing, stragglers) })
	}
	repeat(time.Millisecond, func() error { return s.deliver(flowing, true, expect(&consumed, 1)) })
	repeat(time.Millisecond, func() error { return s.deliver(stragglers, false, expect(new(uint64), stragglerEvery)) })
	repeat(3*time.Millisecond, func() error {
		err := s.deliver(s.churned.Load(), true, func(uint64) error { return nil })
		if errors.Is(err, ErrLost) { // dropped meanwhile, or else it is counted
			return nil
		}
		return err
	})
	repeat(20*time.Millisecond, func() error { _, _, err := l.Purge(s.churned.Load()); return err })
	repeat(50*time.Millisecond, func() error {
		id := s.churned.Load().ID() + 1
		l.Drop(s.churned.Swap(l.Queue(id, id%2 == 0)))
		return nil
	})
	repeat(10*time.Millisecond, func() error {
		l.shrinkIdle()
		if stats := l.store.Stats(); stats.Compacted >= 100 && stats.Checkpoints >= 30 {
			done.Store(true)
		}
		return l.store.Checkpoint()
	})
	workers.Wait()
	if l.Stats() != (Stats{}) {
		t.Errorf("damage was found: %+v", l.Stats())
	}
	ok(t, l.Close())

	options.Store.Manual = true
	s.Ledger, err = Open(dir, options)
	ok(t, err)
	defer s.Close()
	recount(s.Ledger)
	for q := s.Queue(1, true); q.Ready().Count > 0; {
		ok(t, s.deliver(q, true, expect(&consumed, 1)))
	}
	var straggled uint64
	for q := s.Queue(2, true); q.Ready().Count > 0; {
		ok(t, s.deliver(q, true, expect(&straggled, stragglerEvery)))
	}
	if consumed != s.lastID || straggled != s.lastID {
		t.Errorf("the queues end at %d and %d, want %d", consumed, straggled, s.lastID)
	}
}

func TestCheckpointDuringGCKeepsNewQueue(t *testing.T) {
	n := startNode(t, fakedisk.New(1))
	n.fill(2, 10, 900)
	n.consume(2)
	ok(t, n.store.Checkpoint())
	var want []uint64
	n.disk.SetHook(func(op fakedisk.Op) error {
		if op.Kind == fakedisk.Rename { // GC has begun, and queue 1 is in no checkpoint yet
			n.disk.SetHook(nil)
			for id := range uint64(12) {
				ok(t, errors.Join(n.publish(1, id, 80), n.publish(2, id, 900)))
				want = append(want, id)
			}
			n.consume(2)
			ok(t, n.store.Checkpoint())
		}
		return nil
	})
	ok(t, n.store.Collect())
	if n.store.Stats().Compacted == 0 {
		t.Fatal("nothing was compacted")
	}
	requireAll(t, want)(n, "GC", n.consume(1))
}
