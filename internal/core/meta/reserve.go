package meta

import (
	"errors"

	"go.etcd.io/bbolt"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// The file holds disk space beyond its pages. bbolt copies a page to change it,
// so even a deletion needs room. A member of a cluster holds more, since it
// cannot refuse the changes that come before a deletion in the log.
const (
	loneReserve   = 32 << 10
	memberReserve = 512 << 10
)

// keepReserve allocates the space that the next writes will use, so that they
// succeed on a full disk. If there is none now, the next write tries again.
func (s *boltStore) keepReserve(joined bool) {
	reserve := int64(loneReserve)
	if joined {
		reserve = memberReserve
	}
	var used int64
	err := guarded(func() error {
		return s.db.View(func(tx *bbolt.Tx) error {
			used = tx.Size()
			return nil
		})
	})
	if err != nil || s.allocated-used >= reserve {
		return
	}
	size := used + reserve + reserve/4 // so that not every write comes here
	if allocate(s.db.Path(), size) == nil {
		s.allocated = size
	}
}

func allocate(path string, size int64) (err error) {
	f, err := disk.OS.Edit(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	if err := f.Allocate(size); err != nil {
		return err
	}
	return f.Sync() // as bbolt does when it makes the file longer
}
