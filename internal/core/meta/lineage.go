package meta

import (
	"encoding/binary"
	"errors"
	"fmt"

	"go.etcd.io/bbolt"
)

// Lineage is what tells one definitions file from another, and from an older
// copy of itself. Each node has its own: it is not replicated.
type Lineage struct {
	// ID is the same in all copies of a file, and empty until Continue is first called.
	ID string
	// Starts counts the calls of Continue.
	Starts uint64
	// LastQueueID is the highest that had been given out when the file was last written.
	LastQueueID uint64
	// The ids above UnsureAfter, up to UnsureThrough, were reserved by release
	// 0.1, which did not record how many of them it gave out.
	UnsureAfter, UnsureThrough uint64
}

// Lineage returns the state's lineage.
func (s *State) Lineage() Lineage {
	lineage := s.lineage
	if s.joined {
		lineage.LastQueueID = s.lastQueueID
	}
	return lineage
}

// Continue durably gives l, which this package made, an ID and a count of
// starts. Unless l has joined a cluster, later queues get ids above usedQueueID,
// even if the write fails.
func Continue(l Log, id string, starts, usedQueueID uint64) error {
	local, ok := l.(interface {
		continueLineage(id string, starts, usedQueueID uint64) error
	})
	if !ok {
		return errors.New("these definitions keep no lineage")
	}
	return local.continueLineage(id, starts, usedQueueID)
}

func (l *localLog) continueLineage(id string, starts, usedQueueID uint64) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	if l.closed {
		return ErrClosed
	}
	l.stateMu.Lock()
	s := l.state
	s.lineage.ID = id
	s.lineage.Starts = starts
	if !s.joined {
		s.lastQueueID = max(s.lastQueueID, usedQueueID)
	}
	l.stateMu.Unlock()
	return l.write(&transition{after: s.mark})
}

// The lineage has a bucket of its own, which release 0.1 neither reads nor removes.
var lineageBucket = []byte("lineage")

const lineageSize = 5 * 8 // without the ID

func putLineage(tx *bbolt.Tx, m mark) error {
	b, err := tx.CreateBucketIfNotExists(lineageBucket)
	if err != nil {
		return err
	}
	var payload []byte
	for _, n := range []uint64{m.lastQueueID, m.lineage.Starts, m.lineage.LastQueueID, m.lineage.UnsureAfter, m.lineage.UnsureThrough} {
		payload = binary.BigEndian.AppendUint64(payload, n)
	}
	return b.Put(headerKey, seal(headerKey, append(payload, m.lineage.ID...)))
}

// loadLineage completes a state that has its objects and its header's mark.
func (s *State) loadLineage(tx *bbolt.Tx) error {
	var reserved uint64 // as the header had it when the lineage was written
	if b := tx.Bucket(lineageBucket); b != nil {
		payload, ok := unseal(headerKey, b.Get(headerKey))
		if !ok || len(payload) < lineageSize {
			return fmt.Errorf("%w: bad lineage", ErrDamaged)
		}
		field := func(i int) uint64 { return binary.BigEndian.Uint64(payload[8*i:]) }
		reserved = field(0)
		s.lineage = Lineage{Starts: field(1), LastQueueID: field(2), UnsureAfter: field(3), UnsureThrough: field(4), ID: string(payload[lineageSize:])}
	}
	if s.joined || reserved == s.lastQueueID {
		return nil
	}
	// Release 0.1 has made queues since. Ids rise, so it gave out all up to the highest that is left.
	if s.lineage.UnsureThrough == 0 {
		s.lineage.UnsureAfter = s.lineage.LastQueueID
		for id := range s.queues {
			s.lineage.UnsureAfter = max(s.lineage.UnsureAfter, id)
		}
	}
	s.lineage.UnsureThrough = s.lastQueueID
	s.lineage.LastQueueID = s.lastQueueID
	return nil
}
