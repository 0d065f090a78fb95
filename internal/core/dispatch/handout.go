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
	// Visit reads messages that were handed out, and returns how many it has visited.
	// It stops short at one that cannot be read now. lost then says that it never will be.
	Visit(items []ledger.Item, visit func(*queue.Delivery)) (visited int, lost bool, err error)
}

func (c *consumer) HandOut(items []ledger.Item, budget int) ([]ledger.Item, bool) {
	scratch := readings.Get().(*reading)
	defer readings.Put(scratch)
	collected, more := c.collect(budget, scratch)
	return append(items, collected...), more
}

func (c *consumer) Visit(items []ledger.Item, visit func(*queue.Delivery)) (visited int, lost bool, err error) {
	scratch := readings.Get().(*reading)
	defer readings.Put(scratch)
	delivery := &scratch.delivery
	err = c.queue.pool.ledger.Store().View(func(r *msgstore.Reader) error {
		r.Prefetch(len(items), func(i int) msgstore.Location {
			return msgstore.Location{Addr: msgstore.Address(items[i].Addr), Size: items[i].Size}
		})
		for ; visited < len(items); visited++ {
			item := &items[visited]
			if err := c.queue.store.Read(r, item, queue.Envelope(&delivery.Content)); err != nil {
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
		c.halt(mending.Done, nil)
		return visited, false, nil
	}
	if errors.Is(err, ledger.ErrLost) {
		return visited, true, nil
	}
	return visited, false, err
}
