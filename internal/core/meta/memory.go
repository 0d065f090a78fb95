package meta

import (
	"maps"
	"slices"
)

// Memory is a Replica for tests and passing copies. It differs from OpenLocal's only
// in that its disk is a map.
type Memory struct {
	*localLog
	disk *memoryStore
}

// NewMemory returns an empty Log that touches no file.
func NewMemory() *Memory { return openMemory(&memoryStore{objects: map[uint64][]byte{}}) }

// Restarted returns a new, unstarted Log with what a crash would leave of m now.
// The two are independent, and m may be open or closed.
func (m *Memory) Restarted() *Memory {
	m.writing.Lock()
	defer m.writing.Unlock()
	return openMemory(&memoryStore{objects: maps.Clone(m.disk.objects), mark: m.disk.mark})
}

func openMemory(disk *memoryStore) *Memory {
	state := newState()
	for _, serial := range slices.Sorted(maps.Keys(disk.objects)) {
		if err := state.restore(record{serial: serial, object: disk.objects[serial]}); err != nil {
			panic(err) // memory does not rot, so this is a bug in the package
		}
	}
	state.resume(disk.mark)
	return &Memory{localLog: newLocalLog(disk, state), disk: disk}
}

type memoryStore struct {
	objects map[uint64][]byte
	mark    mark
}

func (s *memoryStore) write(records []record, m mark) error {
	for _, r := range records {
		if r.object == nil {
			delete(s.objects, r.serial)
		} else {
			s.objects[r.serial] = r.object
		}
	}
	s.mark = m
	return nil
}

func (s *memoryStore) close() error { return nil }
