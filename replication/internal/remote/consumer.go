package remote

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/core/dispatch"
	"github.com/siltmq/siltmq/internal/core/message"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// consumer is a client's consumer on a Gateway. Its queue's lock guards it.
type consumer struct {
	queue     *Queue
	sink      queue.Sink
	priority  int64
	exclusive bool
	credit    dispatch.Credit
	id        uint64
	// confirmed says that a Server has accepted it, so it attaches to the next.
	confirmed, cancelled bool
	// mailbox holds the deliveries that have arrived and that the client has not read.
	mailbox []queue.Delivery
	handed  handed
	// granted is the prefetch that the Server was last told.
	granted int
	// wasActive is the Server's last answer to Active, and needs no lock.
	wasActive atomic.Bool
}

// grant tells the Server of a new prefetch.
func (c *consumer) grant() {
	if !c.cancelled && c.granted != c.credit.Grant() {
		c.queue.tell(call{Op: opPrefetch, Consumers: []subscription{c.subscription(nil)}})
	}
}

func (c *consumer) subscription(outstanding []uint64) subscription {
	c.granted = c.credit.Grant()
	sub := subscription{ID: c.id, Exclusive: c.exclusive, Priority: c.priority, Prefetch: c.granted, Outstanding: outstanding}
	if !c.queue.spec.SingleActive {
		sub.sink = (*directSink)(c)
	}
	return sub
}

// emptyMailbox forgets the deliveries that the client has not read. It is for the Server to take them back.
func (c *consumer) emptyMailbox() {
	c.mailbox = nil
	c.handed.items = nil
}

// Consume implements queue.Queue.
func (q *Queue) Consume(options queue.ConsumerOptions) (queue.Consumer, error) {
	c := &consumer{
		queue: q, id: q.gateway.lastID.Add(1),
		sink: options.Sink, priority: options.Priority, exclusive: options.Exclusive, credit: dispatch.NewCredit(&options),
	}
	q.mu.Lock()
	q.consumers[c.id] = c
	sub := c.subscription(nil)
	q.mu.Unlock()
	_, err := q.call(call{Op: opConsume, Consumers: []subscription{sub}}, func(*answer) { c.confirmed = true })
	if err != nil {
		c.Cancel()
		return nil, err
	}
	return c, nil
}

// drop ends a consumer from the queue's side.
func (c *consumer) drop() {
	delete(c.queue.consumers, c.id)
	c.cancelled = true
	c.emptyMailbox()
	c.sink.Cancelled()
}

// delivered takes the rest of a kindDeliveries.
func (q *Queue) delivered(from route, r *varint.Reader) {
	q.mu.Lock()
	defer q.mu.Unlock()
	c := q.consumers[r.Uint()]
	current := q.route.link == from.link && q.route.offerID == from.offerID
	if c == nil || !current {
		return // whoever cancels or leaves a route has the Server take back what was on its way
	}
	c.receive(r)
	q.lastServed = c.id
	if q.tenure.Term < q.route.term { // a leader of release 0.1 names no tenure
		q.tenure = Tenure{Term: q.route.term}
	}
	c.sink.Wake()
}

// receive puts the deliveries of one frame in the mailbox.
func (c *consumer) receive(r *varint.Reader) {
	const mostGuessed = 4096
	for len(r.Rest()) > 0 {
		before := len(r.Rest())
		var d queue.Delivery
		readDelivery(r, &d)
		if r.Failed() {
			return
		}
		if len(c.mailbox) == cap(c.mailbox) { // the rest are likely to be of the same size
			size := before - len(r.Rest())
			c.mailbox = slices.Grow(c.mailbox, min(before/size, mostGuessed))
		}
		c.mailbox = append(c.mailbox, d)
	}
}

func (c *consumer) Read(budget int, visit func(*queue.Delivery)) (more bool, err error) {
	q := c.queue
	q.mu.Lock()
	if len(c.mailbox) == 0 && (c.isDirect() || len(c.handed.items) > 0) {
		return c.readDirect(budget, visit)
	}
	n := 0
	size := 0
	var ids []uint64
	for n < len(c.mailbox) && size < budget {
		if !c.credit.Take() {
			break
		}
		d := &c.mailbox[n]
		n++
		size += contentSize(&d.Content)
		if c.credit.NoAck {
			ids = append(ids, d.ID)
		} else {
			q.outstanding.set(d.ID, c)
			d.ID ^= q.idMask
		}
	}
	deliveries := c.mailbox[:n:n]
	c.mailbox = c.mailbox[n:]
	if len(c.mailbox) == 0 {
		c.mailbox = nil
	}
	more = c.mailbox != nil && size >= budget
	if len(ids) > 0 {
		q.settleUnawaited(queue.Ack, ids)
		c.credit.Refund(len(ids))
	}
	if r := q.route; n > 0 && r.link != nil {
		r.link.sendCredit(q.spec.ID, r.offerID, c.id, size)
	}
	q.mu.Unlock()
	for i := range deliveries {
		q.addDeliveryCount(&deliveries[i])
		visit(&deliveries[i])
	}
	clear(deliveries)
	return more, nil
}

// addDeliveryCount tells a consumer of a replicated queue how often a message came back.
func (q *Queue) addDeliveryCount(d *queue.Delivery) {
	if q.spec.Replicated {
		message.SetDeliveryCount(d)
	}
}

func (c *consumer) SetPrefetch(prefetch int) {
	c.queue.mu.Lock()
	defer c.queue.mu.Unlock()
	c.credit.Prefetch = prefetch
	c.grant()
}

func (c *consumer) Resume() {
	c.queue.mu.Lock()
	defer c.queue.mu.Unlock()
	c.grant()
	// A sink that wakes and gets nothing resumes its consumers, so a needless Wake would spin.
	waiting := len(c.mailbox)+len(c.handed.items) > 0 || c.handed.due.Load()
	if waiting && c.credit.WindowHasRoom() {
		c.sink.Wake()
	}
}

// Active is for listings, which ask each consumer in turn. So it waits neither
// for a leader nor, more than once, for a node that is slow to answer.
func (c *consumer) Active() bool {
	q := c.queue
	if !q.spec.SingleActive {
		return true
	}
	q.mu.Lock()
	r := q.route
	q.mu.Unlock()
	if r.link == nil { // nobody is active in a queue that is down
		return false
	}
	if r.link.isOverdue(r.link.slowQuestion.Load()) {
		return c.wasActive.Load()
	}
	id := q.gateway.lastID.Add(1)
	reply := r.link.ask(call{ID: id, Queue: q.spec.ID, OfferID: r.offerID, Op: opActive, Consumers: []subscription{{ID: c.id}}})
	a, err := r.link.await(id, reply, time.After(activeTimeout), nil)
	if errors.Is(err, queue.ErrUnavailable) {
		r.link.slowQuestion.Store(id)
		return c.wasActive.Load()
	}
	c.wasActive.Store(a.Count > 0)
	return a.Count > 0
}

func (c *consumer) Cancel() {
	q := c.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.consumers, c.id)
	c.cancelled = true
	c.emptyMailbox()
	var outstanding []uint64
	for id, holder := range q.outstanding.all {
		if holder == c {
			outstanding = append(outstanding, id)
		}
	}
	q.tell(call{Op: opCancel, Consumers: []subscription{c.subscription(outstanding)}})
}
