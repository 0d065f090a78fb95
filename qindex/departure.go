package qindex

import (
	"math"
	"slices"

	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/base/varint"
)

const (
	// departureSpan is how many milliseconds of departures share a time at first.
	departureSpan = 1000
	// maxDepartures bounds those of one index. Beyond it neighbours merge, and their times get coarser.
	maxDepartures = 256
)

// Departure describes kept entries that left for one cause, at about the same time.
type Departure struct {
	// Note has the time at which the last of them left, and First that of the first.
	leaving.Note
	First int64
	// Tally's Bytes are an estimate once some of the entries have gone.
	Tally
	// Gone counts those that have, so that an undo can tell what it lacks. It is stored only if Until is set.
	Gone int64
}

// departure is a Departure with its entries.
type departure struct {
	Departure
	// volatile is the part of the Tally that a restart takes away.
	volatile Tally
	// from and to bound the members.
	from, to uint64
	// The members are in packed, unless they were used since the last snapshot.
	unpacked *Set
	packed   []byte
}

func (d *departure) members() *Set {
	if d.unpacked == nil {
		members, _ := ReadPackedSet(new(varint.NewReader(d.packed))) // it was checked when it was first read
		d.unpacked = &members
		d.packed = nil
	}
	return d.unpacked
}

func (d *departure) pack() {
	if d.unpacked != nil {
		d.packed = slices.Clone(d.unpacked.AppendPacked(nil))
		d.unpacked = nil
	}
}

func (d *departure) add(from, to uint64) {
	d.members().Add(from, to)
	d.from = min(d.from, from)
	d.to = max(d.to, to)
}

func (d *departure) count(e *Entry) {
	d.Tally.add(e, 1)
	if e.Volatile {
		d.volatile.add(e, 1)
	}
}

func (d *departure) isEmpty() bool { return d.from >= d.to }

// nextIn is that of the members. It unpacks them only if the bounds do not tell.
func (d *departure) nextIn(seq uint64) uint64 {
	switch {
	case seq >= d.to:
		return noSeq
	case seq <= d.from:
		return d.from
	}
	return d.members().nextIn(seq)
}

// subtract takes out the entries that are in gone.
func (d *departure) subtract(gone *Set) {
	if gone.nextIn(d.from) >= d.to {
		return
	}
	members := d.members()
	var count int64
	for from, to := range gone.runs(d.from, d.to) {
		count += members.count(from, to)
		members.remove(from, to)
	}
	d.from = members.nextIn(0)
	d.to = members.End()
	if count == 0 {
		return
	}
	// Nothing says which of them were large or volatile, so each part shrinks alike.
	left := max(d.Count-count, 0)
	share := float64(left) / float64(max(d.Count, 1))
	volatile := scale(d.volatile.Count, share)
	if d.volatile.Count < d.Count && left > 0 { // a restart must not take what may be durable for nothing
		volatile = min(volatile, left-1)
	}
	d.Gone += d.Count - left
	d.Tally = Tally{Count: left, Bytes: scale(d.Bytes, share)}
	d.volatile = Tally{Count: volatile, Bytes: scale(d.volatile.Bytes, share)}
}

func scale(n int64, share float64) int64 { return int64(math.Round(float64(n) * share)) }

func (d *departure) absorb(later *departure) {
	for from, to := range later.members().Runs() {
		d.add(from, to)
	}
	d.Until = 0
	d.First = min(d.First, later.First)
	d.At = max(d.At, later.At)
	d.Tally = d.plus(later.Tally)
	d.volatile = d.volatile.plus(later.volatile)
}

// History is the departures of an index, about oldest first. Each kept entry is in one of them.
type History struct{ departures []*departure }

// open returns the departure that takes the entries which leave with a note.
func (h *History) open(note leaving.Note) *departure {
	for _, d := range slices.Backward(h.departures) {
		if d.Why != note.Why {
			continue
		}
		// A purge that can be undone is known by its time, so it shares that with nothing.
		isRecent := note.Until == 0 && d.Until == 0 && d.First <= note.At && note.At < d.First+departureSpan
		if isRecent || d.Note == note {
			d.At = max(d.At, note.At)
			return d
		}
		break
	}
	if len(h.departures) >= maxDepartures {
		h.coarsen(note.At)
	}
	d := &departure{Departure: Departure{Note: note, First: note.At}, from: noSeq, unpacked: new(Set)}
	h.departures = append(h.departures, d)
	return d
}

// coarsen merges the two departures of one cause that together span the least time.
// It spares the purges that can still be undone.
func (h *History) coarsen(now int64) {
	var previous [math.MaxUint8 + 1]*departure
	var into *departure
	merged := -1
	shortest := int64(math.MaxInt64)
	for i, d := range h.departures {
		if d.Until > now {
			continue
		}
		earlier := previous[d.Why]
		previous[d.Why] = d
		if earlier == nil {
			continue
		}
		if span := max(d.At, earlier.At) - min(d.First, earlier.First); span < shortest {
			shortest = span
			into = earlier
			merged = i
		}
	}
	if into != nil {
		into.absorb(h.departures[merged])
		h.departures = slices.Delete(h.departures, merged, merged+1)
	}
}

func (h *History) subtract(gone *Set) {
	for _, d := range h.departures {
		d.subtract(gone)
	}
	h.dropEmpty()
}

func (h *History) dropEmpty() { h.departures = slices.DeleteFunc(h.departures, (*departure).isEmpty) }

// Members returns the entries of all departures.
func (h *History) Members() (all Set) {
	for _, d := range h.departures {
		all.addAll(d.members())
	}
	return all
}

// Append encodes h as a restart would find it, without the volatile entries in its tallies.
func (h *History) Append(dst []byte) []byte {
	dst = varint.Append(dst, uint64(len(h.departures)))
	for _, d := range h.departures {
		d.pack()
		dst = d.Append(dst) // its Note
		dst = varint.Append(dst, uint64(d.At-d.First), uint64(max(d.Count-d.volatile.Count, 0)), uint64(max(d.Bytes-d.volatile.Bytes, 0)))
		if d.Until != 0 {
			dst = varint.Append(dst, uint64(d.Gone+min(d.volatile.Count, d.Count)))
		}
		dst = append(dst, d.packed...)
	}
	return dst
}

// ReadHistory reverses Append, and reports whether the input was well formed.
func ReadHistory(r *varint.Reader) (h History, ok bool) {
	for range r.Count(8) {
		d := new(departure)
		d.Note = leaving.ReadNote(r)
		d.First = d.At - r.Int()
		d.Count = r.Int()
		d.Bytes = r.Int()
		if d.Until != 0 {
			d.Gone = r.Int()
		}
		members, ok := ReadPackedSet(r)
		if !ok {
			return h, false
		}
		d.unpacked = &members
		d.from = members.nextIn(0)
		d.to = members.End()
		d.pack()
		h.departures = append(h.departures, d)
	}
	h.dropEmpty()
	return h, !r.Failed()
}
