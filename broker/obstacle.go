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
	// asksFirst is the overflowRule's.
	asksFirst bool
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
	if o.asksFirst && o.queue.Remote() != nil && !o.queue.isClosed() {
		_, _ = o.queue.Remote().CurrentStatus() // which renews Status, or leaves the last report
	}
	o.broker.mu.RLock()
	changed := o.broker.version != o.version
	o.broker.mu.RUnlock()
	if changed || o.queue == nil {
		return changed
	}
	status := o.queue.Status()
	full := o.needsRoom && o.queue.refuses(depth{count: status.Ready + 1, bytes: status.ReadyBytes + o.body})
	return !full && !o.queue.isClosed()
}

// isClosed reports whether a queue takes nothing for now, because no reachable node
// serves it or it is sealed. One that is sealed for its deletion may yet stay, and no
// publisher is there to be told.
func (q *Queue) isClosed() bool {
	remote := q.Remote()
	isDown := remote != nil && !remote.Served()
	return isDown || q.settings.Load().RefusesMessages
}

// refuses reports whether the queue refuses a message after which it would hold so much.
func (q *Queue) refuses(after depth) bool {
	settings := &q.settings.Load().Settings
	return queue.RefusesWhenFull(settings) && queue.IsOverLimit(settings, after.count, after.bytes)
}

// depth is what a queue holds.
type depth struct{ count, bytes int64 }

func (d *depth) add(body int) {
	d.count++
	d.bytes += int64(body)
}

// depthOf returns what a queue will hold after the letters so far.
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

// wouldRefuse foresees the refusal of a body of some size, as far as the queue's last counts tell.
func (f *forwarding) wouldRefuse(to *Queue, body int) bool {
	after := *f.depthOf(to)
	after.add(body)
	return to.refuses(after)
}

// obstacleTo returns the key of what keeps a letter from a queue, or zero.
// several says that the letter has other targets too.
func (f *forwarding) obstacleTo(to *Queue, letter int, several bool) uint64 {
	rule := f.ruleFor(to)
	mustFit := rule.mustFit
	if several {
		mustFit = rule.mustFitIfSeveral
	}
	body := len(f.round.Letters[letter].Body)
	first, hasRefused := f.firstRefused[to]
	switch {
	case rule.waits && to.refuses(depth{count: 1, bytes: int64(body)}):
		return f.awaitChange(to) // it would not fit if the queue were empty, and must not hold up those that would
	case f.obstacleAt(to.def.ID) != nil:
		return to.def.ID // it must not overtake the letters that wait
	case to.isClosed(), hasRefused && letter >= first, mustFit && f.wouldRefuse(to, body):
		return f.awaitQueue(to, letter)
	}
	return 0
}

// awaitQueue returns the key of an obstacle that clears once a queue is open, and has room if the letter waits for that.
func (f *forwarding) awaitQueue(to *Queue, letter int) uint64 {
	rule := f.ruleFor(to)
	body := int64(len(f.round.Letters[letter].Body))
	return f.await(to.def.ID, obstacle{queue: to, needsRoom: rule.waits, body: body, asksFirst: rule.asksFirst})
}

// awaitChange returns the key of an obstacle that only a change of definitions clears.
func (f *forwarding) awaitChange(of *Queue) uint64 {
	return f.await(of.def.ID|untilChanged, obstacle{})
}

func (f *forwarding) await(key uint64, o obstacle) uint64 {
	if f.obstacleAt(key) == nil {
		o.broker = f.source.broker
		o.version = f.version
		f.addObstacle(key, &o)
	}
	return key
}

// awaitAny returns the key of an obstacle that clears with the first of several.
func (f *forwarding) awaitAny(keys []uint64) uint64 {
	if len(keys) == 1 {
		return keys[0]
	}
	key := xxhash.Sum64(varint.Append(nil, keys...)) | combined
	if f.obstacleAt(key) != nil {
		return key
	}
	var parts anyOf
	if len(keys) <= maxAnyOf {
		for _, part := range keys {
			parts = append(parts, f.obstacleAt(part))
		}
	}
	f.addObstacle(key, parts)
	return key
}

func (f *forwarding) obstacleAt(key uint64) forward.Obstacle {
	if o := f.round.Obstacles[key]; o != nil {
		return o
	}
	return f.newObstacles[key]
}

func (f *forwarding) addObstacle(key uint64, o forward.Obstacle) {
	if f.newObstacles == nil {
		f.newObstacles = map[uint64]forward.Obstacle{}
	}
	f.newObstacles[key] = o
}
