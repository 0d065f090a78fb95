package ledger

import (
	"errors"
	"slices"

	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// The methods here are for those who only watch a queue. They are called without its
// lock, keep no index page, and leave damage to be dealt with by whoever needs the message.

// OldestOfEachPriority returns the first message, ready or taken, of each priority
// that has any. It returns none if an index cannot be read.
func (q *Queue) OldestOfEachPriority() (items []Item) {
	q.Lock()
	defer q.Unlock()
	for _, l := range slices.Clone(q.lanes) { // another may be added while a page is read
		item, found, err := q.oldestOf(l)
		if err != nil {
			return nil
		}
		if found {
			items = append(items, Item{Item: item, Priority: l.owner.Priority()})
		}
	}
	return items
}

// oldestOf needs the lock, and releases it to read a page.
func (q *Queue) oldestOf(l *lane) (item qindex.Item, found bool, err error) {
	var probe qindex.Probe
	for !q.dropped && slices.Contains(q.lanes, l) {
		l.DeferReads(true)
		item, found, err = l.Oldest(&probe)
		l.DeferReads(false)
		read, missing := errors.AsType[*qindex.NotLoadedError](err)
		if !missing {
			return item, found, err
		}
		q.Unlock()
		err = read.Load(false)
		q.Lock()
		if err != nil {
			return item, false, err
		}
		read.Install()
	}
	return item, false, nil
}

// Glance shows a message to visit, and returns when it arrived in Unix milliseconds, or
// zero if that is not known. It does not call visit if the message is damaged or gone.
func (q *Queue) Glance(item *Item, visit func(*envelope.Envelope)) (arrived int64) {
	_ = q.ledger.store.Glance(func(r *msgstore.Reader) error { // whatever went wrong, the arrival is unknown
		var m envelope.Envelope
		payload, _, err := q.ledger.readMessage(r, &item.Entry)
		if err != nil || !m.Decode(payload) {
			return err
		}
		visit(&m)
		origin := m.Origin
		if at, linked := records.OriginOf(msgstore.Address(item.Addr), payload); linked {
			record, err := r.Read(at)
			if err != nil || record.Kind != records.KindOrigin {
				return err
			}
			origin = record.Payload
		}
		arrived = max(envelope.DecodeOrigin(origin).Arrived.UnixMilli(), 0)
		return nil
	})
	return arrived
}
