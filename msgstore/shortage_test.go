package msgstore

import (
	"slices"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

// scarceFS has no descriptor for two calls in three, and counts the open files.
type scarceFS struct {
	disk.FS
	calls, open, mostOpen int
}

type scarceFile struct {
	disk.File
	fs *scarceFS
}

func (s *scarceFS) refusal() error {
	s.calls++
	return []error{nil, syscall.EMFILE, syscall.ENFILE}[s.calls%3]
}

func (s *scarceFS) opened(open func(string) (disk.File, error), path string) (disk.File, error) {
	if err := s.refusal(); err != nil {
		return nil, err
	}
	f, err := open(path)
	if err != nil {
		return nil, err
	}
	s.open++
	s.mostOpen = max(s.mostOpen, s.open)
	return scarceFile{f, s}, nil
}

func (s *scarceFS) Create(path string) (disk.File, error) { return s.opened(s.FS.Create, path) }
func (s *scarceFS) Open(path string) (disk.File, error)   { return s.opened(s.FS.Open, path) }
func (s *scarceFS) Edit(path string) (disk.File, error)   { return s.opened(s.FS.Edit, path) }

func (s *scarceFS) SyncDir(dir string) error {
	if err := s.refusal(); err != nil {
		return err
	}
	return s.FS.SyncDir(dir)
}

func (f scarceFile) Close() error {
	f.fs.open--
	return f.File.Close()
}

func TestTheStoreNeedsFewDescriptorsAndWaitsForThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := &scarceFS{FS: fakedisk.New(1)}
		f := openFixture(t, "/store", Options{FS: fs, Manual: true, SegmentSize: MinSegmentSize})
		filled := f.fill(3*maxUnsyncedFiles, 1, noise)
		f.drop(filled[0]...)
		kept := f.thin(slices.Concat(filled[1:]...), 3)
		f.collect()
		if stats := f.Stats(); stats.Deleted == 0 || stats.Compacted == 0 {
			t.Errorf("GC did only %+v", stats)
		}
		f.reopen().audit(len(kept))
		if fs.mostOpen > maxUnsyncedFiles+2 {
			t.Errorf("%d files were open at once", fs.mostOpen)
		}
	})
}
