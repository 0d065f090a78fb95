package qindex

import (
	"cmp"
	"errors"
	"flag"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/base/leaving"
)

type fate uint8

const (
	isUnread fate = iota
	isTaken
	isWaiting
	isPurged
	isGone
	// isVanished is a hole or a volatile entry after a restart. It has no
	// reference, so Holds may say anything of it.
	isVanished
	isKept
	isForgotten
	isRewound
)

type modelEntry struct {
	Entry
	fate        fate
	deliveries  int
	redelivered bool
	left        leaving.Note
	rewoundTo   int
}

func (e *modelEntry) ready() bool { return e.fate == isUnread || e.fate == isWaiting }

// machine runs an Index beside a model that keeps every entry in one slice.
type machine struct {
	disk  *fakedisk.Disk
	dir   *Directory
	index *Index
	base  uint64 // the sequence number of model[0]
	model []modelEntry
	now   int64

	// pending is a checkpoint under way, and published the last complete one.
	pending, published *modelCheckpoint
}

func TestIndexMatchesAModel(t *testing.T) { runModel(t, false) }

func TestIndexWithAPastMatchesAModel(t *testing.T) { runModel(t, true) }

func runModel(t *testing.T, keeps bool) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.steps": "80", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			noError(t, f.Value.Set(value))
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		m := &machine{base: rapid.SampledFrom([]uint64{0, fileEntries - 3*blockEntries - 7, fileEntries - 1}).Draw(t, "base")}
		m.dir, m.disk = newDirectory(t)
		if rapid.IntRange(0, 3).Draw(t, "shares") > 0 {
			m.dir.MayShare = func() bool { return true }
			m.dir.Limits = Limits{OwnFiles: 1, Inline: rapid.SampledFrom([]int{1, 200}).Draw(t, "inline"), SharedFileSize: 16 << 10}
		}
		m.index = New(m.dir, testID)
		m.index.cursor, m.index.recentFrom = m.base, m.base
		actions := map[string]func(*rapid.T){
			"": m.check, "append": m.append, "append again": m.append, "take": m.take, "requeue": m.requeue,
			"settle": m.settle, "remove": m.remove, "discard": m.discard, "sweep": m.sweep, "restore": m.restore,
			"take at": m.takeAt, "take due": m.takeDue,
			"checkpoint step": m.checkpointStep, "checkpoint": m.checkpoint,
			"shrink": func(*rapid.T) { m.index.Shrink() },
		}
		if keeps {
			maps.Copy(actions, m.pastActions())
		}
		t.Repeat(actions)
		m.drop(t)
		m.sweepUpTo(t, len(m.model))
		m.checkpoint(t)
		m.checkpoint(t)
		if files := fileNames(t, m.dir); len(files) > 0 || m.index.Sweeping() {
			t.Fatalf("a dropped index left %v; sweeping: %v", files, m.index.Sweeping())
		}
	})
}

var amounts = rapid.SampledFrom([]int{1, 2, 7, 60, blockEntries - 1, blockEntries, blockEntries + 1, 3 * blockEntries})

func (m *machine) drawSeq(t *rapid.T) uint64 {
	back := rapid.IntRange(-2, len(m.model)).Draw(t, "back")
	return m.base + uint64(len(m.model)-back)
}

func (m *machine) item(i int) Item {
	e := &m.model[i]
	returns := e.deliveries
	if e.fate == isTaken {
		returns--
	}
	return Item{e.Entry, m.base + uint64(i), returns > 0 || e.redelivered, uint32(returns)}
}

// isAhead reports whether an entry was taken ahead, and the cursor has yet to reach it.
func (m *machine) isAhead(i int) bool {
	return m.model[i].fate == isTaken && m.base+uint64(i) >= m.index.Cursor()
}

func (m *machine) takeAt(t *rapid.T) {
	m.some(t, func(seq uint64, e *modelEntry) {
		if got, err := m.index.TakeAt(seq); err != nil || got != e.ready() {
			t.Fatalf("TakeAt(%d) gave %v, %v for %+v", seq, got, err, *e)
		} else if got {
			e.fate, e.deliveries = isTaken, e.deliveries+1
		}
	})
}

func (m *machine) takeDue(t *rapid.T) {
	now, limit := rapid.Int64Range(0, 2).Draw(t, "now")<<41, amounts.Draw(t, "limit")
	var want []uint64
	rank := func(seq uint64) int64 {
		if e := m.model[seq-m.base]; e.fate == isUnread {
			return e.Expires
		}
		return 0
	}
	for i, e := range m.model {
		if e.ready() && e.Expires != 0 && e.Expires <= now {
			want = append(want, m.base+uint64(i))
		}
	}
	slices.SortStableFunc(want, func(a, b uint64) int { return cmp.Compare(rank(a), rank(b)) })
	want = want[:min(limit, len(want))]
	var got []uint64
	err := m.paging(t, func() (err error) {
		got, err = m.index.TakeDue(now, limit-len(got), got)
		return err
	})
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("TakeDue gave %v, %v; want %v", got, err, want)
	}
	for _, seq := range want {
		e := &m.model[seq-m.base]
		e.fate, e.deliveries = isTaken, e.deliveries+1
	}
}

