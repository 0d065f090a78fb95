package dispatch

// A queue's next messages may be known only to its index on disk. The ledger
// reads no page under the queue's lock: it says that it wants one, and a pump
// goes on once that is in. A caller that works for this queue alone reads it
// itself, others leave it to a waker, and a page that must be rebuilt goes to a
// crew of its own.

// maxPagesInPump is how many pages one caller reads before it leaves the rest to a waker.
const maxPagesInPump = 8

// pump hands out and discards what it can without releasing the lock. It takes
// now, in Unix milliseconds, or zero to read the clock if it must.
func (q *Dispatcher) pump(now int64) {
	q.dispatch(now)
	if q.store.WantsPage() {
		q.wakeAt(1)
	}
}

// pumpReading is pump for a caller that may release the lock to read pages.
func (q *Dispatcher) pumpReading(now int64) {
	for pages := 0; ; pages++ {
		q.dispatch(now)
		switch {
		case !q.store.WantsPage() || q.awaitsPage:
			return
		case pages == maxPagesInPump:
			q.wakeAt(1)
			return
		case !q.store.PageIn(false):
			q.awaitsPage = true
			q.pool.workers.page(q.awaitPage)
			return
		}
	}
}

// awaitPage is a pager's work.
func (q *Dispatcher) awaitPage() {
	q.store.Lock()
	if !q.store.PageIn(true) { // the store has failed
		q.store.Unlock()
		return
	}
	q.awaitsPage = false
	q.pumpReading(0)
	q.unlockAndReap(false)
}
