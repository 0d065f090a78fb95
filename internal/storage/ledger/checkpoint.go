package ledger

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

const (
	// checkpointEntries is how many index entries in memory are worth a checkpoint.
	checkpointEntries = 1 << 16
	// maxMoved is how many idle lanes one checkpoint saves only to empty a sparse shared file.
	maxMoved = 2048
)

// snapshot holds the lanes that changed since the last published checkpoint. It
// is a msgstore.IncrementalSnapshot.
type snapshot struct {
	recovery *recovery
	changes  []laneChange
	copies   []byte // the encoded table
	// saved says that the index files are written, and inline that the disk was too full for that.
	saved, inline bool
	// version is set once it is published.
	version *version
}

// laneChange has no index if the lane is gone.
type laneChange struct {
	savedLane
	owner records.Owner
	queue *Queue
	lane  *lane
}

// Pressure implements msgstore.Index. Index entries stay in memory until a
// checkpoint, and checkpointEntries of them are worth one. A checkpoint syncs a
// file for each deep queue, so with several queues it waits for up to four times
// as many entries. Hundreds of queues share files, and get only twice as many.
func (r *recovery) Pressure() float64 {
	const veryMany = 256
	queues := r.unsavedQueues.Load()
	factor := min(1+queues/3, 4)
	if queues >= veryMany {
		factor = 2
	}
	return float64(r.unsaved.Load()) / float64(checkpointEntries*factor)
}

func (r *recovery) Snapshot() msgstore.Snapshot {
	if failed := r.unpublished; failed != nil {
		r.strayFiles = r.strayFiles || failed.saved
		failed.saveAgain()
	}
	owners := r.changes.takeLanes()
	slices.Sort(owners)
	owners = slices.Compact(owners)
	s := &snapshot{recovery: r, changes: make([]laneChange, len(owners)), copies: r.mending.encodeCopies()}
	for i, owner := range owners {
		s.changes[i] = r.capture(owner)
	}
	if invariant.Enabled {
		r.checkUnchanged(owners)
	}
	r.unpublished = s
	return s
}

// saveAgain has the next checkpoint save the same lanes.
func (s *snapshot) saveAgain() {
	for i := range s.changes {
		s.recovery.changes.addLanes(s.changes[i].owner)
	}
}

func (r *recovery) capture(owner records.Owner) laneChange {
	change := laneChange{owner: owner, lane: r.find(owner)}
	if change.lane == nil {
		return change
	}
	q := r.queues[owner.Queue()]
	q.Lock()
	defer q.Unlock()
	change.lane.changed.Store(false)
	change.queue = q
	change.index = change.lane.Snapshot()
	change.durable = q.durable
	if replica := q.replica; replica != nil && !q.dropped && change.lane == replica.lane {
		unapplied := queuemachine.Range{From: replica.log.NextSeq, To: replica.log.TailSeq()}
		change.replica = &savedReplica{state: replica.checkpointState(), unapplied: unapplied}
	}
	return change
}

// checkUnchanged looks at some other replicas for a change that was not noted.
func (r *recovery) checkUnchanged(changed []records.Owner) {
	looked := 0
	for owner, saved := range r.published.lanes {
		looked++
		if looked > 64 {
			return
		}
		if _, noted := slices.BinarySearch(changed, owner); noted {
			continue
		}
		l := r.find(owner)
		if l == nil {
			invariant.Failf("lane %d went unnoted", owner)
		}
		if replica := r.queues[owner.Queue()].replica; saved.replica != nil &&
			!bytes.Equal(saved.replica.state, replica.checkpointState()) && !l.changed.Load() {
			invariant.Failf("the replica of queue %d changed unnoted", owner.Queue())
		}
	}
}

// Save returns all lanes.
func (s *snapshot) Save() ([]byte, error) {
	if err := s.saveIndexes(); err != nil {
		return nil, err
	}
	published := s.recovery.published.lanes
	owners := slices.AppendSeq(make([]records.Owner, 0, len(published)+len(s.changes)), maps.Keys(published))
	for i := range s.changes {
		owners = append(owners, s.changes[i].owner)
	}
	slices.Sort(owners)
	owners = slices.Compact(owners)
	encoder := newLaneEncoder(len(owners))
	for _, owner := range owners {
		l := published[owner]
		if i, changed := slices.BinarySearchFunc(s.changes, owner, func(c laneChange, o records.Owner) int { return cmp.Compare(c.owner, o) }); changed {
			l = s.changes[i].savedLane
		}
		if l.isStored() {
			encoder.add(owner, l)
		}
	}
	return s.appendCopies(encoder.state, len(s.copies) > 0), nil
}

