// Package repair copies what survives of a damaged ledger into a fresh one. It
// works on a stopped node, and needs no checkpoint and no index file.
//
// [NewPlan] changes nothing. It reads the checkpoint, if there is one, and the
// log's tail for what has left each queue (tail.go, replica.go), and then counts
// the messages that have not. [Plan.Run] copies those (survivors.go), and puts the
// new ledger in the place of the old (swap.go).
//
// # Invariants
//
//  1. A message is left out only if an intact record or checkpoint says that it is
//     gone. Where records are lost, messages may come back, and none goes missing.
//  2. The old files are set aside, never deleted.
//  3. Messages that shared a payload go on sharing one (space.go).
//
// The package has no goroutines and no locks.
package repair

import (
	"math"
	"path/filepath"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// Options configure a Plan.
type Options struct {
	FS disk.FS
	// Defined reports whether a queue still exists, and is to be kept.
	Defined func(queue uint64) bool
	// Ageless, if set, picks the queues whose messages lose their expiry times.
	Ageless func(queue uint64) bool
	// AwaitsEpoch holds the queues for which another epoch is to come. Only they go
	// on holding messages back, since nothing would open another queue's barrier.
	AwaitsEpoch map[uint64]bool
	// Progress announces a pass over so many bytes, and returns what counts them.
	Progress func(pass string, bytes int64) func(done int64)
}

// Outlook is what a repair does to one queue.
type Outlook struct {
	Kept int64
	// Lost messages are known to have been queued, and cannot be read.
	Lost int64
	// Doubtful messages are kept, though a lost record may have settled them.
	Doubtful int64
}

// Plan is a repair that has yet to run. It makes a replica a plain queue, with no Raft state.
type Plan struct {
	Queues map[uint64]*Outlook
	// Uncounted means that more may be lost than Lost says, since damage lies
	// where no checkpoint knows what was written.
	Uncounted bool
	// Space is the free disk space that Run needs.
	Space int64

	dir     string
	options Options
	salvage *msgstore.Salvage
	lanes   map[records.Owner]*lane
	// position is the checkpoint's, or zero if there is none to use.
	position msgstore.Address
	// Records before uncertainBelow may have been settled by ones that are lost.
	uncertainBelow msgstore.Address

	firstCopy msgstore.Address // or zero
	copies    []salvagedCopy
	// together has the log space that each segment's survivors take, from its first alias on.
	together map[uint64]int
}

// lane is what the checkpoint and the log's tail say of one.
type lane struct {
	// saved is the checkpoint's index, and unapplied the messages of its Raft entries.
	saved     *qindex.Index
	unapplied qindex.Set
	// found counts the messages of those two that can be read.
	found int64

	// settled messages have left since the checkpoint. missing ones came since, and cannot be read.
	settled, missing qindex.Set
	// mended lists the damaged messages that have copies.
	mended []uint64
	// nextDurable bounds settlements, as it does in replay: the numbers of
	// volatile messages are used again after a crash.
	nextDurable uint64
	// next follows the last message that was seen, when the tail had shown so many holes.
	next  uint64
	holes int

	rewinds rewinds
	replica replica
}

// NewPlan reads the ledger in dir, however damaged, and changes nothing.
func NewPlan(dir string, options Options) (*Plan, error) {
	salvage, err := msgstore.OpenSalvage(dir, msgstore.Options{FS: options.FS})
	if err != nil {
		return nil, err
	}
	p := &Plan{Queues: map[uint64]*Outlook{}, dir: dir, options: options, salvage: salvage, lanes: map[records.Owner]*lane{}}
	if p.restore() {
		p.position = salvage.Position
	} else {
		clear(p.lanes)
		p.uncertainBelow = math.MaxUint64
		p.Uncounted = true
	}
	if err := p.readTail(); err != nil {
		return nil, err
	}
	if err := p.readCopies(); err != nil {
		return nil, err
	}
	if err := p.countUnfound(); err != nil {
		return nil, err
	}
	return p, p.count()
}

// restore reads the checkpoint, and reports whether there is one to use.
func (p *Plan) restore() bool {
	// The blocks serve only to count losses, so damaged ones may stay holes.
	blocks := &qindex.Directory{
		FS: p.options.FS, Path: filepath.Join(p.dir, "index"), ReadOnly: true,
		Heal: func(qindex.Fault, []qindex.Entry) error { return nil },
	}
	lanes, copies, ok := records.DecodeState(p.salvage.State)
	if !ok {
		return false
	}
	for _, at := range copies {
		p.noteCopy(at.Addr)
	}
	for _, stored := range lanes {
		l := p.lane(stored.Owner)
		if l == nil {
			l = newLane(stored.Owner) // it is decoded all the same, as a check on the checkpoint
		}
		if len(stored.Index) > 0 {
			index, err := qindex.Restore(blocks, uint64(stored.Owner), stored.Index)
			if err != nil {
				return false
			}
			l.saved = index
			l.nextDurable = index.Next()
			l.next = index.Next()
		}
		if len(stored.Replica) > 0 {
			saved, ok := stored.DecodeReplica()
			if !ok {
				return false
			}
			l.restoreReplica(saved)
		}
	}
	return p.salvage.Position != 0
}

// lane returns nil for a queue that no longer exists.
func (p *Plan) lane(owner records.Owner) *lane {
	l := p.lanes[owner]
	if l == nil && p.options.Defined(owner.Queue()) {
		l = newLane(owner)
		p.lanes[owner] = l
	}
	return l
}

// survivors visits each intact message with the references that still count.
func (p *Plan) survivors(pass string, visit func(*msgstore.Record, *envelope.Envelope, []msgstore.Ref) error) error {
	var kept []msgstore.Ref
	return p.messages(pass, func(record *msgstore.Record, m *envelope.Envelope, refs []msgstore.Ref) error {
		kept = kept[:0]
		for _, ref := range refs {
			if p.isQueued(record.Addr, ref) {
				kept = append(kept, ref)
			}
		}
		if len(kept) == 0 {
			return nil
		}
		return visit(record, m, kept)
	})
}

func (p *Plan) isQueued(at msgstore.Address, ref msgstore.Ref) bool {
	l := p.lanes[records.Owner(ref.Owner)]
	if l == nil || ref.Volatile {
		return false
	}
	if l.rewinds.queued.Has(ref.Seq) {
		return true
	}
	if l.settled.Has(ref.Seq) {
		return false
	}
	inIndex := l.saved != nil && l.saved.Queued(ref.Seq)
	inCheckpoint := inIndex || l.unapplied.Has(ref.Seq)
	return inCheckpoint || at >= p.position
}

func (p *Plan) count() error {
	for owner := range p.lanes {
		p.Queues[owner.Queue()] = &Outlook{}
	}
	need := newSpace()
	err := p.survivors("finding messages", func(record *msgstore.Record, m *envelope.Envelope, refs []msgstore.Ref) error {
		need.add(record, m, len(refs))
		for _, ref := range refs {
			owner := records.Owner(ref.Owner)
			outlook := p.Queues[owner.Queue()]
			outlook.Kept++
			if record.Addr < p.uncertainBelow {
				outlook.Doubtful++
			}
			if l := p.lanes[owner]; record.Addr < p.position && l.wasQueued(ref.Seq) {
				l.found++
			}
		}
		return nil
	})
	for owner, l := range p.lanes {
		p.Queues[owner.Queue()].Lost += l.lost()
	}
	p.Space = need.total()
	p.together = need.together
	return err
}

func (l *lane) lost() int64 {
	expected := int64(l.unapplied.CountOutside(&l.settled))
	if l.saved != nil {
		expected += l.saved.Ready().Count
		// An unreadable block only makes the loss look larger than it is.
		_ = l.saved.Each(0, func(item *qindex.Item, _ bool) bool {
			if l.settled.Has(item.Seq) {
				expected--
			}
			return item.Seq < l.settled.End()
		})
	}
	missing := int64(l.missing.CountOutside(&l.settled))
	for _, seq := range l.mended {
		if l.missing.Has(seq) && !l.settled.Has(seq) {
			missing--
		}
	}
	return max(expected-l.found, 0) + max(missing, 0) + max(l.rewinds.unfound, 0)
}
