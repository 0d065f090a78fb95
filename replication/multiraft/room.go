package multiraft

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/varint"
)

const (
	// roomPeriod is how often the disk is measured, and a shortage announced.
	roomPeriod = 250 * time.Millisecond
	// shortageLasts is how long a shortage is believed without fresh evidence.
	shortageLasts = 4 * time.Second
)

// room is what a node knows of its own disk space and of its peers'. A node is
// short if it has under two segments free, which the log needs to start one, or
// if something recently did not fit beside those.
type room struct {
	// anyShort says that short has an entry. While it has none, room costs
	// a lock for each entry and a system call for each segment.
	anyShort atomic.Bool

	mu sync.Mutex
	// short holds the nodes that are short, this one included, and when that was last seen.
	short map[uint64]time.Time
	// promised was reserved and is not yet written, and allowance may be reserved
	// without another look at the disk.
	promised, allowance int64
	// proposing is the part of promised that leaders have yet to give to Raft.
	proposing int64
	// writers counts the loops that have writes left at the end of a round.
	writers int
	// wanted is the size of something that did not fit, at wantedAt.
	wanted   int64
	wantedAt time.Time
}

func (r *room) isShort(node uint64) bool {
	if !r.anyShort.Load() {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	_, short := r.short[node]
	return short
}

// written ends the promise of size bytes.
func (r *room) written(size int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.promised = max(r.promised-int64(size), r.proposing)
}

// noteWriting counts the loops whose writes wait.
func (r *room) noteWriting(writing bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if writing {
		r.writers++
	} else {
		r.writers--
	}
}

// endPromises also ends the promises that led to no write, once nothing waits to be written.
func (r *room) endPromises() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.writers == 0 {
		r.promised = r.proposing
	}
}

func (r *room) addProposing(size int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.proposing += int64(size)
}

// unpromised returns what will remain of the free bytes, and needs the lock. A
// promise may take twice its size, since a flush that does not fit in a segment
// leaves the rest of it unused for a while.
func (r *room) unpromised(free int64) int64 { return free - 2*r.promised }

func (e *Engine) segments(n int64) int64 { return n * e.ledger.Store().SegmentSize() }

// reserve sets size bytes aside for bodies, if that leaves keep bytes free.
func (e *Engine) reserve(size, keep int64) bool {
	r := &e.room
	r.mu.Lock()
	covered := size <= r.allowance
	if covered {
		r.allowance -= size
		r.promised += size
	}
	r.mu.Unlock()
	if covered {
		return true
	}
	free, err := e.ledger.Store().Free()
	if err != nil {
		return true // the write will tell
	}
	r.mu.Lock()
	fits := r.unpromised(free)-size >= keep
	if fits {
		r.promised += size
	} else if r.unpromised(free) >= e.segments(2) {
		r.wanted = size
		r.wantedAt = time.Now()
	}
	r.mu.Unlock()
	e.assess(free)
	return fits
}

// assess works out whether this node is short, and tells the peers of a change.
func (e *Engine) assess(free int64) {
	r := &e.room
	r.mu.Lock()
	if time.Since(r.wantedAt) > shortageLasts {
		r.wanted = 0
	}
	spare := r.unpromised(free) - e.segments(2)
	r.allowance = min(max(spare/2, 0), e.segments(1))
	short := spare < r.wanted
	r.mu.Unlock()
	if !e.setShort(e.id, short) {
		return
	}
	e.announceRoom(short)
	if !short {
		e.log.Info("quorum queues have room for messages on this node again")
	} else {
		e.log.Warn("the disk is too full for the messages of quorum queues; they can still be consumed, purged and deleted", "free", free)
	}
}

func (e *Engine) announceRoom(short bool) {
	for id := range e.peers() {
		e.notify(id, kindRoom, 0, varint.Bool(short))
	}
}

// setShort notes whether a node is short, and reports whether that has changed.
func (e *Engine) setShort(node uint64, short bool) bool {
	r := &e.room
	r.mu.Lock()
	_, was := r.short[node]
	changed := short != was
	if short {
		r.short[node] = time.Now()
	} else {
		delete(r.short, node)
	}
	r.anyShort.Store(len(r.short) > 0)
	r.mu.Unlock()
	if changed {
		e.postAll(func(l *loop) {
			for _, g := range l.groups {
				if g.leader == e.id {
					g.wake()
				}
			}
		})
	}
	return changed
}

// watchRoom keeps the shortages current, and the cache of bundles. A peer that stops repeating its shortage
// is gone, or its word that the shortage is over was lost.
func (e *Engine) watchRoom() {
	ticker := time.NewTicker(roomPeriod)
	defer ticker.Stop()
	for {
		if free, err := e.ledger.Store().Free(); err == nil {
			e.assess(free)
		}
		if e.room.isShort(e.id) {
			e.announceRoom(true)
			e.loops[0].wakeLoop() // a round ends the promises that led to no write
		}
		e.ledger.Bundles().Expire()
		e.room.mu.Lock()
		short := maps.Clone(e.room.short)
		e.room.mu.Unlock()
		for node, seen := range short {
			if time.Since(seen) > shortageLasts {
				e.setShort(node, false)
			}
		}
		select {
		case <-ticker.C:
		case <-e.life.Done():
			return
		}
	}
}
