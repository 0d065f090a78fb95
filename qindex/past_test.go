package qindex

import (
	"testing"

	"github.com/siltmq/siltmq/internal/base/leaving"
)

func TestAPastOfAnyLengthHasABoundedState(t *testing.T) {
	dir, _ := newDirectory(t)
	x := New(dir, testID)
	const seconds, each = 20 * maxDepartures, 50
	for second := range int64(seconds) {
		from := x.Next()
		appendEntries(x, each)
		noError(t, x.Keep(from, x.Next(), leaving.Note{At: 1000 * (second + 1)}))
	}
	s := x.Snapshot()
	noError(t, dir.Save([]*Snapshot{s}))
	if size := len(s.Append(nil)); size > 12<<10 {
		t.Errorf("the state takes %d bytes", size)
	}
	var kept int64
	for _, d := range x.Departures {
		kept += d.Count
		if span := d.At - d.First; span > 2*1000*seconds/maxDepartures {
			t.Errorf("a departure spans %d ms", span)
		}
	}
	if kept != seconds*each {
		t.Errorf("%d are counted as kept", kept)
	}
}

func TestEntriesThatAreRewoundTogetherShareOneForward(t *testing.T) {
	dir, _ := newDirectory(t)
	x := New(dir, testID)
	appendEntries(x, 1000)
	noError(t, x.Keep(0, 1000, leaving.Note{At: 1}))
	var plan Plan
	for seq := uint64(0); seq < 1000; seq += 3 {
		plan.Add(seq, 0)
	}
	missing, err := x.Rewind(x.Next(), plan, nil)
	if err != nil || missing != 0 || x.Ready().Count != 334 || len(x.forwards) != 1 {
		t.Fatalf("%d are ready and %d missing, with %d forwards: %v", x.Ready().Count, missing, len(x.forwards), err)
	}
	noError(t, x.Remove(0, x.Next(), func(*Entry) {}))
	if s := x.Snapshot(); len(x.forwards) != 0 || s.Holds(0) || !s.Holds(1) {
		t.Errorf("with the rewound ones settled, it has %d forwards, and holds 0: %v, and 1: %v", len(x.forwards), s.Holds(0), s.Holds(1))
	}
}

func TestADurableEntryThatIsLeftOfAPurgeIsStillCountedAfterARestart(t *testing.T) {
	dir, _ := newDirectory(t)
	x := New(dir, testID)
	for i := range uint64(10) {
		x.Append(Entry{Addr: i + 1, Size: 1, Volatile: i < 9})
	}
	noError(t, x.KeepPurged(0, leaving.Note{At: 1, Until: 2, Why: leaving.Purged}))
	_, err := x.Rewind(x.Next(), Plan{{From: 0, Count: 9}}, nil)
	noError(t, err)
	s := x.Snapshot()
	noError(t, dir.Save([]*Snapshot{s}))
	x, err = Restore(dir, testID, s.Append(nil))
	noError(t, err)
	var kept int64
	for _, d := range x.Departures {
		kept += d.Count
	}
	if kept != 1 {
		t.Errorf("%d are counted as kept", kept)
	}
}

func TestAnIndexWhosePastIsGoneIsStoredInTheFirstFormat(t *testing.T) {
	dir, _ := newDirectory(t)
	keeping, plain := New(dir, testID), New(dir, testID)
	appendEntries(keeping, 5)
	appendEntries(plain, 5)
	noError(t, plain.Remove(0, 3, func(*Entry) {}))
	noError(t, keeping.Keep(0, 3, leaving.Note{At: 1}))
	var all Set
	keeping.AddDeparted(&all, 0, 3)
	keeping.Forget(&all)
	noError(t, keeping.Sweep(10, func(*Entry) {}))
	if got, want := keeping.Snapshot().Append(nil), plain.Snapshot().Append(nil); string(got) != string(want) {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestWhatIsTakenUnderAWindowIsKeptInNoMemory(t *testing.T) {
	dir, _ := newDirectory(t)
	x := New(dir, testID)
	x.ExpectKeeping(true)
	appendEntries(x, 20*blockEntries)
	x.Snapshot()
	var keys []uint64
	for item := new(Item); x.Ready().Count > 0; keys = append(keys, item.Seq) {
		_, err := x.Take(item)
		noError(t, err)
	}
	x.KeepTaken(keys, 0, leaving.Note{At: 1})
	s := x.Snapshot()
	noError(t, dir.Save([]*Snapshot{s}))
	if size := len(s.Append(nil)); size > 100 || !s.Holds(0) {
		t.Errorf("the state takes %d bytes, and holds the first: %v", size, s.Holds(0))
	}
}

func TestPurgesMergeOnceTheyCannotBeUndone(t *testing.T) {
	dir, _ := newDirectory(t)
	x := New(dir, testID)
	for at := int64(1); at <= 4*maxDepartures; at++ {
		appendEntries(x, 1)
		noError(t, x.KeepPurged(x.Cursor(), leaving.Note{At: at, Until: at + 10, Why: leaving.Purged}))
	}
	undoable := 0
	for _, d := range x.Departures {
		if d.Until > 4*maxDepartures && d.Count == 1 {
			undoable++
		}
	}
	if len(x.past.departures) > maxDepartures || undoable != 10 {
		t.Errorf("there are %d departures, of which %d can be undone", len(x.past.departures), undoable)
	}
}
