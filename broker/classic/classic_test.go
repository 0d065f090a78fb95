package classic

import (
	"log/slog"
	"sync/atomic"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/core/queuetest"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T) queue.Type { return startWithSegments(t, 64<<10) }

func startWithSegments(t *testing.T, size int64) queue.Type {
	l, err := ledger.Open("/messages", ledger.Options{Store: msgstore.Options{FS: fakedisk.New(1), SegmentSize: size}})
	if err != nil {
		t.Fatal(err)
	}
	typ := New(l, slog.New(slog.DiscardHandler))
	t.Cleanup(func() {
		typ.Close()
		if err := l.Close(); err != nil {
			t.Error(err)
		}
	})
	return typ
}

func TestContract(t *testing.T) { queuetest.Run(t, start) }

type fullHost struct{ calls atomic.Int64 }

func (h *fullHost) DeadLetter([]queue.Letter, queue.Settlement) error {
	h.calls.Add(1)
	return syscall.ENOSPC
}

func TestFailedDeadLetteringIsNotRetriedByEveryPublish(t *testing.T) {
	typ, host := start(t), new(fullHost)
	q, err := typ.Open(meta.Queue{ID: 1}, queue.Settings{MessageTTL: queue.Unlimited, MaxBytes: queue.Unlimited, DeadLetters: true}, host)
	if err != nil {
		t.Fatal(err)
	}
	typ.Start()
	const publishes = 200
	for range publishes {
		typ.Apply(&queue.Batch{Messages: []queue.Message{{Queues: []queue.Queue{q}, TTL: queue.Unlimited}}}, func([]int, error) {})
	}
	if calls := host.calls.Load(); calls == 0 || calls > publishes/10 {
		t.Errorf("%d publishes caused %d attempts", publishes, calls)
	}
}

func (*fullHost) Use(int) {}
