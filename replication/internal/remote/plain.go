package remote

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/base/watch"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

// Plain returns the Backend of a queue that lives on this node alone.
func Plain(q queue.Queue) Backend {
	// A session that waited for dead letters could be the one that must take them.
	if shared, ok := q.(queue.Shared); ok {
		shared.Share()
	}
	return plain{Queue: q, declined: new(Declined)}
}

type plain struct {
	queue.Queue
	declined *Declined
}

// store declines messages that find the disk full. A session that waited for
// room would hold up its node's acknowledgements, for all queues here.
func (p plain) store(request raftlog.Request, batch *queue.Batch, done func([]int, error)) {
	if len(batch.Messages) == 0 || batch.Mode == queue.Transfer { // a transfer never waits
		p.Type().Apply(batch, done)
		return
	}
	if p.declined.Precedes(request) {
		done(nil, ErrNoRoom)
		return
	}
	batch.Impatient = true
	p.Type().Apply(batch, func(refused []int, err error) {
		if disk.IsFull(err) {
			p.declined.Note(request)
			err = ErrNoRoom
		}
		done(refused, err)
	})
}

func (p plain) Apply(request raftlog.Request, batch *queue.Batch, done func([]int, error)) {
	targets := []queue.Queue{p.Queue}
	for i := range batch.Messages {
		batch.Messages[i].Queues = targets
	}
	for i := range batch.Settlements {
		batch.Settlements[i].Queue = p.Queue
	}
	// The session has given up the deliveries, so their settlement must not fail with the messages.
	settlements := queue.Batch{Settlements: batch.Settlements}
	switch {
	case len(batch.Messages) == 0 || len(batch.Settlements) == 0:
		p.store(request, batch, done)
	case batch.Mode != queue.Transaction:
		batch.Settlements = nil
		p.Type().Apply(&settlements, func([]int, error) {}) // it fails only with the store
		p.store(request, batch, done)
	default:
		var aborted atomic.Bool
		p.store(request, batch, func(refused []int, err error) {
			// All three are known before store returns.
			aborted.Store(len(refused) > 0 || errors.Is(err, queue.ErrCancelled) || errors.Is(err, ErrNoRoom))
			done(refused, err)
		})
		if aborted.Load() {
			queue.RequeueAll(settlements.Settlements)
			p.Type().Apply(&settlements, func([]int, error) {})
		}
	}
}

// Watch implements watch.Source.
func (p plain) Watch(changed func()) {
	if source, ok := p.Queue.(watch.Source); ok {
		source.Watch(changed)
	}
}

// Recall is an ordinary requeue, since the queue has no delivery limit.
func (p plain) Recall(settlements []queue.Settlement) {
	p.Apply(raftlog.Request{}, &queue.Batch{Settlements: settlements}, func([]int, error) {}) // requeueing cannot fail
}

// Its deliveries end with their connection, so there is nothing to claim or wait for.
func (plain) Claim(queue.Consumer, []uint64) []uint64 { return nil }
func (plain) Tenure() (Tenure, bool)                  { return Tenure{}, false }
func (plain) BeginTenure(Tenure)                      {}
func (plain) Open()                                   {}
func (plain) Placement() queue.Placement              { return queue.Placement{} }

func (plain) Hurry()            {}
func (plain) Members() []uint64 { return nil }

func (p plain) Purge(<-chan struct{}) (int64, error)               { return p.Queue.Purge() }
func (plain) Rearrange(queue.Rearrangement, <-chan struct{}) error { return errNotReplicated }

func (plain) Turn(uint64, <-chan struct{}) (queue.Turn, error) { return queue.Turn{}, errNotReplicated }

var errNotReplicated = errors.New("it is not a quorum queue")

// undoer is a queue that takes the two steps of a purge which can be undone.
type undoer interface {
	LeavingUndoably(keepFor time.Duration) (leaving.Note, error)
	PurgeNoted(leaving.Note) (queue.UndoablePurge, error)
}

func (p plain) LeavingUndoably(keepFor time.Duration) (leaving.Note, error) {
	if q, undoes := p.Queue.(undoer); undoes {
		return q.LeavingUndoably(keepFor)
	}
	return leaving.Note{}, queue.ErrNoPast
}

func (p plain) PurgeNoted(note leaving.Note, _ <-chan struct{}) (queue.UndoablePurge, error) {
	if q, undoes := p.Queue.(undoer); undoes {
		return q.PurgeNoted(note)
	}
	return queue.UndoablePurge{}, queue.ErrNoPast
}

func (p plain) GiveWay(share float64) {
	if keeper, keeps := p.Queue.(queue.Keeper); keeps {
		keeper.GiveWay(share)
	}
}
