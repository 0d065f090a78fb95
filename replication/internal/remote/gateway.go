package remote

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/replication/internal/feature"
	"github.com/siltmq/siltmq/replication/transport"
)

// Gateway makes the queues that are served elsewhere look local. It is their
// queue.Type as far as batches go.
type Gateway struct {
	self       uint64
	server     *Server
	nameOf     func(node uint64) string
	boot       uint64 // tells this run's batches from an earlier one's
	dialer     transport.Dialer
	transit    *budget.Pool
	lastID     atomic.Uint64 // of calls, consumers and seals
	lastBundle atomic.Uint64
	local      atomic.Pointer[localLink]
	// carrying counts the queues that have messages unanswered.
	carrying atomic.Int32
	// links lists those that are up. The slice is replaced under mu, and never changed.
	links atomic.Pointer[[]*link]

	mu        sync.Mutex
	queues    map[uint64]*Queue
	addresses map[uint64]string
	// routes holds the announcements, which may come before a queue is opened.
	routes map[uint64]route
	// early holds the last report of each queue that is announced and not yet opened.
	// An idle queue sends no other.
	early map[uint64]report

	closing chan struct{}
	running sync.WaitGroup
}

// route is where a queue is served. Its link is nil if nowhere.
type route struct {
	link          *link
	offerID, term uint64
}

// NewGateway returns the Gateway of the node whose id is self and whose Server
// is server. node is nil if there are no others.
func NewGateway(self uint64, server *Server, node *transport.Node, nameOf func(uint64) string) *Gateway {
	g := &Gateway{
		self:    self,
		server:  server,
		nameOf:  nameOf,
		boot:    rand.Uint64(),
		queues:  map[uint64]*Queue{},
		routes:  map[uint64]route{},
		early:   map[uint64]report{},
		closing: make(chan struct{}),
	}
	g.links.Store(new([]*link))
	g.dialer = transport.Dialer{Node: node, Service: service, Run: g.run}
	g.local.Store(newLocalLink(g))
	g.running.Go(g.runLocal)
	return g
}

// SetPeers names the other nodes, with their addresses.
func (g *Gateway) SetPeers(addresses map[uint64]string) {
	g.mu.Lock()
	g.addresses = addresses
	g.mu.Unlock()
	g.dialer.SetPeers(addresses)
}

// Close ends the connections, and with them all waiting. It comes before the Server's.
func (g *Gateway) Close() {
	g.sayGoodbye()
	close(g.closing)
	g.dialer.Close()
	g.running.Wait()
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, q := range g.queues {
		q.mu.Lock()
		q.endDeferred((*part).failUnavailable)
		q.endUnanswered((*part).failUnavailable)
		q.mu.Unlock()
	}
}

func (g *Gateway) closed() bool {
	select {
	case <-g.closing:
		return true
	default:
		return false
	}
}

func (g *Gateway) queue(id uint64) *Queue {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.queues[id]
}

// Terms returns the term of each replicated queue's last known leader. The
// Gateway follows no leader of an earlier one.
func (g *Gateway) Terms() map[uint64]uint64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	terms := map[uint64]uint64{}
	for id, r := range g.routes {
		if r.term != 0 {
			terms[id] = r.term
		}
	}
	return terms
}

// run uses a connection to another node's Server until it ends.
func (g *Gateway) run(node uint64, control *transport.Pipe) {
	takesBundles := feature.Set(control.Peer().Features).Has(feature.Bundles)
	data := control
	if takesBundles {
		var err error
		if data, err = g.dialLane(node, control); err != nil {
			return // the dialer tries again
		}
	}
	g.runLanes(node, control, data, takesBundles)
}

func (g *Gateway) runLanes(node uint64, control, data *transport.Pipe, takesBundles bool) {
	l := newLink(node, control)
	l.remote = control
	l.data = data
	l.takesBundles = takesBundles
	read := func(lane *transport.Pipe) {
		defer control.Close()
		defer data.Close()
		for {
			kind, payload, err := lane.Receive()
			if err != nil || g.receive(l, kind, payload) != nil {
				return
			}
		}
	}
	g.use(l, func() {
		var reading sync.WaitGroup
		if data != control {
			reading.Go(func() { read(data) })
		}
		read(control)
		reading.Wait()
	})
}

