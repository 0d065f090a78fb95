package msgstore

// Flushes and marks
//
// # Goal
//
// A caller appends several records, such as the messages of a transaction, and
// after a crash must find all of them or none. Many callers must share one sync.
// And start-up must tell two things apart that look the same: a write that the
// crash cut short, which nobody was promised and which may be dropped, and a
// record that was confirmed and has since been damaged, which must be reported.
//
// A flush is the records that are appended between a Reserve and a Flush. It ends
// in a mark, a small record of the store's own, which has two jobs. It shows
// where the flush ends, so that replay can tell whether all of it is there. And
// its payload says how far the log had been synced when it was written.
//
// # Invariants
//
//   - A flush lies in one segment, since Reserve makes room for all of it first.
//   - Replay applies a flush only if it reaches the mark, record by record, and
//     has applied every flush between the checkpoint and this one.
//   - A mark never claims more than was synced. So it proves something about the
//     records before that position, and nothing about its own flush.
//   - AfterSync reports success only for a position that a finished sync covers,
//     unless Options.NoSync is set. A failed sync fails the store for good.
//   - A record's header passes its check only in this store and at its own
//     address. Neither zeros, nor the old bytes of a reused file, nor a record
//     inside a payload can be taken for more of the log.
//
// # Writing
//
//  1. Reserve (writer.go) starts a new segment if the flush may not fit. Each
//     segment's header names the address at which the log ended before it.
//  2. Append gathers records in a buffer. A large flush reaches the file in
//     several writes, which is harmless while no mark follows them.
//  3. Flush adds the mark, writes the buffer and advances syncer.written. The
//     records can then be read, and would outlive the process but not the power.
//  4. The caller gives the Writer up, and passes the position to AfterSync.
//
// Store.Pipeline writes the same bytes, but mostly without the Writer (pipeline.go).
//
// # Group commit
//
// AfterSync (sync.go) lists the caller as a waiter and wakes the syncer. That
// reads syncer.written, syncs the files, stores what it read in syncer.synced,
// and calls back every waiter up to there. It does not hold the Writer meanwhile.
// So flushes go on during a sync, and all of them share the next. There is no
// timer: a lone caller waits for one sync, and under load the groups grow.
//
// The next flush's mark records that sync. If nobody waits for another sync
// there may be no next flush, so markSynced then writes a mark by itself.
//
// # Replay
//
// Replay (recover.go) starts at the checkpoint's position. It checks record after
// record, and at each mark gives the index the flush which that ends. It enters
// the next segment only if its header names the end of the last whole flush.
//
// At the first place that holds no intact record, it searches all the rest of the
// log for marks, by their bytes, and takes the greatest position that they claim.
//
//   - If that is not beyond the place, nothing there is known to have been synced.
//     The log ends with the last whole flush. cutTail removes all that follows,
//     intact flushes too, and writing resumes in a new segment.
//   - If it is beyond, the place is damaged. Where the header can be read, perhaps
//     after mending one byte, it says where the next record is, and replay goes
//     on. The index gets a record whose checksum fails as Damaged.
//   - If it is beyond and no header can be read, Recover fails with a
//     *DamageError, since nobody knows what is missing. Salvage can read on.
//
// # Example
//
// A new store gets the records A to D. Each has 100 bytes of payload and one
// reference, and takes 118 bytes. A mark takes 24. M(n) is a mark which says that
// segment 1 is synced up to offset n. The first mark comes with the segment.
//
//	0        40      64  182 300     324 442     466 584     608      632
//	| header | M(40) | A | B | M(40) | C | M(40) | D | M(40) | M(608) |
//	                 |--- flush 1 ---|- flush 2 -|- flush 3 -|
//
// Flush 1 returns 1:324, and its caller's AfterSync starts the first sync.
// Flushes 2 and 3 are written while that runs, so their marks still say 40. The
// first sync confirms A and B, and the second both C and D. Then nobody waits, so
// the syncer writes M(608).
//
// Suppose that start-up finds wrong bytes in C, at 324.
//
//   - The power failed during the second sync, and the disk kept D but not all of
//     C. No mark says more than 40, so this is a torn tail. The index gets A and
//     B, and the file is cut to 324 bytes. Neither C nor D had been confirmed.
//   - M(608) is there, so C had been synced. If its payload is wrong, the index
//     gets A, B, C as Damaged, and D. If its header is gone, Recover fails at 1:324.
//
// One case stays ambiguous. A mark reaches the disk only after the sync that it
// tells of. If C is damaged and the power also took M(608), the damage passes for
// a torn tail. That is why a tear is logged as a warning, with its address.

const (
	// markKind is the kind of a mark. Its payload is an Address.
	markKind = 0xFF
	markSize = recordHeaderSize + 8
	// trailerSize leaves room for a flush's mark and for one after its sync.
	trailerSize = 2 * markSize
)

// Flush writes what was appended, which makes it readable, and returns the
// position to pass to AfterSync. An error means that the store has failed.
func (w *Writer) Flush() (Address, error) {
	if w.appended {
		w.dirty = true
		w.writeMark()
	}
	return w.end, w.store.Err()
}

// writeMark ends the Writer's own flush.
func (w *Writer) writeMark() {
	w.noteMark()
	w.finish(w.marked)
	if w.store.Err() == nil {
		w.moveEnd(w.bufferAt)
	}
}

// noteMark sets what the next mark will say.
func (w *Writer) noteMark() {
	w.marked = w.store.syncer.position()
	w.checkMark()
}

// moveEnd has the log end at an offset of the active segment, up to which all is written.
func (w *Writer) moveEnd(offset int64) {
	w.active.used.Store(offset)
	w.end = addressOf(w.active.first, offset)
	w.store.syncer.written.Store(uint64(w.end))
}

// markSynced records the synced position when no later flush has. Without it,
// damage to the last synced records would pass for a torn write.
func (s *Store) markSynced() {
	s.lockAlone()
	defer s.unlockAlone()
	w := &s.writer
	if w.marked < s.syncer.position() && w.fits(markSize) && s.mayWrite(markSize, false) {
		w.writeMark()
	}
}
