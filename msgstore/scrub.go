package msgstore

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/siltmq/siltmq/internal/base/crc32c"
	"github.com/siltmq/siltmq/internal/base/disk"
)

// Scrubbing
//
// A scrub reads a file from the device, past the page cache, and checks it piece by
// piece: a segment's records, or a pack's blocks. It holds a window of the file in
// memory, and no lock, pin or descriptor between two reads, so however slowly it is
// paced, nothing waits for it.
//
// GC may therefore cut, replace or reuse the file meanwhile. So a piece that
// fails proves nothing until it is looked at again with GC kept out:
//
//   - If GC has taken the piece, there is no fault.
//   - If the page cache still has it intact, it is written to the disk again.
//   - Otherwise the file is suspect. The store cannot tell which records are live, so
//     it marks and reports nothing: that happens if the index's owner reads a damaged one.

const (
	scrubWindow = 256 << 10
	// maxScrubbedBlock bounds the blocks whose records are checked too. A larger one has only its checksum checked.
	maxScrubbedBlock = 4 << 20
)

// Scrubbed is what a scrub found in one file. It is no part of the stable API.
type Scrubbed struct {
	// First and Last are the file's segments. They are zero if there was no file.
	First, Last uint64
	// Suspect means that some of its records, live or dead, may be damaged.
	// Unreadable adds that the disk refused a read, which in a View would fail the store.
	Suspect, Unreadable bool
	// Rewritten counts what was wrong on the disk, and was written again from memory.
	Rewritten int
}

// Scrub checks the first file that holds a given segment or a later one or, given
// zero, the copies of the checkpoint. After each read it calls pace, whose error
// ends it. It is no part of the stable API.
func (s *Store) Scrub(segment uint64, pace func(bytes int64) error) (Scrubbed, error) {
	if s.options.ReadOnly {
		return Scrubbed{}, errReadOnly
	}
	if segment == 0 {
		return s.scrubCheckpoints()
	}
	c := fileScrub{store: s, pace: pace, step: scrubWindow}
	s.mu.Lock()
	if i := s.files.search(segment); i < len(s.files.segments) {
		c.file = s.files.segments[i]
	}
	isDead := c.file != nil && c.file.refs == 0
	s.mu.Unlock()
	if c.file == nil {
		return Scrubbed{}, nil
	}
	c.found = Scrubbed{First: c.file.first, Last: c.file.last}
	if isDead {
		return c.found, nil
	}
	check := c.checkSegment
	if c.file.packed {
		check = c.checkPack
	}
	err := check()
	return c.found, errors.Join(err, c.stopped)
}

// scrubCheckpoints has both copies written afresh if either is damaged. An idle store would never do so.
func (s *Store) scrubCheckpoints() (found Scrubbed, err error) {
	if s.published.Load() == nil {
		return found, nil // the first checkpoint of a run writes both
	}
	s.checkpointing.Lock()
	onDisk := checkpointFiles{fs: disk.Uncached(s.fs), dir: s.dir}
	for slot := range checkpointNames {
		if !onDisk.isWhole(slot) {
			s.options.Logger.Warn("a copy of the checkpoint is damaged, and is written again; check the disk", "file", onDisk.path(slot))
			found.Rewritten++
			s.checkpoints.trusted = 1 - slot
			s.checkpoints.named = false
			s.checkpoints.body = checkpointBody{}
		}
	}
	s.checkpointing.Unlock()
	if found.Rewritten == 0 {
		return found, nil
	}
	return found, s.Checkpoint()
}

// fileScrub is the scrub of one file.
type fileScrub struct {
	store *Store
	file  *segment
	pace  func(bytes int64) error
	// step is the most that one read asks for.
	step int
	// stopped is an error that says nothing of the file.
	stopped error
	found   Scrubbed

	table           *packTable
	block, expanded []byte
}

// A pieceCheck reads the piece that starts at an offset, and returns its size, or zero if it is not intact.
type pieceCheck func(in *bufio.Reader, offset int64) (size int64)

