package dispatch

import (
	"errors"

	"github.com/siltmq/siltmq/internal/base/leaving"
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
	// GiveBack returns the messages that Visit did not get to, with all that was set
	// aside behind them, in one step. why is what Visit returned.
	GiveBack(items []ledger.Item, why Visited)
}

// Visited is how far Visit got, and why it stopped if that was short.
type Visited struct {
	Count int
	// mended is closed once the next message can be read. lost names it if it never can.
	mended <-chan struct{}
	lost   []ledger.Key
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
				v.lost = []ledger.Key{item.Key()}
				return nil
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
		v.mended = mending.Done
		return v, nil
	}
	return v, err
}

// A lost message is removed by this Dispatcher or not at all. It may be lost only to
// a replica that was dropped, so no later leader may take that for an acknowledgement.
func (c *consumer) GiveBack(items []ledger.Item, why Visited) {
	d := c.queue
	discards := len(why.lost) > 0 && len(items) > 0 && items[0].Key() == why.lost[0]
	if discards {
		d.owner.Discard(why.lost, leaving.Damaged)
		items = items[1:]
	}
	d.store.Lock()
	defer d.UnlockAndDispatch(0)
	if discards {
		c.refund(1)
	}
	if why.mended != nil {
		d.mended = why.mended
	}
	c.giveBack(items)
	c.emptyMailbox()
}
