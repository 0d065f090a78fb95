package msgstore

import (
	"errors"
	"slices"
	"syscall"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

// unreadableFS fails to open one file for reading.
type unreadableFS struct {
	disk.FS
	path string
}

func (u *unreadableFS) Open(path string) (disk.File, error) {
	if path == u.path {
		return nil, syscall.EIO
	}
	return u.FS.Open(path)
}

func TestAFileThatCannotBeReadKeepsGCFromNoOther(t *testing.T) {
	const segments = 12
	for _, bad := range []uint64{1, 2, segments} {
		fs := &unreadableFS{FS: fakedisk.New(1)}
		f := openFixture(t, "/store", manualOn(fs))
		kept := f.thin(slices.Concat(f.fill(segments, 1, noise)...), 4)
		noError(t, f.Checkpoint())
		fs.path = f.segmentPath(bad)
		if err := f.Collect(); !errors.Is(err, syscall.EIO) {
			t.Fatalf("GC reported %v", err)
		}
		for _, g := range f.Segments() {
			if !g.Packed && g.First <= segments && g.First != bad {
				t.Errorf("%s was not compacted while segment %d could not be read", g.FileName(), bad)
			}
		}
		fs.path = ""
		noError(t, f.Collect())
		f.audit(len(kept))
	}
}
