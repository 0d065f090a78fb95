package remote

import (
	"sync"
	"sync/atomic"
)

// A batch's messages may have to wait, for their bundles, for the node's lease or
// for the store to catch up. Whoever reads the connection must not wait with them: behind them are
// other queues' acknowledgements, calls and credit. So they go to the session's
// backlog, and a goroutine of its own waits. A queue's requests keep their order, so
// while it has any there its later ones follow them.
//
// The Gateway's credit bounds the backlog. It sends a queue no more than
// maxUnanswered, and settles only what it was given.

// maxBacklog is the number of requests at which the reader of a connection does wait, for a peer that keeps to no credit.
const maxBacklog = 1 << 16

type backlog struct {
	requests mailbox[request]
	// count is the sum of byQueue, so that an empty backlog costs no lock.
	count atomic.Int64
	// shrunk is signalled when a request is done.
	shrunk chan struct{}

	mu      sync.Mutex
	byQueue map[uint64]int
}

func (b *backlog) init() {
	b.requests.wake = make(chan struct{}, 1)
	b.shrunk = make(chan struct{}, 1)
	b.byQueue = map[uint64]int{}
}

func (b *backlog) has(queue uint64) bool {
	if b.count.Load() == 0 {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.byQueue[queue] > 0
}

func (b *backlog) note(queue uint64, change int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.count.Add(int64(change))
	b.byQueue[queue] += change
	if b.byQueue[queue] == 0 {
		delete(b.byQueue, queue)
	}
}

// noWait cancels a wait before it begins.
var noWait = func() <-chan struct{} {
	closed := make(chan struct{})
	close(closed)
	return closed
}()

// take serves a request if it need not wait, and otherwise leaves it to the backlog.
func (s *session) take(r *request) {
	if r.consumer != 0 {
		s.takeCredit(r)
		return
	}
	// A bundle is forgotten only after all earlier parts, of any queue.
	isBehind := s.backlog.has(r.queue) || r.forgets && s.backlog.count.Load() > 0
	mustWait := isBehind || r.hasMessages() && !s.takesMessages() || !s.hasBundles(r)
	if !mustWait {
		s.serveRequest(r, &s.batch, noWait)
		return
	}
	b := &s.backlog
	r.detach()
	b.note(r.queue, 1)
	b.requests.put(*r)
	b.requests.signal()
	for s.local == nil && b.count.Load() >= maxBacklog {
		select {
		case <-b.shrunk:
		case <-s.pipe.Done():
			return
		}
	}
}

// takesMessages reports whether they would find a lease, and a store that keeps up.
func (s *session) takesMessages() bool {
	hasLease := s.server.awaitLease == nil || s.server.awaitLease(noWait)
	return hasLease && !s.server.isThrottled()
}

// runBacklog serves what had to wait, until the connection ends.
func (s *session) runBacklog() {
	b := &s.backlog
	b.requests.run(func(r *request) {
		// After a failure the queue keeps its count, so that none of its later requests overtakes this one.
		if !s.awaitBundles(r) {
			return
		}
		if r.hasMessages() && s.server.offer(r.queue) != nil && !s.awaitLease() {
			s.pipe.Close() // which fails the batch, or has it sent again
			return
		}
		s.serveRequest(r, &s.lateBatch, s.pipe.Done())
		b.note(r.queue, -1)
		signal(b.shrunk)
	}, s.pipe.Done())
}

// awaitBundles reports false if the session has ended.
func (s *session) awaitBundles(r *request) bool {
	for {
		select {
		case <-s.pipe.Done():
			return false
		default:
		}
		if s.hasBundles(r) {
			return true
		}
		select {
		case <-s.borrowed.arrived:
		case <-s.pipe.Done():
		}
	}
}
