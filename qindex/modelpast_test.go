package qindex

import (
	"slices"

	"pgregory.net/rapid"

	"github.com/siltmq/siltmq/internal/base/leaving"
)

func (m *machine) pastActions() map[string]func(*rapid.T) {
	return map[string]func(*rapid.T){
		"keep taken": m.keepTaken, "keep": m.keep, "keep purged": m.keepPurged,
		"forget": m.forget, "rewind": m.rewind, "rewind again": m.rewind, "look at the past": m.checkPast,
		"expect": func(t *rapid.T) { m.index.ExpectKeeping(rapid.Bool().Draw(t, "expects")) },
	}
}

func (m *machine) drawNote(t *rapid.T) leaving.Note {
	m.now += rapid.SampledFrom([]int64{1, 600, 5000}).Draw(t, "later")
	return leaving.Note{At: m.now, Why: leaving.Why(rapid.IntRange(0, 2).Draw(t, "why"))}
}

func (e *modelEntry) keep(note leaving.Note) { e.fate, e.left = isKept, note }

func (m *machine) keepTaken(t *rapid.T) {
	const base = 3 << 56
	note := m.drawNote(t)
	var keys []uint64
	m.some(t, func(seq uint64, e *modelEntry) {
		if keys = append(keys, base+seq); e.fate == isTaken {
			e.keep(note)
		}
	})
	m.index.KeepTaken(keys, base, note)
}

func (m *machine) keep(t *rapid.T) {
	note, from := m.drawNote(t), m.drawSeq(t)
	to := from + uint64(amounts.Draw(t, "count"))
	for i := range m.model {
		if seq := m.base + uint64(i); from <= seq && seq < to && m.model[i].fate < isPurged {
			m.model[i].keep(note)
		}
	}
	noError(t, m.paging(t, func() error { return m.index.Keep(from, to, note) }))
}

func (m *machine) keepPurged(t *rapid.T) {
	note := m.drawNote(t)
	for i := range m.forgetAhead(m.model) {
		if m.model[i].ready() {
			m.model[i].keep(note)
		}
	}
	m.index.KeepWaiting(note, func(uint64) {})
	noError(t, m.index.KeepPurged(m.index.Cursor(), note))
}

func (m *machine) forget(t *rapid.T) {
	var set Set
	end := m.drawSeq(t)
	m.some(t, func(seq uint64, e *modelEntry) {
		if seq >= end {
			return
		}
		if set.Add(seq, seq+1); e.fate == isKept {
			e.fate = isForgotten
		}
	})
	m.index.Forget(&set)
}

func (m *machine) rewind(t *rapid.T) {
	var plan Plan
	var known []Entry
	from, stride := m.drawSeq(t), rapid.SampledFrom([]int{1, 1, 2, maxGap + 1, maxGap + 2}).Draw(t, "stride")
	for i := int(from - m.base); i < len(m.model) && len(known) < 3*blockEntries; i += stride {
		if e := &m.model[i]; e.fate == isKept {
			plan.Add(m.base+uint64(i), int64(i/100%2)<<41)
			known = append(known, e.Entry)
		}
	}
	first := m.index.Next()
	for offset, run := range plan.Places {
		for i := range run.Count {
			for m.base+uint64(len(m.model)) < first+offset+i {
				m.model = append(m.model, modelEntry{fate: isVanished})
			}
			source := &m.model[run.From+i-m.base]
			source.fate, source.rewoundTo = isRewound, len(m.model)
			again := modelEntry{Entry: source.Entry, redelivered: true}
			again.Expires, again.Rewound = run.Expires, true
			m.model = append(m.model, again)
		}
	}
	if rapid.Bool().Draw(t, "reads") {
		known = nil
	}
	noError(t, m.paging(t, func() error {
		missing, err := m.index.Rewind(first, plan, known)
		if missing != 0 {
			t.Fatalf("%d of %v are missing", missing, plan)
		}
		return err
	}))
}

// holder returns the entry that has the reference of the one at i.
func holder(model []modelEntry, i int) *modelEntry {
	for model[i].fate == isRewound {
		i = model[i].rewoundTo
	}
	return &model[i]
}

func (m *machine) checkPast(t *rapid.T) {
	why := leaving.Why(rapid.IntRange(0, 3).Draw(t, "why"))
	pick := func(d *Departure) bool { return d.Why != why }
	var got, want, gotAll, wantAll []uint64
	for i, e := range m.model {
		seq := m.base + uint64(i)
		if e.fate == isKept && e.left.Why != why {
			want = append(want, seq)
		}
		if e.fate == isKept || e.fate < isPurged {
			wantAll = append(wantAll, seq)
		}
		if e.fate != isVanished && m.index.IsKept(seq) != (e.fate == isKept) {
			t.Fatalf("IsKept(%d) is wrong for %+v", seq, e)
		}
	}
	after := func(seqs []uint64) uint64 {
		if len(seqs) == 0 {
			return 0
		}
		return seqs[len(seqs)-1] + 1
	}
	noError(t, m.index.EachKept(0, pick, func(item *Item, d *Departure) bool {
		if e := m.model[item.Seq-m.base]; item.Entry != e.Entry || d.Why != e.left.Why || e.left.At < d.First || e.left.At > d.At {
			t.Fatalf("%+v is kept as %+v in %+v", e, *item, *d)
		}
		got = append(got, item.Seq)
		return true
	}))
	for len(gotAll) < len(wantAll) { // in pieces, as a snapshot does
		had := len(gotAll)
		noError(t, m.index.EachWithKept(after(gotAll), func(item *Item) bool {
			gotAll = append(gotAll, item.Seq)
			return len(gotAll)%100 != 0
		}))
		if len(gotAll) == had {
			break
		}
	}
	if !slices.Equal(got, want) || !slices.Equal(gotAll, wantAll) {
		t.Fatalf("EachKept gave %v, want %v; EachWithKept gave %v, want %v", got, want, gotAll, wantAll)
	}
}

func (m *machine) sweep(t *rapid.T) { m.sweepUpTo(t, amounts.Draw(t, "limit")) }

// Holes count towards the limit, so the model learns how many were swept.
func (m *machine) sweepUpTo(t *rapid.T, limit int) {
	var swept []Entry
	noError(t, m.index.Sweep(limit, func(e *Entry) { swept = append(swept, *e) }))
	for _, fate := range []fate{isPurged, isForgotten} {
		count := 0
		for i := range m.model {
			e := &m.model[i]
			if e.fate != fate {
				continue
			}
			if len(swept) == 0 || swept[0] != e.Entry {
				if limit >= len(m.model) {
					t.Fatalf("%+v was not swept", *e)
				}
				break
			}
			e.fate, swept = isGone, swept[1:]
			count++
		}
		if count > limit {
			t.Fatalf("%d were swept, with a limit of %d", count, limit)
		}
	}
	if len(swept) > 0 {
		t.Fatalf("%v were swept out of turn", swept)
	}
}
