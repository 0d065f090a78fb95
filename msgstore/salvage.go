package msgstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/siltmq/siltmq/internal/base/disk"
)

const sectorSize = 512

// Salvage reads what is left of a store, even one that Open refuses, and
// changes no file. It holds one file in memory at a time, and is for one goroutine.
type Salvage struct {
	// State is what Snapshot.Save returned at Position, which is zero if both
	// copies of the checkpoint are lost.
	State    []byte
	Position Address

	store *Store
	saved []savedSegment
	// synced is how far the log is known to have reached the disk. Beyond it
	// a bad record is a torn write.
	synced Address
	faults []Fault // of the store as a whole
	buffer []byte
}

// Fault is one thing that is wrong in a store's files.
type Fault struct {
	Path string
	// Addr is where in the log, or zero outside it.
	Addr   Address
	Reason string
	// Hides means that records may be gone here, of which nothing is known.
	Hides bool
}

// OpenSalvage surveys the store in dir. Of the options it uses only FS. The
// caller keeps other processes out of dir.
func OpenSalvage(dir string, options Options) (*Salvage, error) {
	files := options.FS
	if files == nil {
		files = disk.OS
	}
	v := &Salvage{store: &Store{
		fs:          files,
		dir:         dir,
		files:       fileTable{fs: files, dir: filepath.Join(dir, "segments")},
		checkpoints: checkpointFiles{fs: files, dir: dir},
	}}
	if _, err := v.store.listSegments(); err != nil {
		return nil, err
	}
	if err := v.readCheckpoints(); err != nil {
		return nil, err
	}
	if v.Position == 0 {
		if err := v.electSalt(); err != nil {
			return nil, err
		}
	}
	if err := v.findSynced(); err != nil {
		return nil, err
	}
	v.findMissing()
	return v, nil
}

// read returns up to limit bytes of a file, from offset on, until it is next
// called. Sectors that the disk cannot supply read as zeros, and are counted.
func (v *Salvage) read(path string, offset, limit int64) (data []byte, unreadable int, err error) {
	f, err := v.store.fs.Open(path)
	if err != nil {
		return nil, 0, err
	}
	defer f.Close()
	size, err := f.Size()
	if err != nil {
		return nil, 0, err
	}
	length := int(max(min(size-offset, limit), 0))
	v.buffer = slices.Grow(v.buffer[:0], length)[:length]
	if n, _ := f.ReadAt(v.buffer, offset); n == length {
		return v.buffer, 0, nil
	}
	for sector := range slices.Chunk(v.buffer, sectorSize) {
		if n, _ := f.ReadAt(sector, offset); n < len(sector) {
			clear(sector)
			unreadable++
		}
		offset += sectorSize
	}
	return v.buffer, unreadable, nil
}

func (v *Salvage) readCheckpoints() error {
	const anySize = 1 << 62
	var copies [len(checkpointNames)][]byte
	var whole [len(checkpointNames)]bool
	var newest *checkpoint
	var newestCopy []byte
	for slot := range copies {
		path := v.store.checkpoints.path(slot)
		data, _, err := v.read(path, 0, anySize)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		copies[slot] = bytes.Clone(data)
		c, err := decodeCheckpoint(copies[slot])
		if err != nil && !errors.Is(err, ErrDamaged) {
			return fmt.Errorf("%s: %w", path, err)
		}
		whole[slot] = err == nil
		if whole[slot] && (newest == nil || c.number > newest.number) {
			newest = c
			newestCopy = copies[slot]
		}
	}
	for slot, data := range copies {
		if whole[slot] || newest != nil && tornCheckpoint(data, newestCopy, newest.number) {
			continue
		}
		reason := "this copy of the checkpoint fails its checksum"
		if len(data) == 0 {
			reason = "this copy of the checkpoint is missing or empty"
		}
		v.faults = append(v.faults, Fault{Path: v.store.checkpoints.path(slot), Reason: reason})
	}
	if newest != nil {
		v.State = newest.state
		v.Position = newest.position
		v.saved = newest.segments
		v.store.salt = newest.salt
	}
	return nil
}

