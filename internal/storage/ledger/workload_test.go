package ledger

import (
	"slices"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/msgstore"
)

// step does one random thing to the ledger and to the model.
func (w *world) step() {
	if len(w.queues) == 0 {
		w.declare()
	}
	q := w.queues[w.rng.IntN(len(w.queues))]
	if w.rival {
		w.rivalStep()
	}
	if w.shares && w.sharingStep() || w.keeps && w.pastStep(q) {
		return
	}
	switch n := w.rng.IntN(100); {
	case w.bursts:
		w.commit(w.tinyMessages(q, 1), nil, nil)
		w.commit([]publication{{size: 1500, persistent: true, queues: w.queues}}, nil, nil)
	case w.churns:
		w.commit(w.randomMessages(q, 10), nil, nil)
		w.take(q, len(q.copies))
		w.commit(nil, q, w.someTaken(q, 1))
		w.checkpoint()
		w.collect()
	case n < 12 && w.wide:
		w.fanOut()
	case n < 8 && w.deep && len(q.copies) < 500:
		w.commit(w.tinyMessages(q, 100+w.rng.IntN(200)), nil, nil)
	case n < 30:
		w.commit(w.randomMessages(q, 1+w.rng.IntN(8)), nil, nil)
	case n < 34:
		w.sendOn(q, w.takeDue(q))
	case n < 36:
		w.sendOn(q, w.takeAnywhere(q))
	case n < 46:
		w.take(q, 1+w.rng.IntN(len(q.copies)/2+8))
	case n < 58:
		w.commit(nil, q, w.someTaken(q, 0.85))
	case n < 62:
		w.commit(w.randomMessages(q, 1+w.rng.IntN(3)), q, w.someTaken(q, 0.5))
	case n < 66:
		for _, c := range w.someTaken(q, 0.5) {
			w.stored(q).Requeue(c.key, true)
			c.taken = false
		}
	case n < 68:
		w.purge(q)
	case n < 69:
		w.queues = slices.DeleteFunc(w.queues, func(other *modelQueue) bool { return other == q })
		w.ledger.Drop(w.stored(q))
	case n < 72:
		if len(w.queues) < 4 {
			w.declare()
		}
	case n < 73:
		w.ledger.Sweep()
		w.ledger.shrinkIdle()
	case n < 83:
		w.succeeded(w.ledger.store.Sync())
	case n < 88:
		w.checkpoint()
	case n < 90:
		w.collect()
	case n < 96:
		w.checkpoint()
		w.collect()
	case n < 97:
		if w.succeeded(w.ledger.Close()) {
			w.checkpointed()
		}
		w.retire()
	case n < 98 && w.fills:
		w.full = true
		w.disk.SetCapacity(w.disk.Used() + w.rng.Int64N(3)*w.rng.Int64N(8<<10))
	default:
		w.makeRoom()
		recount(w.ledger)
	}
}

// fanOut sends small messages to many queues, of which all but two take them at once.
func (w *world) fanOut() {
	for len(w.queues) < 12 {
		w.declare()
	}
	batch := make([]publication, 10+w.rng.IntN(20))
	for i := range batch {
		batch[i] = publication{size: w.rng.IntN(20), persistent: w.rng.IntN(10) > 0, queues: w.queues}
	}
	w.commit(batch, nil, nil)
	for _, q := range w.queues[2:] {
		w.take(q, len(q.copies))
		w.commit(nil, q, w.someTaken(q, 0.95))
	}
}

func (w *world) makeRoom() {
	w.full = false
	w.disk.SetCapacity(1 << 40)
}

func (w *world) stored(q *modelQueue) *Queue { return w.ledger.Queue(q.id, q.durable) }

func (w *world) declare() {
	w.lastID++
	w.queues = append(w.queues, &modelQueue{id: w.lastID, durable: w.rng.IntN(5) > 0})
}

type publication struct {
	size       int
	priority   uint8
	persistent bool
	queues     []*modelQueue
}

func (w *world) randomMessages(q *modelQueue, n int) (batch []publication) {
	for range n {
		p := publication{size: w.rng.IntN(600), persistent: w.rng.IntN(6) > 0, queues: []*modelQueue{q}}
		if w.rng.IntN(60) == 0 {
			p.size = 4<<10 + w.rng.IntN(36<<10)
		}
		if w.rng.IntN(4) == 0 {
			p.priority = uint8(w.rng.IntN(3))
		}
		if w.rng.IntN(4) == 0 {
			p.queues = w.queues
		}
		batch = append(batch, p)
	}
	return batch
}

