package metrics

import (
	"sync"

	"github.com/siltmq/siltmq/internal/core/meta"
)

// deletions are the vhosts and exchanges deleted since the last sample. These have no id,
// so a sample alone cannot tell that another has taken the name, and must not inherit the past.
type deletions struct {
	mu      sync.Mutex
	objects []meta.Object
	// closed is set once no more samples come, since a broker never drops an observer.
	closed bool
}

func (d *deletions) note(changes []meta.Change) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, change := range changes {
		switch change.Object.(type) {
		case meta.VHost, meta.Exchange:
			if change.Deleted && !d.closed {
				d.objects = append(d.objects, change.Object)
			}
		}
	}
}

func (d *deletions) take() []meta.Object {
	d.mu.Lock()
	defer d.mu.Unlock()
	objects := d.objects
	d.objects = nil
	return objects
}

func (d *deletions) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
}
