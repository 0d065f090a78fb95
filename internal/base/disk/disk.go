// Package disk is the storage's only way to the file system, so that tests can
// swap in a disk that loses power, fills up and corrupts bytes (fakedisk).
//
// Nothing is durable until it is synced: a file's bytes and size by File.Sync,
// and its name (created, renamed or removed) by FS.SyncDir on its directory.
//
// The package starts no goroutine, and has no mutex.
package disk

import (
	"errors"
	"io"
	"syscall"
)

// ErrLocked reports that another process holds the lock.
var ErrLocked = errors.New("locked by another process")

// ErrFull is the error of a full volume.
var ErrFull error = syscall.ENOSPC

// FS is a file system. Its methods are safe for concurrent use, and its errors
// match fs.ErrNotExist and fs.ErrExist. What it creates is private to its owner.
type FS interface {
	// Create opens a new, empty file for reading and writing, emptying any
	// file of that name.
	Create(path string) (File, error)
	// Open opens an existing file for reading.
	Open(path string) (File, error)
	// Edit opens a file for reading and writing, creating it if it is missing.
	Edit(path string) (File, error)
	// Scratch opens a nameless file in dir, which vanishes when it is closed.
	Scratch(dir string) (File, error)
	Remove(path string) error
	// Rename moves a file or a directory, replacing a file atomically.
	Rename(from, to string) error
	// MkdirAll creates dir and its missing parents, durably.
	MkdirAll(dir string) error
	// List returns the entries of dir, sorted by name.
	List(dir string) ([]Entry, error)
	SyncDir(dir string) error
	// Lock takes an exclusive lock on a directory, or on a file that it creates
	// if need be, or fails at once with ErrLocked.
	Lock(path string) (io.Closer, error)
	// Free returns the bytes that can still be written on dir's volume.
	Free(dir string) (int64, error)
	// CopiesOnWrite reports whether dir's file system is known to need free
	// space for writing over a file's bytes, allocated or not.
	CopiesOnWrite(dir string) bool
}

// Entry is one name in a directory.
type Entry struct {
	Name  string
	Size  int64
	IsDir bool
}

// File is an open file. Its methods are safe for concurrent use.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	// Allocate grows the file to size with zeros and reserves the space, so
	// that writing there cannot fail for lack of it, unless the file system
	// copies on write. It never shrinks a file.
	Allocate(size int64) error
	Truncate(size int64) error
	// Discard gives back the space of a range, where the file system can. What
	// is read there afterwards is undefined.
	Discard(offset, length int64) error
	// BeginSync starts writing a range to the device, so that the next Sync has less
	// to do. It makes nothing durable, and leaves any error for that Sync to report.
	BeginSync(offset, length int64)
	// Sync makes the file's bytes and size durable.
	Sync() error
	// Map maps the first size bytes read-only. The mapping sees later writes,
	// and outlives both Close and the file's removal.
	Map(size int64) (Mapping, error)
}

// Mapping is a read-only view of a file.
type Mapping interface {
	// Bytes is valid until Close. Touching a part that the disk cannot supply
	// faults; see debug.SetPanicOnFault.
	Bytes() []byte
	// Prefetch starts reading a range in the background. It clips the range.
	Prefetch(offset, length int64)
	io.Closer
}

// IsUnreadable reports whether err means that the device could not supply a sector.
func IsUnreadable(err error) bool { return errors.Is(err, syscall.EIO) }

// IsFull reports whether err means that the volume or the quota is used up.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
