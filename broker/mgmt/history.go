package mgmt

import "sync"

// history keeps a value for each key, and what it was at earlier samples. It
// stores only the differences, so a key whose value stands still costs no time,
// and memory once. A missing key has the zero value.
type history[K, V comparable] struct {
	mu     sync.RWMutex
	latest map[K]V
	newest *moment[K, V]
}

// moment is a history at one sample. It keeps the later ones alive, but none before it.
type moment[K, V comparable] struct {
	history *history[K, V]
	// was holds the values that changed before the next moment.
	was  map[K]V
	next *moment[K, V]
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
			m.was = map[K]V{}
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

// mark ends a sample.
func (h *history[K, V]) mark() *moment[K, V] {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := &moment[K, V]{history: h}
	if h.newest != nil {
		h.newest.next = m
	}
	h.newest = m
	return m
}

func (m *moment[K, V]) get(key K) V {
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
