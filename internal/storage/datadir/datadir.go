// Package datadir lays out a node's data directory, and guards it against a
// second process, an older release and a backup that is not whole. The control
// socket lives there too.
//
// It starts no goroutine, and its only lock is the directory's.
package datadir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/siltmq/siltmq/internal/base/disk"
)

const (
	// A directory starts at firstVersion, which release 0.1 reads too, and
	// rises to version when it first holds something that 0.1 does not know.
	firstVersion = 1
	version      = 2
	formatPrefix = "siltmq data format "
)

// Files at the top of a data directory.
const (
	LockName   = "LOCK"
	FormatName = "FORMAT"
)

// Dir is the path of a data directory.
type Dir string

// Definitions returns the path of the definitions file.
func (d Dir) Definitions() string { return filepath.Join(string(d), "definitions.db") }

// Messages returns the directory of the ledger.
func (d Dir) Messages() string { return filepath.Join(string(d), "messages") }

// Membership returns the path of a cluster member's identity.
func (d Dir) Membership() string { return filepath.Join(string(d), "member.json") }

// Stamp returns the path of the note of which definitions the directory last started with.
func (d Dir) Stamp() string { return filepath.Join(string(d), "stamp.json") }

// History returns the directory of the charts' history, which no backup holds and nothing depends on.
func (d Dir) History() string { return filepath.Join(string(d), "history") }

// Audit returns the directory of the audit's history, of which the same is true.
func (d Dir) Audit() string { return filepath.Join(string(d), "audit") }

func (d Dir) format() string { return d.Path(FormatName) }

// Claim creates the directory if need be, locks it and checks its format.
func (d Dir) Claim(files disk.FS) (io.Closer, error) {
	if err := files.MkdirAll(string(d)); err != nil {
		return nil, fmt.Errorf("cannot use data directory %s: %w", d, err)
	}
	lock, err := d.Lock(files)
	if err != nil {
		return nil, err
	}
	err = d.Check(files)
	if errors.Is(err, fs.ErrNotExist) {
		err = d.writeFormat(files, firstVersion)
	}
	if err != nil {
		_ = lock.Close()
		return nil, err
	}
	return lock, nil
}

// Upgrade durably marks a claimed directory as one that only this release, or a later one, can read.
func (d Dir) Upgrade(files disk.FS) error {
	if d.Upgraded(files) {
		return nil
	}
	return d.writeFormat(files, version)
}

// Upgraded reports whether Upgrade has been done.
func (d Dir) Upgraded(files disk.FS) bool {
	text, err := disk.ReadFile(files, d.format())
	return err == nil && string(text) == formatLine(version)
}

func formatLine(version int) string { return fmt.Sprintf("%s%d\n", formatPrefix, version) }

func (d Dir) writeFormat(files disk.FS, version int) error {
	return disk.WriteFile(files, d.format(), []byte(formatLine(version)))
}

// Lock keeps other processes out. Its error matches disk.ErrLocked if one is in.
// It finishes a backup that was interrupted while it moved its files into place.
func (d Dir) Lock(files disk.FS) (io.Closer, error) {
	lock, err := files.Lock(d.Path(LockName))
	if errors.Is(err, disk.ErrLocked) {
		return nil, fmt.Errorf("data directory %s is in use: %w", d, disk.ErrLocked)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use data directory %s: %w", d, err)
	}
	if err := d.finishBackup(files); err != nil {
		_ = lock.Close()
		return nil, fmt.Errorf("cannot finish the interrupted backup in %s: %w", d, err)
	}
	return lock, nil
}

// Check reports whether this release can read the directory. Its error matches
// fs.ErrNotExist if the directory was never used. It writes only to finish a backup, as Lock does.
func (d Dir) Check(files disk.FS) error {
	if err := d.checkBackup(files); err != nil {
		return err
	}
	text, err := disk.ReadFile(files, d.format())
	if err == nil && len(text) == 0 {
		err = fs.ErrNotExist
	}
	if err != nil {
		return fmt.Errorf("%s is not a SiltMQ data directory: %w", d, err)
	}
	var found int
	_, err = fmt.Sscanf(strings.TrimSpace(string(text)), formatPrefix+"%d", &found)
	if err != nil || found < 1 {
		return fmt.Errorf("%s does not name a data format; it should read %q", d.format(), fmt.Sprint(formatPrefix, firstVersion))
	}
	if found > version {
		return fmt.Errorf("data directory %s has format %d, which is newer than this release reads (%d)", d, found, version)
	}
	return nil
}
