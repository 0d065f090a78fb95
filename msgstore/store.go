package msgstore

import (
	"errors"
	"io"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// Store is a log in a directory. Its methods are safe for concurrent use.
type Store struct {
	options  Options
	fs       disk.FS
	dir      string
	lock     io.Closer // of dir, or nil
	salt     salt
	index    Index
	prefixer Prefixer // the index, if it is one
	// firstOfRun is the first segment written since opening.
	firstOfRun uint64
	// newest is the last segment that was started.
	newest atomic.Uint64

	// mu is the lock that the comments call the Writer.
	mu       sync.Mutex
	writer   Writer
	pipeline pipeline
	spares   spares
	// backupPending is what a backup has yet to copy, and backingUp admits one at a time.
	backupPending segmentRange
	backingUp     sync.Mutex

	budget   diskBudget
	files    fileTable
	syncer   syncer
	counters counters

	checkpointing    sync.Mutex
	checkpoints      checkpointFiles
	saved            savedSegments // as the last checkpoint that was begun has them
	loaded           *checkpoint   // from Open until Recover
	published        atomic.Pointer[published]
	unsavedLog       atomic.Int64 // bytes written since the published checkpoint
	checkpointWanted chan struct{}

	collecting     sync.Mutex
	gc             gcState
	collectWanted  chan struct{}
	collectBehind  atomic.Bool                   // GC has so much to do that writers must wait
	throttleWakeup atomic.Pointer[chan struct{}] // closed when Throttle should look again

	// running is set from Recover to Close, if the store has its goroutines.
	running        atomic.Bool
	shortageWarned atomic.Pointer[time.Time]

	failure   atomic.Pointer[error]
	failed    chan struct{}
	closing   chan struct{}
	closeOnce sync.Once
	workers   sync.WaitGroup
}

// Open opens the store in dir, creating it if need be. Unless it is ReadOnly, it
// locks dir until Close, or fails with ErrLocked. Call Recover before anything else.
func Open(dir string, options Options) (*Store, error) {
	options, err := options.withDefaults()
	if err != nil {
		return nil, err
	}
	s := &Store{
		options:          options,
		dir:              dir,
		firstOfRun:       1 << 63,
		files:            fileTable{dir: filepath.Join(dir, "segments")},
		checkpoints:      checkpointFiles{dir: dir},
		saved:            savedSegments{},
		checkpointWanted: make(chan struct{}, 1),
		collectWanted:    make(chan struct{}, 1),
		failed:           make(chan struct{}),
		closing:          make(chan struct{}),
	}
	s.fs = disk.RetryOpening(options.FS, s.awaitDescriptor)
	s.files.fs = s.fs
	s.checkpoints.fs = disk.RetryEditing(s.fs, s.awaitRoom)
	s.writer.store = s
	s.pipeline.init(s)
	s.files.changed = s.reconsider
	s.gc.init(&s.mu)
	s.syncer.wanted = make(chan struct{}, 1)
	s.wakeThrottled()
	if err := s.lockDirectory(); err != nil {
		return nil, err
	}
	if err := s.load(); err != nil {
		s.files.close()
		return nil, errors.Join(err, s.unlockDirectory())
	}
	return s, nil
}

// Recover restores index from the checkpoint, replays the log's tail into it
// and starts the background work. The store must be closed even if it fails.
func (s *Store) Recover(index Index) error {
	s.index = index
	s.prefixer, _ = index.(Prefixer)
	if s.prefixer != nil {
		for _, g := range s.files.segments {
			g.assumePrefixes()
		}
	}
	if err := s.recover(); err != nil {
		return s.fail(err)
	}
	s.refillReserve()
	if !s.options.Manual && !s.options.ReadOnly {
		s.running.Store(true)
		s.workers.Go(s.runSyncer)
		s.workers.Go(s.runCheckpointer)
		s.workers.Go(s.runCollector)
	}
	return nil
}

// Close syncs the log, writes a last checkpoint and releases the files. No
// View may be running.
func (s *Store) Close() (err error) {
	s.closeOnce.Do(func() {
		s.running.Store(false)
		close(s.closing)
		s.workers.Wait()
		if s.index != nil && !s.options.ReadOnly {
			err = s.WithReserve(func() error { return s.checkpoint(&checkpoint{clean: true}, false, nil) })
			err = errors.Join(err, s.dropSpares(true))
			if err == nil {
				s.refillReserve() // for the next start
			}
		}
		s.closeReserve()
		s.lockAlone()
		_ = s.fail(ErrClosed)
		s.unlockAlone()
		_ = s.Sync() // fails whoever still waits
		for _, f := range s.syncer.files {
			err = errors.Join(err, f.Close())
		}
		s.files.close()
		err = errors.Join(err, s.unlockDirectory())
	})
	return err
}

// SegmentSize returns the size to which segments are preallocated.
func (s *Store) SegmentSize() int64 { return s.options.SegmentSize }

// Fail stops all writing for good, for an index that can no longer be trusted.
func (s *Store) Fail(reason error) {
	if s.failure.CompareAndSwap(nil, &reason) {
		close(s.failed)
	}
}

// fail is Fail for the store's own errors. It returns the first reason given.
func (s *Store) fail(err error) error {
	s.checkFailure(err)
	s.Fail(err)
	return s.Err()
}

// Failed is closed when the store can no longer be trusted to write, or is closed.
func (s *Store) Failed() <-chan struct{} { return s.failed }

// Err returns why Failed is closed, or nil.
func (s *Store) Err() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Throttle waits while checkpoints or GC are far behind the writers, or until
// cancel is closed. Those who add new data call it first, without the Writer.
func (s *Store) Throttle(cancel <-chan struct{}) { s.throttle(throttlePressure, cancel) }

// ThrottleSmall is Throttle for a write of a few references. It waits later, so
// that it need not wait for a checkpoint that large writes have made necessary.
func (s *Store) ThrottleSmall(cancel <-chan struct{}) { s.throttle(smallThrottlePressure, cancel) }

// Throttled reports whether Throttle would wait.
func (s *Store) Throttled() bool { return !s.options.Manual && s.isBehind(throttlePressure) }

func (s *Store) isBehind(limit float64) bool { return s.pressure() >= limit || s.collectBehind.Load() }

func (s *Store) throttle(limit float64, cancel <-chan struct{}) {
	for !s.options.Manual {
		throttleWakeup := *s.throttleWakeup.Load()
		if !s.isBehind(limit) {
			return
		}
		wake(s.checkpointWanted)
		select {
		case <-throttleWakeup:
		case <-cancel:
			return
		case <-s.failed:
			return
		}
	}
}

// wakeThrottled has all who wait in Throttle look again.
func (s *Store) wakeThrottled() {
	next := make(chan struct{})
	old := s.throttleWakeup.Swap(&next)
	if old != nil {
		close(*old)
	}
}

// wake signals a goroutine without waiting. Signals that it has yet to see count as one.
func wake(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
