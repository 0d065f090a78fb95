package dispatch

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

// A mailbox is kept small, because what a stalled consumer has in it waits.
const (
	mailboxMessages = 1024
	mailboxBytes    = 1 << 20
)

// consumer is guarded by its queue's lock.
type consumer struct {
	queue     *Dispatcher
	sink      queue.Sink
	priority  int64
	exclusive bool
	credit    Credit

	// mailbox holds what was set aside for the consumer and not yet read.
	mailbox      []ledger.Item
	mailboxBytes int
	cancelled    bool

	// awaitsResume says that it is out of the rotation because of its Window.
	awaitsResume bool

	// successor is the next consumer of its priority, while it is inRotation.
	inRotation bool
	successor  *consumer
}

// Consume implements queue.Queue.
func (d *Dispatcher) Consume(options queue.ConsumerOptions) (queue.Consumer, error) {
	d.store.Lock()
	defer d.UnlockAndDispatch(0)
	switch {
	case d.store.Dropped() || d.unusedSeals > 0 || d.settings.Load().RefusesConsumers || d.isFrozen():
		return nil, queue.ErrDeleted
	case len(d.consumers) > 0 && (options.Exclusive || d.consumers[0].exclusive):
		return nil, queue.ErrExclusive
	case options.Exclusive && d.settings.Load().SingleActiveConsumer:
		return nil, queue.ErrExclusive
	}
	c := &consumer{queue: d, sink: options.Sink, priority: options.Priority, exclusive: options.Exclusive, credit: NewCredit(&options)}
	d.consumers = append(d.consumers, c)
	d.electActive()
	c.offer()
	return c, nil
}

// electActive goes by order of arrival. If consumers are ranked, priority comes
// first, and takes over once the active consumer has settled what it has.
func (d *Dispatcher) electActive() {
	if len(d.consumers) == 0 || !d.settings.Load().SingleActiveConsumer {
		return
	}
	best := d.consumers[0]
	if d.ranksConsumers {
		best = slices.MaxFunc(d.consumers, func(a, b *consumer) int { return cmp.Compare(a.priority, b.priority) })
	}
	d.yielding = d.ranksConsumers && d.active != nil && best.priority > d.active.priority
	if d.yielding {
		d.rotation.leave(d.active)
	}
	if d.active == nil || d.yielding && d.active.credit.Unsettled() == 0 {
		d.active = best
		d.yielding = false
	}
	d.active.offer()
}

func (c *consumer) isActive() bool { return c.queue.active == nil || c.queue.active == c }

// offer puts c in the rotation, after anything that may have given it credit.
func (c *consumer) offer() {
	if !c.cancelled && c.isActive() && !c.queue.yielding {
		c.awaitsResume = false
		c.queue.rotation.join(c)
	}
}

// room is how many more messages c could take, its Window aside.
func (c *consumer) room() int {
	if c.mailboxBytes >= mailboxBytes {
		return 0
	}
	return max(min(mailboxMessages-len(c.mailbox), c.credit.Own()), 0)
}

func (d *Dispatcher) assign(c *consumer, priority uint8) {
	c.mailbox = append(c.mailbox, ledger.Item{})
	d.store.Take(priority, &c.mailbox[len(c.mailbox)-1])
	c.posted()
}

// posted follows the addition of a message to the mailbox.
func (c *consumer) posted() {
	c.mailboxBytes += int(c.mailbox[len(c.mailbox)-1].Size)
	if len(c.mailbox) == 1 {
		c.sink.Wake()
	}
}

// refund gives c back the credit of n deliveries.
func (c *consumer) refund(n int) {
	c.credit.Refund(n)
	if c.queue.yielding && c.credit.Unsettled() == 0 {
		c.queue.electActive()
	}
	if c.credit.IsShared() {
		c.awaitsResume = true // Resume decides which consumer of the Window goes first
	} else {
		c.offer()
	}
}

// giveBack requeues messages that c's client never saw.
func (c *consumer) giveBack(items []ledger.Item) {
	for i := 0; i < len(items) && c.queue.state != stopped; i++ {
		c.queue.requeue(items[i].Key(), false)
	}
	c.refund(len(items))
}

