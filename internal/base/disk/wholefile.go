package disk

import (
	"errors"
	"io"
	"path/filepath"
)

// ReadFile returns all the bytes of the file at path.
func ReadFile(fs FS, path string) (data []byte, err error) {
	f, err := fs.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	data = make([]byte, size)
	n, err := f.ReadAt(data, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return data[:n], nil
}

// WriteFile replaces the file at path, durably. A crash leaves the old content
// or the new, and perhaps path+".tmp", which the next call overwrites. Calls
// for one path must not overlap.
func WriteFile(fs FS, path string, data []byte) error {
	tmp := path + ".tmp"
	f, err := fs.Create(tmp)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(data, 0)
	if err == nil {
		err = f.Sync()
	}
	err = errors.Join(err, f.Close())
	if err == nil {
		err = fs.Rename(tmp, path)
	}
	if err != nil {
		_ = fs.Remove(tmp) // gives the space back; the first error is the one to report
		return err
	}
	return fs.SyncDir(filepath.Dir(path))
}
