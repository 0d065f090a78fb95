package msgstore

import (
	"fmt"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// Checkpoints and GC
//
// # Goal
//
// Start-up should replay only the last of the log, and dead records should give
// their space back, while writers and readers go on and the power may fail at any
// moment. A checkpoint does the first, and is what makes the second safe.
//
// # What a checkpoint holds
//
//   - A position in the log, from which replay starts.
//   - The index's state as of that position, which the store cannot read.
//   - A summary of each file: how many references to its records are held, and
//     their weight, which is each record's size once for each reference. Append
//     adds to it and Release subtracts. The store keeps nothing for each record.
//
// It is published once both of its copies are synced. Until then start-up may
// load either it or the one before, and from then on never an earlier one.
//
// # Why GC goes by the published one
//
// Release changes only memory. After a crash the index is restored from a
// checkpoint, and holds again whatever was released since, unless a record of that
// release has survived. If GC had gone by the counts in memory, those references
// would lead nowhere. But what is dead in the published checkpoint is dead in
// every state that start-up can reach, so that is all that GC may free.
//
// # Invariants
//
//   - The position, the summaries and the index's snapshot are taken under one
//     hold of the Writer, so they agree.
//   - The log is synced up to the position before either copy is written.
//   - One copy is whole at every moment (checkpointfile.go).
//   - GC frees only records that the published checkpoint holds dead, in files
//     wholly before the segment of its position. Replay reads the others.
//   - A record keeps its Location, so GC never has to change the index.
//   - GC takes no bytes from under a reader, and never waits for one.
//
// # Taking a checkpoint
//
// The checkpointer takes one about every second while anything changes, and less
// often if they are slow. Pressure brings one at once: when much has been written,
// or the index has much to save.
//
//  1. Under the Writer, note the position, copy the summaries that have changed
//     (changes.go), and call Index.Snapshot. The slow steps go without the Writer.
//  2. Sync the log.
//  3. Have the snapshot save itself, whole or only its changes.
//  4. Make room in both copies. Write and sync one, and then the other.
//  5. Publish: tell the snapshot, set Store.published and each changed file's
//     checkpointed counts, and wake the collector.
//
// If step 3, or the making of room, finds the disk full, the changes are left for
// the next checkpoint. Any other error fails the store.
//
// # Collecting
//
// The summaries tell GC which files are worth a look (gcqueue.go, gcplan.go). To
// learn which records of a file are live, it walks them, and asks the published
// Snapshot whether it holds each reference. It has three ways to free space:
//
//   - Delete a file that has no references (gc.go). It may be kept under another
//     name to be written over, as a spare or as a piece of the reserve.
//   - Truncate a segment whose live records all lie near its start, or that
//     left much of its preallocated space unused (gc.go).
//   - Compact a run of neighbours that are sparse, small or due for compression
//     into one pack (compact.go). The pack is written and synced under a temporary
//     name, renamed, and put in the file table. Only then do the old files go.
//
// An Address is a segment's number and an offset, and still finds its record in a
// pack. The pack is named after the range of segments that it replaces, and stores
// each record after its address, with a table of where each block of them starts.
// Nor does a pack need a checkpoint of its own: start-up prefers it to the files
// that it covers, and gives it the sum of their summaries (load.go).
//
// A reader pins the file that it is in, and shares its mapping (table.go). When GC
// deletes or compacts a pinned file, the mapping stays until the last reader leaves
// it, and later readers find the pack. A pinned file is not reused, and no record
// is cut off it. GC also leaves alone the files that a backup has yet to copy.
//
// # Example
//
// Segments of 16 KiB hold eight records of 2,000 bytes each. When a checkpoint is
// taken, with its position in segment 6, the records marked # are held:
//
//	segment   1          2          3          4          5          6
//	before    ........   ###.....   ##.###.#   .#......   ...#..#.   #
//	after                ###        ##.###.#   ### (a pack of 4-5)   #
//	          deleted    truncated  left       compacted             left
//
// Segment 1 has no references. Segments 2, 4 and 5 are less than half live, and so
// sparse. The last live record of 2 ends at offset 6,112, where the file is cut.
// Segments 4 and 5 become one pack of three records. The one that was written at
// 4:2088 is now the pack's first, and is still read as 4:2088. Segment 3 is three
// quarters live, and replay needs segment 6.
//
// Suppose that 4:2088 is released after the checkpoint, and before GC runs. GC
// copies it all the same, because a crash now would restore an index that holds
// it. It counts as dead from the next checkpoint on.

const (
	// checkpointEvery is the log that start-up usually has to replay, at most.
	checkpointEvery = 64 << 20
	// throttlePressure is the pressure at which Throttle waits, and smallThrottlePressure
	// at which ThrottleSmall does. They bound replay and the index's memory when checkpoints lag.
	throttlePressure      = 4
	smallThrottlePressure = 6
	// checkpointInterval is how soon any change is checkpointed, so that an
	// idle store shrinks too.
	checkpointInterval = time.Second
	// A checkpoint no larger than a segment divided by smallCheckpointShare is cheap to write whole each time.
	smallCheckpointShare = 1024
)

// published is the last checkpoint that reached both copies. Start-up would load no earlier one.
type published struct {
	position Address
	snapshot Snapshot
}

// pressure is 1 or more when a checkpoint is due.
func (s *Store) pressure() float64 {
	// Small segments make for many open files between checkpoints.
	every := min(checkpointEvery, 64*s.options.SegmentSize)
	return max(float64(s.unsavedLog.Load())/float64(every), s.index.Pressure())
}

// Checkpoint saves the index and the segment summaries, which shortens replay
// and lets GC free what was released before now.
func (s *Store) Checkpoint() error {
	return s.WithReserve(func() error { return s.checkpoint(new(checkpoint), false, nil) })
}

// checkpoint takes and publishes one, and fills in the head of c. For a backup it
// fills in the rest too, and keeps GC off the files that c describes. at may be nil.
func (s *Store) checkpoint(c *checkpoint, backup bool, at Rendezvous) error {
	if s.options.ReadOnly {
		return errReadOnly
	}
	s.checkpointing.Lock()
	defer s.checkpointing.Unlock()
	if err := s.Err(); err != nil {
		return err
	}
	if at != nil {
		at.Ready()
	}
	s.lockAlone()
	c.number = s.checkpoints.number + 1
	c.salt = s.salt
	c.position = s.writer.position()
	s.checkSnapshotPosition(c.position)
	if backup {
		s.backupPending = segmentRange{first: 1, last: c.position.Segment()}
	}
	changes := s.takeChanges()
	snapshot := s.index.Snapshot()
	covered := s.unsavedLog.Load()
	s.writer.dirty = false
	if at != nil {
		at.Held()
	}
	s.unlockAlone()

	s.saved.apply(&changes.checkpointPart)
	if err := s.writeCheckpoint(c, &changes.checkpointPart, snapshot, backup); err != nil {
		s.mu.Lock()
		s.writer.dirty = true
		s.restoreChanges(changes)
		s.mu.Unlock()
		err = fmt.Errorf("writing a checkpoint: %w", err)
		if disk.IsFull(err) && s.Err() == nil {
			return err // the next one has these changes too
		}
		return s.fail(err)
	}
	snapshot.Published()
	s.sizeReserve(s.checkpoints.baseSize)

	s.mu.Lock()
	s.published.Store(&published{position: c.position, snapshot: snapshot})
	s.noteCheckpointed(changes)
	s.mu.Unlock()
	s.unsavedLog.Add(-covered)
	s.counters.checkpoints.Add(1)
	s.wakeThrottled()
	wake(s.collectWanted)
	return nil
}

// writeCheckpoint takes steps 2 to 4.
func (s *Store) writeCheckpoint(c *checkpoint, changes *checkpointPart, snapshot Snapshot, backup bool) (err error) {
	if _, err := s.syncAndRelease(); err != nil {
		return err
	}
	s.checkSyncedTo(c.position)
	var edit *checkpointEdit
	// A clean stop starts afresh, since the next start must find room to do so too.
	if !backup && !c.clean {
		edit, err = s.prepareChanges(c, changes, snapshot)
	}
	if edit == nil && err == nil {
		edit, err = s.prepareAll(c, snapshot)
	}
	if err != nil {
		return err
	}
	if err := s.checkpoints.write(edit); err != nil {
		return s.fail(fmt.Errorf("writing a checkpoint: %w", err))
	}
	return nil
}

// prepareChanges makes room to add c to the checkpoint before. It returns no
// edit if c is better written from nothing.
func (s *Store) prepareChanges(c *checkpoint, changes *checkpointPart, snapshot Snapshot) (edit *checkpointEdit, err error) {
	incremental, ok := snapshot.(IncrementalSnapshot)
	if !ok || s.checkpoints.body.size == 0 || !s.checkpoints.checkCopies() {
		return nil, nil
	}
	changes.state, err = incremental.SaveChanges()
	if err != nil {
		return nil, err
	}
	edit = partEdit(c, s.checkpoints.body, changes)
	if s.checkpoints.outgrows(edit) {
		return nil, nil
	}
	err = s.checkpoints.makeRoom(edit)
	if disk.IsFull(err) {
		return nil, nil // starting afresh may fit where the parts were
	}
	return edit, err
}

// prepareAll makes room to write c from nothing.
func (s *Store) prepareAll(c *checkpoint, snapshot Snapshot) (edit *checkpointEdit, err error) {
	c.segments = s.saved.sorted()
	c.state, err = snapshot.Save()
	if err != nil {
		return nil, err
	}
	if _, incremental := snapshot.(IncrementalSnapshot); incremental && !c.clean {
		edit = partEdit(c, checkpointBody{}, &checkpointPart{segments: c.segments, state: c.state})
		large := edit.body.size > s.options.SegmentSize/smallCheckpointShare
		if large && s.allowsNewFormat() {
			if err := s.checkpoints.makeRoom(edit); !disk.IsFull(err) {
				return edit, err
			}
		}
	}
	edit = wholeEdit(c) // which is a few bytes shorter
	return edit, s.checkpoints.makeRoom(edit)
}

func (s *Store) runCheckpointer() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	wanted := s.checkpointWanted
	var due time.Time
	for {
		select {
		case <-wanted:
			if s.pressure() < 1 {
				continue
			}
		case <-timer.C:
			if left := time.Until(due); left > 0 {
				// Until the last mark is on disk, damage to the flush before it passes for a torn write.
				wake(s.syncer.wanted)
				timer.Reset(min(left, checkpointInterval))
				continue
			}
		case <-s.closing:
			return
		}
		s.mu.Lock()
		dirty := s.writer.dirty
		s.mu.Unlock()
		start := time.Now()
		if dirty || s.pressure() >= 1 {
			err := s.Checkpoint()
			if s.Err() != nil {
				return
			}
			if err != nil && wanted != nil {
				s.options.Logger.Warn("the disk is too full for a checkpoint; retrying every second", "error", err)
			}
			wanted = s.checkpointWanted
			if err != nil {
				wanted = nil // only the timer tries again
			}
		}
		// A large index must not take more than a tenth of the time.
		due = time.Now().Add(min(10*time.Since(start), 10*checkpointInterval))
		timer.Reset(checkpointInterval)
	}
}
