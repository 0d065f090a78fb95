package ledger

// These do for a test what a queue type does for its consumers. They need the queue's lock.

func (q *Queue) pagedHead() (priority uint8, expires int64, ok bool) {
	for {
		priority, expires, ok = q.Head()
		if ok || !q.WantsPage() || !q.PageIn(true) {
			return priority, expires, ok
		}
	}
}

func (q *Queue) pagedTakeDue(now int64, limit int) (keys []Key) {
	for {
		keys = append(keys, q.TakeDue(now, limit-len(keys))...)
		if !q.WantsPage() || !q.PageIn(true) {
			return keys
		}
	}
}

func (q *Queue) pagedTakeAt(key Key) bool {
	for {
		taken, done := q.TakeAt(key)
		if done || !q.PageIn(true) {
			return taken
		}
	}
}

// EachLocked is Each for a caller that holds no lock.
func (q *Queue) EachLocked(visit func(item *Item, taken bool) bool) error {
	q.Lock()
	defer q.Unlock()
	return q.Each(FirstKey, visit)
}

func (q *Queue) lockedHead() (priority uint8, ok bool) {
	q.Lock()
	defer q.Unlock()
	priority, _, ok = q.pagedHead()
	return priority, ok
}
