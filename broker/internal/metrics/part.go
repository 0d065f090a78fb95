package metrics

import (
	"sync"
	"time"
)

// scrapePatience is how long a scrape waits for its parts.
const scrapePatience = 2 * time.Second

// part is some of a scrape's figures. Reading them takes locks that a hung disk may
// hold, and a scrape matters most just then. So they are read on a goroutine of their
// own, one at a time, and if that takes too long the last reading stands in.
type part[T any] struct {
	read func() T

	mu sync.Mutex
	// last is nil until a reading has ended.
	last *T
	// done is nil unless one is under way, and is closed when it ends. Scrapes wait for it until deadline.
	done     chan struct{}
	deadline time.Time
}

// begin starts a reading, unless one is under way.
func (p *part[T]) begin() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.done != nil {
		return
	}
	p.done = make(chan struct{})
	p.deadline = time.Now().Add(scrapePatience)
	go func() {
		reading := p.read()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.last = &reading
		close(p.done)
		p.done = nil
	}()
}

// await returns the reading that was begun or, if that is overdue, the one before, which may be nil.
func (p *part[T]) await() (reading *T, stale bool) {
	p.mu.Lock()
	done := p.done
	deadline := p.deadline
	p.mu.Unlock()
	if done != nil {
		select {
		case <-done:
		case <-time.After(time.Until(deadline)):
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.last, done != nil && p.done == done
}

// step begins to read p, and returns what awaits that and has collect add its series.
// A scrape begins all its steps before it finishes any, so that it waits for them together.
func step[T any](out series, name string, p *part[T], collect func(*T)) (finish func()) {
	p.begin()
	return func() {
		reading, stale := p.await()
		out.add(gauge, "siltmq_scrape_stale", "1 if a part of the figures could not be read in time, and is as last known", oneIf(stale), labels{"part": name})
		if reading != nil {
			collect(reading)
		}
	}
}
