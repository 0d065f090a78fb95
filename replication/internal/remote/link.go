package remote

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/replication/transport"
)

// link is a Gateway's connection with one Server. All queues of the two nodes
// share it, so one queue's slow call never ends it.
type link struct {
	node uint64
	pipe conn
	// One of these two is the pipe.
	local  *localLink
	remote *transport.Pipe
	// data is the lane for bundles, which may be remote itself.
	data *transport.Pipe
	// takesBundles is false for this node, and for one of release 0.1.
	takesBundles bool

	// lending is held from counting a loan until its frame is sent.
	lending sync.Mutex
	loans   map[*bundle.Bundle]int

	// slowQuestion is the last opActive call that timed out.
	slowQuestion atomic.Uint64

	mu      sync.Mutex
	waiting map[uint64]chan answer
	// overdue holds the calls whose callers have given up, each with what undoes
	// its answer, or nil.
	overdue map[uint64]func(*answer)
}

func newLink(node uint64, pipe conn) *link {
	return &link{node: node, pipe: pipe, waiting: map[uint64]chan answer{}, overdue: map[uint64]func(*answer){}, loans: map[*bundle.Bundle]int{}}
}

func (l *link) sendCall(c call) {
	if l.local == nil {
		sendJSON(l.pipe, kindCall, c)
		return
	}
	l.local.requests.put(request{queue: c.Queue, call: &c})
	l.local.requests.signal()
}

// sendCredit says that a consumer has read so many bytes.
func (l *link) sendCredit(queue, offerID, consumer uint64, read int) {
	if l.local == nil {
		l.pipe.Send(kindCredit, varint.Append(nil, queue, offerID, consumer, uint64(read)))
		return
	}
	l.local.requests.put(request{queue: queue, offerID: offerID, consumer: consumer, credit: read})
	l.local.requests.signal()
}

// sendPart sends a part whose messages are in bundles. If more is set, one for this
// node waits for the caller's flush.
func (l *link) sendPart(r *request, bundles bundle.Table, more bool) {
	switch {
	case l.local != nil:
		l.local.requests.put(*r)
		if !more {
			l.local.requests.signal()
		}
	case !l.takesBundles || len(bundles) == 0:
		l.pipe.Send(kindBatch, r.appendMessages(r.appendHead(nil)))
	default:
		for _, b := range bundles {
			l.lend(b)
			defer l.endLoan(b)
		}
		l.pipe.Send(kindPart, r.appendNames(r.appendHead(nil), bundles))
	}
}

// ask sends a call, and returns where its answer will be.
func (l *link) ask(c call) chan answer {
	reply := make(chan answer, 1)
	l.mu.Lock()
	l.waiting[c.ID] = reply
	l.mu.Unlock()
	l.sendCall(c)
	return reply
}

// await returns the answer to a call. After a time-out the call may still
// succeed. undo, if set, is then given the answer, on the link's reader.
func (l *link) await(id uint64, reply chan answer, timeout <-chan time.Time, undo func(*answer)) (answer, error) {
	select {
	case a := <-reply:
		return a, a.err()
	case <-l.pipe.Done():
		return answer{}, errMoved
	case <-timeout:
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(reply) > 0 { // it came at the last moment
		a := <-reply
		return a, a.err()
	}
	delete(l.waiting, id)
	l.overdue[id] = undo
	return answer{}, queue.ErrUnavailable
}

// answered passes an answer to its caller, or undoes it if the caller has gone.
func (l *link) answered(a *answer) {
	l.mu.Lock()
	reply := l.waiting[a.ID]
	undo := l.overdue[a.ID]
	delete(l.waiting, a.ID)
	delete(l.overdue, a.ID)
	if reply != nil {
		reply <- *a
	}
	l.mu.Unlock()
	if undo != nil {
		undo(a)
	}
}

// isOverdue reports whether a call has timed out and is still unanswered.
func (l *link) isOverdue(id uint64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, overdue := l.overdue[id]
	return overdue
}
