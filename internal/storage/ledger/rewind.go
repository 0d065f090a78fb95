package ledger

import (
	"slices"

	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// PlanRewind returns what queues kept messages again, with the expiry times that they
// have in items. They must be of one priority, and in order.
func PlanRewind(items []Item) (plan qindex.Plan) {
	for i := range items {
		plan.Add(items[i].Seq, items[i].Expires)
	}
	return plan
}

// Rewind queues kept messages of a queue that has no replica again, at its tail. They are as for
// PlanRewind. It writes one small record, and returns how many were still kept, and a position to await.
//
// admitted is asked with the Writer held. If it returns false, Rewind does nothing and returns ErrStale.
func (l *Ledger) Rewind(q *Queue, items []Item, admitted func() bool) (count int, position msgstore.Address, err error) {
	t := l.Begin()
	defer t.end()
	if !admitted() {
		return 0, 0, ErrStale
	}
	// Only a holder of the Writer changes the past, so this stays true.
	q.Lock()
	items = slices.DeleteFunc(items, func(item Item) bool { return !q.IsKept(item.Key()) })
	q.Unlock()
	if len(items) == 0 {
		return 0, 0, nil
	}
	lane := q.lane(items[0].Priority)
	plan := PlanRewind(items)
	if q.durable {
		payload := records.AppendRewind(nil, lane.owner, lane.next, plan)
		if err := t.writer.Reserve(msgstore.RecordSize(len(payload), 0)); err != nil {
			return 0, 0, err
		}
		t.writer.Append(records.KindRewind, nil, payload)
		if position, err = t.writer.Flush(); err != nil {
			return 0, 0, err
		}
	}

	entries := make([]qindex.Entry, len(items))
	for i := range items {
		entries[i] = items[i].Entry
	}
	q.Lock()
	defer q.Unlock()
	q.touch(lane)
	_, _ = lane.Rewind(lane.next, plan, entries) // given the entries, it reads nothing
	lane.next = lane.Next()
	q.account()
	return len(items), position, nil
}
