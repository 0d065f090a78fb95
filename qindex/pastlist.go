package qindex

import "slices"

// The methods here look at the past, or give it a leader's times and causes. They move no entry.

// Departures yields them with their places, about oldest first.
func (x *Index) Departures(yield func(int, *Departure) bool) {
	if x.past == nil {
		return
	}
	for i, d := range x.past.departures {
		if !yield(i, &d.Departure) {
			return
		}
	}
}

// AddDeparted adds the first count entries of the departure at a place to a set, or all if that is its Count.
func (x *Index) AddDeparted(to *Set, place int, count int64) {
	d := x.past.departures[place]
	if count >= d.Count { // which leaves out holes
		to.addAll(d.members())
		return
	}
	for from, end := range d.members().Runs() {
		end = min(end, from+uint64(count))
		to.Add(from, end)
		count -= int64(end - from)
		if count == 0 {
			return
		}
	}
}

// KeptEnd follows the last kept entry.
func (x *Index) KeptEnd() (end uint64) {
	if x.past != nil {
		for _, d := range x.past.departures {
			end = max(end, d.to)
		}
	}
	return end
}

// EachKept visits, in order, the kept entries from seq on of the departures that pick
// chooses, until visit returns false. After a *NotLoadedError it can go on at its Seq.
func (x *Index) EachKept(seq uint64, pick func(*Departure) bool, visit func(*Item, *Departure) bool) error {
	if x.past == nil {
		return nil
	}
	picked := slices.DeleteFunc(slices.Clone(x.past.departures), func(d *departure) bool {
		return d.to <= seq || !pick(&d.Departure)
	})
	for {
		var first *departure
		from := uint64(noSeq)
		for _, d := range picked {
			if next := d.nextIn(seq); next < from {
				first = d
				from = next
			}
		}
		if first == nil {
			return nil
		}
		seq = first.members().nextOut(from)
		more, err := x.eachPast(from, seq, func(item *Item) bool { return visit(item, &first.Departure) })
		if !more {
			return err
		}
	}
}

// eachPast visits a run of kept or forgotten entries, and reports whether it got through.
func (x *Index) eachPast(from, to uint64, visit func(*Item) bool) (more bool, err error) {
	item := Item{Redelivered: true}
	for item.Seq = from; item.Seq < to; item.Seq++ {
		e, err := x.pastEntry(item.Seq, &x.past.page)
		if err != nil {
			return false, err
		}
		if e == nil {
			continue
		}
		item.Entry = *e
		if !visit(&item) {
			return false, nil
		}
	}
	return true, nil
}

// EachWithKept is Each for the kept entries too, which is all that a follower needs.
func (x *Index) EachWithKept(seq uint64, visit func(*Item) bool) error {
	more := true
	visitQueued := func(item *Item, _ bool) bool {
		more = visit(item)
		return more
	}
	if p := x.past; p != nil {
		for heldFrom, heldTo := range p.held.RunsFrom(seq) {
			for from, to := range p.forgotten.gaps(heldFrom, heldTo) {
				err := x.eachQueued(seq, from, visitQueued)
				if err == nil && more {
					more, err = x.eachPast(from, to, visit)
				}
				if err != nil || !more {
					return err
				}
				seq = to
			}
		}
	}
	return x.eachQueued(seq, noSeq, visitQueued)
}

// AppendHistory encodes the departures, or appends nothing if there are none.
func (x *Index) AppendHistory(dst []byte) []byte {
	if x.past == nil || len(x.past.departures) == 0 {
		return dst
	}
	return x.past.Append(dst)
}

// AdoptHistory gives kept entries the departures that they have in a leader's history, which it takes over.
func (x *Index) AdoptHistory(leaders History) {
	p := x.past
	if p == nil {
		return
	}
	all := leaders.Members()
	p.subtract(&all)
	lacked := p.forgotten.clone()
	for from, to := range p.held.gaps(0, all.End()) {
		lacked.Add(from, to)
	}
	leaders.subtract(&lacked)
	p.departures = append(leaders.departures, p.departures...)
}
