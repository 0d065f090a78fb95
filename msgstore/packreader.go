package msgstore

import (
	"errors"
	"fmt"
	"sort"
)

// packTable returns the table of the pinned pack.
func (r *Reader) packTable() (*packTable, error) {
	m := r.pinned
	m.packOnce.Do(func() {
		m.packErr = errors.New("the disk cannot read " + m.segment.name()) // stays if a page faults
		m.pack, m.packErr = r.loadPackTable()
	})
	return m.pack, m.packErr
}

func (r *Reader) loadPackTable() (*packTable, error) {
	m := r.pinned
	g := r.pinned.segment
	size := int64(len(m.data))
	if size >= packFooterSize {
		m.fetch(size-packFooterSize, size)
		m.fetch(max(tableStart(size-packFooterSize, m.data[size-packFooterSize:]), 0), size)
	}
	table, err := decodePackTable(m.data)
	if errors.Is(err, ErrDamaged) {
		r.store.noteDamage(g, "its offset table is wrong, so its blocks are found by their checksums")
		g.damage.carving.Lock()
		defer g.damage.carving.Unlock()
		if g.damage.carved == nil || g.damage.carved.end > size {
			g.damage.carved = r.store.salt.carve(g, m.data)
		}
		return g.damage.carved, nil
	}
	if err == nil && table.mended {
		r.store.noteMended(g, addressOf(g.first, 0), "offset table")
	}
	return table, err
}

// describePack fills in what the checkpoint does not know of a newer pack.
func (s *Store) describePack(g *segment) error {
	return s.View(func(r *Reader) error {
		if err := r.pinFrom(g.first); err != nil {
			return err
		}
		table, err := r.packTable()
		if err == nil {
			g.used.Store(table.used)
			g.compression = table.compression
		}
		return err
	})
}

// blockOf returns the last block that starts at or before addr, or -1.
func (t *packTable) blockOf(addr Address) int {
	return sort.Search(len(t.blocks), func(i int) bool { return t.blocks[i].first > addr }) - 1
}

// packBlock is the block that a Reader is in. An expanded block stays for the
// Reader's next View, so that slow consumers do not expand it for each record.
type packBlock struct {
	table    *packTable
	number   int
	data     []byte
	next     int     // where the record after the last one read starts
	last     Address // of the last one read, or zero
	expanded bool
	buffer   []byte
}

func (b *packBlock) forgetMapped() {
	if !b.expanded || len(b.data) > 4*packBlockSize {
		b.table = nil
		b.data = nil
	}
	if cap(b.buffer) > 4*packBlockSize {
		b.buffer = nil
	}
}

func (b *packBlock) rewind() {
	b.next = 0
	b.last = 0
}

func (r *Reader) loadBlock(table *packTable, number int) error {
	b := &r.block
	g := r.pinned.segment
	entry := table.blocks[number]
	if b.table == table && b.number == number {
		return nil
	}
	r.prepareRead(table.span(number))
	// Even a broken block is tried: each record has the last word on itself.
	stored, state := table.stored(r.pinned.data, number)
	switch state {
	case mended:
		r.store.noteMended(g, entry.first, "block")
	case broken:
		r.store.noteDamage(g, "a block fails its checksum")
	}
	b.table = nil
	b.expanded = entry.compression != NoCompression
	data, ok := entry.compression.contents(&b.buffer, stored)
	if !ok {
		return r.damaged(entry.first, fmt.Sprintf("a %v block cannot be expanded", entry.compression))
	}
	b.table = table
	b.number = number
	b.data = data
	b.rewind()
	return nil
}

// nextPacked decodes the block's next record, and steps over it. skipped says
// that bytes which are no record came first.
func (r *Reader) nextPacked() (found, skipped bool) {
	b := &r.block
	start, end := r.store.salt.nextPacked(&r.record, r.pinned.segment, b.data[b.next:])
	b.next += end
	if start == end {
		b.last = noEnd
		return false, start > 0
	}
	b.last = r.record.Addr
	return r.finishRecord(), start > 0
}

func (r *Reader) readPacked(addr Address) error {
	table, err := r.packTable()
	if err != nil {
		return err
	}
	if number := table.blockOf(addr); number >= 0 {
		if err := r.loadBlock(table, number); err != nil {
			return err
		}
		if r.block.last >= addr {
			r.block.rewind()
		}
		for r.block.last < addr {
			if found, _ := r.nextPacked(); found && r.record.Addr == addr {
				return nil
			}
		}
	}
	return &DamageError{Addr: addr, Reason: "the record is not in its pack"}
}

func (r *Reader) walkPacked(w *walk) error {
	table, err := r.packTable()
	if err != nil {
		return err
	}
	if table.carved {
		w.noteHidden(&DamageError{
			Addr:   addressOf(r.pinned.segment.first, 0),
			Reason: "the pack's offset table is wrong",
		})
	}
	for number := max(table.blockOf(w.from), 0); number < len(table.blocks); number++ {
		entry := table.blocks[number]
		if entry.first >= w.to {
			break
		}
		r.readAheadFrom(entry.offset)
		if err := r.loadBlock(table, number); err != nil {
			w.noteHidden(err)
			continue
		}
		r.block.rewind()
		for r.block.last < w.to {
			found, skipped := r.nextPacked()
			if skipped && w.hidden == nil {
				w.noteHidden(r.damaged(entry.first, "the block that starts here holds bytes that are no record"))
			}
			if !found {
				continue
			}
			if err := r.offer(w); err != nil {
				return err
			}
		}
	}
	return nil
}
