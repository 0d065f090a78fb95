package remote

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

// A serving node without disk space cannot keep a batch waiting, since batches take
// effect in order and the later ones have the acknowledgements that make room.
// So it applies the batch's settlements and declines its messages with
// ErrNoRoom, and they wait here instead, to be sent again under new numbers.
//
// The messages keep their order because the leader also declines those that
// were sent before the Gateway heard of it, and the Gateway sends no new ones
// until it has sent the declined ones again.

// ErrNoRoom is a Backend's answer to messages that there is no disk space for.
// It must give the same to later ones whose floor is not past that batch.
var ErrNoRoom = errors.New("the disks of the queue's replicas have no room for the messages")

// Declined is how a Backend keeps to that. It holds each node's last batch that
// found no room. The zero value is ready, and it is safe for concurrent use.
type Declined struct {
	mu   sync.Mutex
	last map[uint64]raftlog.Request
}

// Note records a batch that is answered with ErrNoRoom.
func (d *Declined) Note(r raftlog.Request) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.last == nil {
		d.last = map[uint64]raftlog.Request{}
	}
	d.last[r.Node] = r
}

// Precedes reports whether r was sent before its node heard of a declined batch, and so must be declined too.
func (d *Declined) Precedes(r raftlog.Request) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	declined, found := d.last[r.Node]
	return found && declined.Boot == r.Boot && r.Floor <= declined.Seq
}

// The pause before declined messages are sent again doubles between these.
const (
	minBackoff = 100 * time.Millisecond
	maxBackoff = 3 * time.Second
)

// deferred holds the parts that wait for disk space. The queue's lock guards it.
type deferred struct {
	parts   []*part     // in the order that they were sent
	timer   *time.Timer // set while there are parts
	backoff time.Duration
}

// canWait is false for a part whose sender tries again by itself, and for a
// transaction whose acknowledgements were undone.
func (p *part) canWait() bool {
	switch p.mode {
	case queue.Independent:
		return !p.strict
	case queue.Transaction:
		return len(p.ending) == 0
	}
	return false
}

// deferPart has a part's messages sent again after a backoff. It needs the lock, as do the methods below.
func (q *Queue) deferPart(p *part) {
	d := &q.deferred
	p.ending = nil
	at, _ := slices.BinarySearchFunc(d.parts, p, func(a, b *part) int { return cmp.Compare(a.seq, b.seq) })
	d.parts = slices.Insert(d.parts, at, p)
	if d.timer == nil {
		d.backoff = min(max(2*d.backoff, minBackoff), maxBackoff)
		q.scheduleDeferred()
	}
}

// deferFollowing follows a change of leader. The last one took no message that
// was sent after a deferred one, and the next must not take them out of order. So
// they are deferred too, and only their numbers and settlements are sent again.
func (q *Queue) deferFollowing() {
	if len(q.deferred.parts) == 0 {
		return
	}
	for i, p := range q.unanswered {
		if p.seq < q.deferred.parts[0].seq || len(p.places) == 0 {
			continue
		}
		rest := &part{queue: q, seq: p.seq, outcome: unawaited()}
		if p.mode != queue.Transaction {
			rest.ending = p.ending
		}
		q.unanswered[i] = rest
		q.count(p, -1)
		if p.canWait() {
			q.deferPart(p)
		} else {
			p.fail(ErrNoRoom)
		}
	}
}

func (q *Queue) scheduleDeferred() {
	var timer *time.Timer
	timer = time.AfterFunc(q.deferred.backoff, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		switch {
		case q.deferred.timer != timer: // it was stopped as it fired
		case q.hasMessagesUnanswered():
			q.scheduleDeferred()
		default:
			q.endDeferred(func(p *part) { q.enqueue(p, false) })
		}
	})
	q.deferred.timer = timer
}

func (q *Queue) hasMessagesUnanswered() bool {
	return slices.ContainsFunc(q.unanswered, func(p *part) bool { return len(p.places) > 0 })
}

// endDeferred hands the parts to end, in order, and lets publishers go on.
func (q *Queue) endDeferred(end func(*part)) {
	d := &q.deferred
	if d.timer == nil {
		return
	}
	d.timer.Stop()
	parts := d.parts
	d.parts = nil
	d.timer = nil
	for _, p := range parts {
		end(p)
	}
	q.signalChange()
}

// stallNotice tells a publisher that it waits behind deferred parts. That may
// block on its socket, so the queue's lock must not be held.
type stallNotice struct {
	tell  func(stalled bool) // may be nil
	given bool
}

func (n *stallNotice) isDue() bool { return n.tell != nil && !n.given }

func (n *stallNotice) begin() {
	n.given = true
	n.tell(true)
}

func (n *stallNotice) end() {
	if n.given {
		n.tell(false)
	}
}
