package ledger

import (
	"errors"

	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

const (
	// rebuildBatchBytes are reserved for each write.
	rebuildBatchBytes      = 256 << 10
	rebuildCheckpointBytes = 64 << 20
)

// rebuilder writes messages into a fresh ledger.
type rebuilder struct {
	*Ledger
	repair  *Repair
	open    *Tx
	room    int // left in open
	written int // since the last checkpoint
	targets []Target
}

// rebuild leaves a closed ledger of the survivors in dir.
func (r *Repair) rebuild(dir string) error {
	l, err := Open(dir, Options{Store: msgstore.Options{FS: r.options.FS, Manual: true}})
	if err != nil {
		return err
	}
	b := rebuilder{Ledger: l, repair: r}
	err = r.survivors("copying messages", b.add)
	err = errors.Join(err, b.commit())
	for _, q := range l.queues {
		for _, lane := range q.lanes {
			q.touch(lane)
			lane.Recovered(true) // any of them may have been delivered
		}
	}
	return errors.Join(err, l.Close())
}

func (b *rebuilder) add(_ *msgstore.Record, m *Message, refs []msgstore.Ref) error {
	size := MessageSize(m, len(refs))
	if size > b.room {
		if err := b.begin(max(size, rebuildBatchBytes)); err != nil {
			return err
		}
	}
	b.targets = b.targets[:0]
	for _, ref := range refs {
		owner := Owner(ref.Owner)
		b.targets = append(b.targets, Target{Queue: b.queue(owner.Queue()), Priority: owner.Priority(), Expires: b.repair.expiry(ref), Gated: b.repair.gated(ref)})
	}
	b.open.Publish(m, true, b.targets)
	b.room -= size
	b.written += size
	return nil
}

func (r *Repair) expiry(ref msgstore.Ref) int64 {
	if r.options.Ageless != nil && r.options.Ageless(Owner(ref.Owner).Queue()) {
		return 0
	}
	return ExpiryOf(ref)
}

// gated reports whether a message still waits for its shard's next turn. The
// fresh ledger knows no turns, so the gate must go where one has opened it.
func (r *Repair) gated(ref msgstore.Ref) bool {
	owner := Owner(ref.Owner)
	return qindex.Entry{}.WithTag(ref.Tag).Gated && r.options.Taking[owner.Queue()] && ref.Seq >= r.lanes[owner].turn.seq
}

func (b *rebuilder) begin(room int) error {
	if err := b.commit(); err != nil {
		return err
	}
	if b.written >= rebuildCheckpointBytes || b.unsaved.Load() >= 4*checkpointEntries {
		b.written = 0
		if err := errors.Join(b.store.Checkpoint(), b.store.Collect()); err != nil {
			return err
		}
	}
	b.open = b.Begin()
	b.room = room
	return b.open.Reserve(room)
}

func (b *rebuilder) commit() (err error) {
	if b.open != nil {
		_, err = b.open.Commit()
		b.open = nil
	}
	return err
}
