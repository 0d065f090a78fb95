package durable

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// The marker is the first file in a queue's directory, and tells it from any other store's.
const (
	markerName = "QUEUE"
	markerText = "siltmq durable queue 1\n"
)

// claim locks a directory that is a queue's, or is empty and becomes one.
func claim(files disk.FS, dir string) (io.Closer, error) {
	if dir == "" {
		return nil, errors.New("the queue's directory has no name")
	}
	if err := files.MkdirAll(dir); err != nil {
		return nil, err
	}
	// A running broker's store is locked too, and should be named for what it is.
	isNew, err := examine(files, dir)
	if err != nil {
		return nil, err
	}
	lock, err := files.Lock(dir)
	if errors.Is(err, disk.ErrLocked) {
		return nil, fmt.Errorf("%s: %w", dir, ErrLocked)
	}
	if err != nil {
		return nil, err
	}
	if isNew {
		err = disk.WriteFile(files, filepath.Join(dir, markerName), []byte(markerText))
	} else {
		err = files.SyncDir(dir) // whoever wrote the marker may have been killed before it was durable
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

func examine(files disk.FS, dir string) (isNew bool, err error) {
	// The list comes first, since another Open may be adding the marker and then the rest.
	entries, err := files.List(dir)
	if err != nil {
		return false, err
	}
	path := filepath.Join(dir, markerName)
	text, err := disk.ReadFile(files, path)
	switch {
	case err == nil && string(text) == markerText:
		return false, nil
	case err == nil:
		return false, fmt.Errorf("%s is damaged, or of a later release: it should read %q", path, markerText)
	case !errors.Is(err, fs.ErrNotExist):
		return false, err
	}
	for _, e := range entries {
		if e.Name != markerName+".tmp" && e.Name != "lost+found" {
			return false, fmt.Errorf("%s is not a queue's directory: it holds %s, and may be a broker's; give an empty one", dir, e.Name)
		}
	}
	return true, nil
}
