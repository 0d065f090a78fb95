//go:build soak

package classic

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// turmoil has many goroutines work on a few queues whose indexes are nearly all
// on disk, so that each meets pages that another is reading, rebuilding or freeing.
type turmoil struct {
	t      *testing.T
	typ    *Type
	queues [8]atomic.Pointer[auditedQueue]
	lastID atomic.Uint64
	// blocked makes dead-lettering fail.
	blocked atomic.Bool
}

// auditedQueue is its own host, and knows which messages have yet to leave it.
type auditedQueue struct {
	queue.Queue
	*turmoil
	mu   sync.Mutex
	owed map[uint64]bool
}

// isEmptied says which queues are purged and deleted, and so owe nothing.
func isEmptied(place int) bool { return place%4 == 0 }

func (*auditedQueue) Use(int) {}

func (q *auditedQueue) DeadLetter(letters []queue.Letter, settle queue.Settlement) error {
	if q.blocked.Load() {
		return errors.New("the disk is full")
	}
	for _, l := range letters {
		q.left(l.Body)
	}
	apply(settle.Queue, queue.Batch{Mode: queue.Transfer, Settlements: []queue.Settlement{settle}})
	return nil
}

func (q *auditedQueue) left(body []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	id := binary.BigEndian.Uint64(body)
	if !q.owed[id] {
		q.t.Errorf("message %d left twice, or a queue that it was not in", id)
	}
	delete(q.owed, id)
}

func (q *auditedQueue) countOwed() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.owed)
}

func (w *turmoil) check(err error) {
	if err != nil && !errors.Is(err, queue.ErrDeleted) {
		w.t.Error(err)
	}
}

func (w *turmoil) open(place int) *auditedQueue {
	q, settings := &auditedQueue{turmoil: w, owed: map[uint64]bool{}}, deadLettering
	if place%5 == 1 {
		settings.MaxLength = 1500
	}
	var err error
	q.Queue, err = w.typ.Open(meta.Queue{ID: w.lastID.Add(1), Durable: true}, settings, q)
	w.check(err)
	if place%2 == 1 {
		q.Queue.(queue.Shared).Share()
	}
	return q
}

func (w *turmoil) any() *auditedQueue { return w.queues[rand.IntN(len(w.queues))].Load() }

func (w *turmoil) publish() {
	q, expiring := w.any(), rand.IntN(3)
	messages := make([]queue.Message, 1+rand.IntN(300))
	q.mu.Lock()
	for i := range messages {
		m, id := &messages[i], w.lastID.Add(1)
		q.owed[id] = true
		m.Body, m.Queues = binary.BigEndian.AppendUint64(nil, id), []queue.Queue{q.Queue}
		m.TTL, m.Priority, m.Persistent = queue.Unlimited, uint8(rand.IntN(3)/2), rand.IntN(8) > 0
		if rand.IntN(2) < expiring {
			m.TTL = rand.Int64N(1500)
		}
	}
	q.mu.Unlock()
	w.typ.Apply(&queue.Batch{Messages: messages}, func(_ []int, err error) { w.check(err) })
}

type wakeups chan struct{}

func (wakeups) Cancelled() {}

func (s wakeups) Wake() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// consume settles up to count deliveries in any way, and stops when none comes for a moment.
func (q *auditedQueue) consume(count int) {
	sink := make(wakeups, 1)
	c, err := q.Consume(queue.ConsumerOptions{Sink: sink, Prefetch: 200, Window: new(queue.Window)})
	if err != nil {
		q.check(err)
		return
	}
	defer c.Cancel()
	for more := false; count > 0; {
		if !more {
			select {
			case <-sink:
			case <-time.After(20 * time.Millisecond):
				return
			}
		}
		s := queue.Settlement{Queue: q.Queue, Consumer: c, Outcome: []queue.Outcome{queue.Ack, queue.Ack, queue.Requeue, queue.Reject}[rand.IntN(4)]}
		more, err = c.Read(1<<20, func(d *queue.Delivery) {
			s.IDs = append(s.IDs, d.ID)
			if s.Outcome == queue.Ack {
				q.left(d.Body)
			}
		})
		q.check(err)
		count -= len(s.IDs)
		apply(q.Queue, queue.Batch{Settlements: []queue.Settlement{s}})
	}
}

