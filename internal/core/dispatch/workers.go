package dispatch

import (
	"container/heap"
	"context"
	"sync"
	"time"
)

const (
	// maxWakers bounds the goroutines that dispatch queues whose time has come. They wait only for the disk.
	maxWakers = 8
	// maxForwarders bounds those that dead-letter, which may wait for memory and for other nodes.
	maxForwarders = 64
	// maxPagers bounds those that wait for an index to be rebuilt.
	maxPagers = 8
)

// workers runs the background work of all queues on one timer and a few
// goroutines, however many queues have something due at once.
type workers struct {
	now     func() int64
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu                         sync.Mutex
	started                    bool
	wakeups                    wakeups
	timer                      *time.Timer
	wakers, forwarders, pagers workerGroup
	finders, trimmers          workerGroup
}

// workerGroup begins its work in order, on a bounded number of goroutines.
type workerGroup struct {
	waiting     []func()
	busy, limit int
}

func newWorkers(now func() int64) *workers {
	w := &workers{
		now:        now,
		wakers:     workerGroup{limit: maxWakers},
		forwarders: workerGroup{limit: maxForwarders},
		pagers:     workerGroup{limit: maxPagers},
		finders:    workerGroup{limit: 1},
		trimmers:   workerGroup{limit: 1},
	}
	w.life, w.end = context.WithCancel(context.Background())
	return w
}

// start lets the work begin, once all queues and bindings exist.
func (w *workers) start() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.started = true
	w.spawn(&w.wakers)
	w.spawn(&w.forwarders)
	w.spawn(&w.pagers)
	w.spawn(&w.finders)
	w.spawn(&w.trimmers)
}

// close waits for the work that is under way, and abandons the rest.
func (w *workers) close() {
	w.mu.Lock()
	w.end()
	if w.timer != nil {
		w.timer.Stop()
	}
	w.mu.Unlock()
	w.running.Wait()
}

// runForwarder has a forwarder do work. It never blocks.
func (w *workers) runForwarder(work func()) { w.submit(&w.forwarders, work) }

// runPager is runForwarder for a pager.
func (w *workers) runPager(work func()) { w.submit(&w.pagers, work) }

func (w *workers) submit(group *workerGroup, work func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	group.waiting = append(group.waiting, work)
	w.spawn(group)
}

// spawn starts goroutines for the waiting work, up to the group's limit. It needs mu.
func (w *workers) spawn(group *workerGroup) {
	for w.started && group.busy < group.limit {
		first := w.next(group)
		if first == nil {
			return
		}
		group.busy++
		w.running.Go(func() { w.serve(group, first) })
	}
}

// next needs mu, and returns nil if there is nothing to do.
func (w *workers) next(group *workerGroup) func() {
	if len(group.waiting) == 0 || w.life.Err() != nil {
		group.waiting = nil
		return nil
	}
	work := group.waiting[0]
	group.waiting[0] = nil
	group.waiting = group.waiting[1:]
	return work
}

func (w *workers) serve(group *workerGroup, work func()) {
	for work != nil {
		work()
		w.mu.Lock()
		work = w.next(group)
		if work == nil {
			group.busy--
		}
		w.mu.Unlock()
	}
}

// setWakeup has d woken at a time in Unix milliseconds, instead of any that it had.
func (w *workers) setWakeup(d *Dispatcher, at int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.removeWakeup(d)
	now := w.now()
	if at <= now {
		w.wakers.waiting = append(w.wakers.waiting, d.wake)
		w.spawn(&w.wakers)
		return
	}
	heap.Push(&w.wakeups, wakeup{at: at, queue: d})
	if w.wakeups[0].queue == d {
		w.setTimer(now)
	}
}

func (w *workers) cancelWakeup(d *Dispatcher) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.removeWakeup(d)
}

// removeWakeup needs mu.
func (w *workers) removeWakeup(d *Dispatcher) {
	if d.wakeupIndex != 0 {
		heap.Remove(&w.wakeups, int(d.wakeupIndex-1))
	}
}

// setTimer needs mu.
func (w *workers) setTimer(now int64) {
	if len(w.wakeups) == 0 || w.life.Err() != nil {
		return
	}
	wait := time.UnixMilli(w.wakeups[0].at).Sub(time.UnixMilli(now))
	if w.timer == nil {
		w.timer = time.AfterFunc(wait, w.wakeDue)
	} else {
		w.timer.Reset(wait)
	}
}

// wakeDue hands the queues that are due to the wakers.
func (w *workers) wakeDue() {
	// Queues wait for mu, so a crowd of wake-ups is taken in steps.
	const step = 1024
	w.mu.Lock()
	defer w.mu.Unlock()
	now := w.now()
	for n := 0; n < step && len(w.wakeups) > 0 && w.wakeups[0].at <= now; n++ {
		due := heap.Pop(&w.wakeups).(wakeup)
		w.wakers.waiting = append(w.wakers.waiting, due.queue.wake)
	}
	w.spawn(&w.wakers)
	w.setTimer(now)
}

// wakeup is when a queue is to be dispatched next, in Unix milliseconds.
type wakeup struct {
	at    int64
	queue *Dispatcher
}

// wakeups is a heap, soonest first, in which each queue knows its place.
type wakeups []wakeup

func (w wakeups) Len() int           { return len(w) }
func (w wakeups) Less(i, j int) bool { return w[i].at < w[j].at }

func (w wakeups) Swap(i, j int) {
	w[i], w[j] = w[j], w[i]
	w[i].queue.wakeupIndex = int32(i + 1)
	w[j].queue.wakeupIndex = int32(j + 1)
}

func (w *wakeups) Push(x any) {
	added := x.(wakeup)
	*w = append(*w, added)
	added.queue.wakeupIndex = int32(len(*w))
}

func (w *wakeups) Pop() any {
	last := len(*w) - 1
	removed := (*w)[last]
	(*w)[last] = wakeup{}
	*w = (*w)[:last]
	removed.queue.wakeupIndex = 0
	return removed
}
