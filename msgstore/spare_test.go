package msgstore

import (
	"bytes"
	"log/slog"
	"slices"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

func TestARecycledSegmentShowsNothingOfItsEarlierLife(t *testing.T) {
	var logged bytes.Buffer
	options := manualOn(fakedisk.New(1))
	options.Logger = slog.New(slog.NewTextHandler(&logged, nil))
	f := openFixture(t, "/store", options)
	f.drop(f.fill(1, 1, noise)[0]...)
	f.collect()
	for !f.writer.recycled { // the new records line up with the old ones
		f.put(noise(len(f.payloads), 1000), 1)
	}
	noError(t, f.Sync())

	options.FS = f.fake().PowerLoss()
	salvage, err := OpenSalvage("/store", Options{FS: options.FS})
	noError(t, err)
	noError(t, salvage.Walk(0, SalvageVisitor{
		Record: func(string, *Record) error { return nil }, Progress: func(int64) {},
		Fault: func(fault Fault) { t.Errorf("a walk finds %+v", fault) },
	}))
	if f.successor(options).audit(len(f.refs.held)); logged.Len() > 0 {
		t.Errorf("recovery logged %s", &logged)
	}
}

func TestASegmentThatIsBeingReadIsNotRecycled(t *testing.T) {
	f, _ := mappedFixture(t, fixtureSegment)
	records := f.fill(1, 1, noise)[0]
	finish := f.stall(records[0].Location)
	f.drop(records...)
	f.collect()
	f.fill(2, 1, prose)
	if !bytes.Equal(finish(), f.payloads[0]) {
		t.Error("the record changed under its reader")
	}
}

func TestAnIdleStoreKeepsOnlyItsStandingSpares(t *testing.T) {
	options := manualOn(fakedisk.New(1))
	options.Spares = 2
	f := openFixture(t, "/store", options)
	f.makeSpares()
	for _, records := range f.fill(6, 1, noise) {
		f.drop(records...)
	}
	for _, want := range []int{1 + 6, 1 + 2} {
		f.collect()
		if files := f.listLog(); len(files) != want {
			t.Fatalf("the directory has %v, want %d files", files, want)
		}
	}
}

func TestASpareThatWasDeletedIsDoneWithout(t *testing.T) {
	f := fakeFixture(t)
	f.drop(f.fill(1, 1, noise)[0]...)
	f.collect()
	noError(t, f.fs.Remove(f.spares.files[0].path))
	f.audit(len(slices.Concat(f.fill(2, 1, noise)...)))
}

func TestSparesStayClearOfTheDiskLimit(t *testing.T) {
	options := manualOn(fakedisk.New(1))
	free, err := options.FS.Free("/")
	noError(t, err)
	options.Spares, options.KeepFree = 2, free-3*fixtureSegment
	f := openFixture(t, "/store", options)
	if f.makeSpares(); len(f.spares.files) > 0 {
		t.Errorf("it made %v", f.spares.files)
	}
}
