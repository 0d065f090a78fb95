// Package bubblesync stands in for package sync in the simulation's build of the broker.
//
// The clock of a testing/synctest bubble moves only while every goroutine is
// durably blocked, and one that waits for a sync.Mutex is not. So a disk that
// slept under the store's lock would stop time. These locks wait on a
// sync.Cond, which counts.
//
// They are also where a paused [Process] stops, and where goroutines are
// shuffled, so that a run on one core still meets many interleavings.
//
// The package starts no goroutine but in Process.Go. Its own locks are leaves.
package bubblesync

import (
	"sync"
	"sync/atomic"
)

// These need no stand-in.
type (
	Cond      = sync.Cond
	Locker    = sync.Locker
	Map       = sync.Map
	Pool      = sync.Pool
	WaitGroup = sync.WaitGroup
)

// NewCond is sync.NewCond.
func NewCond(l Locker) *Cond { return sync.NewCond(l) }

// Mutex is sync.Mutex.
type Mutex struct{ rw RWMutex }

func (m *Mutex) Lock()         { m.rw.Lock() }
func (m *Mutex) TryLock() bool { return m.rw.TryLock() }
func (m *Mutex) Unlock()       { m.rw.Unlock() }

// RWMutex is sync.RWMutex. As there, a waiting writer keeps new readers out.
type RWMutex struct {
	owner owner

	mu             sync.Mutex
	released       sync.Cond
	writeLocked    bool
	readers        int
	waitingWriters int
}

func (m *RWMutex) wait() {
	if m.released.L == nil {
		m.released.L = &m.mu
	}
	m.released.Wait()
}

func (m *RWMutex) Lock() {
	m.owner.yield()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.waitingWriters++
	for m.writeLocked || m.readers > 0 {
		m.wait()
	}
	m.waitingWriters--
	m.writeLocked = true
}

func (m *RWMutex) TryLock() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.writeLocked || m.readers > 0 {
		return false
	}
	m.writeLocked = true
	return true
}

func (m *RWMutex) Unlock() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.writeLocked {
		panic("unlock of an unlocked mutex")
	}
	m.writeLocked = false
	m.released.Broadcast()
}

func (m *RWMutex) RLock() {
	m.owner.yield()
	m.mu.Lock()
	defer m.mu.Unlock()
	for m.writeLocked || m.waitingWriters > 0 {
		m.wait()
	}
	m.readers++
}

func (m *RWMutex) RUnlock() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.readers == 0 {
		panic("read-unlock of an unlocked mutex")
	}
	m.readers--
	if m.readers == 0 {
		m.released.Broadcast()
	}
}

// Once is sync.Once.
type Once struct {
	done atomic.Bool
	mu   Mutex
}

func (o *Once) Do(f func()) {
	if o.done.Load() {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.done.Load() {
		defer o.done.Store(true)
		f()
	}
}

// OnceFunc is sync.OnceFunc, except that only the first call sees a panic.
func OnceFunc(f func()) func() {
	var once Once
	return func() { once.Do(f) }
}

// OnceValue is OnceFunc with a result.
func OnceValue[T any](f func() T) func() T {
	var once Once
	var value T
	return func() T {
		once.Do(func() { value = f() })
		return value
	}
}

// OnceValues is OnceFunc with two results.
func OnceValues[T, U any](f func() (T, U)) func() (T, U) {
	var once Once
	var first T
	var second U
	return func() (T, U) {
		once.Do(func() { first, second = f() })
		return first, second
	}
}
