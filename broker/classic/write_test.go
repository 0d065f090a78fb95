package classic

import (
	"testing"

	"github.com/siltmq/siltmq/internal/core/queue"
)

// firstWake notes how many messages its queue had when it was first woken, which follows a write.
type firstWake struct {
	queue *classicQueue
	had   int64
}

func (*firstWake) Cancelled() {}

func (w *firstWake) Wake() {
	if w.had == 0 {
		w.had = w.queue.Store().Ready().Count + w.queue.Store().Taken()
	}
}

func TestWideBatchIsWrittenInPartsUnlessItIsATransaction(t *testing.T) {
	const width, count = 1000, 40
	for mode, want := range map[queue.Mode]int64{queue.Independent: 16, queue.Transaction: count} {
		typ := startWithSegments(t, 16<<20)
		var queues []queue.Queue
		for id := range width {
			queues = append(queues, open(t, typ, id+1, nil))
		}
		typ.Start()
		sink := &firstWake{queue: queues[0].(*classicQueue)}
		if _, err := queues[0].Consume(queue.ConsumerOptions{Sink: sink, NoAck: true}); err != nil {
			t.Fatal(err)
		}
		batch := queue.Batch{Mode: mode}
		for range count {
			batch.Messages = append(batch.Messages, queue.Message{Queues: queues, TTL: queue.Unlimited})
		}
		apply(queues[0], batch)
		if last := queues[width-1].Status(); sink.had != want || last.Ready != count {
			t.Errorf("in mode %d the first write had %d messages, want %d, and all had %d", mode, sink.had, want, last.Ready)
		}
	}
}
