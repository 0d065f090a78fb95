package msgstore

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// markSignature is what bytes 4 to 12 of every mark's header hold.
var markSignature = []byte{markSize - recordHeaderSize, 0, 0, 0, markKind, 0, 0, 0}

// recover restores the index, replays the log into it, and readies the Writer.
// flush.go explains how replay finds the end of the log.
func (s *Store) recover() error {
	c := s.loaded
	s.loaded = nil
	if err := s.index.Restore(c.state, c.clean); err != nil {
		return err
	}
	replay := replay{store: s, end: c.position, damaged: map[*segment]bool{}}
	if err := s.View(replay.run); err != nil {
		return err
	}
	if err := s.cutTail(c.position, max(c.position, replay.marked), replay.end); err != nil {
		return err
	}
	for _, g := range s.files.segments[s.files.search(c.position.Segment()):] {
		if replay.damaged[g] {
			s.noteDamage(g, "replay met wrong bytes in it")
		}
	}

	// Writing resumes in a new segment, so that nothing of a torn tail can
	// ever line up behind new records.
	w := &s.writer
	w.end = replay.end
	w.dirty = true
	w.nextID = replay.end.Segment()
	if replay.end.Offset() > segmentHeaderSize {
		w.nextID++
	}
	s.firstOfRun = w.nextID
	s.syncer.written.Store(uint64(w.end))
	s.syncer.synced.Store(uint64(w.end))
	s.unsavedLog.Store(replay.bytes)
	if err := s.index.Recovered(w); err != nil {
		return err
	}
	if c.clean && !s.options.ReadOnly {
		return s.Checkpoint() // from here on, a crash must not pass for a clean stop
	}
	return nil
}

// cutTail makes the log durable between from and end, and removes all that follows.
// Up to synced, it is known to be on the disk already.
func (s *Store) cutTail(from, synced, end Address) error {
	tail := s.files.segments[s.files.search(from.Segment()):]
	kept := 0
	for kept < len(tail) && addressOf(tail[kept].first, segmentHeaderSize) < end {
		kept++
	}
	var discarded []string
	for _, g := range tail[kept:] {
		discarded = append(discarded, s.files.path(g))
	}
	unmap(s.files.replace(tail[kept:]))
	if s.options.ReadOnly {
		return nil
	}
	for _, g := range tail[:kept] {
		s.files.shrink(g, g.used.Load())
		err := s.edit(s.files.path(g), func(f disk.File) error {
			if err := f.Truncate(g.used.Load()); err != nil {
				return err
			}
			if err := s.rewrite(f, unsyncedFrom(g, synced), g.used.Load()); err != nil {
				return err
			}
			return f.Sync()
		})
		if err != nil {
			return err
		}
	}
	if len(discarded) == 0 {
		return nil
	}
	for _, path := range discarded {
		if err := s.fs.Remove(path); err != nil {
			return err
		}
	}
	return s.fs.SyncDir(s.files.dir) // their numbers are about to be used again
}

// rewrite is disk.Rewrite, but gives way on a full disk, where only a running store can make room.
func (s *Store) rewrite(f disk.File, from, to int64) error {
	err := disk.Rewrite(f, from, to)
	if disk.IsFull(err) {
		s.options.Logger.Warn("the disk is too full to write the newest data again; if a sync has failed since it was mounted, remount it", "error", err)
		return nil
	}
	return err
}

// unsyncedFrom returns the offset from which a sync up to an address does not cover g.
func unsyncedFrom(g *segment, synced Address) int64 {
	switch {
	case synced <= addressOf(g.first, segmentHeaderSize): // a checkpoint's position can precede the file itself
		return 0
	case synced.Segment() == g.first:
		return synced.Offset()
	}
	return g.used.Load()
}

// replay applies the flushes that follow a checkpoint, up to the first that a
// crash left incomplete.
type replay struct {
	store   *Store
	end     Address // of the last flush applied
	bytes   int64
	refs    []Ref
	payload Record // of the last alias
	// marked is how far the marks of the applied flushes say the log was synced.
	marked Address
	// synced is the furthest that any mark says the log was synced. It is
	// looked up at the first bad record.
	synced   Address
	searched bool
	// torn says that bytes follow the last whole flush.
	torn bool
	// damaged files are marked only once replay has succeeded, since a start that fails must change nothing.
	damaged map[*segment]bool
}

// run replays segment after segment. It fails if the log breaks off before a position that was synced.
func (p *replay) run(r *Reader) error {
	s := p.store
	for id := p.end.Segment(); ; id++ {
		start := max(p.end, addressOf(id, segmentHeaderSize))
		follows, err := p.enter(r, id, start)
		if err != nil {
			return err
		}
		if !follows {
			break
		}
		if err := p.applySegment(r, start); err != nil {
			return err
		}
		if p.end.Segment() != id {
			break
		}
	}
	if synced, err := p.wasSynced(p.end); err != nil || synced {
		return errors.Join(err, &DamageError{Addr: p.end, Reason: "synced records follow, but no record starts here"})
	}
	if p.torn {
		s.options.Logger.Warn("the log ends in a torn write, of which nothing was confirmed unless the disk is damaged",
			"segment", p.end.Segment(), "offset", p.end.Offset())
	}
	if g := s.files.find(p.end.Segment() + 1); g != nil {
		s.options.Logger.Info("discarded an unsynced segment at the end of the log", "segment", g.first)
	}
	return nil
}

