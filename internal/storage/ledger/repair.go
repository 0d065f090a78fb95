package ledger

import (
	"math"
	"path/filepath"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// RepairOptions configure a Repair.
type RepairOptions struct {
	FS disk.FS
	// Defined reports whether a queue still exists, and is to be kept.
	Defined func(queue uint64) bool
	// Ageless, if set, picks the queues whose messages lose their expiry times.
	Ageless func(queue uint64) bool
	// Taking holds the shards whose handover is not over. Only they keep their
	// gates, since nothing would open another's.
	Taking map[uint64]bool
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

// Repair is a plan to copy the surviving messages into a fresh ledger. A
// replica becomes a plain queue, with no Raft state.
type Repair struct {
	Queues map[uint64]*Outlook
	// Uncounted means that more may be lost than Lost says, since damage lies
	// where no checkpoint knows what was written.
	Uncounted bool
	// Space is the free disk space that Run needs.
	Space int64

	dir     string
	options RepairOptions
	salvage *msgstore.Salvage
	lanes   map[Owner]*salvagedLane
	// position is the checkpoint's, or zero if there is none to use.
	position msgstore.Address
	// Records before doubt may have been settled by ones that are lost.
	doubt msgstore.Address
	holes int // met so far in the tail

	firstCopy msgstore.Address // or zero
	copies    []salvagedCopy
}

// salvagedLane is what the checkpoint and the log's tail say of a lane.
type salvagedLane struct {
	saved            *qindex.Index
	settled, missing qindex.Set
	// nextDurable bounds settlements, as it does in replay: the numbers of
	// volatile messages are used again after a crash.
	nextDurable uint64
	// next follows the last message that was seen, when there were so many holes.
	next  uint64
	holes int
	found int64 // of the messages that the checkpoint holds
	// unapplied holds the messages of the checkpoint's pending Raft entries.
	unapplied qindex.Set
	log       salvagedLog
	// turn is a shard's last, which opened the gate for the messages before it.
	turn turn
	// mended lists the damaged messages that have copies.
	mended []uint64
}

// PlanRepair reads the ledger in dir, however damaged, and changes nothing.
func PlanRepair(dir string, options RepairOptions) (*Repair, error) {
	salvage, err := msgstore.OpenSalvage(dir, msgstore.Options{FS: options.FS})
	if err != nil {
		return nil, err
	}
	r := &Repair{Queues: map[uint64]*Outlook{}, dir: dir, options: options, salvage: salvage, lanes: map[Owner]*salvagedLane{}}
	if r.restore() {
		r.position = salvage.Position
	} else {
		clear(r.lanes)
		r.doubt = math.MaxUint64
		r.Uncounted = true
	}
	err = salvage.Walk(r.position, msgstore.SalvageVisitor{
		Record: r.tailReader(), Fault: r.noteFault, Progress: options.Progress("reading settlements", salvage.Size(r.position)),
	})
	if err != nil {
		return nil, err
	}
	for _, l := range r.lanes {
		l.commit(math.MaxUint64)
	}
	if err := r.readCopies(); err != nil {
		return nil, err
	}
	return r, r.count()
}

func (r *Repair) restore() bool {
	// The blocks serve only to count losses, so damaged ones may stay holes.
	blocks := &qindex.Directory{
		FS: r.options.FS, Path: filepath.Join(r.dir, "index"), ReadOnly: true,
		Heal: func(qindex.Fault, []qindex.Entry) error { return nil },
	}
	lanes, copies, ok := readState(r.salvage.State)
	if !ok || !r.restoreCopies(copies) {
		return false
	}
	for _, stored := range lanes {
		if len(stored.index) > 0 {
			index, err := qindex.Restore(blocks, uint64(stored.owner), stored.index)
			if err != nil {
				return false
			}
			if l := r.lane(stored.owner); l != nil {
				l.saved, l.nextDurable, l.next = index, index.Next(), index.Next()
			}
		}
		if len(stored.replica) > 0 && !r.restoreReplica(stored.owner, stored.replica) {
			return false
		}
	}
	return r.salvage.Position != 0
}

// lane returns nil for a queue that no longer exists.
func (r *Repair) lane(owner Owner) *salvagedLane {
	l := r.lanes[owner]
	if l == nil && r.options.Defined(owner.Queue()) {
		l = &salvagedLane{}
		r.lanes[owner] = l
	}
	return l
}

func (r *Repair) noteFault(fault msgstore.Fault) {
	if fault.Hides && fault.Addr.Segment() >= r.position.Segment() {
		r.holes++
		r.Uncounted = true
		r.doubt = max(r.doubt, fault.Addr)
	}
}

func (r *Repair) tailReader() func(string, *msgstore.Record) error {
	var refs []msgstore.Ref
	settle := func(owner Owner, from, to uint64) {
		if l := r.lanes[owner]; l != nil {
			l.settled.Add(from, min(to, l.nextDurable))
		}
	}
	return func(_ string, record *msgstore.Record) error {
		switch {
		case IsMessage(record.Kind):
			refs = record.AppendRefs(refs[:0])
			for _, ref := range refs {
				r.noteMessage(ref, record)
			}
			if record.Damaged { // its references are a guess
				r.holes++
			}
		case record.Kind == KindCopy:
			r.noteCopy(record.Addr)
		case record.Damaged:
			r.doubt = max(r.doubt, record.Addr)
		case record.Kind == KindSettle:
			DecodeSettle(record.Payload, settle)
		case record.Kind == KindPurge:
			DecodePurge(record.Payload, func(owner Owner, from uint64) { settle(owner, from, math.MaxUint64) })
		default:
			return r.noteRaft(record)
		}
		return nil
	}
}

func (r *Repair) noteMessage(ref msgstore.Ref, record *msgstore.Record) {
	l := r.lane(Owner(ref.Owner))
	switch {
	case l == nil || record.Damaged && ref.Volatile:
	case record.Damaged:
		l.missing.Add(ref.Seq, ref.Seq+1)
	default:
		// Without a checkpoint, a gap is more often what GC has freed.
		if l.holes != r.holes && r.position != 0 {
			l.missing.Add(l.next, ref.Seq)
		}
		l.next = ref.Seq + 1
		l.holes = r.holes
		if !ref.Volatile {
			l.nextDurable = ref.Seq + 1
		}
		if record.Kind == KindReplicated {
			l.log.stage(ref.Seq)
		}
	}
}

// survivors visits each intact message with the references that still count.
func (r *Repair) survivors(pass string, visit func(*msgstore.Record, *Message, []msgstore.Ref) error) error {
	var kept []msgstore.Ref
	var m Message
	return r.messages(pass, func(record *msgstore.Record, refs []msgstore.Ref) error {
		if !m.Decode(record.Payload) {
			return nil
		}
		kept = kept[:0]
		for _, ref := range refs {
			l := r.lanes[Owner(ref.Owner)]
			if l != nil && !ref.Volatile && !l.settled.Has(ref.Seq) &&
				(record.Addr >= r.position || l.saved != nil && l.saved.Queued(ref.Seq) || l.unapplied.Has(ref.Seq)) {
				kept = append(kept, ref)
			}
		}
		if len(kept) == 0 {
			return nil
		}
		return visit(record, &m, kept)
	})
}

func (r *Repair) count() error {
	for owner := range r.lanes {
		r.Queues[owner.Queue()] = &Outlook{}
	}
	var bytes, entries int64
	err := r.survivors("finding messages", func(record *msgstore.Record, _ *Message, refs []msgstore.Ref) error {
		bytes += int64(record.Size)
		entries += int64(len(refs))
		for _, ref := range refs {
			outlook := r.Queues[Owner(ref.Owner).Queue()]
			outlook.Kept++
			if record.Addr < r.doubt {
				outlook.Doubtful++
			}
			if record.Addr < r.position {
				r.lanes[Owner(ref.Owner)].found++
			}
		}
		return nil
	})
	for owner, l := range r.lanes {
		r.Queues[owner.Queue()].Lost += l.lost()
	}
	const indexEntrySize = 25 // with its share of a block's header
	// Segments have unused ends until the next checkpoint lets GC trim them.
	r.Space = bytes + bytes/16 + min(bytes, rebuildCheckpointBytes) + entries*indexEntrySize + msgstore.DefaultSegmentSize + 1<<20
	return err
}

func (l *salvagedLane) lost() int64 {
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
	return max(expected-l.found, 0) + max(missing, 0)
}
