package ledger

import (
	"errors"

	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/msgstore"
)

// ErrLost reports a taken message that cannot be read. The caller settles it.
var ErrLost = errors.New("the message is damaged or was deleted with its queue")

// Read points m at a taken message, until r is next used. A damaged one is
// never returned. In a replica it gives a *MendingError, and otherwise it is
// reported and counted. Read takes q's lock only on an error.
func (q *Queue) Read(r *msgstore.Reader, item *Item, m *envelope.Envelope) error {
	return q.ReadWithOrigin(r, item, m, nil)
}

// ReadWithOrigin is Read that also sets m's Origin, unless origins is nil.
func (q *Queue) ReadWithOrigin(r *msgstore.Reader, item *Item, m *envelope.Envelope, origins *Origins) error {
	err := q.read(r, item, m, origins)
	if err == nil {
		return nil
	}
	damage, damaged := errors.AsType[*msgstore.DamageError](err)
	if !damaged {
		return err
	}
	if q.holds(item) {
		q.ledger.reportLost(q.id, msgstore.Address(item.Addr), 1, damage.Reason)
	}
	return ErrLost
}

// Look is ReadWithOrigin for a message that may have left meanwhile. It reports
// no loss, and leaves that to the delivery of a damaged one.
func (q *Queue) Look(r *msgstore.Reader, item *Item, m *envelope.Envelope, origins *Origins) (found bool, err error) {
	err = q.read(r, item, m, origins)
	if err != nil && (isDamage(err) || errors.Is(err, ErrLost)) {
		return false, nil
	}
	return err == nil, err
}

func (q *Queue) read(r *msgstore.Reader, item *Item, m *envelope.Envelope, origins *Origins) (err error) {
	var payload []byte
	if q.replica != nil {
		payload, _, err = q.replica.readQueued(r, &item.Item)
	} else {
		payload, _, err = q.ledger.readMessage(r, &item.Entry)
	}
	switch at := msgstore.Address(item.Addr); {
	case err != nil:
		return err
	case !m.Decode(payload):
		return &msgstore.DamageError{Addr: at, Reason: "the record is not a message"}
	case origins == nil:
		m.Origin = nil
	default:
		origins.Fill(q.ledger.store, m, at, payload)
	}
	return nil
}

func isDamage(err error) bool {
	_, is := errors.AsType[*msgstore.DamageError](err)
	return is
}

// holds reports whether a message is still in the queue. It takes the lock.
func (q *Queue) holds(item *Item) bool {
	q.Lock()
	defer q.Unlock()
	return !q.dropped && q.lane(item.Priority).Queued(item.Seq)
}

// reportLost accounts for count messages that a queue has lost to damage at or
// after addr. It may be called under any of the ledger's locks.
func (l *Ledger) reportLost(queue uint64, addr msgstore.Address, count int64, reason string) {
	l.lost.Add(count)
	l.drops.Record(queue, drops.Damaged, count, func() []any {
		return []any{"queue", l.options.Name(queue), "segment", addr.Segment(), "offset", addr.Offset(), "reason", reason}
	})
}