// enter pins segment id, and reports whether the log goes on in it.
func (p *replay) enter(r *Reader, id uint64, start Address) (bool, error) {
	if err := r.pinFrom(id); err != nil {
		return false, err
	}
	m := r.pinned
	exists := m != nil && m.segment.first == id && !m.segment.packed
	if start.Offset() > segmentHeaderSize {
		if !exists || int64(len(m.data)) < start.Offset() {
			return false, &DamageError{
				Addr:   start,
				Reason: "the file is missing, or ends before the checkpoint's position",
			}
		}
		return true, nil
	}
	if !exists {
		return false, nil
	}
	header, state, err := decodeSegmentHeader(m.data)
	if state == mended {
		p.store.reportMended(addressOf(id, 0), "segment header")
		p.damaged[m.segment] = true
	}
	genuine := state != broken && header.id == id && header.salt == p.store.salt
	// Nothing precedes the segment in which replay starts. Any other must follow the last whole flush.
	continues := start == p.end || header.previous == p.end
	return genuine && continues, err
}

// applySegment checks the records of the pinned segment from start on, and applies each flush when it comes to its mark.
func (p *replay) applySegment(r *Reader, start Address) error {
	g := r.pinned.segment
	data := r.pinned.data
	flush := start.Offset()
	offset := flush
	r.record.pastRun = true
	for p.store.salt.decode(&r.record, addressOf(g.first, offset), data[offset:]) {
		// A header that lost its first byte with the sector before can be mended,
		// and so, rarely, can an old one in a recycled file. Neither is a fault of the disk.
		if r.record.Damaged || r.record.mended {
			synced, err := p.wasSynced(r.record.Addr)
			if err != nil {
				return err
			}
			if !synced {
				break
			}
			p.damaged[g] = true
		}
		if r.record.mended {
			p.store.reportMended(r.record.Addr, "record header")
		}
		offset += int64(r.record.Size)
		if r.record.Kind == markKind {
			if !r.record.Damaged {
				p.marked = max(p.marked, Address(le.Uint64(r.record.Payload)))
			}
			g.used.Store(offset)
			if err := p.applyFlush(r, flush, offset-markSize); err != nil {
				return err
			}
			p.bytes += offset - flush
			flush = offset
			p.end = addressOf(g.first, offset)
		}
	}
	next := data[flush:min(offset+recordHeaderSize, int64(len(data)))]
	p.torn = len(bytes.TrimLeft(next, "\x00")) > 0
	return nil
}

// applyFlush gives the index the records between two offsets, which applySegment has checked.
func (p *replay) applyFlush(r *Reader, offset, end int64) error {
	s := p.store
	g := r.pinned.segment
	record := &r.record
	for offset < end {
		s.salt.decode(record, addressOf(g.first, offset), r.pinned.data[offset:])
		offset += int64(record.Size)
		if record.form == sharedPayload {
			g.countPayload(record.Size)
			continue
		}
		p.resolveAndCount(r)
		if err := s.index.Replay(&s.writer, record); err != nil {
			return fmt.Errorf("replaying the record at %v: %w", record.Addr, err)
		}
	}
	return nil
}

// resolveAndCount adds the record that was just decoded to its file's summary, unless it is damaged.
func (p *replay) resolveAndCount(r *Reader) {
	g := r.pinned.segment
	record := &r.record
	stored := record.Size
	var target SharedPayload
	if record.form == alias {
		target, _ = record.target() // without one, it turns out Damaged
		record.resolve(p.payloadIn(r.pinned))
	}
	if record.Damaged {
		return
	}
	p.refs = record.AppendRefs(p.refs[:0])
	switch {
	case record.form == alias:
		g.countAlias(stored, record.Size, p.refs, target.refs)
	case len(p.refs) == 0 && p.store.isPrefix(record.Kind):
		g.countPrefix(record.Size)
	default:
		g.countRefs(record.Size, p.refs)
	}
}

// payloadIn is Reader.readPayload without the marker for damage, which replay puts off.
func (p *replay) payloadIn(m *mapping) func(Location) *Record {
	return func(loc Location) *Record {
		found := p.store.salt.decode(&p.payload, loc.Addr, m.data[loc.Addr.Offset():])
		if !found || p.payload.Damaged {
			p.damaged[m.segment] = true
		}
		if !found {
			return nil
		}
		return &p.payload
	}
}

// wasSynced reports whether a later mark proves that the record at addr had
// reached the disk, in which case a fault in it is damage and not a torn write.
// Marks are searched for only as this evidence: replay never resumes at one.
func (p *replay) wasSynced(addr Address) (bool, error) {
	if p.searched {
		return p.synced > addr, nil
	}
	p.searched = true
	err := p.store.View(func(r *Reader) error {
		for id := addr.Segment(); ; id = r.pinned.segment.last + 1 {
			if err := r.pinFrom(id); err != nil || r.pinned == nil {
				return err
			}
			p.findMarks(r.pinned, addr)
		}
	})
	return p.synced > addr, err
}

// findMarks raises p.synced to what the intact marks in m say, from an address on.
func (p *replay) findMarks(m *mapping, from Address) {
	at := 0
	if m.segment.first == from.Segment() {
		at = int(from.Offset())
	}
	var mark Record
	for ; at+markSize <= len(m.data); at++ {
		skip := bytes.Index(m.data[at+4:], markSignature)
		at += skip
		if skip < 0 || at+markSize > len(m.data) {
			return
		}
		addr := addressOf(m.segment.first, int64(at))
		if p.store.salt.decodeIntact(&mark, addr, m.data[at:]) {
			p.synced = max(p.synced, Address(le.Uint64(mark.Payload)))
		}
	}
}
