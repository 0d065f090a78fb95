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
func (l *Loader) Add(m *envelope.Envelope, refs []msgstore.Ref) error {
	size := MessageSize(m, len(refs))
	if size > l.room {
		if err := l.begin(max(size, loadBatchBytes)); err != nil {
			return err
		}
	}
	l.targets = l.targets[:0]
	for _, ref := range refs {
		owner := records.Owner(ref.Owner)
		tagged := qindex.Entry{}.WithTag(ref.Tag)
		q := l.ledger.queue(owner.Queue())
		l.targets = append(l.targets, Target{Queue: q, Priority: owner.Priority(), Expires: tagged.Expires, Gated: tagged.Gated})
	}
	kept := *m // until the Tx is committed
	kept.Detach()
	l.open.Publish(&kept, true, l.targets)
	l.room -= size
	l.written += size
	return nil
}

func (l *Loader) begin(room int) error {
	if err := l.commit(); err != nil {
		return err
	}
	ledger := l.ledger
	if l.written >= LoadCheckpointBytes || ledger.unsaved.Load() >= 4*checkpointEntries {
		l.written = 0
		if err := errors.Join(ledger.store.Checkpoint(), ledger.store.Collect()); err != nil {
			return err
		}
	}
	l.open = ledger.Begin()
	l.room = room
	return l.open.Reserve(room)
}

func (l *Loader) commit() (err error) {
	if l.open != nil {
		_, err = l.open.Commit()
		l.open = nil
	}
	return err
}

// Close leaves the ledger on disk, with every message flagged as redelivered.
func (l *Loader) Close() error {
	err := l.commit()
	for _, q := range l.ledger.queues {
		for _, lane := range q.lanes {
			q.touch(lane)
			lane.Recovered(true)
		}
	}
	return errors.Join(err, l.ledger.Close())
}
