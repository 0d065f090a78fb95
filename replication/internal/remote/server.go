package remote

import (
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/base/watch"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/replication/transport"
)

// Backend is a queue that a Server serves.
type Backend interface {
	Status() queue.Status
	Starved() bool
	Consume(queue.ConsumerOptions) (queue.Consumer, error)
	Get(noAck bool, visit func(*queue.Delivery, int64)) (bool, error)
	Search(queue.Search) (queue.Page, error)
	// The purges, Rearrange and Turn stop waiting for other nodes when cancel is closed.
	Purge(cancel <-chan struct{}) (int64, error)
	// LeavingUndoably returns the note by which a purge is known, however often PurgeNoted repeats it.
	LeavingUndoably(keepFor time.Duration) (leaving.Note, error)
	PurgeNoted(note leaving.Note, cancel <-chan struct{}) (queue.UndoablePurge, error)
	GiveWay(share float64)
	Seal(ifUnused, ifEmpty bool) (func(), error)
	// Apply is queue.Type's, for a batch that names no queue. done is not
	// called if the batch is lost to a change of leader.
	Apply(request raftlog.Request, batch *queue.Batch, done func(refused []int, err error))
	// Hurry says that someone waits for the acknowledgements that Apply has been given. It does not block.
	Hurry()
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
	// Members returns the ids of the nodes that have a replica.
	Members() []uint64
	Rearrange(change queue.Rearrangement, cancel <-chan struct{}) error
	Turn(generation uint64, cancel <-chan struct{}) (queue.Turn, error)
}

// Server serves this node's queues to the Gateways of all nodes.
type Server struct {
	mu          sync.Mutex
	offers      map[uint64]*Offer
	sessions    map[*session]struct{}
	latest      map[uint64]*session // by node
	lastOfferID uint64
	closed      bool
	// awaitLease is nil on a node that runs alone.
	awaitLease func(cancel <-chan struct{}) bool

	// hasLanes says that it can be dialled for a data lane.
	hasLanes bool
	// ledger is nil until UseLedger, and spare then stands in for its cache.
	ledger atomic.Pointer[ledger.Ledger]
	spare  bundle.Cache
	// changed holds the offers whose reports may be out of date.
	changed    watch.List[*Offer]
	allChanged atomic.Bool

	closing chan struct{}
	running sync.WaitGroup
}

// NewServer returns a Server that takes connections from node, unless that is nil.
func NewServer(node *transport.Node) *Server {
	s := &Server{offers: map[uint64]*Offer{}, sessions: map[*session]struct{}{}, latest: map[uint64]*session{}, closing: make(chan struct{})}
	if node != nil {
		s.hasLanes = true
		node.Handle(service, func(conn net.Conn, peer transport.Hello) { s.serve(conn, peer.ID) })
		node.Handle(laneService, func(conn net.Conn, peer transport.Hello) { s.serveLane(conn, peer.ID) })
	}
	s.running.Go(s.runReports)
	return s
}

// UseLedger names the node's storage. Its Raft groups then find the bundles that
// come this way, and a session knows when the store would have it wait.
func (s *Server) UseLedger(l *ledger.Ledger) { s.ledger.Store(l) }

func (s *Server) cache() *bundle.Cache {
	if l := s.ledger.Load(); l != nil {
		return l.Bundles()
	}
	return &s.spare
}

func (s *Server) isThrottled() bool {
	l := s.ledger.Load()
	return l != nil && l.Store().Throttled()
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
