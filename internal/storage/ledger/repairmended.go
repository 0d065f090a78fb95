package ledger

import (
	"bytes"
	"maps"
	"slices"

	"github.com/siltmq/siltmq/msgstore"
)

// A repair keeps the order of the log, and a copy lies later in it than the
// damaged record that it stands for. So the copies are read first, and each is
// then taken as if it were that record.

// salvagedCopy is a copy, made to look like the record that it stands for.
type salvagedCopy struct {
	record msgstore.Record
	refs   []msgstore.Ref
}

// noteCopy notes where a KindCopy record is.
func (r *Repair) noteCopy(addr msgstore.Address) {
	if r.firstCopy == 0 || addr < r.firstCopy {
		r.firstCopy = addr
	}
}

// restoreCopies takes a checkpoint's table.
func (r *Repair) restoreCopies(state []byte) bool {
	saved := mending{copies: map[msgstore.Address]msgstore.Location{}}
	whole := saved.restoreCopies(state)
	for _, loc := range saved.copies {
		r.noteCopy(loc.Addr)
	}
	return whole
}

// readCopies loads the intact copies, in the order of their damaged records.
func (r *Repair) readCopies() error {
	if r.firstCopy == 0 {
		return nil
	}
	found := map[msgstore.Address]salvagedCopy{}
	err := r.salvage.Walk(r.firstCopy, msgstore.SalvageVisitor{
		Fault:    func(msgstore.Fault) {},
		Progress: r.options.Progress("reading mended messages", r.salvage.Size(r.firstCopy)),
		Record: func(_ string, record *msgstore.Record) error {
			if record.Kind != KindCopy || record.Damaged {
				return nil
			}
			if damaged, payload, ok := DecodeCopy(record.Payload); ok {
				standIn := msgstore.Record{Location: damaged, Kind: KindReplicated, Payload: bytes.Clone(payload)}
				found[damaged.Addr] = salvagedCopy{record: standIn, refs: record.AppendRefs(nil)}
			}
			return nil
		},
	})
	for _, addr := range slices.Sorted(maps.Keys(found)) {
		c := found[addr]
		r.copies = append(r.copies, c)
		for _, ref := range c.refs {
			if l := r.lanes[Owner(ref.Owner)]; l != nil {
				l.mended = append(l.mended, ref.Seq)
			}
		}
	}
	return err
}

// messages visits each message that can be read, in the order of the log, with all its references.
func (r *Repair) messages(pass string, visit func(*msgstore.Record, []msgstore.Ref) error) error {
	copies := r.copies
	// visitCopies takes those up to addr, and reports whether one stands for that record.
	visitCopies := func(addr msgstore.Address) (replaced bool, err error) {
		for ; len(copies) > 0 && copies[0].record.Addr <= addr && err == nil; copies = copies[1:] {
			replaced = copies[0].record.Addr == addr
			err = visit(&copies[0].record, copies[0].refs)
		}
		return replaced, err
	}
	var refs []msgstore.Ref
	return r.salvage.Walk(0, msgstore.SalvageVisitor{
		Fault:    func(msgstore.Fault) {},
		Progress: r.options.Progress(pass, r.salvage.Size(0)),
		// Each copy's own record is met after the place of the damaged one, so none is left over.
		Record: func(_ string, record *msgstore.Record) error {
			replaced, err := visitCopies(record.Addr)
			if err != nil || replaced || record.Damaged || !IsMessage(record.Kind) {
				return err
			}
			refs = record.AppendRefs(refs[:0])
			return visit(record, refs)
		},
	})
}
