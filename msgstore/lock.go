package msgstore

import (
	"errors"
	"fmt"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// lockDirectory creates the store's directory if need be, and keeps other
// writers out. It locks the directory itself: a lock file would need room on a
// full disk, and be carried along by whatever moves or copies a store's files.
func (s *Store) lockDirectory() error {
	if s.options.ReadOnly {
		return nil
	}
	if err := s.fs.MkdirAll(s.files.dir); err != nil {
		return err
	}
	lock, err := s.fs.Lock(s.dir)
	if errors.Is(err, disk.ErrLocked) {
		return fmt.Errorf("%s: %w", s.dir, ErrLocked)
	}
	s.lock = lock
	return err
}

func (s *Store) unlockDirectory() error {
	if s.lock == nil {
		return nil
	}
	return s.lock.Close()
}
