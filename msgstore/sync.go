package msgstore

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// maxUnsyncedFiles bounds the log's descriptors when nobody asks for a sync.
// Segments of the default size never get there, since checkpoints sync.
const maxUnsyncedFiles = 32

// syncer is the state of group commit, which flush.go explains.
type syncer struct {
	// written is the Address up to which the log is flushed, and synced up to which it is on the disk.
	written, synced atomic.Uint64
	wanted          chan struct{}
	// markDue says that waiters were called back since markSynced last ran.
	markDue atomic.Bool

	// begun counts the syncs, and current is the number of the one under way, or zero.
	begun, current atomic.Uint64

	running sync.Mutex // held across a sync and its callbacks
	ready   []waiter   // guarded by running
	syncing sync.Mutex // held across a sync alone, so the Writer can wait for it
	failed  bool       // a sync has; guarded by syncing, and read only by checkAdvance

	mu    sync.Mutex
	files []disk.File // with unsynced writes
	// active is 1 if the last of them is still being written, and else 0.
	active  int
	newFile bool // the directory needs a sync too
	waiters []waiter
}

type waiter struct {
	position Address
	done     func(error)
}

func (y *syncer) position() Address { return Address(y.synced.Load()) }

// setActive makes f the active segment, and returns how many files are open.
func (y *syncer) setActive(f disk.File) int {
	y.mu.Lock()
	defer y.mu.Unlock()
	y.files = append(y.files, f)
	y.active = 1
	y.newFile = true
	return len(y.files)
}

// endActive lets the next sync close the active segment.
func (y *syncer) endActive() {
	y.mu.Lock()
	defer y.mu.Unlock()
	y.active = 0
}

// boundUnsynced asks for a sync, or makes one, if that many open files are too many. It needs the Writer.
func (s *Store) boundUnsynced(files int) error {
	if files >= maxUnsyncedFiles*3/4 {
		wake(s.syncer.wanted)
	}
	if files < maxUnsyncedFiles {
		return nil
	}
	return s.syncFiles()
}

// AfterSync calls done once the log is on disk up to position, or with the
// reason why it never will be. done runs on the caller's goroutine or the
// syncer's, so it must be quick and must not use the store.
func (s *Store) AfterSync(position Address, done func(error)) {
	y := &s.syncer
	y.mu.Lock()
	err := s.Err()
	waits := err == nil && !s.options.NoSync && position > y.position()
	if waits {
		y.waiters = append(y.waiters, waiter{position: position, done: done})
	}
	y.mu.Unlock()
	if waits {
		wake(y.wanted)
	} else {
		done(err)
	}
}

// RunningSync returns the number of the sync that is under way, or zero. It
// takes no lock, so that it can tell a disk that hangs.
func (s *Store) RunningSync() uint64 { return s.syncer.current.Load() }

// Sync puts all that was flushed on disk, and calls back those who wait for it.
func (s *Store) Sync() error {
	idle, err := s.syncAndRelease()
	if err != nil || !idle {
		return err
	}
	if s.syncer.markDue.Swap(false) {
		s.markSynced()
	}
	return nil
}

// syncAndRelease syncs the log and calls back the waiters that this serves, or all
// after an error. It reports whether nobody is left waiting for another sync.
func (s *Store) syncAndRelease() (idle bool, err error) {
	y := &s.syncer
	y.running.Lock()
	defer y.running.Unlock()
	err = s.syncFiles()
	y.mu.Lock()
	y.waiters = slices.DeleteFunc(y.waiters, func(w waiter) bool {
		due := err != nil || w.position <= y.position()
		if due {
			y.ready = append(y.ready, w)
		}
		return due
	})
	y.mu.Unlock()
	for _, w := range y.ready {
		w.done(err)
	}
	if len(y.ready) > 0 {
		y.markDue.Store(true)
	}
	clear(y.ready)
	y.ready = y.ready[:0]
	y.mu.Lock()
	defer y.mu.Unlock()
	return len(y.waiters) == 0, err
}

// syncFiles syncs the log and closes its full segments. It calls nobody back.
func (s *Store) syncFiles() error {
	y := &s.syncer
	y.syncing.Lock()
	defer y.syncing.Unlock()
	if err := s.Err(); err != nil {
		return err
	}
	// A failed sync may have dropped the dirty pages, so a retry would
	// succeed and prove nothing.
	if err := s.syncWritten(); err != nil {
		y.failed = true
		return s.fail(fmt.Errorf("syncing the log: %w", err))
	}
	return nil
}

func (s *Store) syncWritten() error {
	y := &s.syncer
	target := y.written.Load() // before the files are listed, so that they cover it
	y.mu.Lock()
	files := y.files
	full := len(y.files) - y.active
	newFile := y.newFile
	if target <= y.synced.Load() && full == 0 {
		y.mu.Unlock()
		return nil
	}
	y.newFile = false
	y.mu.Unlock()

	y.current.Store(y.begun.Add(1))
	defer y.current.Store(0)
	start := time.Now()
	for _, f := range files {
		if err := f.Sync(); err != nil {
			return err
		}
	}
	if full > 0 { // before the directory's sync, which needs a descriptor
		for _, f := range files[:full] {
			_ = f.Close() // synced, so there is nothing left to report
		}
		y.mu.Lock()
		y.files = slices.Clone(y.files[full:])
		y.mu.Unlock()
	}
	if newFile {
		if err := s.fs.SyncDir(s.files.dir); err != nil {
			return err
		}
	}
	s.counters.observeSync(time.Since(start))
	y.checkAdvance(Address(target))
	y.synced.Store(target)
	return nil
}

func (s *Store) runSyncer() {
	for {
		select {
		case <-s.syncer.wanted:
			_ = s.Sync() // the waiters and Failed carry the error
		case <-s.failed:
			_ = s.Sync()
			return
		case <-s.closing:
			return
		}
	}
}
