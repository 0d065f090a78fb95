package dispatch

import "slices"

// A frozen queue is deleted, and kept so that this can be undone. It takes no consumer,
// hands nothing out and evicts nothing. It can still be searched, and its deliveries settled.

func (d *Dispatcher) isFrozen() bool { return d.settings.Load().Frozen }

// returnEvicted puts back what a frozen queue was about to drop or dead-letter. It needs the lock, and no round.
func (d *Dispatcher) returnEvicted() {
	if d.retry != nil {
		d.evicted = slices.Concat(d.retry.waiting, d.evicted)
	}
	for _, e := range d.evicted {
		d.requeue(e.key, false)
	}
	d.evicted = nil
	d.retry = nil
	d.setLagging(false)
	d.tellWatchers()
}
