package remote

import (
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/core/queue"
)

// A call waits so long for a replicated queue to have a leader and answer, and
// so long for the announcement of any other.
const (
	leaderTimeout   = 10 * time.Second
	announceTimeout = time.Second
)

// activeTimeout is how long a listing waits to hear whether a consumer is active.
const activeTimeout = time.Second

// Queue stands in for a queue that a Server serves. It is a queue.Queue and a queue.Remote.
type Queue struct {
	gateway *Gateway
	spec    Spec
	// announcedBy is when publishers stop waiting for the first announcement.
	announcedBy  time.Time
	served, here atomic.Bool

	mu      sync.Mutex
	route   route
	report  report
	deleted bool
	// watchers hear of each report.
	watchers []func()
	// changed is closed and replaced when the route or the unanswered parts
	// change, if anyone watches.
	changed chan struct{}
	watched bool

	lastSeq         uint64
	unanswered      []*part
	unansweredBytes int
	outage          outage
	deferred        deferred

	consumers map[uint64]*consumer
	// held maps the deliveries that clients have to their consumer, or to nil after Get.
	held map[uint64]*consumer
	// salt is mixed into the ids that clients see, and changes when their
	// deliveries are lost: a node that crashed may give the same ids to other messages.
	salt uint64
	// Of a single active consumer: the last tenure that this node was told, and
	// the id of the last consumer here to get a delivery.
	tenure     Tenure
	lastServed uint64
}

func (q *Queue) signalChange() {
	if q.watched {
		close(q.changed)
		q.changed = make(chan struct{})
		q.watched = false
	}
}

// awaitChange releases the lock meanwhile, and reports false if it gave up.
func (q *Queue) awaitChange(cancel <-chan struct{}, timeout <-chan time.Time) bool {
	changed := q.changed
	q.watched = true
	q.mu.Unlock()
	defer q.mu.Lock()
	select {
	case <-changed:
		return true
	case <-cancel:
	case <-timeout:
	case <-q.gateway.closing:
	}
	return false
}

func (q *Queue) setRoute(r route) {
	q.route = r
	q.served.Store(r.link != nil)
	q.here.Store(r.link != nil && r.link.node == q.gateway.self)
}

// Watch implements watch.Source.
func (q *Queue) Watch(changed func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.watchers = append(q.watchers, changed)
}

// Served implements queue.Remote.
func (q *Queue) Served() bool { return q.served.Load() }

// Here implements queue.Remote.
func (q *Queue) Here() bool { return q.here.Load() }

func (q *Queue) reroute(r route) {
	q.mu.Lock()
	defer q.mu.Unlock()
	lost := q.route.link != nil
	q.setRoute(r)
	q.signalChange()
	if !q.spec.Replicated && lost {
		q.abandon((*part).failUnavailable)
	}
	if !q.spec.Replicated {
		return
	}
	q.deferFollowing()
	if r.link == nil {
		if lost {
			q.outage.since = time.Now()
			q.watchOutage()
			q.suspendDeliveries()
		}
		return
	}
	q.endOutage()
	q.attach()
}

// abandon ends the unanswered parts and the consumers, and needs the lock.
func (q *Queue) abandon(end func(*part)) {
	q.endDeferred(end)
	q.endUnanswered(end)
	clear(q.held)
	q.salt = rand.Uint64()
	for _, c := range q.consumers {
		c.drop()
	}
}

func (q *Queue) endUnanswered(end func(*part)) {
	for _, p := range q.unanswered {
		end(p)
	}
	q.unanswered = nil
	q.unansweredBytes = 0
	q.outage.stop()
}

func (q *Queue) heed(n *news) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if n.Report != nil {
		q.report = *n.Report
		for _, changed := range q.watchers {
			changed()
		}
	}
	if c := q.consumers[n.Cancelled]; c != nil {
		c.drop()
	}
	if n.Evicted {
		q.evicted()
	}
	if n.Tenure != nil {
		q.tenure = *n.Tenure
	}
}

// tell sends a call that needs no answer, and needs the lock.
func (q *Queue) tell(c call) {
	if r := q.route; r.link != nil {
		c.Queue = q.spec.ID
		c.Epoch = r.epoch
		sendJSON(r.link.pipe, kindCall, c)
	}
}

// call asks whichever node serves the queue, after all earlier batches. If
// answered is set, it runs under the lock while that node still serves it.
func (q *Queue) call(c call, answered func(*answer)) (answer, error) {
	deadline := time.NewTimer(leaderTimeout)
	defer deadline.Stop()
	q.mu.Lock()
	defer q.mu.Unlock()
	var moved route
	for earlier := q.lastSeq; ; {
		r := q.route
		timeout := deadline.C
		if r.link == nil && !q.spec.Replicated {
			timeout = time.After(announceTimeout)
		}
		switch {
		case q.deleted:
			return answer{}, queue.ErrDeleted
		case r.link == nil || r == moved || len(q.unanswered) > 0 && q.unanswered[0].seq <= earlier:
			if !q.awaitChange(nil, timeout) {
				return answer{}, queue.ErrUnavailable
			}
			continue
		}
		c.ID = q.gateway.lastID.Add(1)
		c.Queue = q.spec.ID
		c.Epoch = r.epoch
		reply := r.link.ask(c)
		q.mu.Unlock()
		a, err := r.link.await(c.ID, reply, deadline.C, func(late *answer) { q.undo(&c, r, late) })
		q.mu.Lock()
		moved = r
		if errors.Is(err, errMoved) || errors.Is(err, ErrResigned) || err == nil && answered != nil && q.route != r {
			continue
		}
		if err == nil && answered != nil {
			answered(&a)
		}
		return a, err
	}
}

