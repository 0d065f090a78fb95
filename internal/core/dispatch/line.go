package dispatch

import (
	"cmp"
	"slices"
)

// line holds the consumers that may have credit: by priority, then in turn.
// One that proves to have none drops out until it is told otherwise.
type line struct {
	levels []level // highest priority first; none is empty
}

type level struct {
	priority    int64
	first, last *consumer
}

func (l *line) empty() bool { return len(l.levels) == 0 }

func (l *line) find(priority int64) (int, bool) {
	return slices.BinarySearchFunc(l.levels, priority, func(v level, p int64) int { return cmp.Compare(p, v.priority) })
}

func (l *line) join(c *consumer) {
	if c.inLine {
		return
	}
	c.inLine = true
	c.behind = nil
	if i, found := l.find(c.priority); found {
		l.levels[i].last.behind = c
		l.levels[i].last = c
	} else {
		l.levels = slices.Insert(l.levels, i, level{priority: c.priority, first: c, last: c})
	}
}

func (l *line) leave(c *consumer) {
	if !c.inLine {
		return
	}
	c.inLine = false
	i, _ := l.find(c.priority)
	v := &l.levels[i]
	if v.first == c {
		v.first = c.behind
		if v.first == nil {
			l.levels = slices.Delete(l.levels, i, i+1)
		}
		return
	}
	ahead := v.first
	for ahead.behind != c {
		ahead = ahead.behind
	}
	ahead.behind = c.behind
	if v.last == c {
		v.last = ahead
	}
}

// next takes credit from the first in line and sends it to the back. If it has
// none, next drops it and returns nil.
func (l *line) next() *consumer {
	v := &l.levels[0]
	c := v.first
	if c.room() == 0 || !c.credit.Take() {
		c.awaitsResume = c.room() > 0
		l.leave(c)
		return nil
	}
	if c.behind != nil {
		v.first = c.behind
		v.last.behind = c
		v.last = c
		c.behind = nil
	}
	return c
}

// hasRoomFrom reports whether a consumer of at least that priority has credit.
func (l *line) hasRoomFrom(priority int64) bool {
	for _, v := range l.levels {
		for c := v.first; c != nil && v.priority >= priority; c = c.behind {
			if c.room() > 0 {
				return true
			}
		}
	}
	return false
}
