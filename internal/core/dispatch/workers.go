package dispatch

import (
	"container/heap"
	"context"
	"sync"
	"time"
)

const (
	// maxWakers bounds the goroutines that pump queues whose time has come. They wait only for the disk.
	maxWakers = 8
	// maxReapers bounds those that dead-letter, which may wait for memory and for other nodes.
	maxReapers = 64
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

	mu                      sync.Mutex
	started                 bool
	alarms                  alarms
	timer                   *time.Timer
	wakers, reapers, pagers crew
}

// crew is work that is begun in order, on a bounded number of goroutines.
type crew struct {
	waiting     []func()
	busy, limit int
}

func newWorkers(now func() int64) *workers {
	w := &workers{now: now, wakers: crew{limit: maxWakers}, reapers: crew{limit: maxReapers}, pagers: crew{limit: maxPagers}}
	w.life, w.end = context.WithCancel(context.Background())
	return w
}

// start lets the work begin, once all queues and bindings exist.
func (w *workers) start() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.started = true
	w.staff(&w.wakers)
	w.staff(&w.reapers)
	w.staff(&w.pagers)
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

// reap has a reaper do work. It never blocks.
func (w *workers) reap(work func()) { w.assign(&w.reapers, work) }

// page is reap for a pager.
func (w *workers) page(work func()) { w.assign(&w.pagers, work) }

func (w *workers) assign(c *crew, work func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	c.waiting = append(c.waiting, work)
	w.staff(c)
}

// staff needs mu.
func (w *workers) staff(c *crew) {
	for w.started && c.busy < c.limit {
		first := w.next(c)
		if first == nil {
			return
		}
		c.busy++
		w.running.Go(func() { w.serve(c, first) })
	}
}

// next needs mu, and returns nil if there is nothing to do.
func (w *workers) next(c *crew) func() {
	if len(c.waiting) == 0 || w.life.Err() != nil {
		c.waiting = nil
		return nil
	}
	work := c.waiting[0]
	c.waiting[0] = nil
	c.waiting = c.waiting[1:]
	return work
}

func (w *workers) serve(c *crew, work func()) {
	for work != nil {
		work()
		w.mu.Lock()
		work = w.next(c)
		if work == nil {
			c.busy--
		}
		w.mu.Unlock()
	}
}

// setAlarm has q woken at a time in Unix milliseconds, instead of any that it had.
func (w *workers) setAlarm(q *Dispatcher, at int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.removeAlarm(q)
	now := w.now()
	if at <= now {
		w.wakers.waiting = append(w.wakers.waiting, q.wake)
		w.staff(&w.wakers)
		return
	}
	heap.Push(&w.alarms, alarm{at: at, queue: q})
	if w.alarms[0].queue == q {
		w.setTimer(now)
	}
}

func (w *workers) cancelAlarm(q *Dispatcher) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.removeAlarm(q)
}

// removeAlarm needs mu.
func (w *workers) removeAlarm(q *Dispatcher) {
	if q.alarm != 0 {
		heap.Remove(&w.alarms, int(q.alarm-1))
	}
}

// setTimer needs mu.
func (w *workers) setTimer(now int64) {
	if len(w.alarms) == 0 || w.life.Err() != nil {
		return
	}
	wait := time.UnixMilli(w.alarms[0].at).Sub(time.UnixMilli(now))
	if w.timer == nil {
		w.timer = time.AfterFunc(wait, w.ring)
	} else {
		w.timer.Reset(wait)
	}
}

// ring hands the queues that are due to the wakers.
func (w *workers) ring() {
	// Queues wait for mu, so a crowd of alarms is taken in steps.
	const step = 1024
	w.mu.Lock()
	defer w.mu.Unlock()
	now := w.now()
	for n := 0; n < step && len(w.alarms) > 0 && w.alarms[0].at <= now; n++ {
		w.wakers.waiting = append(w.wakers.waiting, heap.Pop(&w.alarms).(alarm).queue.wake)
	}
	w.staff(&w.wakers)
	w.setTimer(now)
}

type alarm struct {
	at    int64
	queue *Dispatcher
}

// alarms is a heap, soonest first, in which each queue knows its place.
type alarms []alarm

func (a alarms) Len() int           { return len(a) }
func (a alarms) Less(i, j int) bool { return a[i].at < a[j].at }

func (a alarms) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].queue.alarm = int32(i + 1)
	a[j].queue.alarm = int32(j + 1)
}

func (a *alarms) Push(x any) {
	added := x.(alarm)
	*a = append(*a, added)
	added.queue.alarm = int32(len(*a))
}

func (a *alarms) Pop() any {
	last := len(*a) - 1
	removed := (*a)[last]
	(*a)[last] = alarm{}
	*a = (*a)[:last]
	removed.queue.alarm = 0
	return removed
}
