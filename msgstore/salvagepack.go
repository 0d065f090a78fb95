package msgstore

import (
	"errors"
	"fmt"
)

func (w *salvageWalk) pack(g *segment, data []byte) error {
	start := addressOf(g.first, 0)
	table, err := decodePackTable(data)
	if errors.Is(err, ErrDamaged) {
		w.fault(start, true, "the pack's offset table is wrong")
		table = w.store.salt.carve(g, data)
	} else if err != nil {
		return fmt.Errorf("%s: %w", w.path, err)
	}
	if table.mended {
		w.fault(start, false, "the pack's offset table has a wrong byte, which can be read past")
	}
	for i, entry := range table.blocks {
		stored, state := table.stored(data, i)
		switch {
		case table.carved: // its one fault stands for all
		case state == mended:
			w.fault(entry.first, false, "the block at byte %d of the pack has a wrong byte, which can be read past", entry.offset)
		case state == broken:
			w.fault(entry.first, true, "the block at byte %d of the pack fails its checksum", entry.offset)
		}
		block, ok := entry.compression.contents(&w.block, stored)
		if !ok {
			w.fault(entry.first, true, "the %v block at byte %d of the pack cannot be expanded", entry.compression, entry.offset)
			continue
		}
		whole, err := w.packedRecords(g, block)
		if err != nil {
			return err
		}
		if !whole && state != broken {
			w.fault(entry.first, true, "the block at byte %d of the pack holds bytes that are no record", entry.offset)
		}
	}
	return nil
}

// packedRecords visits the records in b, and reports whether it held nothing else.
func (w *salvageWalk) packedRecords(g *segment, b []byte) (whole bool, err error) {
	whole = true
	for len(b) > 0 && err == nil {
		start, end := w.store.salt.nextPacked(&w.record, g, b)
		whole = whole && start == 0
		b = b[end:]
		if start < end {
			err = w.visit()
		}
	}
	return whole, err
}
