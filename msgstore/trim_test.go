package msgstore

import (
	"slices"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

// formatGate counts how often it is asked.
type formatGate struct {
	allows bool
	asked  int
}

func (g *formatGate) AllowsNewFormat() bool {
	g.asked++
	return g.allows
}

// laggingFixture has small records, of whose owners only the first few still hold them.
func laggingFixture(t *testing.T, gate *formatGate, owners, lagging int) (f *fixture, records []stored) {
	options := manualOn(fakedisk.New(1))
	options.Formats = gate
	f = openFixture(t, "/store", options)
	records = slices.Concat(f.fill(2, owners, func(seed, _ int) []byte { return noise(seed, 50) })...)
	for _, record := range records {
		f.release(record.refs[lagging:]...)
	}
	f.collect()
	return f, records
}

func (f *fixture) wantNoMoreCopying() {
	f.tb.Helper()
	copied := f.Stats().CopiedBytes
	f.collect()
	f.collect()
	if f.Stats().CopiedBytes != copied {
		f.tb.Errorf("GC copied %d more bytes, though nothing had changed", f.Stats().CopiedBytes-copied)
	}
}

func TestCompactionDropsDeadReferences(t *testing.T) {
	const owners, lagging = 501, 100
	f, records := laggingFixture(t, &formatGate{allows: true}, owners, lagging)
	for _, held := range []int{lagging, 1} {
		for _, record := range records {
			f.release(record.refs[held:lagging]...)
		}
		f.collect()
		if g, limit := f.Segments()[0], len(records)*(100+3*held); g.Last != 2 || g.FileBytes > int64(limit) {
			t.Fatalf("%d records with %d references each should take at most %d bytes: %+v", len(records), held, limit, g)
		}
		f.wantNoMoreCopying()
		f.audit(held * len(records))
		f.successor(Options{FS: f.fake().Kill(), ReadOnly: true}).audit(held * len(records))
		noError(t, f.View(func(r *Reader) error {
			record, err := r.Read(records[7].Location)
			if err == nil && !slices.Equal(record.AppendRefs(nil), records[7].refs[:held]) {
				t.Errorf("the references are %v", record.AppendRefs(nil))
			}
			return err
		}))
		f = f.reopen()
		f.wantNoMoreCopying()
	}
	if got := salvaged(t, f.fs, addressOf(3, 0)); !slices.Equal(got, locations(records)) {
		t.Errorf("salvage finds %v", got)
	}
}

func TestReferencesStayWhileTheOldFormatMust(t *testing.T) {
	f, records := laggingFixture(t, &formatGate{}, 501, 1)
	if copied := f.Stats().CopiedBytes; copied != 0 {
		t.Errorf("GC copied %d bytes, which cannot have saved any", copied)
	}
	for i, record := range records {
		if i%4 != 0 {
			f.release(record.refs[0])
		}
	}
	f.collect()
	f.wantNoMoreCopying()
	pack := f.contentOf(f.firstPath())
	if version := le.Uint32(pack[len(pack)-packFooterSize+8:]); version != 1 || !f.Segments()[0].Packed {
		t.Errorf("%s has version %d", f.firstPath(), version)
	}
	f.audit((len(records) + 3) / 4)
}

func TestASmallSavingDoesNotRaiseTheFormat(t *testing.T) {
	gate := &formatGate{allows: true}
	f, records := laggingFixture(t, gate, 3, 1)
	for i, record := range records {
		if i%4 != 0 {
			f.release(record.refs[0])
		}
	}
	f.collect()
	if gate.asked != 0 || f.Stats().Compacted == 0 {
		t.Errorf("the gate was asked %d times, with %+v", gate.asked, f.Stats())
	}
}
