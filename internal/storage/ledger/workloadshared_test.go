package ledger

import (
	"slices"
	"testing"

	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/msgstore"
)

func TestPowerLossWhilePayloadsAreShared(t *testing.T) {
	var sum tally
	for seed := uint64(0); sum.crashes < 3000; seed++ {
		if broken := newWorld(t, sharingScenario(seed), &sum).run(); broken != "" {
			t.Fatalf("seed %d: %s", seed, broken)
		}
	}
	t.Logf("%+v", sum)
	if sum.aliases < 100 || sum.bundled < 100 || sum.compacted == 0 {
		t.Error("the workloads hardly share or compact")
	}
}

func sharingScenario(seed uint64) scenario {
	return scenario{seed: seed, steps: 80, crashOdds: 0.01, shares: true, fills: seed%3 == 0}
}

// fanout is a batch whose queues come for it at different moments.
type fanout struct {
	refs []bundle.Ref
	ids  []uint64
	size int
	// waiting have yet to get it.
	waiting []*modelQueue
}

// sharingStep is a step that only some runs have. It reports false if it leaves the step to the others.
func (w *world) sharingStep() bool {
	switch n := w.rng.IntN(10); {
	case len(w.replicated) < 3:
		w.lastID++
		w.replicated = append(w.replicated, &modelQueue{id: w.lastID, durable: true})
	case n < 4:
		w.shareOn()
	case n < 5:
		w.removeReplicated(w.replicated[w.rng.IntN(len(w.replicated))])
	default:
		return false
	}
	return true
}

// shareOn gives the current fanout to some more of its queues, in one write.
func (w *world) shareOn() {
	f := &w.fanout
	// The model has each queue's messages in the order of their ids, and a payload is known to one store.
	f.waiting = slices.DeleteFunc(f.waiting, func(q *modelQueue) bool {
		overtaken := len(q.copies) > 0 && q.copies[len(q.copies)-1].id >= f.ids[0]
		return overtaken || !slices.Contains(w.all(), q)
	})
	if len(f.waiting) == 0 {
		*f = fanout{size: w.rng.IntN(700), waiting: w.all()}
		for range 1 + w.rng.IntN(4) {
			w.lastID++
			f.ids = append(f.ids, w.lastID)
		}
		f.refs = bundleOf(f.size, f.ids...)
		w.rng.Shuffle(len(f.waiting), func(i, j int) { f.waiting[i], f.waiting[j] = f.waiting[j], f.waiting[i] })
	}
	isReplicated := slices.Contains(w.replicated, f.waiting[0])
	var queues []*modelQueue
	for len(f.waiting) > 0 && slices.Contains(w.replicated, f.waiting[0]) == isReplicated && (len(queues) == 0 || w.rng.IntN(2) == 0) {
		queues = append(queues, f.waiting[0])
		f.waiting = f.waiting[1:]
	}
	if isReplicated {
		w.shareWithReplicas(queues)
	} else {
		w.shareWithClassic(queues)
	}
}

// expect adds the fanout to the model, ahead of a write that a crash may or may not keep.
func (w *world) expect(queues []*modelQueue, persistent bool) {
	w.commits++
	for _, q := range queues {
		for _, id := range w.fanout.ids {
			q.copies = append(q.copies, &modelCopy{id: id, size: w.fanout.size, volatile: !persistent || !q.durable, stay: w.newStay()})
		}
	}
}

// finishSharing takes the fanout back if there was no room for it.
func (w *world) finishSharing(queues []*modelQueue, position msgstore.Address, err error) {
	if w.succeeded(err) {
		w.await(position, nil)
	} else if w.ledger.store.Err() == nil {
		for _, q := range queues {
			q.copies = q.copies[:len(q.copies)-len(w.fanout.ids)]
		}
	}
}

func (w *world) shareWithClassic(queues []*modelQueue) {
	persistent := w.rng.IntN(6) > 0
	d := w.ledger.Draft()
	for i, id := range w.fanout.ids {
		var targets []Target
		for _, q := range queues {
			targets = append(targets, Target{Queue: w.stored(q), Expires: expiryOf(id)})
		}
		d.Publish(annotated(id, w.fanout.size), persistent, targets)
		d.Share(w.fanout.refs[i].Shared())
		w.tally.aliases++
	}
	w.expect(queues, persistent)
	position, err := d.Commit(nil)
	w.finishSharing(queues, position, err)
}

func (w *world) shareWithReplicas(queues []*modelQueue) {
	var replicas []*Replica
	var entries []raftlog.Entry
	for _, q := range queues {
		r := w.ledger.Replica(w.stored(q))
		replicas = append(replicas, r)
		entries = append(entries, entryNaming(r, queuemachine.Command{}, w.fanout.refs...))
		w.tally.bundled++
	}
	w.expect(queues, true)
	position, err := storeEntries(w.ledger, replicas, entries)
	w.finishSharing(queues, position, err)
}

// removeReplicated commits an entry that removes most of a replica's messages, or all once the run drains.
func (w *world) removeReplicated(q *modelQueue) {
	var c queuemachine.Command
	var gone []*modelCopy
	left := q.ready()
	must(w.stored(q).EachLocked(func(item *Item, _ bool) bool {
		if !w.shares || w.rng.IntN(5) > 0 {
			c.Remove(item.Seq, true)
			gone = append(gone, left[0])
		}
		left = left[1:]
		return true
	}), "listing")
	w.commits++
	for _, removed := range gone {
		removed.removed = w.commits
	}
	r := w.ledger.Replica(w.stored(q))
	position, err := storeEntries(w.ledger, []*Replica{r}, []raftlog.Entry{entryNaming(r, c)})
	if w.succeeded(err) {
		w.await(position, gone)
	} else if w.ledger.store.Err() == nil {
		for _, removed := range gone {
			removed.removed = never
		}
	}
}
