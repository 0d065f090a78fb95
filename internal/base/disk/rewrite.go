package disk

import "io"

// Rewrite writes a range of f over itself, for the caller to sync.
//
// When a sync fails, the kernel keeps the pages in its cache and marks them as
// clean. The next process reads them, and its own sync succeeds without writing
// them. So before start-up relies on bytes that are not known to have been
// synced, it makes them dirty again. A crash meanwhile changes nothing.
//
// A file system that copies on write needs free space for it.
func Rewrite(f File, from, to int64) error {
	if from >= to {
		return nil
	}
	buffer := make([]byte, min(to-from, 1<<20))
	_, err := io.CopyBuffer(io.NewOffsetWriter(f, from), io.NewSectionReader(f, from, to-from), buffer)
	return err
}
