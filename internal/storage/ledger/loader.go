package ledger

import (
	"errors"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

const (
	// loadBatchBytes are reserved for each write.
	loadBatchBytes = 256 << 10
	// LoadCheckpointBytes is how much a Loader writes between checkpoints.
	LoadCheckpointBytes = 64 << 20
)

// Loader fills a fresh ledger with messages that were stored before, as a repair does.
type Loader struct {
	ledger  *Ledger
	open    *Tx
	room    int // left in open
	written int // since the last checkpoint
	targets []Target
}

// NewLoader creates a ledger in dir.
func NewLoader(dir string, files disk.FS) (*Loader, error) {
	l, err := Open(dir, Options{Store: msgstore.Options{FS: files, Manual: true}})
	return &Loader{ledger: l}, err
}

// Add puts m at the end of the lanes that refs name, with their tags. It numbers the message anew.
func (b *Loader) Add(m *envelope.Envelope, refs []msgstore.Ref) error {
	size := MessageSize(m, len(refs))
	if size > b.room {
		if err := b.begin(max(size, loadBatchBytes)); err != nil {
			return err
		}
	}
	b.targets = b.targets[:0]
	for _, ref := range refs {
		owner := records.Owner(ref.Owner)
		tagged := qindex.Entry{}.WithTag(ref.Tag)
		q := b.ledger.queue(owner.Queue())
		b.targets = append(b.targets, Target{Queue: q, Priority: owner.Priority(), Expires: tagged.Expires, Gated: tagged.Gated})
	}
	b.open.Publish(m, true, b.targets)
	b.room -= size
	b.written += size
	return nil
}

func (b *Loader) begin(room int) error {
	if err := b.commit(); err != nil {
		return err
	}
	l := b.ledger
	if b.written >= LoadCheckpointBytes || l.unsaved.Load() >= 4*checkpointEntries {
		b.written = 0
		if err := errors.Join(l.store.Checkpoint(), l.store.Collect()); err != nil {
			return err
		}
	}
	b.open = l.Begin()
	b.room = room
	return b.open.Reserve(room)
}

func (b *Loader) commit() (err error) {
	if b.open != nil {
		_, err = b.open.Commit()
		b.open = nil
	}
	return err
}

// Close leaves the ledger on disk, with every message flagged as redelivered.
func (b *Loader) Close() error {
	err := b.commit()
	for _, q := range b.ledger.queues {
		for _, lane := range q.lanes {
			q.touch(lane)
			lane.Recovered(true)
		}
	}
	return errors.Join(err, b.ledger.Close())
}
