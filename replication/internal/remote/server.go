package remote

import (
	"net"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/watch"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/replication/transport"
)

const (
	// attachTimeout is how long deliveries wait for a node to say what its consumers hold.
	attachTimeout = 2 * time.Second
	// reportPeriod is how old the counts on other nodes may be.
	reportPeriod = 500 * time.Millisecond
)

// Backend is a queue that a Server serves.
type Backend interface {
	Status() queue.Status
	Starved() bool
	Consume(queue.ConsumerOptions) (queue.Consumer, error)
	Get(noAck bool, visit func(*queue.Delivery, int64)) (bool, error)
	Search(queue.Search) (queue.Page, error)
	// Purge, Rearrange and Turn stop waiting for other nodes when cancel is closed.
	Purge(cancel <-chan struct{}) (int64, error)
	Seal(ifUnused, ifEmpty bool) (func(), error)
	// Apply is queue.Type's, for a batch that names no queue. done is not
	// called if the batch is lost to a change of leader.
	Apply(request raftlog.Request, batch *queue.Batch, done func(refused []int, err error))
	// Claim returns those of ids that it could give back to their holder, who
	// becomes the single active consumer unless another holds deliveries.
	Claim(holder queue.Consumer, ids []uint64) []uint64
	// Recall requeues deliveries that were lost with a connection. No client
	// returned them, so that spends none of their delivery limit.
	Recall([]queue.Settlement)
	// Tenure returns the last one in the log, if the queue is replicated and has
	// a single active consumer. BeginTenure logs another, and does not block.
	Tenure() (last Tenure, singleActive bool)
	BeginTenure(Tenure)
	// Open says that all nodes have made their claims.
	Open()
	Placement() queue.Placement
	Rearrange(change queue.Rearrangement, cancel <-chan struct{}) error
	Turn(generation uint64, cancel <-chan struct{}) (queue.Turn, error)
}

// Server serves this node's queues to the Gateways of all nodes.
type Server struct {
	mu        sync.Mutex
	offers    map[uint64]*Offer
	sessions  map[*session]struct{}
	latest    map[uint64]*session // by node
	lastEpoch uint64
	closed    bool
	// awaitLease is nil on a node that runs alone.
	awaitLease func(cancel <-chan struct{}) bool

	// changed holds the offers whose reports may be out of date.
	changed    watch.List[*Offer]
	allChanged atomic.Bool

	closing chan struct{}
	running sync.WaitGroup
}

// Offer is one queue, served until Withdraw.
type Offer struct {
	server          *Server
	id, term, epoch uint64
	backend         Backend
	host            queue.Host
	withdrawn       atomic.Bool
	// succession is nil unless the queue is replicated and has a single active consumer.
	succession *succession
	// opened is closed once the Backend is, or the offer is withdrawn.
	opened   chan struct{}
	openOnce sync.Once

	// Guarded by the Server.
	awaited  map[*session]struct{}
	timer    *time.Timer
	reported report
	// answered says that a node has had a report of its own since then. The next one
	// goes out even with no change, or that node could keep a passing state for good.
	answered atomic.Bool
	changed  watch.Flag
}

// NewServer returns a Server that takes connections from node, unless that is nil.
func NewServer(node *transport.Node) *Server {
	s := &Server{offers: map[uint64]*Offer{}, sessions: map[*session]struct{}{}, latest: map[uint64]*session{}, closing: make(chan struct{})}
	if node != nil {
		node.Handle(service, func(conn net.Conn, peer transport.Hello) { s.serve(conn, peer.ID) })
	}
	s.running.Go(s.runReports)
	return s
}

// RequireLease has the queues take messages and seals only once await returns
// true. Without a lease, this node may not know that one is marked for deletion.
// It must be called before any queue is offered.
func (s *Server) RequireLease(await func(cancel <-chan struct{}) bool) { s.awaitLease = await }

func (s *session) awaitLease() bool {
	return s.server.awaitLease == nil || s.server.awaitLease(s.pipe.Done())
}

// Close ends the sessions, which requeues what they hold.
func (s *Server) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	close(s.closing)
	s.running.Wait()
}

// Offer announces a queue. term is zero unless it is replicated. It does not block.
func (s *Server) Offer(id, term uint64, backend Backend, host queue.Host) *Offer {
	o := &Offer{server: s, id: id, term: term, backend: backend, host: host, succession: newSuccession(backend), opened: make(chan struct{})}
	s.mu.Lock()
	s.lastEpoch++
	o.epoch = s.lastEpoch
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

func (o *Offer) noteChange() { o.server.changed.Note(o, &o.changed) }

// ReportAll has the next round look at every queue, as it must after a node has come or gone.
func (s *Server) ReportAll() { s.allChanged.Store(true) }

func (o *Offer) announcement() news {
	return news{Queue: o.id, Epoch: o.epoch, Term: o.term, Announced: true, Report: new(o.reported)}
}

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
	if s.offers[o.id] == o {
		delete(s.offers, o.id)
	}
	if o.timer != nil {
		o.timer.Stop()
	}
	for session := range s.sessions {
		session.tell(news{Queue: o.id, Epoch: o.epoch, Withdrawn: true})
		session.post(func() { session.detach(o, false) })
	}
	s.mu.Unlock()
	o.open()
}

func (s *Server) offer(id uint64) *Offer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.offers[id]
}

func (s *Server) allOffers() (offers []*Offer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range s.offers {
		offers = append(offers, o)
	}
	return offers
}

func (o *Offer) report() report {
	return report{Status: o.backend.Status(), Starved: o.backend.Starved(), Placement: o.backend.Placement()}
}

// runReports tells all nodes of the queues whose counts have changed.
func (s *Server) runReports() {
	ticker := time.NewTicker(reportPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-s.closing:
			return
		}
		var changes []news
		offers := s.changed.Take(s.allOffers)
		if s.allChanged.Swap(false) {
			offers = append(offers, s.allOffers()...)
		}
		for _, o := range offers {
			if o.withdrawn.Load() {
				continue
			}
			now := o.report()
			s.mu.Lock()
			was := &o.reported
			answered := o.answered.Swap(false)
			if answered || now.Status != was.Status || now.Starved != was.Starved || !reflect.DeepEqual(&now.Placement, &was.Placement) {
				o.reported = now
				changes = append(changes, news{Queue: o.id, Epoch: o.epoch, Report: new(now)})
				o.noteChange() // its followers may still be catching up, which nobody tells
			}
			s.mu.Unlock()
		}
		s.mu.Lock()
		for session := range s.sessions {
			session.tell(changes...)
		}
		s.mu.Unlock()
	}
}
