package backup

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/storage/datadir"
)

// Target is a directory that is locked for one backup.
type Target struct {
	files disk.FS
	dir   datadir.Dir
	lock  io.Closer
	// earlier names the files that are there.
	earlier []string
	held    map[string]Held
	chunk   buffer
}

// Open takes a directory that is missing, empty or a backup, and refuses any other.
func Open(files disk.FS, path string) (*Target, error) {
	t := &Target{files: files, dir: datadir.Dir(path), held: map[string]Held{}}
	if err := files.MkdirAll(path); err != nil {
		return nil, err
	}
	entries, err := files.List(path)
	// A directory that is to be refused must not gain a lock file.
	if err == nil && !slices.ContainsFunc(entries, func(e disk.Entry) bool { return e.Name == datadir.LockName }) {
		if label, _ := t.dir.Label(files); label == nil {
			_, err = t.survey()
		}
	}
	if err != nil {
		return nil, err
	}
	t.lock, err = t.dir.Lock(files)
	if errors.Is(err, disk.ErrLocked) {
		return nil, fmt.Errorf("%s is in use by a broker, an inspection or another backup", path)
	}
	if err != nil {
		return nil, err
	}
	isFirst, err := t.survey()
	if err == nil {
		err = t.dir.BeginBackup(files, isFirst)
	}
	if err != nil {
		return nil, errors.Join(err, t.lock.Close())
	}
	return t, nil
}

// survey lists the earlier backup, and refuses a directory that holds anything else.
func (t *Target) survey() (isFirst bool, err error) {
	label, err := t.dir.Label(t.files)
	if err != nil {
		return false, err
	}
	t.earlier, err = t.dir.Contents(t.files)
	if err != nil {
		return false, err
	}
	known := map[string]bool{}
	if label != nil {
		for _, name := range label.Files {
			known[name] = true
		}
	} else if slices.Contains(t.earlier, datadir.FormatName) {
		return false, fmt.Errorf("%s is a data directory that a broker has served from, so a backup would overwrite its messages", t.dir)
	}
	for _, name := range t.earlier {
		if !known[name] {
			return false, fmt.Errorf("%s holds %s, which is no part of a backup; give an empty directory or an earlier backup", t.dir, name)
		}
	}
	return label == nil, nil
}

// Request reads the earlier backup, and tells progress how many bytes it has read.
func (t *Target) Request(progress func(read int64)) (Request, error) {
	var read int64
	for _, name := range t.earlier {
		held, err := t.sums(t.dir.Path(name), func(n int) {
			read += int64(n)
			progress(read)
		})
		if err == nil {
			t.held[name] = held
		} else if errors.Is(err, fs.ErrPermission) {
			return Request{}, err
		} // otherwise the file is copied anew
	}
	return Request{Version: Version, Files: t.held, Damage: true}, nil
}

func (t *Target) sums(path string, read func(int)) (held Held, err error) {
	f, err := t.files.Open(path)
	if err != nil {
		return held, err
	}
	defer f.Close()
	size, err := f.Size()
	if err != nil {
		return held, err
	}
	for held.Size < size {
		chunk := t.chunk.sized(size - held.Size)
		if n, err := f.ReadAt(chunk, held.Size); n < len(chunk) {
			return held, err
		}
		held.Add(chunk)
		read(len(chunk))
	}
	return held, nil
}

// Unlock is Close for a staged backup that another will commit.
func (t *Target) Unlock() error { return t.lock.Close() }

// Close gives back the space of a backup that failed, and unlocks the directory.
func (t *Target) Close() error {
	return errors.Join(t.dir.DiscardStaged(t.files), t.lock.Close())
}
