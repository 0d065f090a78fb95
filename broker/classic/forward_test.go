package classic

import (
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/core/forward"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// forwardingHost charges for each letter. Those with no body are for a queue that stays full.
type forwardingHost struct {
	queue.Host
	pool *budget.Pool
	sent atomic.Int64
}

type lasting struct{}

func (lasting) Cleared() bool { return false }

func (h *forwardingHost) Transfers() *budget.Pool { return h.pool }

func (h *forwardingHost) Forward(r *forward.Round) error {
	if r.Cost += int64(len(r.Letters)); !r.Charge.Cover(r.Cost) {
		return forward.ErrUnpaid
	}
	r.Waits = make([]uint64, len(r.Letters))
	gone := queue.Settlement{Queue: r.Source, Outcome: queue.Ack}
	for i, l := range r.Letters {
		if len(l.Body) == 0 {
			r.Waits[i], r.Obstacles = 1, map[uint64]forward.Obstacle{1: lasting{}}
			continue
		}
		h.sent.Add(1)
		if i < len(r.IDs) {
			gone.IDs = append(gone.IDs, r.IDs[i])
		}
	}
	if len(gone.IDs) > 0 {
		apply(r.Source, queue.Batch{Mode: queue.Transfer, Settlements: []queue.Settlement{gone}})
	}
	return nil
}

// moreThanMayDie is more than a dispatcher takes out of its queue to be dead-lettered.
const moreThanMayDie = 4096 + 100

// A replicated message gets its due time when it is proposed, and may be applied much later.
func TestAMessageThatArrivesOverdueIsFoundBehindThoseThatWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		typ, host := start(t), new(forwardingHost)
		q, settings := open(t, typ, 1, host), deadLettering
		settings.Delays = true
		q.Configure(settings)
		typ.Start()
		apply(q, queue.Batch{Messages: slices.Repeat([]queue.Message{{Queues: []queue.Queue{q}}}, moreThanMayDie)})
		time.Sleep(5 * time.Second)

		overdue := numbered(q, 0, queue.Unlimited)
		overdue.Delay = -3000
		apply(q, queue.Batch{Messages: []queue.Message{overdue}})
		time.Sleep(5 * time.Second)
		if sent := host.sent.Load(); sent != 1 {
			t.Errorf("%d were sent, want 1", sent)
		}
	})
}

func TestRefusedMessagesAreDeadLetteredWhileOthersHoldTheMemory(t *testing.T) {
	const count, pool = 100, 1 << 20
	typ, host := start(t), &forwardingHost{pool: budget.NewPool("transfers", pool)}
	q, settings := open(t, typ, 1, host), deadLettering
	settings.Overflow, settings.MaxLength = queue.RejectPublishDLX, 0
	q.Configure(settings)
	typ.Start()
	host.pool.TryAcquire(pool)
	m := numbered(q, 0, queue.Unlimited)
	m.Body = make([]byte, 64<<10)
	apply(q, queue.Batch{Messages: slices.Repeat([]queue.Message{m}, count)})
	if sent, dropped := host.sent.Load(), q.Status().Dropped.ByName(); sent != count || len(dropped) > 0 {
		t.Errorf("%d of %d were sent, and these dropped: %v", sent, count, dropped)
	}
}

// sourceWatcher notes what a queue holds at the moment when another's dead letters are written.
type sourceWatcher struct {
	queue.Host
	source queue.Queue
	held   int64
}

func (h *sourceWatcher) DeadLetter([]queue.Letter, queue.Settlement) error {
	h.held = h.source.Status().Unacked
	return nil
}

func TestATransferThatIsRefusedLeavesItsQueueOnlyAfterItsDeadLetter(t *testing.T) {
	typ, host := start(t), new(sourceWatcher)
	source, target, settings := open(t, typ, 1, host), open(t, typ, 2, host), deadLettering
	settings.Overflow, settings.MaxLength = queue.RejectPublishDLX, 0
	target.Configure(settings)
	host.source = source
	typ.Start()
	apply(source, queue.Batch{Messages: []queue.Message{numbered(source, 0, queue.Unlimited)}})
	departure := queue.Settlement{Queue: source, Outcome: queue.Ack}
	if found, err := source.Get(false, func(d *queue.Delivery, _ int64) { departure.IDs = []uint64{d.ID} }); !found {
		t.Fatal(err)
	}
	apply(source, queue.Batch{Mode: queue.Transfer, Messages: []queue.Message{numbered(target, 0, queue.Unlimited)}, Settlements: []queue.Settlement{departure}})
	if after := source.Status().Unacked; host.held != 1 || after != 0 {
		t.Errorf("the source held %d as the dead letter was written, and %d after that", host.held, after)
	}
}

// narrowHost has a target with little room, and counts the letters that it is shown.
type narrowHost struct {
	queue.Host
	room, shown, sent atomic.Int64
}

func (h *narrowHost) Transfers() *budget.Pool { return nil }
func (h *narrowHost) Cleared() bool           { return h.room.Load() > 0 }

func (h *narrowHost) Forward(r *forward.Round) error {
	h.shown.Add(int64(len(r.Letters)))
	fit := min(int(h.room.Load()), len(r.Letters))
	h.room.Add(-int64(fit))
	h.sent.Add(int64(fit))
	r.Waits = make([]uint64, len(r.Letters))
	for i := fit; i < len(r.Letters); i++ {
		r.Waits[i], r.Obstacles = 1, map[uint64]forward.Obstacle{1: h}
	}
	apply(r.Source, queue.Batch{Mode: queue.Transfer, Settlements: []queue.Settlement{{Queue: r.Source, Outcome: queue.Ack, IDs: r.IDs[:fit]}}})
	return nil
}

func TestRoomForOneLetterDoesNotHaveAllThatWaitReadAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count, places = 4000, 100
		typ, host := start(t), new(narrowHost)
		q := open(t, typ, 1, host)
		typ.Start()
		apply(q, queue.Batch{Messages: slices.Repeat([]queue.Message{numbered(q, 0, 1)}, count)})
		for range places {
			time.Sleep(time.Second)
			host.room.Add(1)
		}
		time.Sleep(time.Second)
		if sent, shown := host.sent.Load(), host.shown.Load(); sent != places || shown > 3*count {
			t.Errorf("%d letters were read to send %d", shown, sent)
		}
		host.room.Add(count)
		time.Sleep(time.Second)
		if sent := host.sent.Load(); sent != count {
			t.Errorf("%d of %d were sent once there was room", sent, count)
		}
	})
}