// ReadAt reads from the device, at the scrub's pace.
func (c *fileScrub) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) && err == nil {
		var got int
		got, err = c.readOnce(p[n:min(n+c.step, len(p))], offset+int64(n))
		n += got
		if disk.IsUnreadable(err) && c.step > pageSize {
			c.step = pageSize // to get as far as the bad sector
			err = nil
		}
	}
	return n, err
}

func (c *fileScrub) readOnce(p []byte, offset int64) (int, error) {
	if c.stopped != nil {
		return 0, c.stopped
	}
	f, err := disk.Uncached(c.store.fs).Open(c.store.files.path(c.file))
	n := 0
	if err == nil {
		n, err = f.ReadAt(p, offset)
		_ = f.Close() // it was only read
	}
	mayBeDamage := errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) || disk.IsUnreadable(err)
	if err != nil && !mayBeDamage {
		c.stopped = err
	} else {
		c.stopped = c.pace(int64(n))
	}
	return n, err
}

// checkPieces checks the pieces between two offsets, up to the first that stays damaged.
func (c *fileScrub) checkPieces(offset, end int64, check pieceCheck) error {
	in := bufio.NewReaderSize(io.NewSectionReader(c, offset, end-offset), scrubWindow)
	for offset < end {
		size := check(in, offset)
		if size > 0 {
			offset += size
			continue
		}
		if c.stopped != nil {
			return nil
		}
		size, err := c.recheck(offset, end, check)
		if size == 0 || err != nil {
			return err
		}
		offset += size
		in.Reset(io.NewSectionReader(c, offset, end-offset))
	}
	return nil
}

// recheck deals with a piece that has failed. It returns its size if the scrub can go on behind it.
func (c *fileScrub) recheck(offset, end int64, check pieceCheck) (size int64, err error) {
	s := c.store
	s.collecting.Lock()
	defer s.collecting.Unlock()
	if !c.isCurrent() || !c.file.packed && offset >= c.file.used.Load() {
		return 0, nil
	}
	path := s.files.path(c.file)
	f, err := s.fs.Open(path)
	if err != nil {
		c.found.Suspect = true
		return 0, nil //nolint:nilerr // whoever reads its records is told why
	}
	defer func() { _ = f.Close() }()
	size = check(bufio.NewReader(io.NewSectionReader(f, offset, end-offset)), offset)
	if size == 0 {
		c.found.Suspect = true
		c.found.Unreadable = hasBadSector(f, offset, end)
		return 0, nil
	}
	s.options.Logger.Warn("bytes that are wrong on the disk are intact in memory, and are written again; check the disk", "file", path, "offset", offset)
	c.found.Rewritten++
	return size, s.edit(path, func(f disk.File) error {
		if err := disk.Rewrite(f, offset, offset+size); err != nil {
			return err
		}
		return f.Sync()
	})
}

// hasBadSector reads the rest of a suspect file, as the readers of its records are about to.
func hasBadSector(f disk.File, offset, end int64) bool {
	_, err := io.Copy(io.Discard, io.NewSectionReader(f, offset, end-offset))
	return disk.IsUnreadable(err)
}

// isCurrent reports whether the file is still the log's.
func (c *fileScrub) isCurrent() bool {
	files := &c.store.files
	files.mu.Lock()
	defer files.mu.Unlock()
	return files.has(c.file)
}

func (c *fileScrub) checkSegment() error {
	synced := Address(c.store.syncer.synced.Load())
	end := c.file.used.Load()
	if c.file.first >= synced.Segment() { // what follows may not be on the disk yet
		end = min(end, unsyncedFrom(c.file, synced))
	}
	return c.checkPieces(segmentHeaderSize, end, c.checkRecord)
}