func (w *world) tinyMessages(q *modelQueue, n int) (batch []publication) {
	for range n {
		batch = append(batch, publication{size: w.rng.IntN(4), persistent: w.rng.IntN(20) > 0, queues: []*modelQueue{q}})
	}
	return batch
}

func (w *world) someTaken(q *modelQueue, share float64) (some []*modelCopy) {
	for _, c := range q.copies {
		if c.taken && c.removed == never && w.rng.Float64() < share {
			some = append(some, c)
		}
	}
	if w.rng.IntN(2) == 0 {
		w.rng.Shuffle(len(some), func(i, j int) { some[i], some[j] = some[j], some[i] })
	}
	return some
}

// commit publishes a batch and settles copies of one queue, in one Tx.
func (w *world) commit(batch []publication, from *modelQueue, settled []*modelCopy) {
	queues := map[*modelQueue]*Queue{}
	for _, q := range w.queues {
		queues[q] = w.stored(q)
	}
	var keys []Key
	for _, c := range settled {
		keys = append(keys, c.key)
	}
	left := w.note(from, leaving.Why(w.commits%3))
	t := w.ledger.Begin()
	if from != nil {
		t.SettleNoting(queues[from], keys, left)
	}
	var size Sizer
	for i, p := range batch {
		size.Add(annotated(w.lastID+1+uint64(i), p.size), len(p.queues))
	}
	vital := len(keys) > 0 && w.rival && w.rng.IntN(2) == 0 // as a transaction that only settles is
	if (len(batch) > 0 || vital) && !w.succeeded(t.Reserve(size.Bytes)) {
		_, err := t.Commit()
		require(err != nil, "a refused Tx was committed")
		w.tally.refused++
		return
	}
	w.commits++
	for _, c := range settled {
		c.removed, c.left = w.commits, left
	}
	durable := false
	for _, p := range batch {
		w.lastID++
		var targets []Target
		for _, q := range p.queues {
			c := &modelCopy{id: w.lastID, size: p.size, priority: p.priority, volatile: !p.persistent || !q.durable, stay: w.newStay()}
			q.copies, durable = append(q.copies, c), durable || !c.volatile
			targets = append(targets, Target{Queue: queues[q], Priority: p.priority, Expires: expiryOf(c.id)})
		}
		t.Publish(annotated(w.lastID, p.size), p.persistent, targets)
	}
	position, err := t.Commit()
	if w.succeeded(err) {
		require(position != 0 || !durable, "a persistent message needs no sync")
		w.await(position, settled)
	} else if w.ledger.store.Err() == nil {
		for _, c := range settled {
			c.removed = never
		}
	}
}

// await has the last commit confirmed when the store says so.
func (w *world) await(position msgstore.Address, removed []*modelCopy) {
	if position == 0 {
		for _, c := range removed {
			require(c.volatile || w.full || w.injected, "the removal of message %d was not logged", c.id)
			c.unlogged = true
		}
		return
	}
	commit := w.commits
	w.ledger.store.AfterSync(position, func(err error) {
		if err == nil {
			w.confirms = max(w.confirms, commit)
		}
	})
}

func (w *world) take(q *modelQueue, n int) {
	stored, ready := w.stored(q), q.ready()
	for i := range n {
		priority, ok := stored.lockedHead()
		require(ok == (i < len(ready)), "after %d of its %d messages, queue %d has a head: %v", i, len(ready), q.id, ok)
		if !ok {
			return
		}
		c := ready[i]
		var item Item
		stored.Take(priority, &item)
		must(w.ledger.store.View(func(r *msgstore.Reader) error {
			var m envelope.Envelope
			err := stored.Read(r, &item, &m)
			require(err != nil || identify(&m) == c.id && len(m.Body) == c.size, "queue %d did not deliver message %d next", q.id, c.id)
			return err
		}), "delivering")
		require(item.Redelivered || !c.delivered, "message %d is not flagged as redelivered", c.id)
		c.taken, c.delivered, c.key = true, true, item.Key()
	}
}