// SaveChanges returns the lanes that changed or went.
func (s *snapshot) SaveChanges() ([]byte, error) {
	if err := s.saveIndexes(); err != nil {
		return nil, err
	}
	encoder := newLaneEncoder(len(s.changes))
	for _, change := range s.changes {
		if change.isStored() || s.recovery.published.lanes[change.owner].isStored() {
			encoder.add(change.owner, change.savedLane)
		}
	}
	return s.appendCopies(encoder.state, !bytes.Equal(s.copies, s.recovery.publishedCopies)), nil
}

func (s *snapshot) appendCopies(state []byte, wanted bool) []byte {
	if !wanted {
		return state
	}
	return records.AppendCopies(state, s.copies)
}

type laneEncoder struct{ state, index []byte }

// newLaneEncoder guesses at the room that so many lanes take, since growing by steps would leave much garbage.
func newLaneEncoder(lanes int) laneEncoder {
	const usual = 96
	return laneEncoder{state: make([]byte, 0, usual*lanes)}
}

func (e *laneEncoder) add(owner records.Owner, l savedLane) {
	stored := records.Lane{Owner: owner}
	if l.durable {
		e.index = l.index.Append(e.index[:0])
		stored.Index = e.index
	}
	if l.replica != nil {
		stored.Replica = l.replica.state
	}
	e.state = stored.Append(e.state)
}

func (s *snapshot) saveIndexes() error {
	if s.saved {
		return nil
	}
	s.saved = true
	r := s.recovery
	indexes := make([]*qindex.Snapshot, 0, len(s.changes))
	for i := range s.changes {
		if index := s.changes[i].index; index != nil {
			indexes = append(indexes, index)
		}
	}
	err := r.indexes.Save(indexes)
	if errors.Is(err, qindex.ErrSyncFailed) {
		r.store.Fail(err)
		return err
	}
	// Only a checkpoint lets GC make room, so one stalled queue must not prevent it.
	if disk.IsFull(err) && !slices.ContainsFunc(indexes, func(index *qindex.Snapshot) bool { return index.Inline() == nil }) {
		s.inline = true
		r.strayFiles = true
		return nil
	}
	return err
}

func (s *snapshot) Published() {
	r := s.recovery
	isFirst := r.published.latest == nil
	for _, change := range s.changes {
		if change.lane != nil {
			change.queue.Lock()
			change.lane.Saved(change.index)
			change.queue.account()
			change.queue.Unlock()
		}
		r.indexes.Publish(r.published.lanes[change.owner].index, change.index)
	}
	s.version = r.published.publish(s.changes)
	if s.inline {
		s.saveAgain()
	}
	s.changes = nil
	r.unpublished = nil
	r.publishedCopies = s.copies
	r.freeIndexes(isFirst)
	r.moveExtents()
}

// freeIndexes gives back what the index files no longer need to hold.
func (r *recovery) freeIndexes(isFirst bool) {
	var err error
	switch {
	case r.backups.Load() > 0:
		r.strayFiles = true
		return
	case isFirst || r.strayFiles:
		all := make(map[uint64]*qindex.Snapshot, len(r.published.lanes))
		for owner, l := range r.published.lanes {
			all[uint64(owner)] = l.index
		}
		err = r.indexes.Prune(all)
	default:
		err = r.indexes.Free()
	}
	r.strayFiles = err != nil
	if err != nil {
		r.log.Warn("could not free unused index files", "error", err)
	}
}

// moveExtents has the next checkpoint save the lanes that keep a sparse shared file.
func (r *recovery) moveExtents() {
	var owners []records.Owner
	for id := range r.indexes.ToMove() {
		if index := r.published.lanes[records.Owner(id)].index; index != nil && r.indexes.MustMove(index) {
			owners = append(owners, records.Owner(id))
		}
		if len(owners) == maxMoved {
			break
		}
	}
	if len(owners) > 0 && r.AllowsNewFormat() {
		r.changes.addLanes(owners...)
		w := r.store.Lock()
		w.Touch()
		w.Unlock()
	}
}

func (s *snapshot) Holds(ref msgstore.Ref) bool { return s.version.holds(ref) }
