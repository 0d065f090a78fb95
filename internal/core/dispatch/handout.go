package dispatch

import (
	"errors"

	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

// Handout is a consumer whose Read can be taken in two steps. A caller that must
// note who has each delivery can then do so for a batch, under its own lock, and
// still have the messages go from the log to the client with no copy between.
type Handout interface {
	// HandOut appends about budget bytes of messages to items, and reports whether
	// more wait. They count as delivered, and must be settled even if the consumer is NoAck.
	HandOut(items []ledger.Item, budget int) (_ []ledger.Item, more bool)
	// Visit reads messages that were handed out.
	Visit(items []ledger.Item, visit func(*queue.Delivery)) (Visited, error)
	// GiveBack returns messages that Visit did not get to, with all that was set aside
	// behind them, in one step. Deliveries then wait for mended, unless that is nil.
	GiveBack(items []ledger.Item, mended <-chan struct{})
}

// Visited is how far Visit got.
type Visited struct {
	// Count is of the first items. They were visited, but for the Lost, which cannot be read and are to be settled.
	Count int
	Lost  []ledger.Key
	// Mended is set if the next item is damaged, and closed once it can be read.
	Mended <-chan struct{}
}

func (c *consumer) HandOut(items []ledger.Item, budget int) ([]ledger.Item, bool) {
	scratch := readings.Get().(*reading)
	defer readings.Put(scratch)
	collected, more := c.collect(budget, scratch)
	return append(items, collected...), more
}

func (c *consumer) Visit(items []ledger.Item, visit func(*queue.Delivery)) (v Visited, err error) {
	scratch := readings.Get().(*reading)
	defer readings.Put(scratch)
	delivery := &scratch.delivery
	err = c.queue.pool.ledger.Store().View(func(r *msgstore.Reader) error {
		r.Prefetch(len(items), func(i int) msgstore.Location {
			return msgstore.Location{Addr: msgstore.Address(items[i].Addr), Size: items[i].Size}
		})
		for ; v.Count < len(items); v.Count++ {
			item := &items[v.Count]
			err := c.queue.store.Read(r, item, queue.Envelope(&delivery.Content))
			if errors.Is(err, ledger.ErrLost) {
				v.Lost = append(v.Lost, item.Key())
				continue
			}
			if err != nil {
				return err
			}
			delivery.ID = item.Key()
			delivery.Redelivered = item.Redelivered
			delivery.Returns = item.Returns
			visit(delivery)
		}
		return nil
	})
	delivery.Content = queue.Content{}
	if mending := asMending(err); mending != nil {
		v.Mended = mending.Done
		return v, nil
	}
	return v, err
}

func (c *consumer) GiveBack(items []ledger.Item, mended <-chan struct{}) { c.halt(mended, items) }