func (w *turmoil) get() {
	q := w.any()
	_, err := q.Get(true, func(d *queue.Delivery, _ int64) { q.left(d.Body) })
	w.check(err)
}

// move takes a page from deep in a queue, and removes it or puts it back.
func (w *turmoil) move() {
	q := w.any()
	page, err := q.Search(queue.Search{Skip: rand.Int64N(3000), Limit: 30, BodyLimit: queue.Unlimited, Take: true})
	w.check(err)
	s := queue.Settlement{Queue: q.Queue, Outcome: []queue.Outcome{queue.Ack, queue.Requeue}[rand.IntN(2)]}
	for _, m := range page.Messages {
		s.IDs = append(s.IDs, m.ID)
		if s.Outcome == queue.Ack {
			q.left(m.Body)
		}
	}
	apply(q.Queue, queue.Batch{Settlements: []queue.Settlement{s}})
}

func (w *turmoil) empty() {
	place := rand.IntN(len(w.queues))
	switch {
	case !isEmptied(place):
	case rand.IntN(2) == 0:
		_, err := w.queues[place].Load().Purge()
		w.check(err)
	default:
		w.queues[place].Swap(w.open(place)).Delete()
	}
}

// damageIndex passes over a file that has been removed meanwhile.
func damageIndex(dir string) {
	names, _ := filepath.Glob(filepath.Join(dir, "index", "*"))
	if len(names) == 0 {
		return
	}
	f, err := os.OpenFile(names[rand.IntN(len(names))], os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && rand.IntN(5) == 0 {
		_ = f.Truncate(rand.Int64N(info.Size() + 1))
	} else if err == nil {
		_, _ = f.WriteAt([]byte("xx"), rand.Int64N(info.Size()+1))
	}
}

func TestSoakQueuesInTurmoilLoseNothing(t *testing.T) {
	for _, damaged := range []bool{false, true} {
		t.Run(fmt.Sprint("damaged=", damaged), func(t *testing.T) { runTurmoil(t, damaged, 10*time.Second) })
	}
}

func runTurmoil(t *testing.T, damaged bool, duration time.Duration) {
	dir := t.TempDir()
	l, err := ledger.Open(dir, ledger.Options{
		IndexLimits: qindex.Limits{OwnFiles: 2, Inline: 50, SharedFileSize: 64 << 10},
		Store:       msgstore.Options{SegmentSize: 256 << 10, ColdAfter: time.Nanosecond, Compression: msgstore.S2},
	})
	if err != nil {
		t.Fatal(err)
	}
	w := &turmoil{t: t, typ: New(l, slog.New(slog.DiscardHandler))}
	defer func() { w.check(l.Close()) }()
	defer w.typ.Close()
	for place := range w.queues {
		w.queues[place].Store(w.open(place))
	}
	w.typ.Start()

	var working sync.WaitGroup
	end := time.Now().Add(duration)
	every := func(milliseconds int, work func()) {
		working.Go(func() {
			for ; time.Now().Before(end); time.Sleep(time.Duration(milliseconds) * time.Millisecond) {
				work()
			}
		})
	}
	every(3, w.publish)
	every(3, w.get)
	for range 2 {
		every(30, func() { w.any().consume(rand.IntN(1000)) })
		every(10, w.move)
	}
	every(50, w.empty)
	every(5, func() { w.check(l.Store().Checkpoint()) })
	every(700, func() { w.blocked.Store(!w.blocked.Load()) })
	if damaged {
		every(15, func() { damageIndex(dir) })
	}
	working.Wait()
	w.blocked.Store(false)

	patience := time.Now().Add(time.Minute)
	for place := range w.queues {
		for q := w.queues[place].Load(); !isEmptied(place) && q.countOwed() > 0; q.consume(10_000) {
			if time.Now().After(patience) {
				t.Fatalf("%d messages never left a queue that has %+v", q.countOwed(), q.Status())
			}
		}
	}
	if stats := l.Stats(); stats.LostMessages > 0 || stats.RebuiltIndexes > 0 != damaged {
		t.Errorf("%+v", stats)
	}
}
