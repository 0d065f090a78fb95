package msgstore

import (
	"bytes"
	"testing"
)

func TestOnlyASegmentWhoseReferencesHaveAllCooledLeavesTheCache(t *testing.T) {
	f := fakeFixture(t)
	filled := f.fill(3, 1, noise)
	cold, warm := filled[0], filled[1]
	want, err := f.read(cold[0].Location)
	noError(t, err)
	w := f.Lock()
	for _, record := range append(cold, warm[1:]...) {
		w.Cool(record.Addr)
	}
	w.Unlock()
	f.collect()
	if g := f.files.find(cold[0].Addr.Segment()); !g.uncached || g.mapping != nil || f.suitsAsSpare(g) {
		t.Error("a segment that nobody is about to read stays in the cache")
	}
	if f.files.find(warm[0].Addr.Segment()).uncached {
		t.Error("a segment with a record that is yet to be read has left the cache")
	}
	if got, err := f.read(cold[0].Location); err != nil || !bytes.Equal(got, want) {
		t.Errorf("a cooled record reads differently: %v", err)
	}
}
