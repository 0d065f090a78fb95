package bubblesync

import (
	"context"
	"math/rand/v2"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"unsafe"
)

// shuffleOdds is how many locks are taken, on average, before a goroutine lets the others go first.
const shuffleOdds = 64

// currentLabels identifies the running goroutine's profiler labels, which the
// goroutines that it starts inherit. The runtime keeps this for outside use.
//
//go:linkname currentLabels runtime/pprof.runtime_getProfLabel
func currentLabels() unsafe.Pointer

var (
	// paused maps the labels of each paused Process to a channel that Resume closes.
	paused sync.Map
	// pausedCount spares each lock the look-up in paused while nothing is paused.
	pausedCount atomic.Int32
)

// A Process is the goroutines that Go starts, and all that those start.
type Process struct {
	labelled context.Context
	labels   unsafe.Pointer
}

// NewProcess returns a Process whose goroutines show its name in a dump.
func NewProcess(name string) *Process {
	p := &Process{labelled: pprof.WithLabels(context.Background(), pprof.Labels("process", name))}
	found := make(chan unsafe.Pointer)
	p.Go(func() { found <- currentLabels() })
	p.labels = <-found
	return p
}

// Go runs f on a new goroutine of p.
func (p *Process) Go(f func()) {
	go func() {
		pprof.SetGoroutineLabels(p.labelled)
		f()
	}()
}

// Pause stops each of p's goroutines at its next lock or AwaitResume.
func (p *Process) Pause() {
	if _, already := paused.LoadOrStore(p.labels, make(chan struct{})); !already {
		pausedCount.Add(1)
	}
}

// Resume ends a pause, if there is one.
func (p *Process) Resume() {
	if resumed, found := paused.LoadAndDelete(p.labels); found {
		pausedCount.Add(-1)
		close(resumed.(chan struct{}))
	}
}

// AwaitResume blocks while p is paused.
func (p *Process) AwaitResume() { awaitResume(p.labels) }

func awaitResume(labels unsafe.Pointer) {
	if pausedCount.Load() == 0 {
		return
	}
	if resumed, found := paused.Load(labels); found {
		<-resumed.(chan struct{})
	}
}

// owner is the Process that last took a lock. A timer's goroutine inherits no
// labels, so it counts as of the Process whose lock it takes.
type owner struct{ labels unsafe.Pointer }

// yield is called before taking the lock. It lets other goroutines go first now and
// then, and blocks while the caller's Process is paused.
func (o *owner) yield() {
	if rand.IntN(shuffleOdds) == 0 {
		runtime.Gosched()
	}
	labels := currentLabels()
	last := atomic.LoadPointer(&o.labels)
	if labels == nil {
		labels = last
	} else if labels != last {
		atomic.StorePointer(&o.labels, labels)
	}
	awaitResume(labels)
}
