package dispatch

// A queue's next messages may be known only to its index on disk. The ledger
// reads no page under the queue's lock: it says that it wants one, and the dispatch
// goes on once that is in. A caller that works for this queue alone reads it
// itself, others leave it to a waker, and a page that must be rebuilt goes to a pager.

// maxPagesPerCall is how many pages one caller reads before it leaves the rest to a waker.
const maxPagesPerCall = 8

// dispatch hands out and evicts what it can without releasing the lock. It takes
// now, in Unix milliseconds, or zero to read the clock if it must.
func (d *Dispatcher) dispatch(now int64) {
	d.dispatchInMemory(now)
	if d.store.WantsPage() {
		d.wakeAt(atOnce)
	}
}

// dispatchReading is dispatch for a caller that may release the lock to read pages.
func (d *Dispatcher) dispatchReading(now int64) {
	for pages := 0; ; pages++ {
		d.dispatchInMemory(now)
		switch {
		case !d.store.WantsPage() || d.awaitsPage:
			return
		case pages == maxPagesPerCall:
			d.wakeAt(atOnce)
			return
		case !d.store.PageIn(false):
			d.awaitsPage = true
			d.pool.workers.runPager(d.awaitPage)
			return
		}
	}
}

// awaitPage is a pager's work.
func (d *Dispatcher) awaitPage() {
	d.store.Lock()
	if !d.store.PageIn(true) { // the store has failed
		d.store.Unlock()
		return
	}
	d.awaitsPage = false
	d.dispatchReading(0)
	d.unlockAndStartRound(false)
}
