package ledger

// Contents is what the ledger has of one queue.
type Contents struct {
	ID uint64
	// Messages counts the ready ones, and those of Raft entries that are not applied yet.
	Messages int64
	// Expiring says that some message may have an expiry time, and Replicated that the queue has Raft state.
	Expiring, Replicated bool
}

// Contents describes all queues, by id.
func (l *Ledger) Contents() []Contents {
	queues := l.Queues()
	all := make([]Contents, len(queues))
	for i, q := range queues {
		all[i] = q.contents()
	}
	return all
}

// contents takes the Writer too, since a member's Raft groups may be running.
func (q *Queue) contents() Contents {
	w := q.ledger.store.Lock()
	defer w.Unlock()
	q.Lock()
	defer q.Unlock()
	contents := Contents{ID: q.id, Messages: q.Ready().Count, Expiring: q.Soonest() != 0}
	_, contents.Replicated = q.ReplicaStatus()
	for range q.Unapplied {
		contents.Messages++
	}
	return contents
}

// DropUnclaimed drops the queues that were deleted before the last stop. The
// caller has made sure that the definitions are the ones that deleted them.
func (l *Ledger) DropUnclaimed() {
	for _, q := range l.Queues() {
		q.Lock()
		claimed := q.claimed
		q.Unlock()
		if claimed {
			continue
		}
		messages := q.contents().Messages
		l.Drop(q)
		if messages > 0 {
			l.log.Info("dropped the messages of a queue that was deleted", "id", q.id, "messages", messages)
		}
	}
}