// takeDue takes what has expired or, in a queue of delayed messages, come due.
func (w *world) takeDue(q *modelQueue) []*modelCopy {
	now := int64(w.rng.Uint64N(w.lastID+2)) << 20
	due := slices.DeleteFunc(q.ready(), func(c *modelCopy) bool { return expiryOf(c.id) == 0 || expiryOf(c.id) > now })
	stored := w.stored(q)
	stored.Lock()
	keys := stored.pagedTakeDue(now, len(q.copies))
	stored.Unlock()
	require(len(keys) == len(due), "queue %d has %d messages due, and gave %d", q.id, len(due), len(keys))
	taken := w.noteTaken(q, keys)
	for _, c := range taken {
		require(slices.Contains(due, c), "message %d came early", c.id)
	}
	w.tally.due += len(taken)
	return taken
}

// takeAnywhere takes some messages, as a move with a filter does.
func (w *world) takeAnywhere(q *modelQueue) []*modelCopy {
	var keys []Key
	must(w.stored(q).EachLocked(func(item *Item, taken bool) bool {
		if !taken && w.rng.IntN(3) == 0 {
			keys = append(keys, item.Key())
		}
		return true
	}), "searching")
	for _, key := range keys {
		stored := w.stored(q)
		stored.Lock()
		require(stored.pagedTakeAt(key), "a ready message could not be taken")
		stored.Unlock()
	}
	w.tally.picked += len(keys)
	return w.noteTaken(q, keys)
}

func (w *world) noteTaken(q *modelQueue, keys []Key) (taken []*modelCopy) {
	must(w.ledger.store.View(func(r *msgstore.Reader) error {
		for _, key := range keys {
			var item Item
			var m envelope.Envelope
			require(w.stored(q).Lookup(key, &item), "key %x is not taken", key)
			if err := w.stored(q).Read(r, &item, &m); err != nil {
				return err
			}
			c := q.find(identify(&m))
			c.taken, c.key, taken = true, key, append(taken, c)
		}
		return nil
	}), "reading")
	return taken
}

// sendOn puts messages in another queue with the write that removes them, as
// moves, dead letters and delayed messages go. Now and then a checkpoint or
// other work comes in between.
func (w *world) sendOn(from *modelQueue, taken []*modelCopy) {
	switch w.rng.IntN(5) {
	case 0:
		return
	case 1:
		w.checkpoint()
		w.collect()
	}
	var batch []publication
	for _, c := range taken {
		batch = append(batch, publication{size: c.size, priority: c.priority, persistent: !c.volatile, queues: []*modelQueue{w.queues[w.rng.IntN(len(w.queues))]}})
	}
	w.commit(batch, from, taken)
}

func (w *world) checkpoint() {
	if w.succeeded(w.ledger.store.Checkpoint()) {
		w.checkpointed()
	}
}

func (w *world) collect() {
	w.succeeded(w.ledger.store.Collect())
	for _, s := range w.ledger.store.Segments() {
		if s.Packed && w.packVersion(s) == 2 {
			w.tally.trimmed++
		}
		if s.Packed && s.First < s.Last {
			w.tally.merged++
		}
		if s.Packed && (s.Compression == msgstore.NoCompression || s.FileBytes < s.UsedBytes) {
			w.tally.packs[s.Compression]++
		}
	}
}

func (w *world) packVersion(pack msgstore.SegmentInfo) byte {
	const versionFromEnd = 32
	content, err := disk.ReadFile(w.disk, dataDir+"/segments/"+pack.FileName())
	must(err, "reading a pack")
	return content[len(content)-versionFromEnd]
}

// drain settles everything, after which the store must give its space back.
func (w *world) drain() {
	w.shares = false
	for _, q := range w.replicated {
		w.removeReplicated(q)
	}
	for _, q := range w.queues {
		w.take(q, len(q.copies))
		w.commit(nil, q, w.someTaken(q, 1))
		w.forget(q, Retention{Now: never})
	}
	for w.ledger.Sweep() {
	}
	w.checkpoint()
	w.collect()
	w.collect() // which finds the log idle, and gives up its spare files
	recount(w.ledger)
	segments, err := w.disk.List(dataDir + "/segments")
	must(err, "listing")
	segments = slices.DeleteFunc(segments, isReserve)
	indexes, err := w.disk.List(dataDir + "/index")
	must(err, "listing")
	require(len(segments) <= 1 && len(indexes) == 0, "a drained store keeps %v and %v", segments, indexes)
	space, err := w.ledger.store.Space()
	must(err, "measuring")
	require(space.Reserve == space.ReserveTarget, "a drained store has not taken its reserve back: %+v", space)
}
