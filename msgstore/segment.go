package msgstore

import (
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

const (
	segmentMagic      = "SILTLOG\n"
	segmentHeaderSize = 40
)

// segment is one file of the log: either a segment as it was written, or a
// pack, which holds the survivors of the segments first to last.
type segment struct {
	first, last uint64
	packed      bool
	// size is the file's size, and bounds what readers map.
	size atomic.Int64
	// used is where the records end or, in a pack, their size uncompressed.
	used atomic.Int64

	damage fileDamage

	// Guarded by the Writer.
	summary
	// checkpointed is what the summary was at the published checkpoint.
	checkpointed struct{ refs, weight int64 }
	changedAt    time.Time   // when a checkpoint last saw the weight change
	sparseSince  time.Time   // zero while the segment is dense
	compression  Compression // what was last tried on it
	unsaved      bool        // it is in fileTable.unsaved
	locked       bool        // GC is working on it
	gc           gcFileState
	// cooled counts the references that Cool was told of, and uncached says that the file has left the page cache for that.
	cooled   int64
	uncached bool // only GC uses it

	// Guarded by the file table.
	mapping *mapping
	pins    int // of all its mappings, retired ones too
}

// summary is all that memory knows of a segment's records. Weight counts a
// record's size once for each reference, so it exceeds the live bytes where
// records are shared. Only a walk of the segment measures those exactly.
type summary struct {
	refs, weight int64
	// volatileRefs and volatileWeight are the shares of those that a restart ends.
	volatileRefs, volatileWeight int64
	// measuredLive and measuredWeight are the live bytes and the weight at one
	// moment: as the records were written, or when GC last walked them.
	measuredLive, measuredWeight int64
	// measuredPrefixes is the part of measuredLive that is prefixes, which weigh nothing.
	// A checkpoint does not hold it, so after a restart it is the most that it can be.
	measuredPrefixes int64
	// fanout is the most references on one record.
	fanout int64
}

// countRefs counts the references to one record of that size.
func (s *summary) countRefs(size uint32, refs []Ref) {
	if len(refs) == 0 {
		return
	}
	n := int64(len(refs))
	s.refs += n
	s.weight += n * int64(size)
	s.measuredLive += int64(size)
	s.measuredWeight += n * int64(size)
	s.fanout = max(s.fanout, n)
	for i := range refs {
		if refs[i].Volatile {
			s.volatileRefs++
			s.volatileWeight += int64(size)
		}
	}
}

// countPayload counts a shared payload. Its aliases bring the weight.
func (s *summary) countPayload(size uint32) { s.measuredLive += int64(size) }

// countAlias counts an alias that takes stored bytes and stands for size. Its payload has so many sharers.
func (s *summary) countAlias(stored, size uint32, refs []Ref, sharers uint32) {
	s.fanout = max(s.fanout, int64(sharers), 2) // even one alias does not weigh what it takes
	if len(refs) == 0 {
		// Its references were volatile. It counts as released, or else its payload would pass for live.
		s.measuredWeight += int64(size)
		return
	}
	s.countRefs(size, refs)
	s.measuredLive += int64(stored) - int64(size)
}

func (s *summary) countPrefix(size uint32) {
	s.measuredLive += int64(size)
	s.measuredPrefixes += int64(size)
}

// assumePrefixes takes for prefixes all live bytes that the weight does not vouch for.
func (s *summary) assumePrefixes() {
	s.measuredPrefixes = max(s.measuredLive-s.measuredWeight/max(s.fanout, 1), 0)
}

func (s *summary) setMeasured(found measurement) {
	s.measuredLive = found.live
	s.measuredWeight = found.weight
	s.measuredPrefixes = found.prefixes
}

func (s *summary) add(other *summary) {
	s.refs += other.refs
	s.weight += other.weight
	s.volatileRefs += other.volatileRefs
	s.volatileWeight += other.volatileWeight
	s.measuredLive += other.measuredLive
	s.measuredWeight += other.measuredWeight
	s.measuredPrefixes += other.measuredPrefixes
	s.fanout = max(s.fanout, other.fanout)
}

// leastLive returns the fewest live bytes that go with the given weight.
func (s *summary) leastLive(weight int64) int64 {
	released := s.measuredWeight - weight
	deadPrefixes := min(s.measuredPrefixes, maxPrefixRatio*max(released, 0))
	return max(s.measuredLive-released-deadPrefixes, weight/max(s.fanout, 1))
}

// likelyLive assumes that records are shared as they were when last measured.
func (s *summary) likelyLive() int64 {
	if s.measuredWeight == 0 {
		return 0
	}
	return int64(float64(s.weight) * float64(s.measuredLive) / float64(s.measuredWeight))
}

func (g *segment) covers(id uint64) bool { return g.first <= id && id <= g.last }

func (g *segment) name() string {
	if g.packed {
		return fmt.Sprintf("%012d-%012d.pack", g.first, g.last)
	}
	return fmt.Sprintf("%012d.seg", g.first)
}

// segmentNamed is the inverse of name. It returns nil for any other file.
func segmentNamed(name string) *segment {
	stem, extension, _ := strings.Cut(name, ".")
	first, last, isRange := strings.Cut(stem, "-")
	if !isRange {
		last = first
	}
	g := &segment{packed: extension == "pack"}
	g.first, _ = strconv.ParseUint(first, 10, 64-offsetBits)
	g.last, _ = strconv.ParseUint(last, 10, 64-offsetBits)
	if g.first == 0 || g.last < g.first || g.name() != name {
		return nil
	}
	return g
}

// segmentHeader starts a segment. Each names the end of the one before, so
// that recovery notices a lost tail in the middle of the chain.
type segmentHeader struct {
	id       uint64
	previous Address
	salt     salt
}

func (h segmentHeader) append(dst []byte) []byte {
	from := len(dst)
	dst = append(dst, segmentMagic...)
	dst = le.AppendUint32(dst, formatVersion)
	dst = le.AppendUint64(dst, h.id)
	dst = le.AppendUint64(dst, uint64(h.previous))
	dst = le.AppendUint64(dst, uint64(h.salt))
	return seal(dst, from)
}

func decodeSegmentHeader(b []byte) (segmentHeader, condition, error) {
	if len(b) < segmentHeaderSize {
		return segmentHeader{}, broken, nil
	}
	b, state := unseal(b[:segmentHeaderSize])
	if state == broken || string(b[:8]) != segmentMagic {
		return segmentHeader{}, broken, nil
	}
	h := segmentHeader{
		id:       le.Uint64(b[12:]),
		previous: Address(le.Uint64(b[20:])),
		salt:     salt(le.Uint64(b[28:])),
	}
	return h, state, checkVersion(fmt.Sprintf("segment %d", h.id), le.Uint32(b[8:]))
}
