package ledger

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/storage/records"
)

// Only its record says when a message arrived, and a past is too long to read from its start
// for a time near its end. Nor can it be bisected: a publisher that was held back stores old
// arrivals late. But no message arrives after it is stored. So checkpoints note by when the log
// had reached which segment, and a search passes over the earlier ones by the index alone.

const (
	// maxMilestones bounds the timeline. Beyond it, every other one of the older half goes.
	maxMilestones = 256
	// An arrival may be dated so many milliseconds ahead of this node's clock: by itself, or by another node.
	ownClockSlack, peerClockSlack = 50, 1000
)

// timeline stays empty on a node that has never had a window.
type timeline struct {
	wanted atomic.Bool

	// mu is a leaf.
	mu         sync.Mutex
	milestones records.Timeline
	// latest is the furthest that the wall clock has been seen.
	latest int64
}

// ExpectPast says whether the queue will keep what leaves it, so that it can do so at less cost. It needs the lock.
func (q *Queue) ExpectPast(expects bool) {
	q.expectsPast = expects
	for _, l := range q.lanes {
		l.ExpectKeeping(expects)
	}
	if expects {
		q.ledger.timeline.wanted.Store(true)
	}
}

// advanceTimeline is for a checkpoint, and returns the encoded timeline. It needs the Writer.
func (l *Ledger) advanceTimeline() []byte {
	t := &l.timeline
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.wanted.Load() {
		return t.milestones.Encode()
	}
	t.latest = max(t.latest, l.options.Clock().UnixMilli())
	next := records.Milestone{Segment: l.store.NewestSegment(), At: t.latest}
	if n := len(t.milestones); n == 0 || next.Segment > t.milestones[n-1].Segment {
		t.milestones = append(t.milestones, next)
	}
	if len(t.milestones) > maxMilestones {
		for i := maxMilestones / 2; i > 0; i -= 2 {
			t.milestones = slices.Delete(t.milestones, i, i+1)
		}
	}
	return t.milestones.Encode()
}

func (t *timeline) restore(milestones records.Timeline) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.milestones = milestones
	if n := len(milestones); n > 0 {
		t.latest = milestones[n-1].At
	}
}

// FirstSegmentSince returns a segment before which no message arrived at or after a time, in Unix milliseconds.
func (l *Ledger) FirstSegmentSince(arrived int64) (segment uint64) {
	slack := int64(ownClockSlack)
	if isMember := l.allowsPast.Load() != nil; isMember {
		slack = peerClockSlack
	}
	l.timeline.mu.Lock()
	defer l.timeline.mu.Unlock()
	for _, m := range l.timeline.milestones {
		if m.At+slack < arrived {
			segment = m.Segment
		}
	}
	return segment
}
