package msgstore

import "testing"

func panics(call func()) (panicked bool) {
	defer func() { panicked = recover() != nil }()
	call()
	return false
}

func TestReserveDoesNotDropUnflushedRecords(t *testing.T) {
	f := fakeFixture(t)
	w := f.Lock()
	defer w.Unlock()
	noError(t, w.Reserve(RecordSize(5, 0)))
	loc := w.Append(fixtureKind, nil, []byte("first"))
	// Whether or not Reserve refuses, the record must still be there to flush.
	panics(func() { noError(t, w.Reserve(fixtureSegment)) })
	_, err := w.Flush()
	noError(t, err)
	_, err = f.read(loc)
	noError(t, err)
}

func TestAppendRefusesTheKindOfMarks(t *testing.T) {
	f := fakeFixture(t)
	w := f.Lock()
	defer w.Unlock()
	noError(t, w.Reserve(RecordSize(5, 0)))
	if !panics(func() { w.Append(markKind, nil, []byte("first")) }) {
		t.Error("a record was written that replay takes for the end of a flush")
	}
}
