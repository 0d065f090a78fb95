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

// checkpointer makes the ledger's part of the store's checkpoints, one at a time.
// A checkpoint is captured under the Writer, saved without it, and published once
// the store has made it durable.
type checkpointer struct {
	*Ledger
	published         publishedLanes
	publishedCopies   []byte
	publishedTimeline []byte
	// unpublished is the last checkpoint, unless that was published.
	unpublished *checkpoint
	// strayFiles says that there may be index files that no published checkpoint knows.
	strayFiles bool
}

// checkpoint holds the lanes that changed since the last published one. It is a
// msgstore.IncrementalSnapshot.
type checkpoint struct {
	by       *checkpointer
	changes  []laneChange
	copies   []byte // the encoded table
	timeline []byte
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
func (c *checkpointer) Pressure() float64 {
	const veryMany = 256
	queues := c.unsavedQueues.Load()
	factor := min(1+queues/3, 4)
	if queues >= veryMany {
		factor = 2
	}
	return float64(c.unsaved.Load()) / float64(checkpointEntries*factor)
}

// Snapshot implements msgstore.Index, and captures a checkpoint.
func (c *checkpointer) Snapshot() msgstore.Snapshot {
	if failed := c.unpublished; failed != nil {
		c.strayFiles = c.strayFiles || failed.saved
		failed.saveAgain()
	}
	owners := c.changes.takeLanes()
	slices.Sort(owners)
	owners = slices.Compact(owners)
	next := &checkpoint{by: c, changes: make([]laneChange, len(owners)), copies: c.mending.encodeCopies()}
	next.timeline = c.advanceTimeline()
	for i, owner := range owners {
		next.changes[i] = c.capture(owner)
	}
	if invariant.Enabled {
		c.checkUnchanged(owners)
	}
	c.unpublished = next
	return next
}

// saveAgain has the next checkpoint save the same lanes.
func (c *checkpoint) saveAgain() {
	for i := range c.changes {
		c.by.changes.addLanes(c.changes[i].owner)
	}
}

func (c *checkpointer) capture(owner records.Owner) laneChange {
	change := laneChange{owner: owner, lane: c.findLane(owner)}
	if change.lane == nil {
		return change
	}
	q := c.queues[owner.Queue()]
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
func (c *checkpointer) checkUnchanged(changed []records.Owner) {
	looked := 0
	for owner, saved := range c.published.lanes {
		looked++
		if looked > 64 {
			return
		}
		if _, noted := slices.BinarySearch(changed, owner); noted {
			continue
		}
		l := c.findLane(owner)
		if l == nil {
			invariant.Failf("lane %d went unnoted", owner)
		}
		if saved.replica == nil {
			continue
		}
		replica := c.queues[owner.Queue()].replica
		if !bytes.Equal(saved.replica.state, replica.checkpointState()) && !l.changed.Load() {
			invariant.Failf("the replica of queue %d changed unnoted", owner.Queue())
		}
	}
}

// Save returns all lanes.
func (c *checkpoint) Save() ([]byte, error) {
	if err := c.saveIndexes(); err != nil {
		return nil, err
	}
	published := c.by.published.lanes
	owners := slices.AppendSeq(make([]records.Owner, 0, len(published)+len(c.changes)), maps.Keys(published))
	for i := range c.changes {
		owners = append(owners, c.changes[i].owner)
	}
	slices.Sort(owners)
	owners = slices.Compact(owners)
	byOwner := func(change laneChange, owner records.Owner) int { return cmp.Compare(change.owner, owner) }
	encoder := newLaneEncoder(len(owners))
	for _, owner := range owners {
		l := published[owner]
		if i, changed := slices.BinarySearchFunc(c.changes, owner, byOwner); changed {
			l = c.changes[i].savedLane
		}
		if l.isStored() {
			encoder.add(owner, l)
		}
	}
	if len(c.timeline) > 0 {
		encoder.state = records.AppendTimeline(encoder.state, c.timeline)
	}
	return c.appendCopies(encoder.state, len(c.copies) > 0), nil
}

// SaveChanges returns the lanes that changed or went.
func (c *checkpoint) SaveChanges() ([]byte, error) {
	if err := c.saveIndexes(); err != nil {
		return nil, err
	}
	encoder := newLaneEncoder(len(c.changes))
	for _, change := range c.changes {
		if change.isStored() || c.by.published.lanes[change.owner].isStored() {
			encoder.add(change.owner, change.savedLane)
		}
	}
	if !bytes.Equal(c.timeline, c.by.publishedTimeline) {
		encoder.state = records.AppendTimeline(encoder.state, c.timeline)
	}
	return c.appendCopies(encoder.state, !bytes.Equal(c.copies, c.by.publishedCopies)), nil
}

func (c *checkpoint) appendCopies(state []byte, wanted bool) []byte {
	if !wanted {
		return state
	}
	return records.AppendCopies(state, c.copies)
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
	if len(stored.Index) > cap(e.state)-len(e.state) { // append would grow it by only a quarter
		e.state = slices.Grow(e.state, len(e.state)+len(stored.Index))
	}
	e.state = stored.Append(e.state)
}

func (c *checkpoint) saveIndexes() error {
	if c.saved {
		return nil
	}
	c.saved = true
	indexes := make([]*qindex.Snapshot, 0, len(c.changes))
	for i := range c.changes {
		if index := c.changes[i].index; index != nil {
			indexes = append(indexes, index)
		}
	}
	err := c.by.indexes.Save(indexes)
	if errors.Is(err, qindex.ErrSyncFailed) {
		c.by.store.Fail(err)
		return err
	}
	// Only a checkpoint lets GC make room, so one stalled queue must not prevent it.
	cannotInline := func(index *qindex.Snapshot) bool { return index.Inline() == nil }
	if disk.IsFull(err) && !slices.ContainsFunc(indexes, cannotInline) {
		c.inline = true
		c.by.strayFiles = true
		return nil
	}
	return err
}

// Published implements msgstore.Snapshot.
func (c *checkpoint) Published() {
	isFirst := c.by.published.latest == nil
	for _, change := range c.changes {
		if change.lane != nil {
			change.queue.Lock()
			change.lane.Saved(change.index)
			change.queue.account()
			change.queue.Unlock()
		}
		c.by.indexes.Publish(c.by.published.lanes[change.owner].index, change.index)
	}
	c.version = c.by.published.publish(c.changes)
	if c.inline {
		c.saveAgain()
	}
	c.changes = nil
	c.by.unpublished = nil
	c.by.publishedCopies = c.copies
	c.by.publishedTimeline = c.timeline
	c.by.freeIndexes(isFirst)
	c.by.moveExtents()
}

// freeIndexes gives back what the index files no longer need to hold.
func (c *checkpointer) freeIndexes(isFirst bool) {
	var err error
	switch {
	case c.backups.Load() > 0:
		c.strayFiles = true
		return
	case isFirst || c.strayFiles:
		all := make(map[uint64]*qindex.Snapshot, len(c.published.lanes))
		for owner, l := range c.published.lanes {
			all[uint64(owner)] = l.index
		}
		err = c.indexes.Prune(all)
	default:
		err = c.indexes.Free()
	}
	c.strayFiles = err != nil
	if err != nil {
		c.log.Warn("could not free unused index files", "error", err)
	}
}

// moveExtents has the next checkpoint save the lanes that keep a sparse shared file.
func (c *checkpointer) moveExtents() {
	var owners []records.Owner
	for id := range c.indexes.ToMove() {
		if index := c.published.lanes[records.Owner(id)].index; index != nil && c.indexes.MustMove(index) {
			owners = append(owners, records.Owner(id))
		}
		if len(owners) == maxMoved {
			break
		}
	}
	if len(owners) > 0 && c.AllowsNewFormat() {
		c.changes.addLanes(owners...)
		w := c.store.Lock()
		w.Touch()
		w.Unlock()
	}
}

func (c *checkpoint) Holds(ref msgstore.Ref) bool { return c.version.holds(ref) }
