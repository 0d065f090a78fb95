package ledger

import (
	"cmp"
	"errors"
	"slices"

	"github.com/siltmq/siltmq/internal/disk"
	"github.com/siltmq/siltmq/internal/varint"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// checkpointEntries is how many index entries in memory are worth a checkpoint.
const checkpointEntries = 1 << 16

type snapshot struct {
	recovery *recovery
	lanes    []laneSnapshot
	byOwner  map[uint64]*qindex.Snapshot
	// unapplied holds, by owner, the messages of a replica's pending entries.
	unapplied map[uint64]Range
	copies    []byte // the encoded table
}

type laneSnapshot struct {
	*qindex.Snapshot
	queue   *Queue
	lane    *lane
	durable bool
	replica []byte // its state, if the queue has one
}

// Pressure allows up to four times the entries when they are in many files, each of which takes a sync.
func (r *recovery) Pressure() float64 {
	return float64(r.unsaved.Load()) / float64(checkpointEntries*min(1+r.unsavedQueues.Load()/3, 4))
}

func (r *recovery) Snapshot() msgstore.Snapshot {
	s := &snapshot{recovery: r, lanes: make([]laneSnapshot, 0, len(r.queues)), unapplied: map[uint64]Range{}}
	s.copies = r.mending.appendCopies(nil)
	for _, q := range r.queues {
		q.Lock()
		for _, l := range q.lanes {
			if l.snapshot == nil {
				l.snapshot = l.Snapshot()
			}
			taken := laneSnapshot{Snapshot: l.snapshot, queue: q, lane: l, durable: q.durable}
			if replica := q.replica; replica != nil && !q.dropped {
				taken.replica, s.unapplied[uint64(l.owner)] = replica.appendState(nil), Range{replica.nextSeq, replica.tailSeq()}
			}
			s.lanes = append(s.lanes, taken)
		}
		q.Unlock()
	}
	return s
}

func (s *snapshot) Save() ([]byte, error) {
	slices.SortFunc(s.lanes, func(a, b laneSnapshot) int { return cmp.Compare(a.lane.owner, b.lane.owner) })
	if err := s.saveBlocks(); err != nil {
		return nil, err
	}
	s.byOwner = make(map[uint64]*qindex.Snapshot, len(s.lanes))
	var state, encoded []byte
	for _, l := range s.lanes {
		s.byOwner[uint64(l.lane.owner)] = l.Snapshot
		if l.durable {
			encoded = l.Append(encoded[:0])
			state = append(varint.Append(state, uint64(l.lane.owner), uint64(len(encoded))), encoded...)
		}
		if l.replica != nil {
			state = appendBytes(varint.Append(state, uint64(l.lane.owner|replicaState)), l.replica)
		}
	}
	if len(s.copies) > 0 {
		state = appendBytes(varint.Append(state, uint64(copiesState)), s.copies)
	}
	return state, nil
}

func (s *snapshot) saveBlocks() error {
	r := s.recovery
	all := make([]*qindex.Snapshot, len(s.lanes))
	for i, l := range s.lanes {
		all[i] = l.Snapshot
	}
	r.strayFiles = r.strayFiles || r.unpublished
	r.unpublished = true
	err := r.indexes.Save(all)
	if errors.Is(err, qindex.ErrSyncFailed) {
		r.store.Fail(err)
	} else if disk.IsFull(err) {
		// Only a checkpoint lets GC make room, so one stalled queue must not prevent it.
		for i := range s.lanes {
			if s.lanes[i].Snapshot = s.lanes[i].Inline(); s.lanes[i].Snapshot == nil {
				return err
			}
		}
		r.strayFiles = true
		return nil
	}
	return err
}

func (s *snapshot) Published() {
	r := s.recovery
	for _, l := range s.lanes {
		l.queue.Lock()
		l.lane.Saved(l.Snapshot)
		l.queue.account()
		l.queue.Unlock()
	}
	s.lanes = nil
	if previous := r.publishedSnapshot; r.backups.Load() > 0 {
		r.strayFiles = true
	} else if previous == nil || r.strayFiles || qindex.FreesFiles(previous.byOwner, s.byOwner) {
		err := r.indexes.Prune(s.byOwner)
		if r.strayFiles = err != nil; err != nil {
			r.log.Warn("could not remove unused index files", "error", err)
		}
	}
	r.publishedSnapshot, r.unpublished = s, false
}

func (s *snapshot) Holds(ref msgstore.Ref) bool {
	lane := s.byOwner[ref.Owner]
	if lane == nil {
		return false
	}
	if lane.Holds(ref.Seq) {
		return true
	}
	unapplied := s.unapplied[ref.Owner]
	return unapplied.From <= ref.Seq && ref.Seq < unapplied.To
}
