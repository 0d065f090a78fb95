package qindex

import (
	"errors"
	"io/fs"
	"iter"
	"slices"

	"github.com/siltmq/siltmq/internal/base/invariant"
)

// Dead blocks are given back in groups, so that a draining queue seldom makes a system call for it.
const (
	groupBlocks  = 8
	groupEntries = groupBlocks * blockEntries
)

// liveness says which entries of an index's own blocks, which stop at end, may still be read.
type liveness struct {
	cursor, end     uint64
	removed, purged *Set
	// retained has those that only the past needs.
	retained *Set
}

func (s *Snapshot) liveness() liveness {
	if s == nil {
		return liveness{removed: new(Set), purged: new(Set), retained: new(Set)}
	}
	return liveness{cursor: s.cursor, end: s.filedTo(), removed: &s.removed, purged: &s.purged, retained: &s.retained}
}

// nextLive returns the first such entry from seq on, or noSeq.
func (l liveness) nextLive(seq uint64) uint64 {
	seq = min(l.purged.nextIn(seq), l.retained.nextIn(seq), l.removed.nextOut(max(seq, l.cursor)))
	if seq >= l.end {
		return noSeq
	}
	return seq
}

// nextDead returns a number from seq on before which all are live.
func (l liveness) nextDead(seq uint64) uint64 {
	seq = max(seq, min(l.retained.nextOut(seq), l.end))
	if seq < l.cursor {
		return l.purged.nextOut(seq)
	}
	return max(seq, min(l.removed.nextIn(seq), l.end))
}

func (l liveness) anyIn(from, to uint64) bool { return l.nextLive(from) < to }

func (l liveness) needsFile(file uint64) bool { return l.anyIn(file*fileEntries, (file+1)*fileEntries) }

// deadBlocks is a whole file, or a part of one.
type deadBlocks struct {
	id, from, to uint64
}

func (b deadBlocks) isFile() bool { return b.to-b.from == fileEntries }

// appendDead looks at each group of blocks that holds a number which next returns,
// and appends those that have no live entry. It appends a whole file if it can.
func (l liveness) appendDead(dead []deadBlocks, id uint64, next func(seq uint64) uint64) []deadBlocks {
	for seq := next(0); seq != noSeq; seq = next(seq) {
		found := deadBlocks{id: id, from: seq - seq%groupEntries}
		found.to = found.from + groupEntries
		if l.anyIn(found.from, found.to) {
			seq = l.nextDead(found.to)
			seq -= seq % groupEntries
			continue
		}
		if file := seq / fileEntries; !l.needsFile(file) {
			found.from = file * fileEntries
			found.to = (file + 1) * fileEntries
		}
		seq = found.to
		last := len(dead) - 1
		adjoins := last >= 0 && dead[last].id == id && dead[last].to == found.from
		if adjoins && found.from%fileEntries != 0 { // in the same file
			dead[last].to = found.to
		} else {
			dead = append(dead, found)
		}
	}
	return dead
}

// next returns the first number from seq on that is in the span, or noSeq.
func (s span) next(seq uint64) uint64 {
	if seq >= s.to {
		return noSeq
	}
	return max(seq, s.from)
}

// deadBetween lists the blocks that before needed or after wrote, and that after does not need.
func deadBetween(dead []deadBlocks, before, after *Snapshot) []deadBlocks {
	live := after.liveness()
	if before != nil {
		dead = live.appendDead(dead, before.id, before.liveness().nextLive)
	}
	if after != nil {
		for _, written := range after.written {
			dead = live.appendDead(dead, after.id, written.next)
		}
	}
	return dead
}

// Publish notes that an index's published snapshot has changed. Either may be
// nil. The index must have been told that after is Saved.
func (d *Directory) Publish(before, after *Snapshot) {
	var old, current Snapshot
	if before != nil {
		old = *before
	}
	if after != nil {
		current = *after
	}
	d.inline += len(current.tail) - len(old.tail)
	d.shared.replace(old.extents, current.extents)
	if before == after {
		return
	}
	known := len(d.unneeded)
	d.unneeded = deadBetween(d.unneeded, before, after)
	if invariant.Enabled {
		checkPublished(before, after, d.unneeded[known:])
	}
}

// Free gives back the space that Publish has found dead. It must follow at once,
// or else be left to Prune.
func (d *Directory) Free() (err error) {
	for _, dead := range d.unneeded {
		err = errors.Join(err, d.freeBlocks(dead))
	}
	d.unneeded = nil
	for _, file := range d.shared.takeEmpty() {
		err = errors.Join(err, d.remove(d.sharedPath(file)))
	}
	return err
}

func (d *Directory) remove(path string) error {
	if err := d.FS.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (d *Directory) freeBlocks(dead deadBlocks) error {
	first := dead.from / blockEntries
	path := d.path(dead.id, first)
	if dead.isFile() {
		return d.remove(path)
	}
	if !d.mayShare() { // release 0.1 reads ahead into dead blocks, and would take a hole for damage
		return nil
	}
	f, err := d.FS.Edit(path)
	if err != nil {
		return err
	}
	blocks := (dead.to - dead.from) / blockEntries
	err = f.Discard(blockOffset(first), int64(blocks*blockSize))
	return errors.Join(err, f.Close())
}

// Prune is Free after a restart or a failure: it looks at every file. The
// snapshots must be the published ones of all indexes in the directory.
func (d *Directory) Prune(snapshots map[uint64]*Snapshot) error {
	d.unneeded = nil
	entries, err := d.FS.List(d.Path)
	for _, entry := range entries {
		if id, file, isOwn := parseFileName(entry.Name); isOwn {
			stored := span{
				from: file * fileEntries,
				to:   file*fileEntries + min(uint64(entry.Size/blockSize+1)*blockEntries, fileEntries),
			}
			d.unneeded = snapshots[id].liveness().appendDead(d.unneeded, id, stored.next)
		} else if number, isShared := parseSharedName(entry.Name); isShared {
			known := d.shared.found(number, entry.Size)
			if !known {
				err = errors.Join(err, d.remove(d.sharedPath(number)))
			}
		}
	}
	return errors.Join(err, d.Free())
}

// FreesFiles reports whether the snapshots before needed a file of an index's
// own that those after do not, or those after wrote one that they do not need.
func FreesFiles(before, after map[uint64]*Snapshot) bool {
	var dead []deadBlocks
	for id, s := range before {
		dead = deadBetween(dead, s, after[id])
	}
	for _, s := range after {
		dead = deadBetween(dead, nil, s)
	}
	return slices.ContainsFunc(dead, deadBlocks.isFile)
}

// ToMove yields the ids of the indexes that may have extents in a sparse shared
// file. The file goes once all for which MustMove holds have been saved again.
func (d *Directory) ToMove() iter.Seq[uint64] {
	placed := d.shared.toVacate(d.Limits.withDefaults().SharedFileSize / 16)
	return func(yield func(uint64) bool) {
		for _, e := range placed {
			if !yield(e.id) {
				return
			}
		}
	}
}

// MustMove reports whether s has an extent in the file that ToMove has picked.
func (d *Directory) MustMove(s *Snapshot) bool {
	return len(s.extents) > 0 && d.shared.firstToMove(s.extents) >= 0
}
