package classic

import (
	"fmt"
	"log/slog"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

type idleHost struct{}

func (idleHost) DeadLetter([]queue.Letter, queue.Settlement) error { return nil }
func (idleHost) Use(int)                                           {}

// BenchmarkParallelPublish has many goroutines store batches of 200 in the one log,
// without syncs. Run it with -cpu to see how the publish path scales.
func BenchmarkParallelPublish(b *testing.B) {
	for _, size := range []int{16, 1024} {
		for _, queues := range []int{1, 64} {
			b.Run(fmt.Sprintf("%dB/%d-queues", size, queues), func(b *testing.B) { publishInParallel(b, size, queues) })
		}
	}
}

func publishInParallel(b *testing.B, size, count int) {
	const goroutines, perBatch, kept = 64, 200, 20
	l, err := ledger.Open(b.TempDir(), ledger.Options{Store: msgstore.Options{NoSync: true}})
	if err != nil {
		b.Fatal(err)
	}
	defer l.Close()
	typ := New(l, slog.New(slog.DiscardHandler))
	defer typ.Close()
	queues := make([]queue.Queue, count)
	for i := range queues {
		if queues[i], err = typ.Open(meta.Queue{ID: uint64(i + 1), Durable: true}, queue.NoLimits(), idleHost{}); err != nil {
			b.Fatal(err)
		}
	}
	typ.Start()

	var next atomic.Int64
	b.SetBytes(int64(size * perBatch))
	b.SetParallelism(max(goroutines/runtime.GOMAXPROCS(0), 1))
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		q := queues[int(next.Add(1))%count]
		content := queue.Content{RoutingKey: []byte("key"), Properties: []byte{0, 0}, Body: make([]byte, size)}
		batch := queue.Batch{Messages: make([]queue.Message, perBatch)}
		for i := range batch.Messages {
			batch.Messages[i] = queue.Message{Content: content, Queues: []queue.Queue{q}, TTL: queue.Unlimited, Persistent: true}
		}
		done := func(_ []int, err error) {
			if err != nil {
				b.Error(err)
			}
		}
		for n := 1; pb.Next(); n++ {
			typ.Apply(&batch, done)
			if n%kept == 0 { // so that the disk does not fill
				_, err := q.Purge()
				done(nil, err)
			}
		}
	})
}
