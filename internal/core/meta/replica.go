package meta

import (
	"errors"
	"fmt"
)

var (
	errJoined    = errors.New("definitions are replicated, and change only through the cluster")
	errNotJoined = errors.New("definitions have not joined a cluster")
)

// Replica is a Log that can switch to taking its commands from a replicated log.
// The callback given to Start may call Applied, Joined and Snapshot.
type Replica interface {
	Log
	// Applied returns the index of the last Apply or Restore, or 0.
	Applied() uint64
	// Apply runs the batches in order, stores their changes and index with one
	// synced write, and reports the changes. A command without an Object gives a
	// zero Result. It needs Join, and an index above Applied. An error means that
	// nothing took effect.
	Apply(index uint64, batches ...[]Command) ([][]Result, error)
	// Snapshot returns all that is logged as of index. Equal states give equal data.
	Snapshot() (index uint64, data []byte)
	// Restore durably replaces the state with a snapshot, and so joins. It reports
	// only the difference: deletions, then creations and replacements.
	Restore(index uint64, data []byte) error
	// Join durably ends running alone. From then on every logged object is stored,
	// transient and exclusive ones too, and Submit fails. Joining again does nothing.
	Join() error
	// Joined reports whether Join or Restore ever succeeded.
	Joined() bool
}

func (l *localLog) Applied() (index uint64) {
	l.View(func(s *State) { index = s.applied })
	return index
}

func (l *localLog) Joined() (joined bool) {
	l.View(func(s *State) { joined = s.joined })
	return joined
}

func (l *localLog) Snapshot() (index uint64, data []byte) {
	index, encode := Capture(l)
	return index, encode()
}

func (l *localLog) Join() error {
	l.writing.Lock()
	defer l.writing.Unlock()
	if l.closed {
		return ErrClosed
	}
	if l.state.joined {
		return nil
	}
	var records []record
	for _, e := range l.state.entries() {
		if !e.durable {
			records = append(records, record{serial: e.serial, object: e.encoded()})
		}
	}
	if err := l.store.write(records, mark{counters: l.state.counters, joined: true, lineage: l.state.lineage}); err != nil {
		return err
	}
	l.stateMu.Lock()
	defer l.stateMu.Unlock()
	l.state.joined = true
	return nil
}

func (l *localLog) Apply(index uint64, batches ...[]Command) ([][]Result, error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	switch {
	case l.closed:
		return nil, ErrClosed
	case !l.state.joined:
		return nil, errNotJoined
	case index <= l.state.applied:
		return nil, fmt.Errorf("cannot apply index %d to definitions that are at %d", index, l.state.applied)
	}
	results := make([][]Result, len(batches))
	l.stateMu.Lock()
	t := l.state.begin()
	l.state.applied = index
	for b, batch := range batches {
		results[b] = make([]Result, len(batch))
		prepared := make([]Command, len(batch))
		for i, c := range batch {
			if c.Object != nil {
				prepared[i], results[b][i].Err = c.prepare()
			}
		}
		t.runBatch(prepared, results[b])
	}
	if err := l.finish(t, true); err != nil {
		return nil, err
	}
	return results, nil
}

func (l *localLog) Restore(index uint64, data []byte) error {
	next, records, err := decodeSnapshot(data)
	if err != nil {
		return fmt.Errorf("snapshot of definitions: %w", err)
	}
	next.joined = true
	next.applied = index

	l.writing.Lock()
	defer l.writing.Unlock()
	if l.closed {
		return ErrClosed
	}
	old := l.state
	next.lineage = old.lineage
	next.inheritUnlogged(old)
	var deletions []record
	for _, e := range old.loggedEntries() {
		deletions = append(deletions, record{serial: e.serial})
	}
	if err := l.store.write(append(deletions, records...), next.mark); err != nil {
		return err
	}
	l.stateMu.Lock()
	l.state = next
	l.stateMu.Unlock()
	if l.apply != nil {
		if changes := difference(old, next); len(changes) > 0 {
			l.apply(changes)
		}
	}
	return nil
}
