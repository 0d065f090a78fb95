package datadir

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// A restore replaces what a running node stores, in steps that docs/format/backup.md lays out:
//
//  1. The new files gather in a directory of their own, inside the node's.
//  2. A marker says that they are whole, and names the cluster that they belong to.
//  3. The marker is renamed. From then on they are the ones that count.
//  4. The next start moves them into place. That writes no data, and may be repeated.
const (
	restoreName   = "RESTORE.incoming"
	readyName     = "READY"
	committedName = "COMMITTED"
	replacedName  = "replaced"
)

// Incoming returns the directory in which a restore gathers.
func (d Dir) Incoming() Dir { return Dir(d.Path(restoreName)) }

// DiscardRestore removes a restore that is not committed, if there is one.
func (d Dir) DiscardRestore(files disk.FS) error { return d.removeRestore(files, readyName) }

// removeRestore takes the marker first, so that a crash cannot leave it over half of the files.
func (d Dir) removeRestore(files disk.FS, marker string) error {
	incoming := d.Incoming()
	err := files.Remove(incoming.Path(marker))
	if err == nil {
		err = files.SyncDir(string(incoming))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return RemoveTree(files, string(incoming))
}

// MarkRestoreReady follows the last sync of the incoming files.
func (d Dir) MarkRestoreReady(files disk.FS, cluster string) error {
	return disk.WriteFile(files, d.Incoming().Path(readyName), []byte(cluster))
}

// CommitRestore has the next start take up the restore that is ready.
func (d Dir) CommitRestore(files disk.FS) error {
	incoming := d.Incoming()
	return move(files, incoming.Path(readyName), incoming.Path(committedName))
}

// ResumeRestore is for a start, under the lock. It finishes a restore that was committed,
// and discards one that was cut short. If one waits for its commit, it returns its cluster.
//
// worthKeeping is shown what a restore has replaced. If it agrees, that is renamed and not removed.
func (d Dir) ResumeRestore(files disk.FS, worthKeeping func(replaced Dir) bool) (ready string, err error) {
	incoming := d.Incoming()
	committed, err := exists(files, incoming.Path(committedName))
	if err != nil {
		return "", err
	}
	if committed {
		return "", d.finishRestore(files, worthKeeping)
	}
	cluster, err := disk.ReadFile(files, incoming.Path(readyName))
	if errors.Is(err, fs.ErrNotExist) {
		err = d.DiscardRestore(files)
	}
	return string(cluster), err
}

func (d Dir) finishRestore(files disk.FS, worthKeeping func(replaced Dir) bool) error {
	incoming := d.Incoming()
	replaced := Dir(incoming.Path(replacedName))
	// Whoever renamed the marker, or a file, may have died before that was durable.
	if err := errors.Join(files.MkdirAll(string(replaced)), files.SyncDir(string(incoming)), files.SyncDir(string(d))); err != nil {
		return err
	}
	// The stamp is of the definitions that go.
	if err := files.Remove(d.Stamp()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, pathIn := range []func(Dir) string{Dir.format, Dir.Definitions, Dir.Messages, Dir.Membership} {
		waits, err := exists(files, pathIn(incoming))
		if err != nil {
			return err
		}
		if !waits {
			continue
		}
		if err := move(files, pathIn(d), pathIn(replaced)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := move(files, pathIn(incoming), pathIn(d)); err != nil {
			return err
		}
	}
	if worthKeeping(replaced) {
		if err := move(files, string(replaced), d.Path(replacedName+time.Now().UTC().Format("-20060102T150405"))); err != nil {
			return err
		}
	}
	return d.removeRestore(files, committedName)
}

// move renames durably.
func move(files disk.FS, from, to string) error {
	if err := files.Rename(from, to); err != nil {
		return err
	}
	return errors.Join(files.SyncDir(filepath.Dir(to)), files.SyncDir(filepath.Dir(from)))
}

func exists(files disk.FS, path string) (bool, error) {
	entries, err := files.List(filepath.Dir(path))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return slices.ContainsFunc(entries, func(e disk.Entry) bool { return e.Name == filepath.Base(path) }), err
}

// RemoveTree removes a directory with all that is in it, if it exists.
func RemoveTree(files disk.FS, dir string) error {
	entries, err := files.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, e := range entries {
		path := filepath.Join(dir, e.Name)
		if e.IsDir {
			err = errors.Join(err, RemoveTree(files, path))
		} else {
			err = errors.Join(err, files.Remove(path))
		}
	}
	if err == nil {
		err = files.Remove(dir)
	}
	if err != nil {
		return err
	}
	return files.SyncDir(filepath.Dir(dir))
}
