package dispatch

import (
	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// PurgeWith runs the owner's purge with a note from LeavingUndoably, which an earlier
// leader may have given. A purge that is repeated with the same note counts as one.
func (d *Dispatcher) PurgeWith(note leaving.Note, purge func(leaving.Note) (int64, error)) (queue.UndoablePurge, error) {
	_, err := purge(note)
	d.store.Lock()
	defer d.store.Unlock()
	d.needTrimming()
	whole := queue.UndoablePurge{At: note.At, Until: note.Until}
	for departure := range d.store.Departures {
		if departure.Note == note {
			whole.Messages += departure.Count
		}
	}
	return whole, err
}