// paging runs an operation with its reads put off, and requires that each one helps.
func (m *machine) paging(t *rapid.T, operation func() error) error {
	m.index.DeferReads(true)
	defer m.index.DeferReads(false)
	for range 3*len(m.model) + 3 {
		err := operation()
		read, missing := errors.AsType[*NotLoadedError](err)
		if !missing {
			return err
		}
		noError(t, read.Load(false))
		read.Install()
	}
	return errors.New("it reads the same pages again and again")
}

// giveBack runs call, which must release exactly the entries that match, in order.
func (m *machine) giveBack(t *rapid.T, match func(seq uint64, e *modelEntry) bool, call func(release func(*Entry))) {
	var got, want []Entry
	for i := range m.model {
		if e := &m.model[i]; match(m.base+uint64(i), e) {
			want, e.fate = append(want, e.Entry), isGone
		}
	}
	call(func(e *Entry) { got = append(got, *e) })
	if !slices.Equal(got, want) {
		t.Fatalf("gave back %v, want %v", got, want)
	}
}

func (m *machine) append(t *rapid.T) {
	pattern := rapid.SampledFrom([]string{"d", "dd", "v", "ddv", "dhvdd", "h"}).Draw(t, "durable, volatile or hole")
	for i := range amounts.Draw(t, "count") {
		e := modelEntry{Entry: entryAt(m.index.Next())}
		e.Volatile = pattern[i%len(pattern)] == 'v'
		if pattern[i%len(pattern)] == 'h' {
			e = modelEntry{fate: isVanished}
		}
		m.index.Append(e.Entry)
		m.model = append(m.model, e)
	}
}

func (m *machine) take(t *rapid.T) {
	i, peek := 0, rapid.Bool().Draw(t, "peek")
	for range amounts.Draw(t, "count") {
		for i < len(m.model) && !m.model[i].ready() {
			i++
		}
		var got, want Item
		if i < len(m.model) {
			want = m.item(i)
			m.model[i].fate = isTaken
			m.model[i].deliveries++
		}
		if peek {
			if e, err := m.index.Peek(); err != nil || (e != nil) != (i < len(m.model)) || e != nil && *e != want.Entry {
				t.Fatalf("Peek gave %v, %v; want %v", e, err, want)
			}
		}
		if ok, err := m.index.Take(&got); err != nil || ok != (i < len(m.model)) || got != want {
			t.Fatalf("Take gave %v, %v, %v; want %v", got, ok, err, want)
		}
	}
}

// some visits a stride of entries in any state, forwards or backwards.
func (m *machine) some(t *rapid.T, visit func(seq uint64, e *modelEntry)) {
	stride, backwards := rapid.IntRange(1, 5).Draw(t, "stride"), rapid.Bool().Draw(t, "backwards")
	for n := rapid.IntRange(0, 4).Draw(t, "phase"); n < len(m.model); n += stride {
		i := n
		if backwards {
			i = len(m.model) - 1 - n
		}
		visit(m.base+uint64(i), &m.model[i])
	}
}

func (m *machine) requeue(t *rapid.T) {
	seen := rapid.Bool().Draw(t, "seen")
	m.some(t, func(seq uint64, e *modelEntry) {
		wasAhead := m.isAhead(int(seq - m.base))
		m.index.Requeue(seq, seen)
		if wasAhead {
			e.fate, e.deliveries = isUnread, 0
		} else if e.fate == isTaken {
			if e.fate = isWaiting; !seen {
				e.deliveries--
			}
		}
	})
}

func (m *machine) settle(t *rapid.T) {
	m.some(t, func(seq uint64, e *modelEntry) {
		var want Entry
		wasTaken := e.fate == isTaken
		if wasTaken {
			want, e.fate = e.Entry, isGone
		}
		looked, found := m.index.Lookup(seq)
		if got, ok := m.index.Settle(seq); ok != wasTaken || found != wasTaken || got != want || looked != want {
			t.Fatalf("%d: Lookup gave %v and Settle %v, want %v", seq, looked, got, want)
		}
	})
}

func (m *machine) remove(t *rapid.T) {
	from := m.drawSeq(t)
	to := from + uint64(amounts.Draw(t, "count"))
	m.giveBack(t, func(seq uint64, e *modelEntry) bool { return from <= seq && seq < to && e.fate < isPurged },
		func(release func(*Entry)) {
			noError(t, m.paging(t, func() error { return m.index.Remove(from, to, release) }))
		})
}

