package disk

import (
	"crypto/rand"
	"syscall"
)

// Occupy grows f to size and makes it take that much of the disk, so that
// removing it gives as much back. The file's contents are then undefined.
func Occupy(f File, size int64) error {
	if err := f.Allocate(size); err != nil {
		return err
	}
	// ZFS, for one, grants an allocation without making it, and stores no zeros.
	if file, ok := f.(osFile); ok && file.occupied() < size/2 {
		return fillWithNoise(f, size)
	}
	return nil
}

func (f osFile) occupied() int64 {
	const blockSize = 512 // of st_blocks, on any file system
	info, err := f.Stat()
	if err != nil {
		return 0
	}
	return info.Sys().(*syscall.Stat_t).Blocks * blockSize
}

// fillWithNoise writes bytes that no file system can compress or deduplicate.
func fillWithNoise(f File, size int64) error {
	buffer := make([]byte, min(size, 1<<20))
	for at := int64(0); at < size; at += int64(len(buffer)) {
		_, _ = rand.Read(buffer) // it never fails
		if _, err := f.WriteAt(buffer[:min(size-at, int64(len(buffer)))], at); err != nil {
			return err
		}
	}
	return f.Sync()
}
