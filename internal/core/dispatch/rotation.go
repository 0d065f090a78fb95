package dispatch

import (
	"cmp"
	"slices"
)

// rotation holds the consumers that may have credit: by priority, and round-robin
// within one. A consumer that proves to have none drops out until its next offer.
type rotation struct {
	levels []priorityLevel // highest priority first; none is empty
}

// priorityLevel is a list of consumers, linked by their successors.
type priorityLevel struct {
	priority    int64
	first, last *consumer
}

func (r *rotation) empty() bool { return len(r.levels) == 0 }

func (r *rotation) find(priority int64) (int, bool) {
	return slices.BinarySearchFunc(r.levels, priority, func(level priorityLevel, p int64) int { return cmp.Compare(p, level.priority) })
}

func (r *rotation) join(c *consumer) {
	if c.inRotation {
		return
	}
	c.inRotation = true
	c.successor = nil
	if i, found := r.find(c.priority); found {
		r.levels[i].last.successor = c
		r.levels[i].last = c
	} else {
		r.levels = slices.Insert(r.levels, i, priorityLevel{priority: c.priority, first: c, last: c})
	}
}

func (r *rotation) leave(c *consumer) {
	if !c.inRotation {
		return
	}
	c.inRotation = false
	i, _ := r.find(c.priority)
	level := &r.levels[i]
	if level.first == c {
		level.first = c.successor
		if level.first == nil {
			r.levels = slices.Delete(r.levels, i, i+1)
		}
		return
	}
	before := level.first
	for before.successor != c {
		before = before.successor
	}
	before.successor = c.successor
	if level.last == c {
		level.last = before
	}
}

// next takes credit from the first consumer and sends it to the back. If it has
// none, next drops it and returns nil.
func (r *rotation) next() *consumer {
	level := &r.levels[0]
	c := level.first
	if c.room() == 0 || !c.credit.Take() {
		c.awaitsResume = c.room() > 0
		r.leave(c)
		return nil
	}
	if c.successor != nil {
		level.first = c.successor
		level.last.successor = c
		level.last = c
		c.successor = nil
	}
	return c
}

// hasRoomFrom reports whether a consumer of at least that priority has credit.
func (r *rotation) hasRoomFrom(priority int64) bool {
	for _, level := range r.levels {
		for c := level.first; c != nil && level.priority >= priority; c = c.successor {
			if c.room() > 0 {
				return true
			}
		}
	}
	return false
}
