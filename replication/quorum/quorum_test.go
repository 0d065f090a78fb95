package quorum

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/siltmq/siltmq/broker/classic"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/core/queuetest"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/replication/internal/remote"
	"github.com/siltmq/siltmq/replication/multiraft"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// alone starts the classic type too, as the core would.
type alone struct{ *Type }

func (a alone) Start() { a.config.Classic.Start() }

// start also returns what stops the engine alone, after which nothing is committed.
func start(t *testing.T) (_ alone, stall func()) {
	l, err := ledger.Open("/messages", ledger.Options{Store: msgstore.Options{FS: fakedisk.New(1), SegmentSize: 64 << 10}})
	if err != nil {
		t.Fatal(err)
	}
	log, server := slog.New(slog.DiscardHandler), remote.NewServer(nil)
	typ := New(Config{
		Self: 1, Ledger: l,
		Engine: multiraft.New(multiraft.Config{ID: 1, Ledger: l, Logger: log}), Classic: classic.New(l, log), Server: server,
		Gateway: remote.NewGateway(1, server, nil, func(uint64) string { return "n1" }), Logger: log,
		Nodes: func() []Node { return []Node{{ID: 1, Name: "n1"}} }, LastNodeID: func() uint64 { return 1 },
	})
	stall = sync.OnceFunc(typ.config.Engine.Close)
	t.Cleanup(func() {
		typ.config.Gateway.Close()
		stall()
		server.Close()
		typ.Close()
		typ.config.Classic.Close()
		if err := l.Close(); err != nil {
			t.Error(err)
		}
	})
	return alone{typ}, stall
}

func TestContract(t *testing.T) {
	queuetest.Run(t, func(t *testing.T) queue.Type { typ, _ := start(t); return typ },
		queuetest.Priorities, queuetest.AtomicTransactions, queuetest.Nearness)
}

type idleHost struct{}

func (idleHost) DeadLetter([]queue.Letter, queue.Settlement) error { return nil }
func (idleHost) Use(int)                                           {}

// stalled returns a queue with room for one message, whose leader can commit nothing.
func stalled(t *testing.T) (queue.Queue, *leader) {
	typ, stall := start(t)
	typ.Start()
	settings := queue.Settings{MessageTTL: queue.Unlimited, MaxLength: 1, MaxBytes: queue.Unlimited, Overflow: queue.RejectPublish}
	q, err := typ.Open(meta.Queue{ID: 1, Members: []uint64{1}}, settings, idleHost{})
	if err == nil {
		_, err = q.(queue.Remote).CurrentStatus()
	}
	if err != nil {
		t.Fatal(err)
	}
	stall()
	return q, leaderOf(typ)
}

// leaderOf locks, because a leader answers calls before it is noted as the leader.
func leaderOf(typ alone) *leader {
	r := typ.queues[1]
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.leader
}

func TestMessagesOnTheirWayCount(t *testing.T) {
	_, l := stalled(t)
	for seq := range uint64(2) {
		l.Apply(raftlog.Request{Node: 1, Seq: seq + 1, Floor: 1}, &queue.Batch{Messages: []queue.Message{{TTL: queue.Unlimited}}}, func([]int, error) {
			t.Error("a message was confirmed without a commit")
		})
	}
	if count := l.pending().Count; count != 1 {
		t.Errorf("%d messages were admitted to a queue with room for one", count)
	}
	if _, err := l.Seal(false, true); !errors.Is(err, queue.ErrNotEmpty) {
		t.Errorf("sealing it as empty: got %v", err)
	}
}

func TestStopEndsAPurgeThatIsNotCommitted(t *testing.T) {
	purged := make(chan error, 1)
	t.Cleanup(func() { // runs after the stop
		if err := <-purged; !errors.Is(err, queue.ErrUnavailable) {
			t.Errorf("got %v", err)
		}
	})
	q, l := stalled(t)
	go func() {
		_, err := q.Purge()
		purged <- err
	}()
	for proposed := false; !proposed; time.Sleep(time.Millisecond) {
		l.mu.Lock()
		proposed = len(l.waiting) > 0
		l.mu.Unlock()
	}
}

func TestABatchThatNoSegmentHoldsIsRefused(t *testing.T) {
	typ, _ := start(t)
	typ.Start()
	settings := queue.NoLimits()
	q, err := typ.Open(meta.Queue{ID: 1, Members: []uint64{1}}, settings, idleHost{})
	if err == nil {
		_, err = q.(queue.Remote).CurrentStatus()
	}
	if err != nil {
		t.Fatal(err)
	}
	m := queue.Message{TTL: queue.Unlimited, Content: queue.Content{Body: make([]byte, 1<<20)}}
	apply := func(seq uint64, count int) error {
		outcome := make(chan error, 1)
		batch := &queue.Batch{Messages: slices.Repeat([]queue.Message{m}, count)}
		leaderOf(typ).Apply(raftlog.Request{Node: 1, Seq: seq, Floor: seq}, batch, func(_ []int, err error) { outcome <- err })
		select {
		case err := <-outcome:
			return err
		case <-typ.config.Ledger.Store().Failed():
			t.Fatal(typ.config.Ledger.Store().Err())
			return nil
		}
	}
	if err := apply(1, 260); err == nil || !strings.Contains(err.Error(), "260 MiB") {
		t.Errorf("260 MiB at once: got %v", err)
	}
	if err := apply(2, 1); err != nil || q.Status().Ready != 1 {
		t.Errorf("the next batch: got %v, and %d messages in the queue", err, q.Status().Ready)
	}
}
