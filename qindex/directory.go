package qindex

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// maxReads is how many files are open at once for reading pages.
const maxReads = 8

// Directory holds the files of many indexes: those that deep ones have for
// themselves, and those that all share. It must not be copied once it is used.
type Directory struct {
	FS   disk.FS
	Path string
	// Heal fills in entries, which start out as holes, from another source.
	Heal func(fault Fault, entries []Entry) error
	// HealAll, if set, is used instead, and does that for many gaps in one pass.
	// The first is the one that was being read. It is called for one file at a time.
	HealAll func(gaps []Gap) error
	// OnHole, if set, is told that a page lacks an entry which is queued, unless
	// that one has vanished. OnLost is told of how many the cursor has passed, once
	// they are certain to be lost. Both are called by an Index's methods.
	OnHole func(id uint64)
	OnLost func(id uint64, count int64)
	// OnKeep, if set, is told the address of each entry that is kept, but for those of a purge.
	OnKeep func(addr uint64)
	// ReadOnly keeps healed entries from being written back.
	ReadOnly bool
	// MayShare is asked before a shared file is written, or a part of a file is freed. Nil means never.
	MayShare func() bool
	Limits   Limits

	shared sharedFiles
	// forwards holds the Forwards of each index that has any, by its id.
	forwards sync.Map
	// inline counts the entries that published snapshots carry in their state.
	inline int
	// unneeded is what Publish has found and Free has yet to give back.
	unneeded []deadBlocks

	// reading bounds the open files: a read holds the slot that its index's id picks.
	reading [maxReads]sync.Mutex
	healing sync.Mutex
	// writing is held across a write of blocks, so that healing cannot overtake
	// an index that starts again under the same id.
	writing sync.Mutex
}

// Limits say when indexes share files. Zero means the default.
type Limits struct {
	// OwnFiles is how many indexes one Save writes files of their own for, since each takes a sync.
	OwnFiles int
	// Inline is how many entries all states may carry before they page out too.
	Inline int
	// SharedFileSize is the size from which a shared file takes no more.
	SharedFileSize int64
}

func (l Limits) withDefaults() Limits {
	return Limits{
		OwnFiles:       cmp.Or(l.OwnFiles, 16),
		Inline:         cmp.Or(l.Inline, 8192),
		SharedFileSize: cmp.Or(l.SharedFileSize, 4<<20),
	}
}

func (d *Directory) mayShare() bool { return d.MayShare != nil && d.MayShare() }

func fileName(id, file uint64) string { return fmt.Sprintf("%d-%d.idx", id, file) }

func sharedName(file uint32) string { return fmt.Sprintf("shared-%d.idx", file) }

// parseFileName is the inverse of fileName.
func parseFileName(name string) (id, file uint64, ok bool) {
	_, err := fmt.Sscanf(name, "%d-%d.idx", &id, &file)
	return id, file, err == nil && fileName(id, file) == name && file < noSeq/fileEntries
}

// parseSharedName is the inverse of sharedName.
func parseSharedName(name string) (file uint32, ok bool) {
	_, err := fmt.Sscanf(name, "shared-%d.idx", &file)
	return file, err == nil && sharedName(file) == name
}

// blockOffset returns where a block starts in its file.
func blockOffset(block uint64) int64 { return int64(block % fileBlocks * blockSize) }

func (d *Directory) path(id, block uint64) string {
	return filepath.Join(d.Path, fileName(id, block/fileBlocks))
}

func (d *Directory) sharedPath(file uint32) string { return filepath.Join(d.Path, sharedName(file)) }

// readAt reads on behalf of an index, and returns the part of buffer that it filled.
func (d *Directory) readAt(buffer []byte, id uint64, path string, offset int64) ([]byte, error) {
	slot := &d.reading[(id+id>>8)%maxReads]
	slot.Lock()
	defer slot.Unlock()
	f, err := d.FS.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil // like one that is too short
	}
	if err != nil {
		return nil, err
	}
	n, err := f.ReadAt(buffer, offset)
	if errors.Is(err, io.EOF) || disk.IsUnreadable(err) {
		err = nil // healing stands in for a sector that cannot be read
	}
	return buffer[:n], errors.Join(err, f.Close())
}

// writeBlocks stores entries, which start at seq, end a block and lie in one
// file. It needs the writing lock.
func (d *Directory) writeBlocks(id, seq uint64, entries []Entry) (disk.File, error) {
	first := seq / blockEntries
	encoded := make([]byte, 0, (len(entries)/blockEntries+1)*blockSize)
	for len(entries) > 0 {
		n := blockEntries - seq%blockEntries
		encoded = appendBlock(encoded, id, seq/blockEntries, entries[:n])
		seq += n
		entries = entries[n:]
	}
	return d.writeAt(encoded, d.path(id, first), blockOffset(first))
}

// writeAt returns the file, for the caller to close.
func (d *Directory) writeAt(b []byte, path string, offset int64) (disk.File, error) {
	f, err := d.FS.Edit(path)
	if err != nil {
		return nil, err
	}
	if _, err := f.WriteAt(b, offset); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}
