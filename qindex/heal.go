package qindex

import (
	"fmt"
	"slices"
)

// Fault describes entries whose blocks or chunks are damaged or missing.
type Fault struct {
	ID   uint64
	Path string
	// From is the sequence number of the first entry.
	From uint64
	// After is an address that none of those entries is before, or zero.
	After uint64
}

// Gap is a Fault with room for its entries, which start out as holes.
type Gap struct {
	Fault
	Entries []Entry
	// Through is an address that none of them is beyond, or zero if none is known.
	Through uint64
	// Stored is set if Through is not. The index had all its entries before that number.
	Stored uint64
}

func (d *Directory) fill(gaps []Gap) error {
	if err := d.fillFromLog(gaps); err != nil {
		return err
	}
	return d.fillRewound(gaps)
}

func (d *Directory) fillFromLog(gaps []Gap) error {
	if d.HealAll != nil {
		return d.HealAll(gaps)
	}
	for _, gap := range gaps {
		if err := d.Heal(gap.Fault, gap.Entries); err != nil {
			return err
		}
	}
	return nil
}

// heal rebuilds all that is wrong in the page's file, since a pass over the log
// for each page would cost the square of the queue's depth.
func (r *NotLoadedError) heal() (whole bool, err error) {
	d := r.index.dir
	d.healing.Lock()
	defer d.healing.Unlock()
	// Whoever healed before may have seen to this file.
	whole, err = r.read()
	if whole || err != nil || r.isStale() {
		return whole, err
	}
	if len(r.extents) == 0 {
		return r.healBlocks()
	}
	buffer := make([]byte, maxPageBlocks*blockSize)
	for e, part := range r.parts {
		whole, err = d.readExtent(buffer, r.index.id, e, part)
		if !whole && err == nil && !r.isStale() {
			err = d.healShared(r.index.id, e, part)
		}
		if r.isStale() {
			return false, nil
		}
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

// healBlocks makes the page reach to the last needed block of its file.
func (r *NotLoadedError) healBlocks() (whole bool, err error) {
	d := r.index.dir
	id := r.index.id
	first := r.page.from / blockEntries
	needed := r.needed[first%fileBlocks:]
	for !needed[len(needed)-1] {
		needed = needed[:len(needed)-1]
	}
	path := d.path(id, first)
	stored, err := d.readAt(make([]byte, len(needed)*blockSize), id, path, blockOffset(first))
	if err != nil || r.isStale() {
		return false, err
	}
	entries := make([]Entry, len(needed)*blockEntries)
	after := r.after
	block := func(entries []Entry, i int) []Entry { return entries[i*blockEntries:][:blockEntries] }
	var bad []int
	for i := range needed {
		whole := decodeBlock(block(entries, i), stored[min(i*blockSize, len(stored)):], id, first+uint64(i))
		if whole && len(bad) == 0 {
			after = max(after, block(entries, i)[blockEntries-1].Addr)
		} else if !whole && needed[i] {
			bad = append(bad, i)
		}
	}
	r.page.entries = entries
	if len(bad) == 0 {
		return true, nil
	}
	rebuilt := make([]Entry, (bad[len(bad)-1]-bad[0]+1)*blockEntries)
	fault := Fault{ID: id, Path: path, From: (first + uint64(bad[0])) * blockEntries, After: after}
	if err := d.fill([]Gap{{Fault: fault, Entries: rebuilt, Stored: r.stored}}); err != nil {
		return false, err
	}
	for _, i := range bad {
		copy(block(entries, i), block(rebuilt, i-bad[0]))
		r.writeBack((first+uint64(i))*blockEntries, block(entries, i))
	}
	return true, nil
}

// writeBack stores a healed block. If that does not stick, it is healed again when next read.
func (r *NotLoadedError) writeBack(seq uint64, entries []Entry) {
	d := r.index.dir
	d.writing.Lock()
	defer d.writing.Unlock()
	if d.ReadOnly || r.index.dropped.Load() {
		return
	}
	if f, err := d.writeBlocks(r.index.id, seq, entries); err == nil {
		_ = f.Close()
	}
}

// healShared rebuilds the bad extents of all indexes in the file of one that was
// being read, and fills in p, which is a part of that one. It needs the healing lock.
func (d *Directory) healShared(id uint64, wanted extent, p page) error {
	file := d.shared.describe(wanted.file)
	path := d.sharedPath(wanted.file)
	content := make([]byte, max(file.size, wanted.offsetOf(wanted.end())))
	if _, err := d.readAt(content, id, path, 0); err != nil {
		return err
	}
	copy(content, file.healed)
	var bad []placedExtent
	var entries []Entry
	for _, e := range file.placed {
		entries = slices.Grow(entries[:0], int(e.count))[:e.count]
		if decodeChunks(entries, content[e.offset:], e.id, e.from) {
			continue
		}
		bad = append(bad, e)
		if e.id == id { // HealAll takes the first gap for the one that was being read
			last := len(bad) - 1
			bad[0], bad[last] = bad[last], bad[0]
		}
	}
	if len(bad) > 0 {
		if err := d.rebuildExtents(path, content, bad); err != nil {
			return err
		}
		written := false
		if !d.ReadOnly {
			written = d.writeBackShared(wanted.file, content, bad)
		}
		if !written {
			d.shared.keepHealed(wanted.file, content)
		}
	}
	if !decodeChunks(p.entries, content[wanted.offsetOf(p.from):], id, p.from) {
		return fmt.Errorf("%s lacks entry %d of index %d even after it was rebuilt", path, p.from, id)
	}
	return nil
}

// rebuildExtents corrects them in content, which is that of their file.
func (d *Directory) rebuildExtents(path string, content []byte, bad []placedExtent) error {
	gaps := make([]Gap, len(bad))
	for i, e := range bad {
		if e.lastAddr == 0 { // it has only holes
			e.firstAddr = 1
			e.lastAddr = 1
		}
		fault := Fault{ID: e.id, Path: path, From: e.from, After: e.firstAddr}
		gaps[i] = Gap{Fault: fault, Entries: make([]Entry, e.count), Through: e.lastAddr}
	}
	if err := d.fill(gaps); err != nil {
		return err
	}
	for i, e := range bad {
		// An intact chunk knows better than a log that may be damaged too.
		decodeChunks(gaps[i].Entries, content[e.offset:], e.id, e.from)
		appendChunks(content[e.offset:e.offset], e.id, e.from, gaps[i].Entries)
	}
	return nil
}

func (d *Directory) writeBackShared(file uint32, content []byte, extents []placedExtent) bool {
	if d.shared.describe(file).size == 0 {
		return true // nothing needs it any more
	}
	f, err := d.FS.Edit(d.sharedPath(file))
	if err != nil {
		return false
	}
	defer f.Close()
	for _, e := range extents {
		if _, err := f.WriteAt(content[e.offset:e.offsetOf(e.end())], int64(e.offset)); err != nil {
			return false
		}
	}
	return true
}

func (x *Index) noteHole() {
	x.hasHoles = true
	if x.dir.OnHole != nil {
		x.dir.OnHole(x.id)
	}
}

// countLost is called when the cursor has passed holes. Some stand for vanished
// entries, which nobody counts. But if more entries are counted as unread than
// there are places left for them, the difference is lost.
func (x *Index) countLost() {
	places := int64(x.removed.countGaps(x.cursor, x.Next())) - int64(len(x.takenAhead))
	lost := x.unread.Count - places
	// While some are volatile, it is not known which of the two counts to lower.
	if lost <= 0 || x.unreadVolatile.Count > 0 && places > 0 {
		return
	}
	x.unread.Bytes -= x.unread.Bytes / x.unread.Count * lost // the best guess
	x.unread.Count = places
	if places == 0 {
		x.unread = Tally{}
		x.unreadVolatile = Tally{}
	}
	if x.dir.OnLost != nil {
		x.dir.OnLost(x.id, lost)
	}
}
