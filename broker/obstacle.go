package broker

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/core/forward"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// obstacle is a forward.Obstacle. Its key is the id of the queue that is in the
// way, with untilChanged added if only other definitions can help.
type obstacle struct {
	broker *Broker
	// version is that of the tables when it was met. Any change may lead the letters elsewhere.
	version uint64
	// queue, unless it is nil, must be open. With needsRoom, it must also have room for a body of that size.
	queue     *Queue
	needsRoom bool
	body      int64
	// exact says that a try in vain repeats letters, so a queue on another node is asked first.
	exact bool
	// cleared lasts, so that an anyOf sees it although the queue has filled up again.
	cleared bool
}

// These bits keep keys apart from the ids of queues.
const (
	untilChanged = 1 << 63
	combined     = 1 << 62
)

// anyOf keeps a letter from several queues, and clears with the first of them.
type anyOf []forward.Obstacle

// maxAnyOf bounds an anyOf. A message that waits for more queues has an empty one, and is simply tried again.
const maxAnyOf = 16

func (a anyOf) Cleared() bool { return len(a) == 0 || slices.ContainsFunc(a, forward.Obstacle.Cleared) }

func (o *obstacle) Cleared() bool {
	o.cleared = o.cleared || o.isGone()
	return o.cleared
}

func (o *obstacle) isGone() bool {
	if o.exact && o.queue.Remote() != nil && !o.queue.isShut() {
		_, _ = o.queue.Remote().CurrentStatus() // which renews Status, or leaves the last report
	}
	o.broker.mu.RLock()
	changed := o.broker.version != o.version
	o.broker.mu.RUnlock()
	if changed || o.queue == nil {
		return changed
	}
	status := o.queue.Status()
	full := o.needsRoom && o.queue.settings.Load().refuses(status.Ready+1, status.ReadyBytes+o.body)
	return !full && !o.queue.isShut()
}

// isShut reports whether a queue takes nothing for now. One that is marked for
// deletion may yet stay, and no publisher is there to be told.
func (q *Queue) isShut() bool {
	remote := q.Remote()
	return q.settings.Load().RefusesMessages || remote != nil && !remote.Served()
}

func (s *queueSettings) refusesWhenFull() bool {
	return s.Overflow != queue.DropHead && (s.MaxLength != queue.Unlimited || s.MaxBytes != queue.Unlimited)
}

// refuses reports whether the queue would not hold so many messages and bytes.
func (s *queueSettings) refuses(count, bytes int64) bool {
	return s.refusesWhenFull() && (s.MaxLength != queue.Unlimited && count > s.MaxLength || s.MaxBytes != queue.Unlimited && bytes > s.MaxBytes)
}

// passesRefusedOn reports whether the queue dead-letters what it refuses.
func (s *queueSettings) passesRefusedOn() bool {
	return s.Overflow == queue.RejectPublishDLX && s.DeadLetters
}

// waitsWhenFull reports whether letters stay for as long as a queue has no room for them.
func (f *forwarding) waitsWhenFull(to *Queue) bool {
	if f.round.Nacked || !to.settings.Load().refusesWhenFull() {
		return false
	}
	if f.spreadsRefused && to.settings.Load().passesRefusedOn() {
		return true
	}
	return f.settings.AtLeastOnce || f.source.heldFor != nil || to.passesRefusedOnFromMemory()
}

// passesRefusedOnFromMemory reports whether the queue dead-letters what it refuses
// only after it has answered. A crash would lose a letter that left its own queue on that answer.
func (q *Queue) passesRefusedOnFromMemory() bool {
	return q.settings.Load().passesRefusedOn() && (q.Remote() != nil || q.broker.config.Cluster != nil)
}

// leavesCopyIfRefused reports whether a letter that a queue refuses would both stay and be dead-lettered.
func (f *forwarding) leavesCopyIfRefused(to *Queue) bool {
	return f.waitsWhenFull(to) && to.settings.Load().passesRefusedOn()
}

// depth is what a queue holds.
type depth struct{ count, bytes int64 }

func (d *depth) add(body int) {
	d.count++
	d.bytes += int64(body)
}

func (f *forwarding) depthOf(q *Queue) *depth {
	if f.depths == nil {
		f.depths = map[*Queue]*depth{}
	}
	if f.depths[q] == nil {
		status := q.Status()
		f.depths[q] = &depth{count: status.Ready, bytes: status.ReadyBytes}
	}
	return f.depths[q]
}

// wouldRefuse foresees a refusal, as far as the queue's last counts tell.
func (f *forwarding) wouldRefuse(to *Queue, letter int) bool {
	if !f.waitsWhenFull(to) {
		return false
	}
	after := *f.depthOf(to)
	after.add(len(f.round.Letters[letter].Body))
	return to.settings.Load().refuses(after.count, after.bytes)
}

// obstacleTo returns the key of what keeps a letter from a queue, or zero.
// mustFit says that the letter is not to be sent just to see whether there is room.
func (f *forwarding) obstacleTo(to *Queue, letter int, mustFit bool) uint64 {
	id := to.def.ID
	first, wasFull := f.full[to]
	switch {
	case f.waitsWhenFull(to) && to.settings.Load().refuses(1, int64(len(f.round.Letters[letter].Body))):
		return f.awaitChange(to) // it would not fit if the queue were empty, and must not hold up those that would
	case f.known(id) != nil:
		return id
	case to.isShut() || wasFull && letter >= first || mustFit && f.wouldRefuse(to, letter):
		return f.awaitQueue(to, letter)
	}
	return 0
}

func (f *forwarding) awaitQueue(to *Queue, letter int) uint64 {
	body := int64(len(f.round.Letters[letter].Body))
	return f.await(to.def.ID, obstacle{queue: to, needsRoom: f.waitsWhenFull(to), body: body, exact: f.settings.AtLeastOnce || f.leavesCopyIfRefused(to)})
}

func (f *forwarding) awaitChange(of *Queue) uint64 {
	return f.await(of.def.ID|untilChanged, obstacle{})
}

func (f *forwarding) await(key uint64, o obstacle) uint64 {
	if f.known(key) == nil {
		o.broker = f.source.broker
		o.version = f.version
		f.note(key, &o)
	}
	return key
}

// awaitAny returns the key of an obstacle that clears with the first of several.
func (f *forwarding) awaitAny(keys []uint64) uint64 {
	if len(keys) == 1 {
		return keys[0]
	}
	key := xxhash.Sum64(varint.Append(nil, keys...)) | combined
	if f.known(key) != nil {
		return key
	}
	var parts anyOf
	for i := 0; i < len(keys) && len(keys) <= maxAnyOf; i++ {
		parts = append(parts, f.known(keys[i]))
	}
	f.note(key, parts)
	return key
}

func (f *forwarding) known(key uint64) forward.Obstacle {
	if o := f.round.Obstacles[key]; o != nil {
		return o
	}
	return f.found[key]
}

func (f *forwarding) note(key uint64, o forward.Obstacle) {
	if f.found == nil {
		f.found = map[uint64]forward.Obstacle{}
	}
	f.found[key] = o
}
