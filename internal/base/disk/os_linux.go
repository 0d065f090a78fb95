package disk

import (
	"cmp"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func (f osFile) Sync() error { return f.control("sync", unix.Fdatasync) }

// BeginSync must not use the flags that wait: they would take a write-back error
// for themselves, and the next fdatasync would succeed.
func (f osFile) BeginSync(offset, length int64) {
	if length <= 0 { // the system call reads zero as "to the end"
		return
	}
	_ = f.control("begin sync", func(fd int) error {
		return unix.SyncFileRange(fd, offset, length, unix.SYNC_FILE_RANGE_WRITE)
	})
}

func (f osFile) reserve(size int64) error {
	return f.control("allocate", func(fd int) error { return unix.Fallocate(fd, 0, 0, size) })
}

func (osFS) CopiesOnWrite(dir string) bool {
	const zfsSuperMagic = 0x2fc12fc1
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return false
	}
	kind := uint32(stat.Type)
	return kind == unix.BTRFS_SUPER_MAGIC || kind == unix.BCACHEFS_SUPER_MAGIC || kind == zfsSuperMagic
}

// openNameless opens a file that not even a crash can leave behind.
func openNameless(dir string) (File, error) { return openFile(dir, os.O_RDWR|unix.O_TMPFILE) }

// availableBytes counts in f_frsize. f_bsize is only the preferred size of a
// transfer, which virtiofs and some FUSE file systems make much larger.
func availableBytes(stat *unix.Statfs_t) int64 {
	return int64(stat.Bavail * uint64(cmp.Or(stat.Frsize, stat.Bsize)))
}

func (f osFile) Discard(offset, length int64) error {
	err := f.control("discard", func(fd int) error {
		return unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length)
	})
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

// populate leaves to the page faults what it cannot read, which is all before Linux 5.14.
func populate(mapped []byte) { _ = unix.Madvise(mapped, unix.MADV_POPULATE_READ) }
