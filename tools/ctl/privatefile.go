package ctl

import (
	"cmp"
	"io"
	"os"
	"path/filepath"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// writePrivately replaces a file, whole or not at all, with one of mode 0600:
// definitions hold password hashes, and messages anything.
func writePrivately(name string, write func(io.Writer) error) error {
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() { // a pipe or a device
		file, err := os.OpenFile(name, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		err = write(file)
		closeErr := file.Close()
		return cmp.Or(err, closeErr)
	}
	if target, err := filepath.EvalSymlinks(name); err == nil {
		name = target
	}
	file, err := os.CreateTemp(filepath.Dir(name), ".siltmq-unfinished-")
	if err != nil {
		return err
	}
	err = write(file)
	syncErr := file.Sync()
	closeErr := file.Close()
	err = cmp.Or(err, syncErr, closeErr)
	if err == nil {
		err = os.Rename(file.Name(), name)
	}
	if err != nil {
		_ = os.Remove(file.Name()) // the first error says more
		return err
	}
	_ = disk.OS.SyncDir(filepath.Dir(name)) // one that may be written and not read cannot be synced
	return nil
}
