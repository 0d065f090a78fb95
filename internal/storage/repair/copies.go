package repair

import (
	"bytes"
	"maps"
	"slices"

	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/records"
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
func (p *Plan) noteCopy(addr msgstore.Address) {
	if p.firstCopy == 0 || addr < p.firstCopy {
		p.firstCopy = addr
	}
}

// readCopies loads the intact copies, in the order of their damaged records.
func (p *Plan) readCopies() error {
	if p.firstCopy == 0 {
		return nil
	}
	found := map[msgstore.Address]salvagedCopy{}
	err := p.salvage.Walk(p.firstCopy, msgstore.SalvageVisitor{
		Fault:    func(msgstore.Fault) {},
		Progress: p.options.Progress("reading mended messages", p.salvage.Size(p.firstCopy)),
		Record: func(_ string, record *msgstore.Record) error {
			if record.Kind != records.KindCopy || record.Damaged {
				return nil
			}
			if damaged, payload, ok := records.SplitCopy(record.Payload); ok {
				standIn := msgstore.Record{Location: damaged, Kind: records.KindReplicated, Payload: bytes.Clone(payload)}
				found[damaged.Addr] = salvagedCopy{record: standIn, refs: record.AppendRefs(nil)}
			}
			return nil
		},
	})
	for _, addr := range slices.Sorted(maps.Keys(found)) {
		c := found[addr]
		p.copies = append(p.copies, c)
		for _, ref := range c.refs {
			if l := p.lanes[records.Owner(ref.Owner)]; l != nil {
				l.mended = append(l.mended, ref.Seq)
			}
		}
	}
	return err
}

// messages visits each message that can be read, in the order of the log, with
// its origin and all its references.
func (p *Plan) messages(pass string, visit func(*msgstore.Record, *envelope.Envelope, []msgstore.Ref) error) error {
	var m envelope.Envelope
	// origins holds those of one segment, since an alias has the one before its payload, however far back.
	origins := map[msgstore.Address][]byte{}
	var segment uint64
	visitRecord := func(record *msgstore.Record, refs []msgstore.Ref) error {
		if !m.Decode(record.Payload) {
			return nil
		}
		switch link, linked := records.OriginOf(record.Addr, record.Payload); {
		case !linked:
			m.Origin = bytes.Clone(m.Origin)
		case origins[link.Addr] != nil:
			m.Origin = origins[link.Addr]
		default:
			m.Origin = envelope.UnknownOrigin
		}
		return visit(record, &m, refs)
	}
	copies := p.copies
	// visitCopies takes those up to addr, and reports whether one stands for that record.
	visitCopies := func(addr msgstore.Address) (replaced bool, err error) {
		for len(copies) > 0 && copies[0].record.Addr <= addr && err == nil {
			replaced = copies[0].record.Addr == addr
			err = visitRecord(&copies[0].record, copies[0].refs)
			copies = copies[1:]
		}
		return replaced, err
	}
	var refs []msgstore.Ref
	return p.salvage.Walk(0, msgstore.SalvageVisitor{
		Fault:    func(msgstore.Fault) {},
		Progress: p.options.Progress(pass, p.salvage.Size(0)),
		// Each copy's own record is met after the place of the damaged one, so none is left over.
		Record: func(_ string, record *msgstore.Record) error {
			replaced, err := visitCopies(record.Addr)
			switch {
			case err != nil || replaced || record.Damaged:
				return err
			case record.Kind == records.KindOrigin && len(record.Payload) <= envelope.MaxOriginSize:
				if record.Addr.Segment() != segment {
					segment = record.Addr.Segment()
					clear(origins)
				}
				origins[record.Addr] = bytes.Clone(record.Payload)
			case records.RoleOf(record.Kind) == records.Message:
				refs = record.AppendRefs(refs[:0])
				return visitRecord(record, refs)
			}
			return nil
		},
	})
}
