package msgstore

import (
	"io"

	"github.com/siltmq/siltmq/internal/disk"
)

// rewrite writes a range of f over itself, for the caller to sync.
//
// When a sync fails, the kernel keeps the pages in its cache and marks them as
// clean. The next process reads them, and its own sync succeeds without writing
// them. So before start-up relies on bytes that are not known to have been
// synced, it makes them dirty again. A crash meanwhile changes nothing.
func (s *Store) rewrite(f disk.File, from, to int64) error {
	if from >= to {
		return nil
	}
	buffer := make([]byte, min(to-from, writeBufferSize))
	_, err := io.CopyBuffer(io.NewOffsetWriter(f, from), io.NewSectionReader(f, from, to-from), buffer)
	if disk.IsFull(err) { // it copies on write, and only a running store can make room
		s.options.Logger.Warn("the disk is too full to write the newest data again; if a sync has failed since the machine started, remount it", "error", err)
		return nil
	}
	return err
}
