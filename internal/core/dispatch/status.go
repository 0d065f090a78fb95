package dispatch

import (
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// activity is when a queue was last seen to have done something. It is dated by
// those who watch, within seconds, so that the path of a message reads no clock.
type activity struct {
	events int64
	at     int64 // Unix milliseconds
}

// Status implements queue.Queue.
func (d *Dispatcher) Status() queue.Status {
	d.store.Lock()
	defer d.store.Unlock()
	status := d.counts()
	if status.Ready+status.Unacked > 0 {
		status.Oldest, status.Finder = d.knownOldest()
	}
	return status
}

// Counts is Status without the oldest message, and so never has the log read.
func (d *Dispatcher) Counts() queue.Status {
	d.store.Lock()
	defer d.store.Unlock()
	return d.counts()
}

// counts needs the lock.
func (d *Dispatcher) counts() queue.Status {
	if events := d.published + d.delivered + d.acked; events != d.activity.events {
		d.activity = activity{events: events, at: d.pool.ledger.Now()}
	}
	ready := d.store.Ready()
	status := queue.Status{
		Ready:        ready.Count,
		ReadyBytes:   ready.Bytes,
		Unacked:      d.store.Taken(),
		UnackedBytes: d.store.TakenBytes(),
		Held:         d.store.Parked().Count,
		Consumers:    len(d.consumers),
		Published:    d.published,
		Delivered:    d.delivered,
		Redelivered:  d.redelivered,
		Acked:        d.acked,
		Dropped:      d.pool.ledger.Drops().Of(d.store.ID()),
		ActiveAt:     d.activity.at,
		Saturation:   d.saturation,
		Kept:         d.kept(),
	}
	if !d.settings.Load().Delays { // where the evicted are on their way to be delivered
		d.leaveOutEvicted(&status)
	}
	return status
}

// leaveOutEvicted corrects the counts of the unacknowledged, which begin as those of all that are taken.
func (d *Dispatcher) leaveOutEvicted(status *queue.Status) {
	status.Unacked = max(status.Unacked-int64(d.evictedCount()), 0)
	if status.Unacked == 0 {
		status.UnackedBytes = 0
		return
	}
	status.UnackedBytes -= d.bytesOf(d.evicted)
	if d.retry != nil {
		status.UnackedBytes -= d.bytesOf(d.retry.waiting)
	}
}

func (d *Dispatcher) bytesOf(evicted []eviction) (bytes int64) {
	var item ledger.Item
	for _, e := range evicted {
		if d.store.Lookup(e.key, &item) {
			bytes += int64(item.BodySize)
		}
	}
	return bytes
}

// noteSaturation follows a dispatch, which leaves a message ready only if no
// consumer can take it. It reads the clock only when that begins or ends.
func (d *Dispatcher) noteSaturation() {
	saturated := len(d.consumers) > 0 && d.store.Ready().Count > d.store.Parked().Count
	if saturated != d.saturation.Saturated {
		d.saturation = d.saturation.Flipped(d.pool.ledger.Now())
	}
}
