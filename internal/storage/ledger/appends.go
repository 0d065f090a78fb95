package ledger

import (
	"bytes"

	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// Appends is Tx.Append and Tx.SetProgress for many replicas, through the store's
// pipeline, so that several Raft loops can write at once. It writes the same records.
//
// It is for the steady state alone, in which entries go to the end of a log that is in
// use, and share no payload. Otherwise it declines, and its caller uses a Tx. The zero
// value is empty. Only one goroutine may append to any one replica.
type Appends struct {
	items []appendItem
	// size is that of the records, if every sequence number takes one byte.
	size, messages int
	origin         []byte // of the last message to have one
	annotated      bool
	// heads holds the encoded progress of each item, and the head of each of its entries.
	heads   []byte
	ends    []int
	bodies  [][]qindex.Entry // of each entry, once it is encoded
	encoder encoder
}

type appendItem struct {
	replica  *Replica
	entries  []raftlog.Entry
	progress raftlog.Progress
	messages uint64
	// firstSeq is set once the flush is placed.
	firstSeq uint64
}

// placedTail is where a replica's log ends with the items that Appends has placed so far.
type placedTail struct {
	index, seq uint64
	isSet      bool
}

// Add reports false if the entries need a Tx. The caller then calls Clear.
func (a *Appends) Add(r *Replica, entries []raftlog.Entry, p raftlog.Progress) bool {
	item := appendItem{replica: r, entries: entries, progress: p}
	for i := range entries {
		e := &entries[i]
		data := e.Data
		if e.HasCommand(r.Group()) {
			if e.Bundles == nil && raftlog.HasBodies(data) || e.Bundles != nil && !a.addMessages(&item, e) {
				return false
			}
			data = raftlog.CommandOf(data)
			if reserved, _ := raftlog.CutReservation(data); reserved > 0 { // only a Tx numbers what follows it
				return false
			}
		}
		a.addHead(records.AppendEntryHead(a.heads, r.Group(), e), len(data))
	}
	a.addHead(records.AppendProgress(a.heads, r.Group(), &p), 0)
	a.items = append(a.items, item)
	return true
}

// addHead takes heads with one more at its end, of a record that has so many further bytes.
func (a *Appends) addHead(heads []byte, rest int) {
	a.size += msgstore.RecordSize(len(heads)-len(a.heads)+rest, 0)
	a.heads = heads
	a.ends = append(a.ends, len(heads))
}

func (a *Appends) addMessages(item *appendItem, e *raftlog.Entry) bool {
	ref := msgstore.Ref{Owner: uint64(records.OwnerOf(item.replica.Group(), 0))}
	for tag, m := range raftlog.Named(e.Data, e.Bundles) {
		if m.Shared() != nil {
			return false
		}
		size := len(m.Payload())
		if origin := m.Origin(); origin != nil {
			size = envelope.RelinkedSize(m.Payload())
			a.annotated = true
			if !bytes.Equal(origin, a.origin) {
				a.origin = origin
				a.size += msgstore.RecordSize(len(origin), 0)
			}
		}
		ref.Tag = tag
		a.size += msgstore.RecordSize(size, 0) + ref.Size()
		a.messages++
		item.messages++
	}
	return true
}

// Size returns about the log space that the records take.
func (a *Appends) Size() int { return a.size }

// Commit reports false, having changed nothing, if the records need a Tx. Otherwise
// it returns what Tx.Commit does. Either way it clears a.
func (a *Appends) Commit(l *Ledger) (position msgstore.Address, written bool, err error) {
	defer a.Clear()
	if a.annotated {
		l.noteAnnotated()
	}
	return l.store.Pipeline(a.size+seqGrowth*a.messages, (*pipelinedAppends)(a))
}

// Clear empties a.
func (a *Appends) Clear() {
	clear(a.items)
	clear(a.bodies)
	a.encoder.end()
	*a = Appends{items: a.items[:0], heads: a.heads[:0], ends: a.ends[:0], bodies: a.bodies[:0], encoder: a.encoder}
}

// pipelinedAppends is Appends as a msgstore.Pipelined.
type pipelinedAppends Appends

// BeginsSync is false, since a Raft loop that waited for the device would miss its heartbeats.
func (*pipelinedAppends) BeginsSync() bool { return false }

func (a *pipelinedAppends) Place() (size int, ok bool) {
	defer func() {
		for i := range a.items {
			a.items[i].replica.placed = placedTail{}
		}
	}()
	size = a.size
	for i := range a.items {
		item := &a.items[i]
		r := item.replica
		if !r.placed.isSet {
			r.placed = placedTail{index: r.log.LastIndex(), seq: r.log.TailSeq(), isSet: true}
		}
		inUse := !r.queue.dropped && r.log.Progress.Member == item.progress.Member
		if !inUse || item.entries[0].Index != r.placed.index+1 {
			return 0, false
		}
		item.firstSeq = r.placed.seq
		r.placed.index += uint64(len(item.entries))
		r.placed.seq += item.messages
		size += longerSeqs(item.firstSeq, r.placed.seq)
	}
	return size, true
}

func (a *pipelinedAppends) Encode(out *msgstore.Appender) {
	a.encoder.begin(out, false)
	from := 0
	ends := a.ends
	nextHead := func() []byte {
		head := a.heads[from:ends[0]]
		from = ends[0]
		ends = ends[1:]
		return head
	}
	all := make([]qindex.Entry, 0, a.messages)
	for i := range a.items {
		item := &a.items[i]
		group := item.replica.Group()
		ref := msgstore.Ref{Owner: uint64(records.OwnerOf(group, 0)), Seq: item.firstSeq}
		for n := range item.entries {
			e := &item.entries[n]
			first := len(all)
			if e.Bundles != nil {
				all = a.encodeMessages(all, e, &ref)
			}
			a.bodies = append(a.bodies, all[first:len(all):len(all)])
			out.Append(records.KindEntry, nil, nextHead(), storedData(e, group))
		}
		out.Append(records.KindProgress, nil, nextHead())
	}
}

func (a *pipelinedAppends) encodeMessages(bodies []qindex.Entry, e *raftlog.Entry, ref *msgstore.Ref) []qindex.Entry {
	for tag, m := range raftlog.Named(e.Data, e.Bundles) {
		ref.Tag = tag
		sequence := m.Sequence()
		bodies = append(bodies, a.encoder.appendBody(records.KindReplicated, *ref, &sequence, m.Payload()))
		ref.Seq++
	}
	return bodies
}

// storedData returns what the record of an entry has of its data.
func storedData(e *raftlog.Entry, group uint64) []byte {
	if e.HasCommand(group) {
		return raftlog.CommandOf(e.Data)
	}
	return e.Data
}

func (a *pipelinedAppends) Apply(*msgstore.Writer) {
	bodies := a.bodies
	for i := range a.items {
		item := &a.items[i]
		r := item.replica
		for _, e := range item.entries {
			e.Data = storedData(&e, r.Group())
			e.Bundles = nil
			r.log.Append(e, bodies[0])
			bodies = bodies[1:]
		}
		r.log.Progress = item.progress
		r.queue.noteChanged(r.lane)
	}
}
