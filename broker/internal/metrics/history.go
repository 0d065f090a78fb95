package metrics

import "sync"

// history keeps a value for each key, and what it was at earlier samples. Its
// goal is that a key whose value stands still costs no time, and memory once.
//
// So only the latest values are stored whole. Each sample leaves a snapshot, which
// starts empty. When set first changes a key after that, it saves the old value
// in the newest snapshot. To read a key at a snapshot, walk from there to the
// newest: the first saved value is the answer, and with none it is the latest.
//
// Say that q is 5 at snapshots 1 and 2, and 8 at snapshot 3. Then latest holds
// q=8, snapshot 2 holds q=5, and the others hold nothing. A read at snapshot 1
// finds 5 in snapshot 2, and one at snapshot 3 falls through to 8.
//
// A missing key has the zero value, so setting that frees a deleted object's key.
type history[K, V comparable] struct {
	mu     sync.RWMutex
	latest map[K]V
	newest *snapshot[K, V]
	// lastChanges is how many keys changed in the last sample, as about as many will in the next.
	lastChanges int
}

// snapshot is a history at one sample. It keeps the later ones alive, but none before it.
type snapshot[K, V comparable] struct {
	history *history[K, V]
	// was holds the values that changed before the next snapshot.
	was  map[K]V
	next *snapshot[K, V]
}

// set changes a value for the coming sample.
func (h *history[K, V]) set(key K, value V) {
	h.mu.Lock()
	defer h.mu.Unlock()
	old := h.latest[key]
	if old == value {
		return
	}
	if m := h.newest; m != nil {
		if m.was == nil {
			m.was = make(map[K]V, h.lastChanges)
		}
		if _, saved := m.was[key]; !saved {
			m.was[key] = old
		}
	}
	if h.latest == nil {
		h.latest = map[K]V{}
	}
	var zero V
	if value == zero {
		delete(h.latest, key)
	} else {
		h.latest[key] = value
	}
}

// snapshot ends a sample.
func (h *history[K, V]) snapshot() *snapshot[K, V] {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := &snapshot[K, V]{history: h}
	if h.newest != nil {
		h.newest.next = m
		h.lastChanges = len(h.newest.was)
	}
	h.newest = m
	return m
}

func (m *snapshot[K, V]) get(key K) V {
	h := m.history
	h.mu.RLock()
	defer h.mu.RUnlock()
	for ; m != nil; m = m.next {
		if value, changed := m.was[key]; changed {
			return value
		}
	}
	return h.latest[key]
}
