package ledger

import (
	"errors"
	"math"

	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// The records carry all that is in an index, so a damaged one is rebuilt by a pass
// over the log. An extent says between which addresses to look. A lane's own
// blocks do not, so each pass notes where it saw the lane's other messages, and
// rebuilding all of a deep lane reads the log about twice, not once for each file.

// addressGroup is how many sequence numbers share one pair of addresses.
const addressGroup = 4096

// addressMap is where passes over the log have seen one lane's messages.
type addressMap struct {
	// resets is the ledger's count when it began. A reset lane's numbers start again.
	resets int64
	groups map[uint64]addressRange
	// complete spans the numbers whose last records were all seen.
	complete queuemachine.Range
}

type addressRange struct{ first, last uint64 }

func (m *addressMap) note(seq, addr uint64) {
	seen, known := m.groups[seq/addressGroup]
	if !known {
		seen.first = addr
	}
	m.groups[seq/addressGroup] = addressRange{first: min(seen.first, addr), last: max(seen.last, addr)}
}

// narrow gives a gap the closest bounds that are known.
func (m *addressMap) narrow(gap *qindex.Gap) {
	end := gap.From + uint64(len(gap.Entries))
	allSeen := m.complete.From <= gap.From && end <= m.complete.To
	for group, seen := range m.groups {
		if group < gap.From/addressGroup {
			gap.After = max(gap.After, seen.first)
		}
		overlaps := gap.From/addressGroup <= group && group <= (end-1)/addressGroup
		if allSeen && overlaps {
			gap.Through = max(gap.Through, seen.last)
		}
	}
}

// rebuildPass is one pass over the log.
type rebuildPass struct {
	ledger *Ledger
	gaps   map[uint64][]*qindex.Gap // by owner
	// open is the gap whose end is not known, if there is one, and addresses its lane's.
	open      *qindex.Gap
	addresses *addressMap
	// stopped says that the pass ended before the log did.
	stopped bool
	// caughtUp holds the entries that were filled in from a snapshot's records.
	caughtUp map[*qindex.Entry]bool
	refs     []msgstore.Ref
}

// rebuildIndexes implements qindex.Directory.HealAll. It takes none of the ledger's locks.
func (l *Ledger) rebuildIndexes(gaps []qindex.Gap) error {
	if before := l.options.BeforeRebuild; before != nil {
		if err := before(gaps[0].Fault); err != nil {
			return err
		}
	}
	p := rebuildPass{ledger: l, gaps: map[uint64][]*qindex.Gap{}, caughtUp: map[*qindex.Entry]bool{}}
	if first := &gaps[0]; first.Through == 0 {
		p.addresses = l.addressMapOf(first.ID)
		p.addresses.narrow(first)
	}
	from := uint64(math.MaxUint64)
	through := uint64(0)
	for i := range gaps {
		gap := &gaps[i]
		p.gaps[gap.ID] = append(p.gaps[gap.ID], gap)
		from = min(from, gap.After)
		through = max(through, gap.Through)
		if gap.Through == 0 {
			p.open = gap
		}
	}
	if p.open != nil || l.mending.size.Load() > 0 { // a copy lies beyond the record that it stands for
		through = math.MaxUint64 - 1
	}
	err := l.store.View(func(r *msgstore.Reader) error {
		return r.ScanRange(msgstore.Address(from), msgstore.Address(through+1), p.visit)
	})
	name := l.options.Name(records.Owner(gaps[0].ID).Queue())
	switch {
	case p.abandoned():
		return msgstore.ErrClosed
	case errors.Is(err, msgstore.ErrDamaged) && l.store.Err() == nil:
		l.log.Error("a rebuilt index may lack messages, because the log is damaged too", "queue", name, "error", err)
	case err != nil:
		return err
	}
	if p.open != nil && !p.stopped {
		p.addresses.complete = queuemachine.Range{From: p.open.From, To: p.open.Stored}
	}
	l.rebuilt.Add(1)
	l.log.Warn("rebuilt damaged or missing index blocks from the log",
		"queue", name, "file", gaps[0].Path, "owner", gaps[0].ID, "from", gaps[0].From, "indexes", len(p.gaps))
	return nil
}

// addressMapOf is only for rebuildIndexes, of which one runs at a time.
func (l *Ledger) addressMapOf(owner uint64) *addressMap {
	if m := l.addressMaps[owner]; m != nil && m.resets == l.resets.Load() {
		return m
	}
	if l.addressMaps == nil {
		l.addressMaps = map[uint64]*addressMap{}
	}
	l.addressMaps[owner] = &addressMap{resets: l.resets.Load(), groups: map[uint64]addressRange{}}
	return l.addressMaps[owner]
}

func (p *rebuildPass) visit(record *msgstore.Record) bool {
	p.refs = record.AppendRefs(p.refs[:0])
	for _, ref := range p.refs {
		for _, gap := range p.gaps[ref.Owner] {
			if i := ref.Seq - gap.From; i < uint64(len(gap.Entries)) {
				p.fill(gap, &gap.Entries[i], record, ref)
			}
		}
		if p.open == nil || ref.Owner != p.open.ID || record.Damaged || record.Kind == records.KindCopy {
			continue
		}
		p.addresses.note(ref.Seq, uint64(record.Addr))
		// A replica's numbers are used again after a change of leader, and the last use counts.
		if record.Kind == records.KindMessage && ref.Seq+1 >= p.open.From+uint64(len(p.open.Entries)) {
			p.stopped = true
		}
	}
	return !p.stopped && !p.abandoned()
}

// abandoned reports whether the pass gives way to Close. One for extents does
// not, since the last checkpoint may need it.
func (p *rebuildPass) abandoned() bool { return p.open != nil && p.ledger.isClosing() }

func (p *rebuildPass) fill(gap *qindex.Gap, e *qindex.Entry, record *msgstore.Record, ref msgstore.Ref) {
	if record.Kind == records.KindCopy {
		p.fillFromCopy(e, record, ref)
		return
	}
	addr := uint64(record.Addr)
	isPastEnd := gap.Through != 0 && addr > gap.Through
	if addr < gap.After || isPastEnd {
		return
	}
	// What a snapshot brought before it was cut short may come again through the
	// Raft log. That second record was released at once.
	if record.Kind == records.KindCaughtUp {
		p.caughtUp[e] = true
	} else if p.caughtUp[e] {
		return
	}
	var m envelope.Envelope
	if !m.Decode(record.Payload) {
		m.Body = nil // damaged, which delivery will report
	}
	*e = entryOf(record, &m, ref)
}

// fillFromCopy makes e the entry of the damaged record that a copy stands for,
// which may not have been found itself.
func (p *rebuildPass) fillFromCopy(e *qindex.Entry, record *msgstore.Record, ref msgstore.Ref) {
	var m envelope.Envelope
	damaged, payload, ok := records.SplitCopy(record.Payload)
	if !ok || record.Damaged || !m.Decode(payload) {
		return
	}
	if current, _ := p.ledger.mending.copyOf(damaged.Addr); current == record.Location {
		*e = qindex.Entry{Addr: uint64(damaged.Addr), Size: damaged.Size, BodySize: uint32(len(m.Body))}.WithTag(ref.Tag)
	}
}

// replicaOf returns nil unless the lane is a replica's. It takes no lock.
func (l *Ledger) replicaOf(owner uint64) *Replica {
	found, _ := l.replicas.Load(records.Owner(owner).Queue())
	r, _ := found.(*Replica)
	return r
}

// noteHole marks a replica as damaged if its rebuilt index lacks a message that
// is queued. Nothing is left to name that message by, so only a rebuild of the
// replica brings it back.
func (l *Ledger) noteHole(owner uint64) {
	if r := l.replicaOf(owner); r != nil {
		r.SetDamaged(true)
	}
}

// noteLost accounts for messages that no rebuilt index could find. A damaged
// replica has lost them for its queue only once no peer can rebuild it.
func (l *Ledger) noteLost(owner uint64, count int64) {
	r := l.replicaOf(owner)
	if r == nil {
		l.reportUnfound(records.Owner(owner).Queue(), count)
		return
	}
	r.unfound.Add(count)
	if !r.Damaged() {
		l.reportUnfound(r.queue.id, r.unfound.Swap(0))
	}
}

func (l *Ledger) reportUnfound(queue uint64, count int64) {
	if count > 0 {
		l.reportLost(queue, 0, count, "neither its index entry nor its record can be read")
	}
}
