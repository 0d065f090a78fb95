package meta

import "fmt"

// Capture is Replica.Snapshot for a caller in a hurry: the encoding, which is most of the work, comes later.
func Capture(l Log) (index uint64, encode func() []byte) {
	var m mark
	var entries []*entry
	l.View(func(s *State) {
		m = s.mark
		entries = s.loggedEntries()
	})
	return m.applied, func() []byte { return encodeSnapshot(m.counters, entries) }
}

// ReadSnapshot returns the state in what Replica.Snapshot returned.
func ReadSnapshot(data []byte) (*State, error) {
	state, _, err := decodeSnapshot(data)
	if err != nil {
		return nil, fmt.Errorf("snapshot of definitions: %w", err)
	}
	return state, nil
}

// Rewritten returns a snapshot of s with each object as change returns it, and
// without those for which that is nil. Serials and queue ids stay. change must
// keep an object's identity, and drop none that another refers to.
func (s *State) Rewritten(change func(Object) Object) []byte {
	var entries []*entry
	for _, e := range s.loggedEntries() {
		if o := change(e.object); o != nil {
			entries = append(entries, &entry{serial: e.serial, object: o})
		}
	}
	return encodeSnapshot(s.counters, entries)
}
