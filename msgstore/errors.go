package msgstore

import (
	"errors"
	"fmt"
)

// Errors to match with errors.Is.
var (
	// ErrClosed reports the use of a closed store.
	ErrClosed = errors.New("message store is closed")
	// ErrDamaged is matched by errors about stored bytes that are wrong or missing.
	ErrDamaged = errors.New("damaged")
	// ErrNewerFormat is matched by errors about files from a later release.
	ErrNewerFormat = errors.New("written in a newer format")
	// ErrLocked is matched by the error of an Open whose directory is in use.
	ErrLocked = errors.New("message store is already open, in this process or another")
	// ErrBackupRunning reports that another Backup has not ended.
	ErrBackupRunning = errors.New("another backup is running")
)

var errReadOnly = errors.New("message store is read-only")

// DamageError says where in the log a record is wrong or missing. It matches
// ErrDamaged.
type DamageError struct {
	Addr   Address
	Reason string
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("segment %d is damaged at offset %d: %s", e.Addr.Segment(), e.Addr.Offset(), e.Reason)
}

// Unwrap returns ErrDamaged.
func (e *DamageError) Unwrap() error { return ErrDamaged }

func checkVersion(what string, version uint32) error {
	if version > formatVersion {
		return newerFormat(what, version, formatVersion)
	}
	return nil
}

func newerFormat(what string, version, known uint32) error {
	return fmt.Errorf("%s was %w (%d; this release reads %d)", what, ErrNewerFormat, version, known)
}
