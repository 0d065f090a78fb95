package repair

import (
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

// space adds up what the survivors take in the fresh ledger.
//
// An alias must be in its payload's segment. If a new segment began among the
// aliases of an old one, their payloads would be written again, perhaps once for
// each queue. So what was in one segment, from its first alias on, is kept together
// in one, and then each payload counts once.
type space struct {
	bytes, entries int64
	sequence       envelope.Sequence
	// together is for Plan, and counted holds the shared payloads of the last segment in it.
	together map[uint64]int
	counted  map[msgstore.Address]bool
}

func newSpace() *space {
	return &space{together: map[uint64]int{}, counted: map[msgstore.Address]bool{}}
}

// add counts a survivor with so many references.
func (s *space) add(record *msgstore.Record, m *envelope.Envelope, refs int) {
	s.entries += int64(refs)
	segment := record.Addr.Segment()
	shared := record.SharedAt() != 0
	first := !s.counted[record.SharedAt()]
	if shared && s.together[segment] == 0 {
		clear(s.counted)
	}
	if shared || s.together[segment] > 0 {
		s.together[segment] += ledger.LoadSize(m, refs, shared, first)
	}
	if shared {
		s.counted[record.SharedAt()] = true
		s.bytes += int64(msgstore.AliasSize(refs))
	}
	if !first {
		return
	}
	s.bytes += int64(record.Size)
	if m.Origin != nil && !s.sequence.Repeats(m) {
		s.bytes += int64(msgstore.RecordSize(len(m.Origin), 0))
	}
}

// total returns the free disk space that the copying needs.
func (s *space) total() int64 {
	const indexEntrySize = 25 // with its share of a block's header
	var largest int64
	for _, size := range s.together {
		largest = max(largest, int64(ledger.RoomTogether(size)))
	}
	// Segments have unused ends until the next checkpoint lets GC trim them.
	unused := s.bytes/16 + min(s.bytes, ledger.LoadCheckpointBytes) + msgstore.DefaultSegmentSize + largest
	const keptBack = msgstore.DefaultSegmentSize // the store starts no segment without its reserve and margin
	return s.bytes + unused + keptBack + s.entries*indexEntrySize + 1<<20
}
