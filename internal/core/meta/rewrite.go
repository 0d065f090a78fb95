package meta

import "fmt"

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
