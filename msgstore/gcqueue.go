package msgstore

import (
	"container/heap"
	"sync"
	"time"
)

// GC never passes over all files. Whatever may change its view of a file calls
// reconsider, as noteChanged does, which only lists the file. Before GC acts,
// refresh examines the listed files and those whose timers have run out, and
// puts each in the queue that suits it, if any does. A store in which nothing
// happens has empty queues, and a pass over it costs the same at any size.

// gcState is what GC knows of all files. It is guarded by the Writer.
type gcState struct {
	// stale files have changed since they were last examined.
	stale []*segment
	// watermark is the first segment that replay needed at the last refresh. GC works only below it.
	watermark uint64
	// timers has the files for which time alone will change what is to be done.
	timers fileHeap

	// A file is in one of these four queues at most.
	dead           fileHeap // to be deleted
	sparse         fileHeap // sparse for longer than gracePeriod
	lowPriority    fileHeap // cold or small: a rewrite frees little, and can wait
	awaitingBackup fileHeap // taken from another queue before a backup had copied it

	// slack files end in preallocated space that will never be used.
	slack []*segment
	// postponed files wait for the next Collect.
	postponed []*segment
	// working is the run that is being measured or compacted. workDone is
	// broadcast when that ends, and its lock is the Writer.
	working  []*segment
	workDone sync.Cond
	// sparsestFirst orders the sparse queue by live share instead of by age, while the disk is short of room.
	sparsestFirst bool

	usage Usage
	// garbage is what compacting the sparse files would free.
	garbage int64
}

// gcFileState is what GC knows of one file. It is guarded by the Writer.
type gcFileState struct {
	stale, slack bool
	queue, timer heapPlace
	wakeAt       time.Time
	// usage and garbage are the file's shares of the totals.
	usage   Usage
	garbage int64
	// liveShare orders sparse files.
	liveShare float64
}

func (c *gcState) init(writer sync.Locker) {
	c.workDone.L = writer
	queue := func(g *segment) *heapPlace { return &g.gc.queue }
	older := func(a, b *segment) bool { return a.first < b.first }
	for _, h := range []*fileHeap{&c.dead, &c.sparse, &c.lowPriority, &c.awaitingBackup} {
		*h = fileHeap{place: queue, less: older}
	}
	c.sparse.less = func(a, b *segment) bool {
		if c.sparsestFirst && a.gc.liveShare != b.gc.liveShare {
			return a.gc.liveShare < b.gc.liveShare
		}
		return older(a, b)
	}
	c.timers = fileHeap{
		place: func(g *segment) *heapPlace { return &g.gc.timer },
		less:  func(a, b *segment) bool { return a.gc.wakeAt.Before(b.gc.wakeAt) },
	}
}

// dequeue takes g out of its queue, if it is in one.
func (c *gcState) dequeue(g *segment) {
	g.gc.queue.leave()
	c.garbage -= g.gc.garbage
	g.gc.garbage = 0
}

// reconsider has GC look at g again, and brings the totals up to date with it
// before they are next read. It needs the Writer.
func (s *Store) reconsider(g *segment) {
	if !g.gc.stale {
		g.gc.stale = true
		s.gc.stale = append(s.gc.stale, g)
	}
}

// refresh brings the queues and the totals up to date. It needs the Writer.
func (s *Store) refresh() {
	c := &s.gc
	if published := s.published.Load(); published != nil {
		watermark := published.position.Segment()
		for _, g := range s.files.segments[s.files.search(c.watermark):s.files.search(watermark)] {
			s.reconsider(g)
		}
		c.watermark = watermark
	}
	now := time.Now()
	for g := c.timers.first(); g != nil && !g.gc.wakeAt.After(now); g = c.timers.first() {
		g.gc.timer.leave()
		s.reconsider(g)
	}
	for g := c.awaitingBackup.first(); g != nil && !s.backupPending.overlaps(g); g = c.awaitingBackup.first() {
		c.dequeue(g)
		s.reconsider(g)
	}
	for len(c.stale) > 0 {
		last := len(c.stale) - 1
		g := c.stale[last]
		c.stale[last] = nil
		c.stale = c.stale[:last]
		g.gc.stale = false
		s.examine(g, now)
	}
	// Append notes no change, and Release only the first in a row to one file.
	// So have the next Release note its file, and list the active one in advance.
	s.writer.released = nil
	if s.writer.active != nil {
		s.reconsider(s.writer.active)
	}
}

// examine recounts g, puts it in the queue that suits it now, and sets its
// timer for when time alone would change that.
func (s *Store) examine(g *segment, now time.Time) {
	c := &s.gc
	c.dequeue(g)
	g.gc.timer.leave()
	c.usage.add(g.gc.usage, -1)
	g.gc.usage = Usage{}
	if !s.files.has(g) {
		// Small files on either side may have become neighbours.
		if i := s.files.search(g.first); i < len(s.files.segments) {
			s.reconsider(s.files.segments[i])
		}
		return
	}
	g.checkSummary()
	g.gc.usage = g.usage()
	c.usage.add(g.gc.usage, 1)
	if g.last >= c.watermark {
		return
	}

	live := g.leastLive(g.checkpointed.weight)
	if !s.sparse(g, live) {
		g.sparseSince = time.Time{}
	} else if g.sparseSince.IsZero() {
		g.sparseSince = now
	}
	// The timer comes first: a wait that ends in between is then seen twice, and not missed.
	s.setTimer(g, now)
	if !g.gc.slack && s.hasSlack(g) && s.hasElapsed(g.changedAt, gracePeriod) {
		g.gc.slack = true
		c.slack = append(c.slack, g)
	}
	switch {
	case g.checkpointed.refs == 0 && g.refs == 0:
		heap.Push(&c.dead, g)
	case s.stayedSparse(g):
		g.gc.liveShare = float64(live) / float64(g.used.Load())
		g.gc.garbage = g.used.Load() - g.likelyLive()
		c.garbage += g.gc.garbage
		heap.Push(&c.sparse, g)
	case s.wantsCompression(g) || s.wantsMerging(g):
		heap.Push(&c.lowPriority, g)
	}
}

func (s *Store) setTimer(g *segment, now time.Time) {
	var soonest time.Time
	await := func(since time.Time, period time.Duration) {
		at := since.Add(period)
		if at.After(now) && (soonest.IsZero() || at.Before(soonest)) {
			soonest = at
		}
	}
	if !g.sparseSince.IsZero() {
		await(g.sparseSince, gracePeriod)
	}
	if s.small(g) || s.hasSlack(g) {
		await(g.changedAt, gracePeriod)
	}
	if s.lacksCompression(g) {
		await(g.changedAt, s.options.ColdAfter)
	}
	if !soonest.IsZero() {
		g.gc.wakeAt = soonest
		heap.Push(&s.gc.timers, g)
	}
}

// next takes from queue its first file that GC may touch, if it has one.
func (s *Store) next(queue *fileHeap) *segment {
	for g := queue.first(); g != nil; g = queue.first() {
		s.gc.dequeue(g)
		if !s.backupPending.overlaps(g) {
			return g
		}
		heap.Push(&s.gc.awaitingBackup, g)
	}
	return nil
}
