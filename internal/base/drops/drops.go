// Package drops accounts for the messages that a node gives up.
//
// A copy of a message leaves its queue because a consumer took it, because it is
// safe in another queue, or else through [Recorder.Record], which takes a reason.
//
// # Invariants
//
//  1. Only the node that serves a queue records its drops, so the totals of a
//     cluster's nodes add up.
//  2. The node's totals never fall, whichever queues are deleted.
//  3. Each drop that the user did not ask for is in the count of one log line.
//
// # Goroutines
//
// One timer, while log lines are being suppressed. Close stops it.
//
// The package's lock is a leaf.
package drops

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// logPeriod is the time for which further drops of one queue and reason share a line.
const logPeriod = 10 * time.Second

// NoQueue stands for the queue of a drop that counts only for the node.
const NoQueue = 0

// Recorder counts and logs one node's drops.
type Recorder struct {
	log *slog.Logger

	mu    sync.RWMutex
	total Counts
	// byQueue has only the queues that dropped something. Its values are
	// replaced and never changed, so that readers need no copy.
	byQueue map[uint64]*Counts
	// recent has the topics that were logged in this period.
	recent map[topic]*suppressed
	timer  *time.Timer
	closed bool
}

// topic is what one log line is about.
type topic struct {
	queue  uint64
	reason Reason
}

// suppressed is the drops that followed a topic's last line, and have yet to be logged.
type suppressed struct {
	count int64
	attrs []any
}

// NewRecorder returns a Recorder that must be closed.
func NewRecorder(log *slog.Logger) *Recorder {
	return &Recorder{log: log, byQueue: map[uint64]*Counts{}, recent: map[topic]*suppressed{}}
}

// Record notes that a queue dropped count messages. describe returns the log
// attributes that name the queue, and is called only when a line is written.
func (r *Recorder) Record(queue uint64, reason Reason, count int64, describe func() []any) {
	if count <= 0 {
		return
	}
	first := r.add(topic{queue: queue, reason: reason}, count)
	if first == nil {
		return
	}
	attrs := describe()
	r.mu.Lock()
	first.attrs = attrs
	r.mu.Unlock()
	r.write(reason, suppressed{count: count, attrs: attrs})
}

// add returns nil unless the drop is to be logged now.
func (r *Recorder) add(t topic, count int64) *suppressed {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.total[t.reason] += count
	if t.queue != NoQueue {
		counts := new(Counts)
		if old := r.byQueue[t.queue]; old != nil {
			*counts = *old
		}
		counts[t.reason] += count
		r.byQueue[t.queue] = counts
	}
	if reasons[t.reason].warning == "" {
		return nil
	}
	if pending := r.recent[t]; pending != nil {
		pending.count += count
		return nil
	}
	pending := new(suppressed)
	if !r.closed {
		r.recent[t] = pending
		r.startTimer()
	}
	return pending
}

// startTimer needs mu.
func (r *Recorder) startTimer() {
	if r.timer == nil {
		r.timer = time.AfterFunc(logPeriod, r.endPeriod)
	}
}

// endPeriod logs the drops that were suppressed, and forgets the topics that were quiet.
func (r *Recorder) endPeriod() {
	lines := map[topic]suppressed{}
	r.mu.Lock()
	if r.timer != nil {
		r.timer.Stop()
		r.timer = nil
	}
	for t, pending := range r.recent {
		if pending.count > 0 {
			lines[t] = *pending
		}
		if pending.count == 0 || r.closed {
			delete(r.recent, t)
		}
		pending.count = 0
	}
	if len(r.recent) > 0 {
		r.startTimer()
	}
	r.mu.Unlock()
	for t, line := range lines {
		r.write(t.reason, line)
	}
}

func (r *Recorder) write(reason Reason, line suppressed) {
	level := slog.LevelWarn
	if reason == Damaged {
		level = slog.LevelError
	}
	attrs := slices.Concat(line.attrs, []any{"dropped", reason.String(), "count", line.count})
	r.log.Log(context.Background(), level, reasons[reason].warning, attrs...)
}

// Total returns what the node has dropped since it started.
func (r *Recorder) Total() Counts {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.total
}

// Of returns a queue's share of that, or nil if it has none. It must not be modified.
func (r *Recorder) Of(queue uint64) *Counts {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.byQueue[queue]
}

// Forget frees the counts of a queue that is gone.
func (r *Recorder) Forget(queue uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.byQueue, queue)
}

// Close logs the drops that are still suppressed.
func (r *Recorder) Close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.endPeriod()
}
