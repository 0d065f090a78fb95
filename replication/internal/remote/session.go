package remote

import (
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/replication/transport"
)

// session is a Server's connection with one Gateway.
type session struct {
	server *Server
	node   uint64
	pipe   conn
	// lane is the data lane, which a Gateway opens with token. pipe is then the control lane.
	lane     atomic.Pointer[transport.Pipe]
	token    uint64
	borrowed borrowed
	// local is nil unless the Gateway is this node's.
	local *localLink
	calls sync.WaitGroup
	// detached is closed once it will apply no more batches, and has given up its attachments.
	detached chan struct{}

	// mu is held by the pump from reading a consumer until its deliveries are owned.
	mu          sync.Mutex
	attachments map[*Offer]*attachment
	encoded     []byte
	// ended tells a slow call that there is nobody to own what it took.
	ended bool

	wakeMu sync.Mutex
	tasks  []func() // for the pump, which runs them under mu
	wake   chan struct{}

	backlog backlog
	// lateBatch is the backlog's own.
	lateBatch queue.Batch

	// The reader's own.
	batch queue.Batch
	// saidGoodbye means that the node has stopped for good.
	saidGoodbye bool
}

func (s *Server) newSession(node uint64, pipe conn) *session {
	session := &session{
		server:      s,
		node:        node,
		pipe:        pipe,
		attachments: map[*Offer]*attachment{},
		wake:        make(chan struct{}, 1),
		detached:    make(chan struct{}),
	}
	session.token = rand.Uint64()
	session.borrowed = borrowed{arrived: make(chan struct{}, 1), byID: map[bundle.ID]borrowing{}}
	session.backlog.init()
	return session
}

// serve takes another node's connection.
func (s *Server) serve(conn net.Conn, node uint64) {
	pipe := transport.NewPipe(conn)
	session := s.newSession(node, pipe)
	session.run(func() { session.read(pipe) })
}

// run announces all queues to the node, and then serves it until read returns.
func (s *session) run(read func()) {
	defer s.pipe.Close()
	if !s.server.admit(s) {
		return
	}
	defer s.server.running.Done()
	var workers sync.WaitGroup
	workers.Go(s.pump)
	workers.Go(s.runBacklog)
	read()
	s.pipe.Close()
	workers.Wait()
	s.end()
	s.calls.Wait()
}

// admit makes a session its node's only one, unless the Server is closed.
func (s *Server) admit(session *session) bool {
	node := session.node
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return false
	}
	s.running.Add(1)
	earlier := s.latest[node]
	s.latest[node] = session
	s.sessions[session] = struct{}{}
	var all []update
	for _, o := range s.offers {
		all = append(all, o.announcement())
		if _, awaited := o.awaited[earlier]; awaited {
			o.awaited[session] = struct{}{}
		}
	}
	if session.local == nil && s.hasLanes {
		session.pipe.Send(kindLane, varint.Append(nil, session.token))
	}
	session.tell(all...)
	s.mu.Unlock()

	// A queue remembers one run of each node, so a batch that an earlier run
	// left in a connection must not follow one of this run's. And what the
	// earlier connection held must be there for this one to claim.
	if earlier != nil {
		earlier.pipe.Close()
		<-earlier.detached
	}
	return true
}

// end follows the reader and the pump.
func (s *session) end() {
	s.mu.Lock()
	s.ended = true
	for o := range s.attachments {
		s.detach(o, !s.saidGoodbye)
	}
	s.mu.Unlock()
	close(s.detached)

	server := s.server
	server.mu.Lock()
	delete(server.sessions, s)
	if server.latest[s.node] == s {
		delete(server.latest, s.node)
	}
	server.mu.Unlock()
	for _, o := range server.allOffers() {
		o.heardFrom(s)
	}
}

func (s *session) tell(items ...update) {
	if len(items) > 0 {
		sendJSON(s.pipe, kindUpdates, items)
	}
}

func (s *session) post(task func()) {
	s.wakeMu.Lock()
	s.tasks = append(s.tasks, task)
	s.wakeMu.Unlock()
	signal(s.wake)
}

// pump runs the posted tasks, most of which forward a consumer's deliveries.
func (s *session) pump() {
	var tasks []func()
	for {
		select {
		case <-s.wake:
		case <-s.server.closing:
			s.pipe.Close()
			return
		case <-s.pipe.Done():
			return
		}
		s.wakeMu.Lock()
		tasks, s.tasks = s.tasks, tasks // a swap, so that both arrays are used again
		s.wakeMu.Unlock()
		for _, task := range tasks {
			s.mu.Lock()
			task()
			s.mu.Unlock()
		}
		clear(tasks)
		tasks = tasks[:0]
	}
}

func (s *session) takeCredit(r *request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if a := s.attachment(r.queue, r.offerID); a != nil {
		a.consumers[r.consumer].credit(r.credit)
	}
}

// serveRequest takes a call, or has the Backend answer a part. batch is scratch
// space, and cancel ends a wait for the store.
func (s *session) serveRequest(r *request, batch *queue.Batch, cancel <-chan struct{}) {
	if r.call != nil {
		s.handle(r.call)
		return
	}
	if r.forgets {
		s.borrowed.forget(r.forgotten)
		return
	}
	shares := batch.Shares[:0]
	*batch = queue.Batch{Messages: batch.Messages[:0], Shares: shares, Cancel: cancel}
	if r.mode == modeAwaited {
		batch.Awaits = func(queue.Queue) bool { return true }
	} else {
		batch.Mode = queue.Mode(r.mode)
	}
	decoded := r.addMessages(batch)
	defer clear(batch.Messages)
	defer clear(batch.Shares)
	if !decoded {
		s.pipe.Close()
		return
	}

	s.mu.Lock()
	a := s.attachment(r.queue, r.offerID)
	if a != nil && !a.evicting {
		settle := func(outcome queue.Outcome, id uint64) { a.settle(batch, outcome, id) }
		readSettlements(r.ending, settle)
		readSettlements(r.returning, settle)
	}
	s.mu.Unlock()
	if a == nil {
		return // the Gateway will hear that the queue has moved
	}
	seq := r.numbers.Seq
	a.backend.Apply(r.numbers, batch, func(refused []int, err error) { s.answerPart(a.Offer, seq, refused, err) })
}

func (s *session) answerPart(o *Offer, seq uint64, refused []int, err error) {
	failed := failureOf(err)
	positions := make([]uint64, len(refused))
	for i, position := range refused {
		positions[i] = uint64(position)
	}
	if s.local != nil {
		if q := s.local.gateway.queue(o.queueID); q != nil {
			q.answerBatch(seq, positions, failed.err())
		}
		return
	}
	if failed.Code != "" {
		sendJSON(s.pipe, kindFailed, failedBatch{Queue: o.queueID, Seq: seq, failure: failed})
	}
	reply := varint.AppendBytes(varint.Append(nil, o.queueID, o.offerID, seq), []byte(failed.Text))
	s.pipe.Send(kindStored, varint.Append(reply, positions...))
}
