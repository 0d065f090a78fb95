package classic

import (
	"log/slog"
	"testing"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

// BenchmarkBatch publishes, delivers and acknowledges a hundred small messages.
func BenchmarkBatch(b *testing.B) {
	l, err := ledger.Open(b.TempDir(), ledger.Options{Store: msgstore.Options{NoSync: true}})
	if err != nil {
		b.Fatal(err)
	}
	defer l.Close()
	typ := New(l, slog.New(slog.DiscardHandler))
	defer typ.Close()
	q, _ := typ.Open(meta.Queue{ID: 1, Durable: true}, deadLettering, nil)
	typ.Start()
	c, _ := q.Consume(queue.ConsumerOptions{Sink: idleSink{}, Prefetch: 100, Window: new(queue.Window)})
	var publish queue.Batch
	for n := range 100 {
		publish.Messages = append(publish.Messages, numbered(q, n, queue.Unlimited))
	}
	settle := queue.Batch{Settlements: []queue.Settlement{{Queue: q, Consumer: c}}}
	ids, done := &settle.Settlements[0].IDs, func([]int, error) {}
	b.ReportAllocs()
	for b.Loop() {
		typ.Apply(&publish, done)
		*ids = (*ids)[:0]
		if _, err := c.Read(1<<20, func(d *queue.Delivery) { *ids = append(*ids, d.ID) }); err != nil || len(*ids) != 100 {
			b.Fatalf("read %d: %v", len(*ids), err)
		}
		typ.Apply(&settle, done)
	}
}
