package inspect

import (
	"errors"
	"fmt"
	"slices"

	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

// queued is a message in a queue, with its record.
type queued struct {
	*ledger.Item
	// unapplied says that its Raft entry has yet to be applied, and mended that its record is a copy.
	unapplied, mended bool
	at                msgstore.Location
	// record is nil if damage says why it cannot be read.
	record *msgstore.Record
	damage string
}

// queueWalk visits the messages of one queue, in the order of delivery. It misses none that
// was there at its start and stays, visits none twice, and leaves out those that come later.
type queueWalk struct {
	*view
	id uint64
	// reads says that the records are wanted.
	reads bool
	// visit may return errMoved, to be given the message again from a later ledger.
	visit func(*queued) error

	// next is the first message that has yet to be visited.
	next ledger.Key
	ends []ledger.Key
	// wasApplied says that the queue had a replica with applied entries at the start.
	wasApplied bool
	// reading is the message whose record is being read. unreadable is one that the disk has refused.
	reading, unreadable *ledger.Item
}

// eachQueued visits a queue's messages with their records.
func (v *view) eachQueued(id uint64, visit func(*queued) error) error {
	return (&queueWalk{view: v, id: id, visit: visit, reads: true}).run()
}

// eachHolding visits the entries of a queue that hold a record, purged and unapplied ones included, and reads no record.
func (v *view) eachHolding(id uint64, visit func(*ledger.Item)) error {
	w := queueWalk{view: v, id: id, visit: func(m *queued) error {
		if !m.unapplied { // eachPurged has those
			visit(m.Item)
		}
		return nil
	}}
	if err := w.run(); err != nil {
		return err
	}
	return v.skipMoved(v.eachPurged(id, func(item *ledger.Item) error {
		visit(item)
		return nil
	}))
}

// eachPurged visits the entries that hold a record without being in the queue.
func (v *view) eachPurged(id uint64, visit func(*ledger.Item) error) (failed error) {
	q := v.Queue(id, true)
	q.Lock()
	defer q.Unlock()
	err := q.EachPurged(func(item *ledger.Item) {
		if failed == nil {
			failed = visit(item)
		}
	})
	return errors.Join(err, failed)
}

// eachPurgedRecord is eachPurged with the records.
func (v *view) eachPurgedRecord(id uint64, visit func(*queued) error) error {
	w := queueWalk{view: v, id: id, visit: visit, reads: true}
	err := v.Store().View(func(r *msgstore.Reader) error {
		return v.eachPurged(id, func(item *ledger.Item) error { return w.offer(r, &queued{Item: item}) })
	})
	if w.reading != nil && v.checkFile(w.locate(w.reading).Addr) != nil {
		err = errMoved
	}
	return v.skipMoved(err)
}

// skipMoved leaves out the rest of a walk over purged entries once they have moved: a broker is then sweeping them away.
func (v *view) skipMoved(err error) error {
	if errors.Is(err, errMoved) {
		return v.open()
	}
	return err
}

func (w *queueWalk) run() error {
	v := w.view
	w.next = ledger.FirstKey
	for {
		w.reading = nil
		err := v.Store().View(w.walk)
		if item := w.reading; item != nil { // a page could not be supplied
			w.next = item.Key()
			if err = v.checkFile(w.locate(item).Addr); err == nil {
				w.unreadable = new(*item)
				continue
			}
		}
		if errors.Is(err, errEnough) {
			return nil
		}
		if !errors.Is(err, errMoved) {
			return err
		}
		if err := v.open(); err != nil {
			return err
		}
	}
}

func (w *queueWalk) walk(r *msgstore.Reader) error {
	q := w.Queue(w.id, true)
	q.Lock()
	defer q.Unlock()
	status, _ := q.ReplicaStatus()
	if w.wasApplied && status.Applied == 0 && w.names.queues[w.id].Name != "" {
		return fmt.Errorf("the replica of %s was emptied meanwhile, to be copied again; try later, or on another node", w.names.queue(w.id))
	}
	if w.ends == nil {
		w.wasApplied = status.Applied > 0
		w.ends = q.Ends()
		for item := range q.Unapplied { // a replica has one lane
			w.ends = []ledger.Key{item.Key() + 1}
		}
	}
	var stopped error
	err := q.EachBefore(w.next, w.ends, func(item *ledger.Item, _ bool) bool {
		stopped = w.offer(r, &queued{Item: item})
		return stopped == nil
	})
	if err := errors.Join(err, stopped); err != nil {
		return err
	}
	for item := range q.Unapplied {
		isDue := w.next == ledger.FirstKey || item.Key() >= w.next
		if isDue && item.Key() < slices.Max(append(w.ends, 0)) {
			if err := w.offer(r, &queued{Item: item, unapplied: true}); err != nil {
				return err
			}
		}
	}
	return nil
}

// locate returns where a message is read from.
func (w *queueWalk) locate(item *ledger.Item) msgstore.Location {
	if at, mended := w.CopyOf(item); mended {
		return at
	}
	return locate(item)
}

func (w *queueWalk) offer(r *msgstore.Reader, m *queued) (err error) {
	m.at = w.locate(m.Item)
	m.mended = m.at != locate(m.Item)
	if w.unreadable != nil && w.unreadable.Key() == m.Key() {
		m.damage = "the disk cannot read it"
	} else if w.reads {
		w.reading = m.Item
		m.record, err = r.Read(m.at)
		w.reading = nil
	}
	if err != nil {
		if moved := w.checkFile(m.at.Addr); moved != nil {
			return moved
		}
		m.damage = err.Error()
		if damage, ok := errors.AsType[*msgstore.DamageError](err); ok {
			m.damage = damage.Reason
		}
	}
	if err := w.visit(m); err != nil {
		return err
	}
	w.next = m.Key() + 1
	return nil
}
