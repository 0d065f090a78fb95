package disk

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Sync relies on os.File.Sync being F_FULLFSYNC here. A plain fsync would leave
// the bytes in the drive's cache.
func (f osFile) Sync() error { return f.File.Sync() }

// BeginSync leaves all the work to Sync.
func (osFile) BeginSync(int64, int64) {}

func (osFile) reserve(int64) error { return errors.ErrUnsupported }

// CopiesOnWrite is false, since APFS copies only what a snapshot or a clone shares.
func (osFS) CopiesOnWrite(string) bool { return false }

func openNameless(string) (File, error) { return nil, errors.ErrUnsupported }

// availableBytes counts in f_bsize, which is the unit of allocation here.
func availableBytes(stat *unix.Statfs_t) int64 { return int64(stat.Bavail * uint64(stat.Bsize)) }

// Discard keeps the space until the file is removed.
func (osFile) Discard(int64, int64) error { return nil }

// populate leaves all the work to the page faults.
func populate([]byte) {}
