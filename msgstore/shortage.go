package msgstore

import (
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// A lack of descriptors or of disk space passes, so it must not fail the store.
// Work that can be refused is. Work that has begun and cannot be undone waits.
//
// It waits by backoff, since there is no event to wait for: a descriptor comes
// free when any socket or file is closed, and room when any program removes a file.

const (
	shortagePause = 20 * time.Millisecond
	// maxPausesWhileStopped is the bound for a store that is not running, so
	// that starting and stopping end.
	maxPausesWhileStopped = 100
	shortageWarnPeriod    = time.Minute
)

// FS returns the file system for the Index's own files. Like the store, it waits
// when there is no descriptor. It is no part of the stable API.
func (s *Store) FS() disk.FS { return s.fs }

// awaitDescriptor is a disk.Retry.
func (s *Store) awaitDescriptor(err error, failures int) bool {
	wake(s.syncer.wanted) // which closes the segments that are full
	return s.pause("waiting for a file descriptor; raise the limit on open files", err, failures)
}

// drawOnReserve is a disk.Retry.
func (s *Store) drawOnReserve(error, int) bool { return s.releasePiece() }

// awaitRoom is a disk.Retry for a write inside a file's size. Once the reserve
// is used up, a Manual store fails, since nobody else would make room.
func (s *Store) awaitRoom(err error, failures int) bool {
	s.budget.copiesOnWrite.Store(true) // as after a snapshot of any file system
	if s.releasePiece() {
		return true
	}
	if s.options.Manual {
		return false
	}
	return s.pause("the disk is full and its reserve used up; waiting for room", err, failures)
}

// pause backs off after a failure, and reports whether to try again.
func (s *Store) pause(warning string, err error, failures int) bool {
	if s.Err() != nil || failures >= maxPausesWhileStopped && !s.running.Load() {
		return false
	}
	now := time.Now()
	last := s.shortageWarned.Load()
	warningIsDue := last == nil || now.Sub(*last) >= shortageWarnPeriod
	if warningIsDue && s.shortageWarned.CompareAndSwap(last, &now) {
		s.options.Logger.Warn(warning, "error", err)
	}
	time.Sleep(shortagePause)
	return true
}
