package remote

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/watch"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// attachTimeout is how long deliveries wait for a node to make its claims.
const attachTimeout = 2 * time.Second

// Offer is one spell of serving a queue, from its announcement until Withdraw. It has
// an id of its own, and a Gateway's frame that names an earlier one has no effect.
type Offer struct {
	server           *Server
	queueID, offerID uint64
	// term is the leader's, or zero unless the queue is replicated.
	term      uint64
	backend   Backend
	host      queue.Host
	withdrawn atomic.Bool
	// tenures is nil unless the queue is replicated and has a single active consumer.
	tenures *tenureState
	// opened is closed once the Backend is, or the offer is withdrawn.
	opened   chan struct{}
	openOnce sync.Once

	// The Server's lock guards these three. awaited holds the sessions that have yet
	// to attach, and timer opens the queue without them.
	awaited  map[*session]struct{}
	timer    *time.Timer
	reported report

	// answered says that a node has had a report of its own since reported. The next one
	// goes out even with no change, or that node could keep a passing state for good.
	answered atomic.Bool
	changed  watch.Flag
}

// Offer announces a queue. term is zero unless it is replicated. It does not block.
func (s *Server) Offer(id, term uint64, backend Backend, host queue.Host) *Offer {
	o := &Offer{server: s, queueID: id, term: term, backend: backend, host: host, opened: make(chan struct{})}
	o.tenures = newTenureState(backend)
	o.reported.Status = backend.Status() // or the announcement would say that the queue is empty
	s.mu.Lock()
	s.lastOfferID++
	o.offerID = s.lastOfferID
	s.offers[id] = o
	o.awaited = map[*session]struct{}{}
	for session := range s.sessions {
		o.awaited[session] = struct{}{}
		session.tell(o.announcement())
	}
	if term != 0 {
		o.timer = time.AfterFunc(attachTimeout, o.open)
	}
	s.mu.Unlock()
	if source, ok := backend.(watch.Source); ok {
		source.Watch(o.noteChange)
	}
	o.noteChange()
	if term == 0 {
		o.open()
	}
	return o
}

func (o *Offer) announcement() update {
	return update{Queue: o.queueID, OfferID: o.offerID, Term: o.term, Announced: true, Report: new(o.reported)}
}

// open starts the deliveries, and lets the calls that wait for that go on.
func (o *Offer) open() {
	o.openOnce.Do(func() {
		if !o.withdrawn.Load() {
			o.backend.Open()
		}
		close(o.opened)
	})
}

// heardFrom notes that a session has attached or ended.
func (o *Offer) heardFrom(session *session) {
	o.server.mu.Lock()
	delete(o.awaited, session)
	all := len(o.awaited) == 0
	o.server.mu.Unlock()
	if all {
		o.open()
	}
}

// Withdraw ends the offer. Its Backend is to drop the consumers. It does not block.
func (o *Offer) Withdraw() {
	s := o.server
	o.withdrawn.Store(true)
	s.mu.Lock()
	if s.offers[o.queueID] == o {
		delete(s.offers, o.queueID)
	}
	if o.timer != nil {
		o.timer.Stop()
	}
	for session := range s.sessions {
		session.tell(update{Queue: o.queueID, OfferID: o.offerID, Withdrawn: true})
		session.post(func() { session.detach(o, false) })
	}
	s.mu.Unlock()
	o.open()
}
