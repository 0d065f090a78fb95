// Package fakedisk is an in-memory disk.FS that can lose power, fill up, fail
// and rot. The same seed and the same calls give the same results.
//
// Every file and directory has a durable state, a visible state, and the list
// of unsynced changes that leads from one to the other. A sync moves changes
// into the durable state; PowerLoss moves a random subset. The fake promises
// no more than disk.FS does:
//
//  1. File.Sync does not make the file's name durable, nor SyncDir its bytes.
//  2. A sync covers only the changes made before it was called, not those made
//     while its hook runs.
//  3. A sector of 512 bytes is written whole or not at all, and so is a rename.
//  4. After a failed File.Sync its sectors stay visible, but no later sync covers
//     some of them unless they are written again. Linux marks such pages as clean.
//
// Sectors are immutable and shared between a disk and its images, so an image
// costs a pointer per sector. Relative paths start at the root.
//
// The package starts no goroutine. One mutex guards a Disk with its files and
// mappings, and is never held while the hook runs.
package fakedisk

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/siltmq/siltmq/internal/base/disk"
)

const defaultCapacity = 1 << 40

// Disk is a fake file system.
type Disk struct {
	hook atomic.Pointer[Hook]

	mu       sync.Mutex
	rng      *rand.Rand
	root     *node
	moves    []move // unsynced directory operations, oldest first
	clock    uint64 // stamps changes and moves
	capacity int64
	used     int64
	copies   bool // on write
}

var _ disk.FS = (*Disk)(nil)

// New returns an empty disk of 1 TiB.
func New(seed uint64) *Disk {
	return &Disk{rng: rand.New(rand.NewPCG(seed, 0)), root: newDir(), capacity: defaultCapacity}
}

// Kind names a mutating operation.
type Kind string

// The operations that reach the hook.
const (
	Create   Kind = "create" // FS.Create, Edit, Scratch and Lock
	Write    Kind = "write"
	Allocate Kind = "allocate"
	Truncate Kind = "truncate"
	Discard  Kind = "discard"
	Sync     Kind = "sync"
	SyncDir  Kind = "syncdir"
	Remove   Kind = "remove"
	Rename   Kind = "rename"
	Mkdir    Kind = "mkdir"
)

// Op is an operation that is about to happen.
type Op struct {
	Kind Kind
	// Path is the name a file was opened under, or the target of a rename.
	Path string
}

// Hook runs before every mutating operation, on the caller's goroutine, so
// calls may overlap. It may block and use the disk. If it returns an error,
// such as syscall.EIO, the operation does nothing and fails with it.
type Hook func(Op) error

// ErrSkipSync, returned by a hook, makes a Sync or SyncDir report success
// without doing anything. Other operations go ahead.
var ErrSkipSync = errors.New("skip this sync")

// SetHook replaces the hook; nil removes it. Images start without one.
func (d *Disk) SetHook(hook Hook) { d.hook.Store(&hook) }

// mutate calls the hook and then, under the lock, apply.
func (d *Disk) mutate(kind Kind, path string, apply func() error) error {
	if hook := d.hook.Load(); hook != nil && *hook != nil {
		err := (*hook)(Op{Kind: kind, Path: path})
		switch skip := errors.Is(err, ErrSkipSync); {
		case skip && (kind == Sync || kind == SyncDir):
			return nil
		case err != nil && !skip:
			return pathError(string(kind), path, err)
		}
	}
	return d.locked(string(kind), path, apply)
}

func (d *Disk) locked(op, path string, do func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return pathError(op, path, do())
}

func (d *Disk) now() uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.clock
}

func (d *Disk) tick() uint64 {
	d.clock++
	return d.clock
}

// SetCapacity sets how many bytes all files may hold together. Growing a file
// past that fails with ENOSPC. Images inherit the capacity.
func (d *Disk) SetCapacity(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = bytes
}

// SetCopyOnWrite makes writing over a synced sector take a new one until the
// file's next sync, as on btrfs. The first write to an allocated sector takes
// none. Images inherit the setting.
func (d *Disk) SetCopyOnWrite(copies bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.copies = copies
}

// CopiesOnWrite implements disk.FS.
func (d *Disk) CopiesOnWrite(string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.copies
}

// Used returns the size of all files, including removed ones that are still
// open or mapped.
func (d *Disk) Used() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.used
}

// Free implements disk.FS.
func (d *Disk) Free(dir string) (free int64, err error) {
	err = d.locked("statfs", dir, func() error {
		if _, err := d.find(dir); err != nil {
			return err
		}
		free = max(d.capacity-d.used, 0)
		return nil
	})
	return free, err
}

// FlipBit inverts one bit (0 to 7) of a file, for readers, mappings and later
// images alike.
func (d *Disk) FlipBit(path string, offset int64, bit uint) error {
	return d.locked("flip", path, func() error {
		n, err := d.find(path)
		if err != nil {
			return err
		}
		if offset < 0 || offset >= n.visible.size || bit > 7 {
			return syscall.EINVAL
		}
		n.flip(offset, 1<<bit)
		return nil
	})
}

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}
