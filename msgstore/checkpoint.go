package msgstore

import (
	"fmt"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
)

const (
	// checkpointEvery is the log that start-up usually has to replay, at most.
	checkpointEvery = 64 << 20
	// throttlePressure bounds replay and the index's memory when checkpoints lag.
	throttlePressure      = 4
	smallThrottlePressure = 6
	// checkpointInterval is how soon any change is checkpointed, so that an
	// idle store shrinks too.
	checkpointInterval = time.Second
	// A checkpoint of which so many go into a segment is cheap to write whole each time.
	smallCheckpointShare = 1024
)

// published is the checkpoint that start-up would load.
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
	return s.WithReserve(func() error { return s.checkpoint(new(checkpoint), false) })
}

// checkpoint fills in c's head. For a backup it fills in the rest too, and keeps
// GC off the files that c describes.
func (s *Store) checkpoint(c *checkpoint, backup bool) error {
	if s.options.ReadOnly {
		return errReadOnly
	}
	s.checkpointing.Lock()
	defer s.checkpointing.Unlock()
	if err := s.Err(); err != nil {
		return err
	}
	s.mu.Lock()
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
	s.mu.Unlock()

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
	for {
		select {
		case <-wanted:
			if s.pressure() < 1 {
				continue
			}
		case <-timer.C:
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
				wanted = nil
			}
		}
		// A large index must not take more than a tenth of the time.
		timer.Reset(max(checkpointInterval, min(10*time.Since(start), 10*checkpointInterval)))
	}
}