// discard is one action for all the ways to empty a queue, so that it gets deep between them.
func (m *machine) discard(t *rapid.T) {
	switch rapid.SampledFrom([]string{"waiting", "purge", "replayed purge", "drop"}).Draw(t, "how") {
	case "waiting":
		m.giveBack(t, func(_ uint64, e *modelEntry) bool { return e.fate == isWaiting }, func(release func(*Entry)) {
			m.index.PurgeWaiting(func(seq uint64, e *Entry) {
				if e.Addr != m.model[seq-m.base].Addr {
					t.Fatalf("%v is not entry %d", e, seq)
				}
				release(e)
			})
		})
	case "purge":
		m.forgetAhead(m.model)
		noError(t, m.index.Purge(m.index.Cursor()))
		m.purgeModel(0)
	case "replayed purge":
		from := m.drawSeq(t)
		for seq := range m.index.takenAhead { // replay takes nothing
			m.index.Requeue(seq, false)
			m.model[seq-m.base].fate, m.model[seq-m.base].deliveries = isUnread, 0
		}
		noError(t, m.index.Purge(from))
		m.purgeModel(from)
	case "drop":
		m.drop(t)
	}
}

func (m *machine) purgeModel(from uint64) {
	for i := range m.model {
		if e := &m.model[i]; e.fate == isUnread && m.base+uint64(i) < from {
			e.fate, e.deliveries = isWaiting, 1
		} else if e.fate == isUnread {
			e.fate = isPurged
		}
	}
}

// forgetAhead counts what was taken ahead as unread, as purges and snapshots do.
func (m *machine) forgetAhead(model []modelEntry) []modelEntry {
	for i := range model {
		if m.isAhead(i) {
			model[i].fate, model[i].deliveries = isUnread, 0
		}
	}
	return model
}

func (m *machine) drop(t *rapid.T) {
	m.forgetAhead(m.model)
	m.giveBack(t, func(_ uint64, e *modelEntry) bool { return e.fate == isTaken || e.fate == isWaiting }, m.index.Drop)
	for i := range m.model {
		if m.model[i].fate == isKept {
			m.model[i].fate = isForgotten
		}
	}
	m.purgeModel(0)
}

func (m *machine) check(t *rapid.T) {
	type visit struct {
		Item
		taken bool
	}
	from := m.base
	if rapid.Bool().Draw(t, "partly") {
		from = m.drawSeq(t)
	}
	var ready Tally
	var taken int64
	var got, want []visit
	var gotPurged, wantPurged, wantPast []Item
	for i := range m.model {
		e := &m.model[i]
		switch {
		case e.ready():
			ready = Tally{ready.Count + 1, ready.Bytes + int64(e.BodySize)}
		case e.fate == isTaken:
			taken++
		case e.fate == isPurged:
			wantPurged = append(wantPurged, m.item(i))
		case e.fate == isKept || e.fate == isForgotten:
			wantPast = append(wantPast, Item{Entry: e.Entry, Seq: m.base + uint64(i), Redelivered: true})
		}
		if soonest := m.index.Soonest(); e.ready() && isSooner(e.Expires, soonest) {
			t.Fatalf("Soonest is %d, after %+v", soonest, *e)
		}
		if e.fate < isPurged && m.base+uint64(i) >= from {
			want = append(want, visit{m.item(i), e.fate == isTaken})
		}
	}
	x := m.index
	if next := m.base + uint64(len(m.model)); x.Ready() != ready || x.Taken() != taken || x.Next() != next {
		t.Fatalf("ready %v, taken %d, next %d; want %v, %d, %d", x.Ready(), x.Taken(), x.Next(), ready, taken, next)
	}
	noError(t, x.Each(from, func(item *Item, taken bool) bool { got = append(got, visit{*item, taken}); return true }))
	if !slices.Equal(got, want) {
		t.Fatalf("Each gave %v, want %v", got, want)
	}
	n := min(amounts.Draw(t, "skip"), len(want))
	if end, skipped, err := x.Skip(from, int64(n)); err != nil || skipped != int64(n) || n > 0 && end <= want[n-1].Seq || n < len(want) && end > want[n].Seq {
		t.Fatalf("skipping %d of %v gave %d, %d, %v", n, want, end, skipped, err)
	}
	noError(t, x.EachPurged(func(item *Item) bool { gotPurged = append(gotPurged, *item); return true }))
	if !slices.Equal(gotPurged, append(wantPurged, wantPast...)) || len(wantPurged) > 0 && !x.Sweeping() {
		t.Fatalf("EachPurged gave %v, want %v; sweeping: %v", gotPurged, wantPurged, x.Sweeping())
	}
}
