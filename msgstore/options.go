package msgstore

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// Limits and defaults of Options.
const (
	MinSegmentSize     = 4 << 10
	MaxSegmentSize     = 256 << 20
	DefaultSegmentSize = 16 << 20
	DefaultGCThreshold = 0.5
	DefaultGCRate      = 256 << 20
	DefaultColdAfter   = 30 * time.Second
)

// An Address must have room for any offset in a segment.
const _ uint = 1<<offsetBits - MaxSegmentSize

// Options tune a Store. The zero value gives the defaults, and a store written
// under one set opens under any other.
type Options struct {
	// SegmentSize is the size to which segments are preallocated.
	SegmentSize int64
	// Spares is how many files, up to 16, are kept ready to be written over, which
	// makes small syncs quicker and steadier. A busy log keeps more for a while.
	Spares int
	// KeepFree is the disk space that should hold no data: see Space. Spares stay
	// well clear of it, and up to two segments of it are allocated as the reserve.
	KeepFree int64
	// NoSync makes AfterSync call back without waiting for the disk.
	// Checkpoints still sync, so power loss costs only the newest records.
	NoSync bool
	// GCThreshold is the live share, at most 0.9, under which a segment is compacted.
	GCThreshold float64
	// GCRate paces compaction, in bytes written a second. A byte read counts a quarter.
	GCRate int64
	// Compression is applied to the files that GC writes, and makes it rewrite
	// segments that have not changed for ColdAfter.
	Compression Compression
	ColdAfter   time.Duration
	// ReadOnly recovers in memory and changes no file.
	ReadOnly bool
	// Manual starts no goroutines: the caller drives Sync, Checkpoint and
	// Collect, and GC acts without its usual delays.
	Manual bool
	// Formats, if set, is asked before the store writes what release 0.1 cannot
	// read. While it says no, the store keeps to the first formats, at some cost.
	Formats FormatGate
	// Logger receives damage reports and background errors. Nil discards them.
	Logger *slog.Logger
	// FS must be nil outside this module, whose tests put a simulated disk
	// here. It is no part of the stable API.
	FS disk.FS
}

// FormatGate decides when a store may leave the formats of release 0.1 behind.
type FormatGate interface {
	// AllowsNewFormat may do I/O, and is not called under the Writer.
	AllowsNewFormat() bool
}

// allowsNewFormat is to be asked only when a newer format is about to be used.
func (s *Store) allowsNewFormat() bool {
	return s.options.Formats == nil || s.options.Formats.AllowsNewFormat()
}

func (o Options) withDefaults() (Options, error) {
	o.SegmentSize = cmp.Or(o.SegmentSize, DefaultSegmentSize)
	o.GCThreshold = cmp.Or(o.GCThreshold, DefaultGCThreshold)
	o.GCRate = cmp.Or(o.GCRate, DefaultGCRate)
	o.ColdAfter = cmp.Or(o.ColdAfter, DefaultColdAfter)
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	if o.FS == nil {
		o.FS = disk.OS
	}
	switch {
	case o.SegmentSize < MinSegmentSize || o.SegmentSize > MaxSegmentSize:
		return o, fmt.Errorf("segment size %d is not between 4 KiB and 256 MiB", o.SegmentSize)
	case !(o.GCThreshold > 0 && o.GCThreshold <= 0.9):
		return o, fmt.Errorf("GC threshold %v is not above 0 and at most 0.9", o.GCThreshold)
	case o.Spares < 0 || o.Spares > maxSpares:
		return o, fmt.Errorf("%d spare segments are not from 0 to %d", o.Spares, maxSpares)
	case o.GCRate < 0:
		return o, fmt.Errorf("GC rate %d is negative", o.GCRate)
	case o.Compression > Zstd:
		return o, fmt.Errorf("unknown compression %d", o.Compression)
	}
	return o, nil
}