func (c *fileScrub) checkRecord(in *bufio.Reader, offset int64) int64 {
	header, _ := in.Peek(recordHeaderSize) // a short one fails the next check
	if !c.store.salt.startsAt(addressOf(c.file.first, offset), header) {
		return 0
	}
	size := int64(le.Uint32(header[4:])&(1<<formShift-1)) + int64(le.Uint32(header[8:])>>8)
	want := le.Uint32(header[12:])
	_, _ = in.Discard(recordHeaderSize) // it is in the buffer
	if sum, whole := sumOf(in, size); !whole || sum != want {
		return 0
	}
	return recordHeaderSize + size
}

// sumOf reads so many bytes, and returns their checksum.
func sumOf(in *bufio.Reader, size int64) (sum uint32, whole bool) {
	for size > 0 {
		if _, err := in.Peek(1); err != nil {
			return 0, false
		}
		part, _ := in.Peek(int(min(size, int64(in.Buffered()))))
		sum = crc32c.Update(sum, part)
		size -= int64(len(part))
		_, _ = in.Discard(len(part))
	}
	return sum, true
}

func (c *fileScrub) checkPack() error {
	c.table = c.readTable()
	if c.table == nil || c.table.mended {
		c.found.Suspect = c.stopped == nil && c.isCurrent()
		return nil
	}
	if len(c.table.blocks) > 0 {
		if err := c.checkPieces(c.table.blocks[0].offset, c.table.end, c.checkBlock); err != nil {
			return err
		}
	}
	c.found.Suspect = c.found.Suspect || c.replacesDamagedFile()
	return nil
}

// readTable returns nil if the pack's table is broken.
func (c *fileScrub) readTable() *packTable {
	size := c.file.size.Load()
	footer := make([]byte, packFooterSize)
	if n, _ := c.ReadAt(footer, max(size-packFooterSize, 0)); n < len(footer) {
		return nil
	}
	if _, state := unseal(footer); state != intact {
		return nil
	}
	start := max(tableStart(size-packFooterSize, footer), 0)
	tail := make([]byte, size-start)
	if n, _ := c.ReadAt(tail, start); n < len(tail) {
		return nil
	}
	table, _ := decodePackTail(tail, start) // a reader of its records is told why not
	return table
}

func (c *fileScrub) checkBlock(in *bufio.Reader, offset int64) int64 {
	number, _ := slices.BinarySearchFunc(c.table.blocks, offset, func(b packEntry, at int64) int { return int(b.offset - at) })
	_, end := c.table.span(number)
	size := end - offset
	if size > maxScrubbedBlock {
		sum, _ := sumOf(in, size-checksumSize)
		var stored [checksumSize]byte
		if _, err := io.ReadFull(in, stored[:]); err != nil || sum != le.Uint32(stored[:]) {
			return 0
		}
		return size
	}
	c.block = slices.Grow(c.block[:0], int(size))[:size]
	if _, err := io.ReadFull(in, c.block); err != nil {
		return 0
	}
	stored, state := unseal(c.block)
	if state != intact {
		return 0
	}
	// GC copies a damaged record as it is, into a block whose own checksum is right.
	records, ok := c.table.blocks[number].compression.contents(&c.expanded, stored)
	var record Record
	for ok && len(records) > 0 {
		used := c.store.salt.decodePacked(&record, c.file, records, salt.decodeIntact)
		ok = used > 0
		records = records[used:]
	}
	c.found.Suspect = c.found.Suspect || !ok
	return size
}

// replacesDamagedFile reports whether the pack was made from a file that is set aside.
// It is then sound in itself, but lacks any record that GC could not recognise.
func (c *fileScrub) replacesDamagedFile() bool {
	entries, _ := c.store.fs.List(c.store.damagedPath("")) // usually there is no such directory
	return slices.ContainsFunc(entries, func(e disk.Entry) bool {
		stem, rest, _ := strings.Cut(e.Name, ".")
		extension, _, _ := strings.Cut(rest, ".")
		old := segmentNamed(stem + "." + extension)
		return old != nil && segmentRange{first: old.first, last: old.last}.overlaps(c.file)
	})
}
