package msgstore

// Index is the state that a store's user derives from the log: who still
// holds which reference. The package example has a small one.
type Index interface {
	// Restore loads what Snapshot.Save returned, or nothing for a new store.
	// clean says that the store was closed, so that no record will be replayed.
	Restore(state []byte, clean bool) error
	// Replay applies a record written after that snapshot. The store has
	// counted its references unless it is Damaged. It may Release through w.
	Replay(w *Writer, record *Record) error
	// Recovered follows the last Replay, and may Release too.
	Recovered(w *Writer) error
	// Snapshot captures the index. The Writer is held, so it must be quick.
	Snapshot() Snapshot
	// Pressure is the memory that a checkpoint would free, as a share of what
	// is worth one: 1 asks for a checkpoint, and always 0 is fine for a small
	// index. It is called often, from any goroutine.
	Pressure() float64
}

// IncrementalSnapshot is a Snapshot that can also save only what has changed, so
// that a large index costs little to checkpoint. Index.Restore then gets what
// one Save returned, followed by what each later SaveChanges did.
type IncrementalSnapshot interface {
	Snapshot
	// SaveChanges is like Save, but returns only what differs from the last
	// snapshot that was Published. Save may still be called after it.
	SaveChanges() ([]byte, error)
}

// Replacer is an Index that can append an intact copy of a damaged record, and
// read that in its place. Backup does not count such a record as damage.
type Replacer interface {
	// Replacement returns the copy, if there is one. It is called from any goroutine.
	Replacement(damaged Address) (Location, bool)
}

// Snapshot is an Index as of one log position.
type Snapshot interface {
	// Save syncs any files of the index's own, and returns the rest of its state.
	Save() ([]byte, error)
	// Published says that no older snapshot will ever be restored.
	Published()
	// Holds reports whether a reference was held. GC calls it after Published.
	Holds(Ref) bool
}

// Prefixer is an Index whose records may share a prefix: a record with no
// references that holds what those after it have in common, up to the next
// prefix. GC keeps it for as long as it keeps any of those in the same file.
// It must be at most 32 times as long as each of them.
type Prefixer interface {
	// IsPrefix reports whether records of a kind are prefixes. It is called from any goroutine.
	IsPrefix(kind uint8) bool
}

// maxPrefixRatio is that bound.
const maxPrefixRatio = 32

func (s *Store) isPrefix(kind uint8) bool { return s.prefixer != nil && s.prefixer.IsPrefix(kind) }
