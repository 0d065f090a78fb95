package qindex

import (
	"slices"
	"sort"

	"github.com/siltmq/siltmq/internal/base/varint"
)

// Forwards lead from the numbers that records name to those of rewound entries. rewind.go explains them.
type Forwards []forward

// forward shifts the numbers from from up to to.
type forward struct{ from, to, by uint64 }

func (f forward) target() (from, to uint64) { return f.from + f.by, f.to + f.by }

// Add notes that count entries from seq on were rewound to the numbers from to on.
func (fs *Forwards) Add(seq, to, count uint64) { fs.add(seq, to, count, false) }

// add is Add. afterHoles says that only holes lie between the last target and to.
func (fs *Forwards) add(seq, to, count uint64, afterHoles bool) {
	if n := len(*fs); n > 0 {
		last := &(*fs)[n-1]
		follows := last.to == seq || afterHoles && last.to < seq
		staysApart := seq+count <= last.from+last.by // from its own target
		if last.by == to-seq && follows && staysApart {
			last.to = seq + count
			return
		}
	}
	*fs = append(*fs, forward{from: seq, to: seq + count, by: to - seq})
}

// AddSources adds to a set the earlier numbers of its entries, and the earlier numbers of those.
func (fs Forwards) AddSources(to *Set) {
	for _, f := range slices.Backward(fs) {
		for from, end := range to.runs(f.target()) {
			to.Add(from-f.by, end-f.by)
		}
	}
}

// source follows a number back to the first that its entry had.
func (fs Forwards) source(seq uint64) uint64 {
	for {
		at := sort.Search(len(fs), func(i int) bool { return fs[i].to+fs[i].by > seq })
		if at == len(fs) || fs[at].from+fs[at].by > seq {
			return seq
		}
		seq -= fs[at].by
		fs = fs[:at]
	}
}

// Targets yields the ranges of numbers that entries were rewound to.
func (fs Forwards) Targets(yield func(from, to uint64) bool) {
	for _, f := range fs {
		if !yield(f.target()) {
			return
		}
	}
}

func (fs Forwards) append(dst []byte) []byte {
	dst = varint.Append(dst, uint64(len(fs)))
	for _, f := range fs {
		dst = varint.Append(dst, f.from, f.to-f.from, f.by)
	}
	return dst
}

// readForwards reports false unless their targets lie in order below end.
func readForwards(r *varint.Reader, end uint64) (fs Forwards, ok bool) {
	var passed uint64
	for range r.Count(3) {
		from := r.Uint()
		count := r.Uint()
		f := forward{from: from, to: from + count, by: r.Uint()}
		targetFrom, targetTo := f.target()
		if max(from, count, f.by) > min(end, noSeq/2) || f.by < count || targetFrom < passed || targetTo > end {
			return nil, false
		}
		passed = targetTo
		fs = append(fs, f)
	}
	return fs, true
}

// dropDeadForwards drops those that lead to nothing that is held.
func (x *Index) dropDeadForwards() {
	if len(x.forwards) == 0 {
		return
	}
	var sources Set
	var live Forwards
	for _, f := range slices.Backward(x.forwards) {
		from, to := f.target()
		if x.holdsAny(from, to) || sources.nextIn(from) < to {
			live = append(live, f)
			sources.Add(f.from, f.to)
		}
	}
	if len(live) < len(x.forwards) {
		slices.Reverse(live)
		x.forwards = live
		x.dir.setForwards(x.id, live)
	}
}

// holdsAny reports whether an entry in a range has yet to be given back.
func (x *Index) holdsAny(from, to uint64) bool {
	if x.removed.nextOut(max(from, x.cursor)) < to || x.purged.nextIn(from) < to {
		return true
	}
	if x.past != nil && x.past.held.nextIn(from) < to {
		return true
	}
	for _, e := range x.outstanding.entries[x.outstanding.search(from):] {
		if e.state != settled || e.seq >= to {
			return e.seq < to
		}
	}
	return false
}

// heldWithSources returns all numbers that s holds. It is made when GC first asks, with no lock held.
func (s *Snapshot) heldWithSources() *Set {
	held := s.past.clone()
	held.addAll(&s.purged)
	for from, to := range s.removed.gaps(s.cursor, s.next()) {
		held.Add(from, to)
	}
	for i := range s.outstanding {
		held.Add(s.outstanding[i].seq, s.outstanding[i].seq+1)
	}
	s.forwards.AddSources(&held)
	return &held
}

// setForwards gives healing a copy, since that holds no lock of the index's.
func (d *Directory) setForwards(id uint64, fs Forwards) {
	if len(fs) == 0 {
		d.forwards.Delete(id)
	} else {
		d.forwards.Store(id, slices.Clone(fs))
	}
}

// fillRewound fills in the entries of a gap that were rewound, which no record names, from their
// sources. That is one more pass over the log, and another for each time that they were rewound before.
func (d *Directory) fillRewound(gaps []Gap) error {
	var sources []Gap
	for _, gap := range gaps {
		found, _ := d.forwards.Load(gap.ID)
		forwards, _ := found.(Forwards)
		for _, f := range forwards {
			from, to := f.target()
			from = max(from, gap.From)
			to = min(to, gap.From+uint64(len(gap.Entries)))
			if from >= to {
				continue
			}
			entries := gap.Entries[from-gap.From : to-gap.From]
			clear(entries)
			fault := Fault{ID: gap.ID, Path: gap.Path, From: from - f.by}
			sources = append(sources, Gap{Fault: fault, Entries: entries, Through: noSeq})
		}
	}
	if len(sources) == 0 {
		return nil
	}
	err := d.fill(sources)
	for _, source := range sources {
		for i := range source.Entries {
			if e := &source.Entries[i]; e.Addr != 0 {
				*e = Entry{Addr: e.Addr, Size: e.Size, BodySize: e.BodySize, Volatile: e.Volatile, Rewound: true} // its new expiry is lost
			}
		}
	}
	return err
}
