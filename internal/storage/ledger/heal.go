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

// surveyGroup is how many sequence numbers share one pair of addresses.
const surveyGroup = 4096

// survey is what passes over the log have seen of one lane.
type survey struct {
	// resets is the ledger's count when it began. A reset lane's numbers start again.
	resets int64
	groups map[uint64]addressRange
	// complete spans the numbers whose last records were all seen.
	complete queuemachine.Range
}

type addressRange struct{ first, last uint64 }

func (s *survey) note(seq, addr uint64) {
	seen, known := s.groups[seq/surveyGroup]
	if !known {
		seen.first = addr
	}
	s.groups[seq/surveyGroup] = addressRange{first: min(seen.first, addr), last: max(seen.last, addr)}
}

// narrow gives a gap the closest bounds that are known.
func (s *survey) narrow(gap *qindex.Gap) {
	end := gap.From + uint64(len(gap.Entries))
	for group, seen := range s.groups {
		if group < gap.From/surveyGroup {
			gap.After = max(gap.After, seen.first)
		}
		if s.complete.From <= gap.From && end <= s.complete.To && gap.From/surveyGroup <= group && group <= (end-1)/surveyGroup {
			gap.Through = max(gap.Through, seen.last)
		}
	}
}

// healing is one pass over the log.
type healing struct {
	ledger *Ledger
	gaps   map[uint64][]*qindex.Gap // by owner
	// open is the gap whose end is not known, if there is one, and survey its lane's.
	open   *qindex.Gap
	survey *survey
	// stopped says that the pass ended before the log did.
	stopped bool
	// caughtUp holds the entries that were filled in from a snapshot's records.
	caughtUp map[*qindex.Entry]bool
	refs     []msgstore.Ref
}

// heal implements qindex.Directory.HealAll. It takes none of the ledger's locks.
func (l *Ledger) heal(gaps []qindex.Gap) error {
	h := healing{ledger: l, gaps: map[uint64][]*qindex.Gap{}, caughtUp: map[*qindex.Entry]bool{}}
	if first := &gaps[0]; first.Through == 0 {
		h.survey = l.surveyOf(first.ID)
		h.survey.narrow(first)
	}
	from := uint64(math.MaxUint64)
	through := uint64(0)
	for i := range gaps {
		gap := &gaps[i]
		h.gaps[gap.ID] = append(h.gaps[gap.ID], gap)
		from = min(from, gap.After)
		through = max(through, gap.Through)
		if gap.Through == 0 {
			h.open = gap
		}
	}
	if h.open != nil || l.mending.size.Load() > 0 { // a copy lies beyond the record that it stands for
		through = math.MaxUint64 - 1
	}
	err := l.store.View(func(r *msgstore.Reader) error {
		return r.ScanRange(msgstore.Address(from), msgstore.Address(through+1), h.visit)
	})
	name := l.options.Name(records.Owner(gaps[0].ID).Queue())
	switch {
	case h.abandoned():
		return msgstore.ErrClosed
	case errors.Is(err, msgstore.ErrDamaged) && l.store.Err() == nil:
		l.log.Error("a rebuilt index may lack messages, because the log is damaged too", "queue", name, "error", err)
	case err != nil:
		return err
	}
	if h.open != nil && !h.stopped {
		h.survey.complete = queuemachine.Range{From: h.open.From, To: h.open.Stored}
	}
	l.rebuilt.Add(1)
	l.log.Warn("rebuilt damaged or missing index blocks from the log",
		"queue", name, "file", gaps[0].Path, "owner", gaps[0].ID, "from", gaps[0].From, "indexes", len(h.gaps))
	return nil
}

// surveyOf is only for heal, of which one runs at a time.
func (l *Ledger) surveyOf(owner uint64) *survey {
	if s := l.surveys[owner]; s != nil && s.resets == l.resets.Load() {
		return s
	}
	if l.surveys == nil {
		l.surveys = map[uint64]*survey{}
	}
	l.surveys[owner] = &survey{resets: l.resets.Load(), groups: map[uint64]addressRange{}}
	return l.surveys[owner]
}

func (h *healing) visit(record *msgstore.Record) bool {
	h.refs = record.AppendRefs(h.refs[:0])
	for _, ref := range h.refs {
		for _, gap := range h.gaps[ref.Owner] {
			if i := ref.Seq - gap.From; i < uint64(len(gap.Entries)) {
				h.fill(gap, &gap.Entries[i], record, ref)
			}
		}
		if h.open == nil || ref.Owner != h.open.ID || record.Damaged || record.Kind == records.KindCopy {
			continue
		}
		h.survey.note(ref.Seq, uint64(record.Addr))
		// A replica's numbers are used again after a change of leader, and the last use counts.
		if record.Kind == records.KindMessage && ref.Seq+1 >= h.open.From+uint64(len(h.open.Entries)) {
			h.stopped = true
		}
	}
	return !h.stopped && !h.abandoned()
}

// abandoned reports whether the pass gives way to Close. One for extents does
// not, since the last checkpoint may need it.
func (h *healing) abandoned() bool { return h.open != nil && h.ledger.isClosing() }

func (h *healing) fill(gap *qindex.Gap, e *qindex.Entry, record *msgstore.Record, ref msgstore.Ref) {
	if record.Kind == records.KindCopy {
		h.fillFromCopy(e, record, ref)
		return
	}
	if addr := uint64(record.Addr); addr < gap.After || gap.Through != 0 && addr > gap.Through {
		return
	}
	// What a snapshot brought before it was cut short may come again through the
	// Raft log. That second record was released at once.
	if record.Kind == records.KindCaughtUp {
		h.caughtUp[e] = true
	} else if h.caughtUp[e] {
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
func (h *healing) fillFromCopy(e *qindex.Entry, record *msgstore.Record, ref msgstore.Ref) {
	var m envelope.Envelope
	damaged, payload, ok := records.SplitCopy(record.Payload)
	if !ok || record.Damaged || !m.Decode(payload) {
		return
	}
	if current, _ := h.ledger.mending.copyOf(damaged.Addr); current == record.Location {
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
