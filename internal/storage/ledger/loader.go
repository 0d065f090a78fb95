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
	// batch counts the writes, and shared holds the payloads since KeepTogether by where they were stored before.
	batch  int
	shared map[msgstore.Address]*loadedPayload
}

type loadedPayload struct {
	at msgstore.SharedPayload
	// batch is the last that had an alias of it.
	batch int
}

// NewLoader creates a ledger in dir.
func NewLoader(dir string, files disk.FS) (*Loader, error) {
	l, err := Open(dir, Options{Store: msgstore.Options{FS: files, Manual: true}})
	return &Loader{ledger: l, shared: map[msgstore.Address]*loadedPayload{}}, err
}

// LoadSize bounds the log space that Add takes for a message with so many references.
// A shared one's payload counts only the first time.
func LoadSize(m *envelope.Envelope, refs int, shared, first bool) int {
	switch {
	case !shared:
		return MessageSize(m, refs)
	case first:
		return MessageSize(m, 0) + msgstore.AliasSize(refs)
	}
	return msgstore.AliasSize(refs)
}

// RoomTogether returns the room that KeepTogether finds for messages of that size.
func RoomTogether(size int) int {
	// The rest is for the marks that end the writes, and for the last write, which reserves a whole batch.
	return min(size+size/256+2*loadBatchBytes, msgstore.MaxSegmentSize-loadBatchBytes)
}

// KeepTogether has the next messages, whose LoadSizes add up to size, go in one segment.
// Only so can they share payloads, which they do with no earlier message.
func (l *Loader) KeepTogether(size int) error {
	clear(l.shared)
	// The directory that had these aliases has the format for them.
	if err := l.ledger.UseNewFormat(); err != nil {
		return err
	}
	err := l.begin(RoomTogether(size))
	l.room = loadBatchBytes
	return err
}

// sizeOf is LoadSize for the open write. p is nil unless the message is shared.
func (l *Loader) sizeOf(m *envelope.Envelope, refs int, p *loadedPayload) int {
	return LoadSize(m, refs, p != nil, !l.has(p))
}

// has reports whether the open write can do with an alias of p.
func (l *Loader) has(p *loadedPayload) bool {
	return p != nil && l.open != nil && (p.batch == l.batch || l.open.writer.Has(&p.at))
}

// Add puts m at the end of the lanes that refs name, with their tags. It numbers the
// message anew. Those with the same sharedAt, unless that is zero, have one payload.
func (l *Loader) Add(m *envelope.Envelope, refs []msgstore.Ref, sharedAt msgstore.Address) error {
	p := l.shared[sharedAt]
	if p == nil && sharedAt != 0 {
		p = new(loadedPayload)
		l.shared[sharedAt] = p
	}
	size := l.sizeOf(m, len(refs), p)
	for size > l.room {
		if err := l.begin(max(size, loadBatchBytes)); err != nil {
			return err
		}
		size = l.sizeOf(m, len(refs), p) // the write may be in another segment than the payload
	}
	l.targets = l.targets[:0]
	for _, ref := range refs {
		owner := records.Owner(ref.Owner)
		tagged := qindex.Entry{}.WithTag(ref.Tag)
		q := l.ledger.queue(owner.Queue())
		l.targets = append(l.targets, Target{Queue: q, Priority: owner.Priority(), Expires: tagged.Expires, Gated: tagged.Gated, Rewound: tagged.Rewound})
	}
	kept := *m     // until the Tx is committed
	if !l.has(p) { // or else its bytes are not read again
		kept.Detach()
	}
	l.open.Publish(&kept, true, l.targets)
	if p != nil {
		l.open.Share(&p.at)
		p.batch = l.batch
	}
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
	l.batch++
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