// tornCheckpoint reports whether a crash explains a bad copy: it does not end
// as the good copy does, but starts so, or as the checkpoint before or after.
func tornCheckpoint(bad, good []byte, number uint64) bool {
	if torn, isIncremental := tornIncrement(bad, good, number); isIncremental {
		return torn
	}
	if len(bad) < sectorSize || string(bad[:8]) != checkpointMagic {
		return false
	}
	badSize := le.Uint64(bad[12:])
	if badSize+checksumSize <= sectorSize {
		return false // a sector is written whole
	}
	end := int(le.Uint64(good[12:]))
	reachesEnd := len(bad) >= end+checksumSize
	if reachesEnd && badSize == uint64(end) && le.Uint32(bad[end:]) == le.Uint32(good[end:]) {
		return false
	}
	found, _ := binary.Uvarint(bad[checkpointHeaderSize:])
	if found != number {
		return found == number+1 || found == number-1
	}
	// Damage to the checksum alone, or the loss of all that follows, is no tear.
	if !reachesEnd || le.Uint32(bad[end:]) == 0 {
		return false
	}
	return bytes.HasPrefix(good, bad[:sectorSize]) && !bytes.Equal(bad[:end], good[:end])
}

// header returns a segment's header, if it has a readable one.
func (v *Salvage) header(g *segment) (segmentHeader, condition, error) {
	data, _, err := v.read(v.store.files.path(g), 0, segmentHeaderSize)
	if err != nil {
		return segmentHeader{}, broken, err
	}
	return decodeSegmentHeader(data)
}

// electSalt takes the salt that most files name.
func (v *Salvage) electSalt() error {
	s := v.store
	votes := map[salt]int{}
	for _, g := range s.files.segments {
		var named salt
		if g.packed {
			data, _, err := v.read(s.files.path(g), max(g.size.Load()-packFooterSize, 0), packFooterSize)
			if err != nil {
				return err
			}
			if len(data) < packFooterSize {
				continue
			}
			footer, state := unseal(data)
			if state == broken || string(footer[:8]) != packMagic {
				continue
			}
			named = salt(le.Uint64(footer[28:]))
		} else {
			header, state, err := v.header(g)
			if err != nil {
				return err
			}
			if state == broken {
				continue
			}
			named = header.salt
		}
		votes[named]++
		if votes[named] > votes[s.salt] {
			s.salt = named
		}
	}
	if len(votes) == 0 && len(s.files.segments) > 0 {
		return fmt.Errorf("every checkpoint, segment header and pack footer in %s is %w, so no record can be recognised", s.dir, ErrDamaged)
	}
	return nil
}

// findSynced looks for the last mark, which knows the most.
func (v *Salvage) findSynced() error {
	s := v.store
	marks := replay{store: s}
	for _, g := range slices.Backward(s.files.segments) {
		if g.packed { // GC packs only what a checkpoint has covered
			marks.synced = addressOf(g.last+1, 0)
		}
		if marks.synced != 0 || g.last < v.Position.Segment() {
			break
		}
		data, _, err := v.read(s.files.path(g), 0, MaxSegmentSize)
		if err != nil {
			return err
		}
		marks.findMarks(&mapping{segment: g, data: data}, 0)
	}
	v.synced = max(v.Position, marks.synced)
	return nil
}

func (v *Salvage) findMissing() {
	files := &v.store.files
	report := func(g *segment, reason string) {
		v.faults = append(v.faults, Fault{Path: files.path(g), Addr: addressOf(g.first, 0), Reason: reason, Hides: true})
	}
	for _, was := range v.saved {
		g := files.find(was.first)
		present := g != nil && g.covers(was.last)
		if !present && was.refs > 0 && was.first < v.Position.Segment() {
			missing := &segment{first: was.first, last: was.last, packed: was.packed}
			report(missing, fmt.Sprintf("the file is missing, with %d references in it", was.refs))
		}
	}
	// Without a checkpoint, nothing tells a lost file from one that GC deleted.
	for id := v.Position.Segment(); id > 0 && addressOf(id, segmentHeaderSize) < v.synced; id++ {
		if files.find(id) == nil {
			report(&segment{first: id, last: id}, "the file is missing, though it was synced")
		}
	}
}

// Size returns the bytes in the files that a Walk from an address reads.
func (v *Salvage) Size(from Address) (size int64) {
	files := &v.store.files
	for _, g := range files.segments[files.search(from.Segment()):] {
		size += g.size.Load()
	}
	return size
}
