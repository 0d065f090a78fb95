package remote

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// Queue stands in for a queue that a Server serves. It is a queue.Queue and a queue.Remote.
type Queue struct {
	gateway *Gateway
	spec    Spec
	// announcedBy is when publishers stop waiting for the first announcement.
	announcedBy time.Time
	// served and here say whether the route leads anywhere, and to this node.
	served, here atomic.Bool
	// These are its part in a destination (bundling.go). The first two are nodeSets.
	serving, replicas atomic.Uint64
	lagging           atomic.Bool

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

	// unanswered holds the parts that are in flight or wait for a leader, in the order
	// of their numbers, of which lastSeq is the last that was given out.
	lastSeq         uint64
	unanswered      []*part
	unansweredBytes int
	// pinnedBytes adds up what each of them has pinned, and each held part.
	pinnedBytes int
	// carrying counts the unanswered parts that have messages.
	carrying int
	// held has the parts that wait to be merged (merge.go), only while carrying is not zero.
	held      []*part
	heldBytes int
	outage    outage
	deferred  deferred

	consumers map[uint64]*consumer
	// outstanding maps the deliveries that clients have to their consumer, or to nil after Get.
	outstanding holders[*consumer]
	// idMask is XORed into the ids that clients see, and changes when their
	// deliveries are lost: a node that crashed may give the same ids to other messages.
	idMask uint64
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
	q.gateway.signalLocal() // the change may be the answer to a part that awaits the caller's flush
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
	var serving nodeSet
	if r.link != nil {
		serving = setOf(r.link.node)
	}
	q.serving.Store(uint64(serving))
}

func (q *Queue) setReport(r report) {
	q.report = r
	q.replicas.Store(uint64(setOf(r.Members...)))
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

// reroute follows an announcement or, if r has no link, the loss of the route.
// Only a replicated queue's batches and consumers outlast that.
func (q *Queue) reroute(r route) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if invariant.Enabled {
		defer q.checkUnanswered()
	}
	q.release(false)
	lost := q.route.link != nil
	q.setRoute(r)
	q.signalChange()
	if !q.spec.Replicated {
		if lost {
			q.abandon((*part).failUnavailable)
		}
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
	q.outstanding.clear()
	q.idMask = rand.Uint64()
	for _, c := range q.consumers {
		c.drop()
	}
}

func (q *Queue) endUnanswered(end func(*part)) {
	q.countCarrying(-q.carrying)
	for _, p := range q.unanswered {
		end(p)
	}
	q.unanswered = nil
	q.unansweredBytes = 0
	q.pinnedBytes = 0
	q.lagging.Store(false)
	q.outage.stop()
}

func (q *Queue) applyUpdate(u *update) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if u.Report != nil {
		q.setReport(u.Report.heard())
		for _, changed := range q.watchers {
			changed()
		}
	}
	if c := q.consumers[u.Cancelled]; c != nil {
		c.drop()
	}
	if u.Evicted {
		q.evicted()
	}
	if u.Tenure != nil {
		q.tenure = *u.Tenure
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

// latest returns the last report, or a fresh one if this node serves the queue.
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

// OwnReplica implements queue.Replicated.
func (q *Queue) OwnReplica() (replica queue.OwnReplica, found bool) {
	if q.spec.OwnReplica == nil {
		return replica, false
	}
	return q.spec.OwnReplica()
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
	q.release(false)
	q.deleted = true
	q.abandon((*part).drop)
	q.signalChange()
	q.mu.Unlock()
	if q.spec.Deleted != nil {
		q.spec.Deleted()
	}
	return ready
}
