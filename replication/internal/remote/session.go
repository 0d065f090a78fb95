package remote

import (
	"encoding/json"
	"maps"
	"net"
	"slices"
	"sync"

	"github.com/siltmq/siltmq/broker/queue"
	"github.com/siltmq/siltmq/internal/ledger"
	"github.com/siltmq/siltmq/internal/varint"
	"github.com/siltmq/siltmq/replication/transport"
)

// session is a Server's connection with one Gateway.
type session struct {
	server *Server
	node   uint64
	pipe   *transport.Pipe
	calls  sync.WaitGroup
	// reading ends once it will apply no more batches.
	reading sync.WaitGroup

	// mu is held by the pump from reading a consumer until its deliveries are owned.
	mu          sync.Mutex
	attachments map[*Offer]*attachment
	encoded     []byte

	wakeMu sync.Mutex
	tasks  []func() // for the pump, which runs them under mu
	wake   chan struct{}

	// The reader's own.
	batch queue.Batch
}

// attachment is what one node has of one queue.
type attachment struct {
	*Offer
	session   *session
	consumers map[uint64]*proxy
	// owners maps each delivery to its consumer, or to nil if it came from Get.
	owners map[uint64]*proxy
	seals  map[uint64]func()
}

func (s *Server) serve(conn net.Conn, node uint64) {
	session := &session{server: s, node: node, pipe: transport.NewPipe(conn), attachments: map[*Offer]*attachment{}, wake: make(chan struct{}, 1)}
	defer session.pipe.Close()
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return
	}
	s.running.Add(1)
	defer s.running.Done()
	earlier := slices.Collect(maps.Keys(s.sessions))
	session.reading.Add(1)
	s.sessions[session] = struct{}{}
	var all []news
	for _, o := range s.offers {
		all = append(all, o.announcement())
	}
	session.tell(all...)
	s.mu.Unlock()

	// A queue remembers one run of each node, so a batch that an earlier run
	// left in a connection must not follow one of this run's.
	for _, old := range earlier {
		if old.node == node {
			old.pipe.Close()
			old.reading.Wait()
		}
	}
	session.calls.Go(session.pump)
	session.read()
	session.reading.Done()
	session.pipe.Close()
	s.mu.Lock()
	delete(s.sessions, session)
	s.mu.Unlock()
	for _, o := range s.allOffers() {
		o.heardFrom(session)
	}
	session.calls.Wait()
	session.mu.Lock()
	defer session.mu.Unlock()
	for o := range session.attachments {
		session.detach(o)
	}
}

func (s *session) tell(items ...news) {
	if len(items) > 0 {
		sendJSON(s.pipe, kindNews, items)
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
		tasks, s.tasks = s.tasks, tasks[:0]
		s.wakeMu.Unlock()
		for _, task := range tasks {
			s.mu.Lock()
			task()
			s.mu.Unlock()
		}
		clear(tasks)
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
			if json.Unmarshal(payload, &c) != nil || c.Op == opSearch && c.Search == nil {
				return
			}
			s.handle(&c)
		case kindBatch:
			if s.apply(&r); r.Failed() {
				return
			}
		case kindCredit:
			s.mu.Lock()
			if a := s.attachment(r.Uint(), r.Uint()); a != nil {
				a.consumers[r.Uint()].credit(int(r.Int()))
			}
			s.mu.Unlock()
		}
	}
}

// attachment returns nil unless the queue is served under that epoch. It needs mu.
func (s *session) attachment(id, epoch uint64) *attachment {
	o := s.server.offer(id)
	if o == nil || o.epoch != epoch {
		return nil
	}
	if s.attachments[o] == nil {
		s.attachments[o] = &attachment{Offer: o, session: s, consumers: map[uint64]*proxy{}, owners: map[uint64]*proxy{}, seals: map[uint64]func(){}}
	}
	return s.attachments[o]
}

// detach gives up all that the node has of a queue. It needs mu.
func (s *session) detach(o *Offer) {
	a := s.attachments[o]
	if a == nil {
		return
	}
	delete(s.attachments, o)
	for _, p := range a.consumers {
		p.SetPrefetch(0)
	}
	a.giveBack(queue.Unseen, func(_ uint64, owner *proxy) bool { return owner != nil && owner.uncounted })
	a.giveBack(queue.Requeue, func(uint64, *proxy) bool { return true })
	for _, p := range a.consumers {
		p.end()
	}
	for _, unseal := range a.seals {
		unseal()
	}
}

// settle moves a delivery that the node owns into a batch.
func (a *attachment) settle(batch *queue.Batch, outcome queue.Outcome, id uint64) {
	owner, owned := a.owners[id]
	if !owned {
		return
	}
	delete(a.owners, id)
	var consumer queue.Consumer
	if owner != nil {
		consumer = owner.Consumer
	}
	last := len(batch.Settlements) - 1
	if last < 0 || batch.Settlements[last].Consumer != consumer || batch.Settlements[last].Outcome != outcome {
		batch.Settlements, last = append(batch.Settlements, queue.Settlement{Consumer: consumer, Outcome: outcome}), last+1
	}
	batch.Settlements[last].IDs = append(batch.Settlements[last].IDs, id)
}

func (a *attachment) giveBack(outcome queue.Outcome, which func(id uint64, owner *proxy) bool) {
	var batch queue.Batch
	for id, owner := range a.owners {
		if which(id, owner) {
			a.settle(&batch, outcome, id)
		}
	}
	if len(batch.Settlements) > 0 && !a.withdrawn.Load() {
		a.backend.Apply(ledger.Origin{}, &batch, func([]int, error) {}) // requeueing cannot fail
	}
}

func (s *session) apply(r *varint.Reader) {
	id, epoch := r.Uint(), r.Uint()
	origin := ledger.Origin{Node: s.node, Boot: r.Uint(), Seq: r.Uint(), Floor: r.Uint()}
	batch := &s.batch
	*batch = queue.Batch{Messages: batch.Messages[:0], Mode: queue.Mode(r.Uint()), Cancel: s.pipe.Done()}
	settlements := [...][]byte{r.Bytes(), r.Bytes()} // what ends messages, and what returns them
	for len(r.Rest()) > 0 {
		batch.Messages = append(batch.Messages, readMessage(r))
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
	a := s.attachment(id, epoch)
	for i := 0; i < len(settlements) && a != nil; i++ {
		readSettlements(settlements[i], func(outcome queue.Outcome, id uint64) { a.settle(batch, outcome, id) })
	}
	s.mu.Unlock()
	if a == nil {
		return // the Gateway will hear that the queue has moved
	}
	a.backend.Apply(origin, batch, func(refused []int, err error) {
		failed := failureOf(err)
		if failed.Code != "" {
			sendJSON(s.pipe, kindFailed, failedBatch{Queue: id, Seq: origin.Seq, failure: failed})
		}
		reply := appendBytes(varint.Append(nil, id, epoch, origin.Seq), []byte(failed.Text))
		for _, i := range refused {
			reply = varint.Append(reply, uint64(i))
		}
		s.pipe.Send(kindStored, reply)
	})
}