// use has a link up until read returns, and then forgets the routes through it.
func (g *Gateway) use(l *link, read func()) {
	g.mu.Lock()
	g.links.Store(new(append(slices.Clone(*g.links.Load()), l)))
	g.mu.Unlock()
	read()
	l.pipe.Close()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.links.Store(new(slices.DeleteFunc(slices.Clone(*g.links.Load()), func(other *link) bool { return other == l })))
	for id, r := range g.routes {
		if r.link == l {
			g.setRoute(id, route{term: r.term})
		}
	}
}

func (g *Gateway) receive(l *link, kind uint8, payload []byte) error {
	switch kind {
	case kindAnswer:
		var a answer
		if err := json.Unmarshal(payload, &a); err != nil {
			return err
		}
		l.answered(&a)
	case kindFailed:
		var f failedBatch
		err := json.Unmarshal(payload, &f)
		if err != nil || f.err() == nil {
			return errMalformed
		}
		if q := g.queue(f.Queue); q != nil {
			q.answerBatch(f.Seq, nil, f.err())
		}
	case kindUpdates:
		var items []update
		if err := json.Unmarshal(payload, &items); err != nil {
			return err
		}
		for i := range items {
			g.applyUpdate(l, &items[i])
		}
	case kindStored, kindDeliveries:
		if kind == kindDeliveries {
			payload = bytes.Clone(payload)
		}
		r := varint.NewReader(payload)
		q := g.queue(r.Uint())
		offerID := r.Uint()
		if q != nil && kind == kindStored {
			q.stored(&r)
		} else if q != nil {
			q.delivered(route{link: l, offerID: offerID}, &r)
		}
		if r.Failed() {
			return errMalformed
		}
	}
	return nil
}

// applyUpdate follows an announcement unless it is a deposed leader's. Any other
// update counts only if it comes from the Offer that the Gateway follows.
func (g *Gateway) applyUpdate(l *link, u *update) {
	g.mu.Lock()
	defer g.mu.Unlock()
	current := g.routes[u.Queue]
	if u.Announced && u.Term >= current.term {
		current = route{link: l, offerID: u.OfferID, term: u.Term}
		g.setRoute(u.Queue, current)
	}
	if current.link != l || current.offerID != u.OfferID {
		return
	}
	if u.Withdrawn {
		g.setRoute(u.Queue, route{term: current.term})
	} else if q := g.queues[u.Queue]; q != nil {
		q.applyUpdate(u)
	} else if u.Report != nil {
		g.early[u.Queue] = u.Report.heard()
	}
}

// setRoute needs mu. A replicated queue that is not open here yet attaches with
// nothing, so that its leader does not wait for this node.
func (g *Gateway) setRoute(id uint64, r route) {
	q := g.queues[id]
	g.routes[id] = r
	if q == nil && r.link == nil {
		delete(g.routes, id)
		delete(g.early, id)
	}
	if q != nil {
		q.reroute(r)
	} else if r.link != nil && r.term != 0 {
		r.link.sendCall(call{Queue: id, OfferID: r.offerID, Op: opAttach})
	}
}

// Spec describes a queue to a Gateway.
type Spec struct {
	ID uint64
	// Name is what errors call the queue.
	Name string
	// Replicated queues are waited for, and take a batch twice without harm.
	Replicated bool
	// Type is what the queue gives as its own. Its Apply must call the Gateway's.
	Type         queue.Type
	SingleActive bool
	// Configured and Deleted, if set, are told of the calls of the same names.
	Configured func(queue.Settings)
	Deleted    func()
	// OwnReplica is set if the queue is replicated, and does as in queue.Replicated.
	OwnReplica func() (queue.OwnReplica, bool)
}

// Open returns the stand-in for a queue.
func (g *Gateway) Open(spec Spec) *Queue {
	q := &Queue{gateway: g, spec: spec, consumers: map[uint64]*consumer{}, changed: make(chan struct{})}
	q.announcedBy = time.Now().Add(announceTimeout)
	q.outage.since = time.Now()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.queues[spec.ID] = q
	first, reported := g.early[spec.ID]
	first.Status.Unknown = !reported
	q.setReport(first)
	delete(g.early, spec.ID)
	q.setRoute(g.routes[spec.ID])
	return q
}