// emptyMailbox gives back all that was set aside for c.
func (c *consumer) emptyMailbox() {
	c.giveBack(c.mailbox)
	c.mailbox = nil
	c.mailboxBytes = 0
}

// reading is the scratch space of one Read.
type reading struct {
	items    []ledger.Item
	finished []ledger.Key
	delivery queue.Delivery
}

var readings = sync.Pool{New: func() any { return new(reading) }}

func (c *consumer) Read(budget int, visit func(*queue.Delivery)) (bool, error) {
	d := c.queue
	scratch := readings.Get().(*reading)
	defer readings.Put(scratch)
	items, more := c.collect(budget, scratch)
	if len(items) == 0 {
		return false, nil
	}

	read := 0
	finished := scratch.finished[:0]
	var lost []ledger.Key
	delivery := &scratch.delivery
	err := d.pool.ledger.Store().View(func(r *msgstore.Reader) error {
		r.Prefetch(len(items), func(i int) msgstore.Location {
			return msgstore.Location{Addr: msgstore.Address(items[i].Addr), Size: items[i].Size}
		})
		for ; read < len(items); read++ {
			item := &items[read]
			err := d.store.Read(r, item, queue.Envelope(&delivery.Content))
			if err == nil {
				delivery.ID = item.Key()
				delivery.Redelivered = item.Redelivered
				delivery.Returns = item.Returns
				visit(delivery)
			} else if !errors.Is(err, ledger.ErrLost) {
				return err
			}
			if err != nil {
				lost = append(lost, item.Key())
			} else if c.credit.NoAck {
				finished = append(finished, item.Key())
			}
		}
		return nil
	})
	scratch.finished = finished
	delivery.Content = queue.Content{}
	if mending := asMending(err); mending != nil {
		c.halt(mending.Done, items[read:])
		read = len(items)
		more = false
		err = nil
	}
	if len(finished) > 0 {
		d.owner.Discard(finished, leaving.Acknowledged)
	}
	if len(lost) > 0 {
		d.owner.Discard(lost, leaving.Damaged)
	}
	if len(finished)+len(lost) > 0 || read < len(items) {
		d.store.Lock()
		c.refund(len(finished) + len(lost))
		c.giveBack(items[read:])
		c.offer()
		d.UnlockAndDispatch(0)
	}
	return more, err
}

// collect moves about budget bytes of messages out of the mailbox, and refills it.
func (c *consumer) collect(budget int, scratch *reading) (items []ledger.Item, more bool) {
	d := c.queue
	d.store.Lock()
	defer d.UnlockAndDispatch(0) // which wakes the sink if it finds the mailbox empty
	var n, size int
	for n < len(c.mailbox) && size < budget {
		size += int(c.mailbox[n].Size)
		d.countDelivery(&c.mailbox[n])
		n++
	}
	scratch.items = append(scratch.items[:0], c.mailbox[:n]...)
	left := copy(c.mailbox, c.mailbox[n:])
	c.mailbox = c.mailbox[:left]
	c.mailboxBytes -= size
	c.offer()
	return scratch.items, len(c.mailbox) > 0
}

func (c *consumer) SetPrefetch(prefetch int) {
	c.queue.store.Lock()
	defer c.queue.UnlockAndDispatch(0)
	c.credit.Prefetch = prefetch
	c.offer()
}

func (c *consumer) Resume() {
	c.queue.store.Lock()
	defer c.queue.UnlockAndDispatch(0)
	c.offer()
}

func (c *consumer) Active() bool {
	c.queue.store.Lock()
	defer c.queue.store.Unlock()
	return c.isActive()
}

func (c *consumer) Cancel() {
	c.queue.store.Lock()
	defer c.queue.UnlockAndDispatch(0)
	if !c.cancelled {
		c.queue.detach(c)
	}
}

func (d *Dispatcher) detach(c *consumer) {
	c.cancelled = true
	d.rotation.leave(c)
	c.emptyMailbox()
	d.consumers = slices.DeleteFunc(d.consumers, func(other *consumer) bool { return other == c })
	if d.active == c {
		d.active = nil
		d.yielding = false
	}
	d.electActive()
}
