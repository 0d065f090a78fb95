package msgstore

import (
	"math/bits"
	"slices"
	"sync/atomic"
	"time"
)

const syncBuckets = len(Stats{}.SyncLatency)

type counters struct {
	written, checkpoints, mended                 atomic.Int64
	deleted, truncated, compacted, copied, freed atomic.Int64
	setAside                                     atomic.Int64
	syncTime                                     atomic.Int64
	syncs                                        [syncBuckets]atomic.Int64
	lastMended                                   atomic.Uint64
}

// syncBucketUnit is the upper bound of the first bucket. Each next one doubles it.
const syncBucketUnit = 64 * time.Microsecond

func (c *counters) observeSync(took time.Duration) {
	c.syncTime.Add(int64(took))
	c.syncs[min(bits.Len64(uint64(took/syncBucketUnit)), syncBuckets-1)].Add(1)
}

func (s *Store) reportMended(addr Address, what string) {
	previous := Address(s.counters.lastMended.Swap(uint64(addr)))
	if previous != addr {
		s.counters.mended.Add(1)
		s.options.Logger.Warn("read past a damaged byte; check the disk", "in", what, "segment", addr.Segment(), "offset", addr.Offset())
	}
}

// Stats counts a store's work since it was opened.
type Stats struct {
	// WrittenBytes were appended to the log.
	WrittenBytes int64
	Checkpoints  int64
	// Syncs of the log took SyncTime in all. SyncLatency counts them by how
	// long they took: under 64 µs, under twice that, and so on; the last
	// bucket has the rest.
	Syncs       int64
	SyncTime    time.Duration
	SyncLatency [16]int64
	// Deleted, Truncated and Compacted count files. For them GC wrote
	// CopiedBytes, and gave back FreedBytes.
	Deleted, Truncated, Compacted int64
	CopiedBytes, FreedBytes       int64
	// Mended counts wrong bytes in headers, tables and blocks that cost no record.
	Mended int64
	// SetAside counts the damaged files that GC moved to damaged/ instead of deleting them.
	SetAside int64
}

// Stats returns the counters.
func (s *Store) Stats() Stats {
	c := &s.counters
	stats := Stats{
		WrittenBytes: c.written.Load(),
		Checkpoints:  c.checkpoints.Load(),
		SyncTime:     time.Duration(c.syncTime.Load()),
		Deleted:      c.deleted.Load(),
		Truncated:    c.truncated.Load(),
		Compacted:    c.compacted.Load(),
		CopiedBytes:  c.copied.Load(),
		FreedBytes:   c.freed.Load(),
		Mended:       c.mended.Load(),
		SetAside:     c.setAside.Load(),
	}
	for i := range c.syncs {
		stats.SyncLatency[i] = c.syncs[i].Load()
		stats.Syncs += stats.SyncLatency[i]
	}
	return stats
}

// SegmentInfo describes one file of the log.
type SegmentInfo struct {
	// First and Last are the segments that it holds. They differ only in a
	// Packed file, one that GC wrote.
	First, Last uint64
	Packed      bool
	Compression Compression
	// FileBytes is its size on disk, and UsedBytes that of its records,
	// live or dead, before compression.
	FileBytes, UsedBytes int64
	// Refs counts the references held, and ReferencedBytes their records'
	// sizes, once for each. LiveBytes counts a shared record once, and is an
	// estimate where some of its references have been released.
	Refs, ReferencedBytes, LiveBytes int64
	// Active is the segment being written, and Locked one that GC works on.
	Active, Locked bool
}

// Segments describes the log's files, oldest first.
func (s *Store) Segments() []SegmentInfo {
	// The Writer is given up between batches, so the list is not of one moment.
	const batch = 1024
	var infos []SegmentInfo
	var next uint64 // the first segment that is not listed
	for {
		infos = slices.Grow(infos, batch)
		s.mu.Lock()
		rest := s.files.segments[s.files.search(next):]
		if len(rest) > 0 && rest[0].first < next { // a new pack holds some that are listed
			infos = slices.DeleteFunc(infos, func(i SegmentInfo) bool { return i.First >= rest[0].first })
		}
		for _, g := range rest[:min(len(rest), batch)] {
			infos = append(infos, s.describe(g))
		}
		s.mu.Unlock()
		if len(rest) <= batch {
			return infos
		}
		next = infos[len(infos)-1].Last + 1
	}
}

// describe needs the Writer.
func (s *Store) describe(g *segment) SegmentInfo {
	return SegmentInfo{
		First:           g.first,
		Last:            g.last,
		Packed:          g.packed,
		Compression:     g.compression,
		FileBytes:       g.size.Load(),
		UsedBytes:       g.used.Load(),
		Refs:            g.refs,
		ReferencedBytes: g.weight,
		LiveBytes:       g.likelyLive(),
		Active:          g == s.writer.active,
		Locked:          g.locked,
	}
}

// FileName returns the file's name in the store's segments directory.
func (i SegmentInfo) FileName() string {
	return (&segment{first: i.First, last: i.Last, packed: i.Packed}).name()
}
