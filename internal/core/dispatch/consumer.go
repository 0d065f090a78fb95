package dispatch

import (
	"cmp"
	"errors"
	"slices"
	"sync"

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

	// awaitsResume says that it is out of line because of its Window.
	awaitsResume bool

	inLine bool
	behind *consumer
}

// Consume is queue.Queue's.
func (q *Dispatcher) Consume(options queue.ConsumerOptions) (queue.Consumer, error) {
	q.store.Lock()
	defer q.UnlockAndPump(0)
	switch {
	case q.store.Dropped() || q.unusedSeals > 0 || q.settings.Load().RefusesConsumers:
		return nil, queue.ErrDeleted
	case len(q.consumers) > 0 && (options.Exclusive || q.consumers[0].exclusive),
		options.Exclusive && q.settings.Load().SingleActiveConsumer:
		return nil, queue.ErrExclusive
	}
	c := &consumer{queue: q, sink: options.Sink, priority: options.Priority, exclusive: options.Exclusive, credit: NewCredit(&options)}
	q.consumers = append(q.consumers, c)
	q.electActive()
	c.offer()
	return c, nil
}

// electActive goes by order of arrival. If consumers are ranked, priority comes
// first, and takes over once the active consumer has settled what it has.
func (q *Dispatcher) electActive() {
	if len(q.consumers) == 0 || !q.settings.Load().SingleActiveConsumer {
		return
	}
	best := q.consumers[0]
	if q.ranksConsumers {
		best = slices.MaxFunc(q.consumers, func(a, b *consumer) int { return cmp.Compare(a.priority, b.priority) })
	}
	q.yielding = q.ranksConsumers && q.active != nil && best.priority > q.active.priority
	if q.yielding {
		q.line.leave(q.active)
	}
	if q.active == nil || q.yielding && q.active.credit.Unsettled() == 0 {
		q.active = best
		q.yielding = false
	}
	q.active.offer()
}

func (c *consumer) isActive() bool { return c.queue.active == nil || c.queue.active == c }

// offer puts c in line, after anything that may have given it credit.
func (c *consumer) offer() {
	if !c.cancelled && c.isActive() && !c.queue.yielding {
		c.awaitsResume = false
		c.queue.line.join(c)
	}
}

// room is how many more messages c could take, its Window aside.
func (c *consumer) room() int {
	if c.mailboxBytes >= mailboxBytes {
		return 0
	}
	return max(min(mailboxMessages-len(c.mailbox), c.credit.Own()), 0)
}

func (q *Dispatcher) assign(c *consumer, priority uint8) {
	c.mailbox = append(c.mailbox, ledger.Item{})
	q.store.Take(priority, &c.mailbox[len(c.mailbox)-1])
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
		c.awaitsResume = true // which decides whose turn it is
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
	q := c.queue
	scratch := readings.Get().(*reading)
	defer readings.Put(scratch)
	items, more := c.collect(budget, scratch)
	if len(items) == 0 {
		return false, nil
	}

	read := 0
	finished := scratch.finished[:0]
	d := &scratch.delivery
	err := q.pool.ledger.Store().View(func(r *msgstore.Reader) error {
		r.Prefetch(len(items), func(i int) msgstore.Location {
			return msgstore.Location{Addr: msgstore.Address(items[i].Addr), Size: items[i].Size}
		})
		for ; read < len(items); read++ {
			item := &items[read]
			err := q.store.Read(r, item, queue.Envelope(&d.Content))
			if err == nil {
				d.ID = item.Key()
				d.Redelivered = item.Redelivered
				d.Returns = item.Returns
				visit(d)
			} else if !errors.Is(err, ledger.ErrLost) {
				return err
			}
			if err != nil || c.credit.NoAck {
				finished = append(finished, item.Key())
			}
		}
		return nil
	})
	scratch.finished = finished
	d.Content = queue.Content{}
	if mending := asMending(err); mending != nil {
		c.halt(mending.Done, items[read:])
		read = len(items)
		more = false
		err = nil
	}
	if len(finished) > 0 {
		q.owner.Discard(finished)
	}
	if len(finished) > 0 || read < len(items) {
		q.store.Lock()
		c.refund(len(finished))
		c.giveBack(items[read:])
		c.offer()
		q.UnlockAndPump(0)
	}
	return more, err
}

// collect moves about budget bytes of messages out of the mailbox, and refills it.
func (c *consumer) collect(budget int, scratch *reading) (items []ledger.Item, more bool) {
	q := c.queue
	q.store.Lock()
	defer q.UnlockAndPump(0) // which wakes the sink if it finds the mailbox empty
	n := 0
	size := 0
	for ; n < len(c.mailbox) && size < budget; n++ {
		size += int(c.mailbox[n].Size)
		q.countDelivery(&c.mailbox[n])
	}
	scratch.items = append(scratch.items[:0], c.mailbox[:n]...)
	c.mailbox = c.mailbox[:copy(c.mailbox, c.mailbox[n:])]
	c.mailboxBytes -= size
	c.offer()
	return scratch.items, len(c.mailbox) > 0
}

func (c *consumer) SetPrefetch(prefetch int) {
	c.queue.store.Lock()
	defer c.queue.UnlockAndPump(0)
	c.credit.Prefetch = prefetch
	c.offer()
}

func (c *consumer) Resume() {
	c.queue.store.Lock()
	defer c.queue.UnlockAndPump(0)
	c.offer()
}

func (c *consumer) Active() bool {
	c.queue.store.Lock()
	defer c.queue.store.Unlock()
	return c.isActive()
}

func (c *consumer) Cancel() {
	c.queue.store.Lock()
	defer c.queue.UnlockAndPump(0)
	if !c.cancelled {
		c.queue.detach(c)
	}
}

func (q *Dispatcher) detach(c *consumer) {
	c.cancelled = true
	q.line.leave(c)
	c.emptyMailbox()
	q.consumers = slices.DeleteFunc(q.consumers, func(other *consumer) bool { return other == c })
	if q.active == c {
		q.active = nil
		q.yielding = false
	}
	q.electActive()
}