// undo gives back what a call got after its caller had given up: deliveries or
// a seal that nobody would own.
func (q *Queue) undo(c *call, from route, a *answer) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.route != from { // then the Server takes back all that is not claimed
		return
	}
	var taken []uint64
	switch {
	case c.Op == opSeal:
		q.tell(call{Op: opUnseal, Seal: c.Seal})
	case c.Op == opGet && a.Delivery != nil:
		taken = append(taken, a.Delivery.ID)
	case c.Op == opSearch && c.Search.Take:
		for i := range a.Page.Messages {
			taken = append(taken, a.Page.Messages[i].ID)
		}
	}
	if len(taken) > 0 {
		q.settleUnawaited(queue.Unseen, taken)
	}
}

// Type implements queue.Queue.
func (q *Queue) Type() queue.Type { return q.spec.Type }

// Configure implements queue.Queue. The serving node resolves the same settings.
func (q *Queue) Configure(settings queue.Settings) {
	if q.spec.Configured != nil {
		q.spec.Configured(settings)
	}
}

// latest is exact if this node serves the queue.
func (q *Queue) latest() report {
	if o := q.gateway.server.offer(q.spec.ID); o != nil {
		return o.report()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.report
}

// Status implements queue.Queue.
func (q *Queue) Status() queue.Status { return q.latest().Status }

// Starved implements queue.Queue.
func (q *Queue) Starved() bool { return q.latest().Starved }

// Placement implements queue.Remote.
func (q *Queue) Placement() queue.Placement {
	placement := q.latest().Placement
	q.mu.Lock()
	l := q.route.link
	q.mu.Unlock()
	if l != nil {
		placement.Leader = q.gateway.nameOf(l.node)
	}
	return placement
}

func (q *Queue) noteStatus(a *answer) { q.report = *a.Report }

// CurrentStatus implements queue.Remote.
func (q *Queue) CurrentStatus() (queue.Status, error) {
	a, err := q.call(call{Op: opStatus}, q.noteStatus)
	if err != nil {
		return queue.Status{}, err
	}
	return a.Report.Status, nil
}

// Rearrange implements queue.Remote.
func (q *Queue) Rearrange(change queue.Rearrangement) error {
	_, err := q.call(call{Op: opRearrange, Rearrangement: change}, nil)
	if err == nil {
		_, _ = q.CurrentStatus() // for the new Placement, which otherwise comes with the next report
	}
	return err
}

// Get implements queue.Queue.
func (q *Queue) Get(noAck bool, visit func(*queue.Delivery, int64)) (bool, error) {
	a, err := q.call(call{Op: opGet}, func(a *answer) {
		if a.Delivery != nil && noAck {
			q.settleUnawaited(queue.Ack, []uint64{a.Delivery.ID})
		} else if a.Delivery != nil {
			q.held[a.Delivery.ID] = nil
			a.Delivery.ID ^= q.salt
		}
	})
	if err != nil || a.Delivery == nil {
		return false, err
	}
	q.addDeliveryCount(a.Delivery)
	visit(a.Delivery, a.Count)
	return true, nil
}

// Search implements queue.Queue.
func (q *Queue) Search(s queue.Search) (queue.Page, error) {
	a, err := q.call(call{Op: opSearch, Search: &s}, func(a *answer) {
		for i := 0; s.Take && i < len(a.Page.Messages); i++ {
			m := &a.Page.Messages[i]
			q.held[m.ID] = nil
			m.ID ^= q.salt
		}
	})
	for i := range a.Page.Messages {
		found := &a.Page.Messages[i]
		queue.Envelope(&found.Content).UnmarkKeys()
		if !s.Take {
			q.addDeliveryCount(&found.Delivery)
		}
	}
	return a.Page, err
}

// Purge implements queue.Queue.
func (q *Queue) Purge() (int64, error) {
	a, err := q.call(call{Op: opPurge}, nil)
	return a.Count, err
}

// CountDiscarded has the serving node account for messages that a move has deleted.
func (q *Queue) CountDiscarded(count int64) error {
	_, err := q.call(call{Op: opDiscarded, Count: count}, nil)
	return err
}

// Seal implements queue.Queue. A queue that cannot be reached can still be
// deleted, if there are no conditions.
func (q *Queue) Seal(ifUnused, ifEmpty bool) (func(), error) {
	id := q.gateway.lastID.Add(1)
	if q.Served() || ifUnused || ifEmpty {
		_, err := q.call(call{Op: opSeal, Seal: id, IfUnused: ifUnused, IfEmpty: ifEmpty}, q.noteStatus)
		if err != nil && (ifUnused || ifEmpty) {
			return nil, err
		}
	}
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.tell(call{Op: opUnseal, Seal: id})
	}, nil
}

// Delete implements queue.Queue.
func (q *Queue) Delete() int64 {
	g := q.gateway
	ready := q.Status().Ready
	g.mu.Lock()
	delete(g.queues, q.spec.ID)
	if g.routes[q.spec.ID].link == nil {
		delete(g.routes, q.spec.ID)
	}
	g.mu.Unlock()
	q.mu.Lock()
	q.deleted = true
	q.abandon((*part).drop)
	q.signalChange()
	q.mu.Unlock()
	if q.spec.Deleted != nil {
		q.spec.Deleted()
	}
	return ready
}
