package remote

import (
	"encoding/json"
	"net"
	"sync"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/replication/transport"
)

// session is a Server's connection with one Gateway.
type session struct {
	server *Server
	node   uint64
	pipe   *transport.Pipe
	calls  sync.WaitGroup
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

	// The reader's own.
	batch queue.Batch
	// saidGoodbye means that the node has stopped for good.
	saidGoodbye bool
}

// serve announces all queues to a node that has connected, and then serves it until the connection ends.
func (s *Server) serve(conn net.Conn, node uint64) {
	session := &session{
		server: s, node: node, pipe: transport.NewPipe(conn), attachments: map[*Offer]*attachment{},
		wake: make(chan struct{}, 1), detached: make(chan struct{}),
	}
	defer session.pipe.Close()
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return
	}
	s.running.Add(1)
	defer s.running.Done()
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
	session.tell(all...)
	s.mu.Unlock()

	// A queue remembers one run of each node, so a batch that an earlier run
	// left in a connection must not follow one of this run's. And what the
	// earlier connection held must be there for this one to claim.
	if earlier != nil {
		earlier.pipe.Close()
		<-earlier.detached
	}
	var pumping sync.WaitGroup
	pumping.Go(session.pump)
	session.read()
	session.pipe.Close()
	pumping.Wait()
	session.end()
	session.calls.Wait()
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
	select {
	case s.wake <- struct{}{}:
	default:
	}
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

func (s *session) read() {
	for {
		kind, payload, err := s.pipe.Receive()
		if err != nil {
			return
		}
		r := varint.NewReader(payload)
		switch kind {
		case kindCall:
			var c call
			err := json.Unmarshal(payload, &c)
			incomplete := c.Op == opSearch && c.Search == nil
			if err != nil || incomplete {
				return
			}
			s.handle(&c)
		case kindBatch:
			s.apply(&r)
			if r.Failed() {
				return
			}
		case kindGoodbye:
			s.saidGoodbye = true
			return
		case kindCredit:
			s.takeCredit(&r)
		}
	}
}

// takeCredit takes a kindCredit.
func (s *session) takeCredit(r *varint.Reader) {
	id := r.Uint()
	offerID := r.Uint()
	consumer := r.Uint()
	read := int(r.Int())
	s.mu.Lock()
	defer s.mu.Unlock()
	if a := s.attachment(id, offerID); a != nil {
		a.consumers[consumer].credit(read)
	}
}

// apply takes a kindBatch, and has the Backend answer it.
func (s *session) apply(r *varint.Reader) {
	id := r.Uint()
	offerID := r.Uint()
	request := raftlog.Request{Node: s.node, Boot: r.Uint(), Seq: r.Uint(), Floor: r.Uint()}
	batch := &s.batch
	*batch = queue.Batch{Messages: batch.Messages[:0], Cancel: s.pipe.Done()}
	if mode := r.Uint(); mode == modeAwaited {
		batch.Awaits = func(queue.Queue) bool { return true }
	} else {
		batch.Mode = queue.Mode(mode)
	}
	ending := r.Bytes()
	returning := r.Bytes()
	var sequence envelope.Sequence
	for len(r.Rest()) > 0 {
		batch.Messages = append(batch.Messages, queue.Message{})
		readMessage(r, &sequence, &batch.Messages[len(batch.Messages)-1])
	}
	defer clear(batch.Messages)
	if r.Failed() {
		return
	}
	if len(batch.Messages) > 0 && s.server.offer(id) != nil && !s.awaitLease() {
		s.pipe.Close() // which fails the batch, or has it sent again
		return
	}
	s.mu.Lock()
	a := s.attachment(id, offerID)
	if a != nil && !a.evicting {
		settle := func(outcome queue.Outcome, id uint64) { a.settle(batch, outcome, id) }
		readSettlements(ending, settle)
		readSettlements(returning, settle)
	}
	s.mu.Unlock()
	if a == nil {
		return // the Gateway will hear that the queue has moved
	}
	a.backend.Apply(request, batch, func(refused []int, err error) {
		failed := failureOf(err)
		if failed.Code != "" {
			sendJSON(s.pipe, kindFailed, failedBatch{Queue: id, Seq: request.Seq, failure: failed})
		}
		reply := varint.AppendBytes(varint.Append(nil, id, offerID, request.Seq), []byte(failed.Text))
		for _, i := range refused {
			reply = varint.Append(reply, uint64(i))
		}
		s.pipe.Send(kindStored, reply)
	})
}
