package ledger

import (
	"slices"

	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// An entry that names its messages is stored like one that carries them, with a
// record for each just before it. But a message that goes to several queues is
// written as an alias, and its payload only for the first of those queues to get
// to this segment (msgstore/shared.go).

// Bundles returns the ones that have lately reached this node.
func (l *Ledger) Bundles() *bundle.Cache { return &l.bundles }

// sharingSlack is reserved behind shared payloads. If they need a segment made to
// measure, it leaves room there for the aliases of other leaders' entries.
const sharingSlack = 64 << 10

// Planner bounds the log space of the entries of one flush. It counts a shared payload once.
type Planner struct {
	tx *Tx
	// counted holds the shared payloads so far, and added those of the last Size.
	counted map[*msgstore.SharedPayload]struct{}
	added   []*msgstore.SharedPayload
	// trusting is set while the payloads in the active segment count for nothing.
	trusting, trusted bool
}

// Begin starts the plan of a flush in t. If the plan is trusting, it holds only
// while the log stays in its active segment: see Holds.
func (p *Planner) Begin(t *Tx, trusting bool) {
	p.tx = t
	p.trusting = trusting
	p.trusted = false
	clear(p.counted)
	p.Keep()
	t.mayShare = t.ledger.sharesPayloads()
}

// Size bounds the log space that Append takes for entries, beyond the earlier ones that were kept.
func (p *Planner) Size(entries []raftlog.Entry) (size int) {
	for i := range entries {
		e := &entries[i]
		if e.Bundles == nil {
			size += LogSize(entries[i:i+1], nil) - progressSize
			continue
		}
		size += progressSize + len(e.Data)
		var origin []byte
		for _, m := range raftlog.Named(e.Data, e.Bundles) {
			if shared := m.Shared(); shared != nil && p.tx.mayShare {
				size += msgstore.AliasSize(1)
				if !p.needs(shared) {
					continue
				}
			}
			size += msgstore.RecordSize(len(m.Payload())+envelope.MaxGrowth, 1)
			if next := m.Origin(); next != nil && !slices.Equal(next, origin) {
				origin = next
				size += msgstore.RecordSize(len(origin), 0)
			}
		}
	}
	return size
}

// needs reports whether a shared payload has yet to be counted, and counts it.
func (p *Planner) needs(shared *msgstore.SharedPayload) bool {
	if p.trusting && p.tx.writer.Has(shared) {
		p.trusted = true
		return false
	}
	if _, counted := p.counted[shared]; counted {
		return false
	}
	if p.counted == nil {
		p.counted = map[*msgstore.SharedPayload]struct{}{}
	}
	p.counted[shared] = struct{}{}
	p.added = append(p.added, shared)
	return true
}

// Keep says that the entries since the last Keep or Drop go into the flush.
func (p *Planner) Keep() {
	clear(p.added)
	p.added = p.added[:0]
}

// Drop says that they do not.
func (p *Planner) Drop() {
	for _, shared := range p.added {
		delete(p.counted, shared)
	}
	p.Keep()
}

// Holds reports whether a flush of that size can go ahead as planned. If not, it
// needs another segment, and must be planned again without trust.
func (p *Planner) Holds(size int) bool { return !p.trusted || p.tx.writer.Fits(size) }

// Slack returns what is worth reserving beyond a flush of that size.
func (p *Planner) Slack(size int) int {
	if len(p.counted) == 0 || p.trusted || int64(size) < p.tx.ledger.store.SegmentSize()/2 {
		return 0
	}
	return min(sharingSlack, size/16)
}

// sharesPayloads reports whether the directory has left release 0.1 behind, which cannot read an alias.
func (l *Ledger) sharesPayloads() bool { return l.upgraded.Load() }

// appendNamed writes the messages of an entry in the bundled form.
func (t *Tx) appendNamed(r *Replica, entry *raftlog.Entry) []qindex.Entry {
	ref := msgstore.Ref{Owner: uint64(r.lane.owner), Seq: r.log.TailSeq()}
	bodies := t.bodies[:0]
	for tag, m := range raftlog.Named(entry.Data, entry.Bundles) {
		ref.Tag = tag
		if shared := m.Shared(); shared != nil && t.mayShare {
			r.sharedBelow = max(r.sharedBelow, ref.Seq+1)
			bodies = append(bodies, t.appendAlias(records.KindReplicated, ref, m))
		} else {
			sequence := m.Sequence()
			bodies = append(bodies, t.appendBody(records.KindReplicated, ref, &sequence, m.Payload()))
		}
		ref.Seq++
	}
	t.bodies = bodies
	return slices.Clone(bodies) // one allocation of the right size
}

// appendAlias writes a shared message for a replica, and its payload unless the segment has that.
func (t *Tx) appendAlias(kind uint8, ref msgstore.Ref, m bundle.Ref) qindex.Entry {
	e := &t.encoder
	if !t.writer.Has(m.Shared()) {
		sequence := m.Sequence()
		head, rest, _ := e.relink(&sequence, m.Payload())
		t.writer.AppendPayload(m.Shared(), head, rest)
	}
	e.refs = append(e.refs[:0], ref)
	at := t.writer.AppendAlias(kind, e.refs, m.Shared())
	return qindex.Entry{Addr: uint64(at.Addr), Size: at.Size, BodySize: m.BodySize()}.WithTag(ref.Tag)
}
