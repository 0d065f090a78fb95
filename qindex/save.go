package qindex

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// Save decides where each snapshot's newest entries go, so that a checkpoint
// syncs few files however many indexes have changed:
//
//   - The deepest few get blocks in files of their own, which take no memory at
//     any depth. Their extents move there too.
//   - The others append an extent to a shared file. Like the digits of a counter,
//     short extents merge into longer ones, so that an index has few.
//   - A short tail stays in the state while all tails together are small.
//
// So the entries of an index lie, oldest first, in its own blocks, in its
// extents, in its state's tail, and in memory alone.
const (
	// leastExtent is the fewest entries that are worth an extent.
	leastExtent = 5
	// leastFiledPast is the fewest entries for which an index with a past gets blocks. A past
	// makes every busy index deep, and each would otherwise take a sync at each checkpoint.
	leastFiledPast = fileEntries
	// mergeWidth is how many extents merge at once, at least.
	mergeWidth = 4
	// maxUnsynced files are written before any is synced, so that they share a journal commit.
	maxUnsynced     = 16
	sharedWriteSize = 256 << 10
)

// ErrSyncFailed is matched by the errors of Save that rule out trying again.
var ErrSyncFailed = errors.New("syncing a queue index")

func syncError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrSyncFailed, err)
}

// layout is where a snapshot's entries are once it is saved.
type layout struct {
	extents  []extent
	tailFrom uint64
	written  []span
}

type span struct{ from, to uint64 }

// Save writes and syncs what the snapshots need. If it fails they are as they
// were. Save, Publish, Free and Prune are for one goroutine at a time.
func (d *Directory) Save(snapshots []*Snapshot) error {
	w := &saver{dir: d, limits: d.Limits.withDefaults()}
	w.plan(snapshots)
	layouts := make([]layout, len(snapshots))
	for i := 0; i < len(snapshots) && w.err == nil; i++ {
		layouts[i] = w.save(snapshots[i])
	}
	if err := w.finish(); err != nil {
		d.shared.closeFile() // it may end in half a write
		return err
	}
	for i, s := range snapshots {
		s.setLayout(layouts[i])
	}
	return nil
}

// saver is the state of one Save. After an error it does nothing more.
type saver struct {
	dir    *Directory
	limits Limits
	err    error

	// filed holds the snapshots that get blocks.
	filed map[*Snapshot]bool
	// sharing allows extents, and tailsPageOut asks for them even for short tails.
	sharing, tailsPageOut bool

	unsynced []disk.File
	wrote    bool
	entries  []Entry
	encoded  []byte
	// sources are shared files that are open for reading.
	sources map[uint32]disk.File

	// shared is the file that takes extents. buffer goes at bufferAt, and holds those in buffered.
	shared   disk.File
	number   uint32
	buffer   []byte
	bufferAt int64
	buffered []placedExtent
}

// plan picks the snapshots that get blocks, and decides whether the others may get extents.
func (w *saver) plan(snapshots []*Snapshot) {
	var deep []*Snapshot
	inline := w.dir.inline
	moving := false
	deferring := false
	w.filed = map[*Snapshot]bool{}
	for _, s := range snapshots {
		inline += min(len(s.tail), blockEntries)
		moving = moving || w.dir.MustMove(s)
		if len(s.runs) > 0 { // only blocks can leave out what lies between runs
			w.filed[s] = true
		} else if s.isDeep() && s.encodedPast != nil && s.unfiled() < leastFiledPast && w.dir.mayShare() {
			deferring = true
		} else if s.isDeep() {
			deep = append(deep, s)
		}
	}
	crowded := len(deep) > w.limits.OwnFiles
	heavy := inline > w.limits.Inline
	w.sharing = (crowded || heavy || moving || deferring) && w.dir.mayShare()
	w.tailsPageOut = w.sharing && heavy
	if w.sharing && crowded {
		slices.SortStableFunc(deep, func(a, b *Snapshot) int { return cmp.Compare(b.unfiled(), a.unfiled()) })
		deep = deep[:w.limits.OwnFiles]
	}
	for _, s := range deep {
		w.filed[s] = true
	}
}

// save writes what s needs, and returns where its entries will then be.
func (w *saver) save(s *Snapshot) layout {
	l := layout{extents: s.extents, tailFrom: s.tailFrom}
	deep := s.isDeep()
	if w.filed[s] {
		l = w.file(s)
		deep = false
	}
	if !w.sharing {
		return l
	}
	tail := s.tail[l.tailFrom-s.tailFrom:]
	keep := w.dir.shared.firstToMove(l.extents)
	if keep < 0 {
		wantsExtent := len(tail) >= leastExtent && (deep || w.tailsPageOut)
		if !wantsExtent {
			return l
		}
		keep = unmerged(l.extents, len(tail))
	}
	run := w.join(s.id, l.extents[keep:], page{from: l.tailFrom, entries: tail})
	l.extents = append(l.extents[:keep:keep], w.appendExtent(s.id, run))
	l.tailFrom = run.end()
	return l
}

// unmerged returns how many extents stay as they are when one of count entries is added.
func unmerged(extents []extent, count int) int {
	keep := len(extents)
	for keep > 0 && int(extents[keep-1].count) <= count {
		keep--
		count += int(extents[keep].count)
	}
	if len(extents)-keep+1 < mergeWidth {
		return len(extents)
	}
	return keep
}

// file writes all of a snapshot's whole blocks.
func (w *saver) file(s *Snapshot) (l layout) {
	runs := append(slices.Clone(s.runs), page{from: s.tailFrom, entries: s.tail})
	runs[0] = w.join(s.id, s.extents, runs[0])
	l.tailFrom = max(s.next()-s.next()%blockEntries, runs[len(runs)-1].from)
	if l.tailFrom < s.tailFrom {
		// The last block has begun in an extent, and stays there.
		l.extents = trimExtents(s.extents, l.tailFrom)
		l.tailFrom = s.tailFrom
	}
	for _, run := range runs {
		end := run.end() - run.end()%blockEntries
		for seq := run.from; seq < end && w.err == nil; {
			to := min(end, seq-seq%fileEntries+fileEntries) // a file at a time
			w.writeBlocks(s.id, seq, run.entries[seq-run.from:to-run.from])
			l.written = append(l.written, span{from: seq, to: to})
			seq = to
		}
	}
	return l
}

func (w *saver) writeBlocks(id, seq uint64, entries []Entry) {
	w.dir.writing.Lock()
	f, err := w.dir.writeBlocks(id, seq, entries)
	w.dir.writing.Unlock()
	w.err = err
	if err == nil {
		w.syncLater(f)
	}
}

// join returns the entries of extents and of the run that follows them, until it is next called.
func (w *saver) join(id uint64, extents []extent, run page) page {
	if len(extents) == 0 {
		return run
	}
	from := extents[0].from
	w.entries = slices.Grow(w.entries[:0], int(run.end()-from))[:run.from-from]
	for _, e := range extents {
		w.readExtent(id, e, w.entries[e.from-from:e.end()-from])
	}
	w.entries = append(w.entries, run.entries...)
	return page{from: from, entries: w.entries}
}

func (w *saver) readExtent(id uint64, e extent, entries []Entry) {
	if w.err != nil || w.tryExtent(id, e, entries) {
		return
	}
	w.closeSources() // healing may make the file anew
	w.dir.healing.Lock()
	defer w.dir.healing.Unlock()
	w.err = w.dir.healShared(id, e, page{from: e.from, entries: entries})
}

// tryExtent leaves it to healing to say why a file cannot be read.
func (w *saver) tryExtent(id uint64, e extent, entries []Entry) bool {
	healed := w.dir.shared.describe(e.file).healed
	if len(healed) > int(e.offset) && decodeChunks(entries, healed[e.offset:], id, e.from) {
		return true
	}
	f := w.sources[e.file]
	if f == nil {
		if len(w.sources) == 0 || len(w.sources) == maxReads {
			w.closeSources()
		}
		var err error
		f, err = w.dir.FS.Open(w.dir.sharedPath(e.file))
		if err != nil {
			return false
		}
		w.sources[e.file] = f
	}
	w.encoded = slices.Grow(w.encoded[:0], int(e.size()))[:e.size()]
	n, _ := f.ReadAt(w.encoded, int64(e.offset))
	return decodeChunks(entries, w.encoded[:n], id, e.from)
}

func (w *saver) closeSources() {
	for _, f := range w.sources {
		_ = f.Close() // it was only read
	}
	w.sources = map[uint32]disk.File{}
}

func (w *saver) appendExtent(id uint64, run page) extent {
	if w.shared != nil && w.bufferAt+int64(len(w.buffer)) >= w.limits.SharedFileSize {
		w.endShared()
	}
	if w.shared == nil && w.err == nil {
		w.beginShared()
	}
	e := extent{
		from:   run.from,
		count:  uint32(len(run.entries)),
		file:   w.number,
		offset: uint32(w.bufferAt) + uint32(len(w.buffer)),
	}
	for i := range run.entries {
		if addr := run.entries[i].Addr; addr != 0 {
			e.firstAddr = min(cmp.Or(e.firstAddr, addr), addr)
			e.lastAddr = max(e.lastAddr, addr)
		}
	}
	w.buffer = appendChunks(w.buffer, id, run.from, run.entries)
	w.buffered = append(w.buffered, placedExtent{id: id, extent: e})
	if len(w.buffer) >= sharedWriteSize {
		w.flushShared()
	}
	return e
}

func (w *saver) beginShared() {
	w.number, w.bufferAt = w.dir.shared.openFile(w.limits.SharedFileSize)
	open := w.dir.FS.Edit
	if w.bufferAt == 0 {
		open = w.dir.FS.Create // a crash may have left one of that name
	}
	f, err := open(w.dir.sharedPath(w.number))
	w.err = err
	if err == nil {
		w.shared = f
	}
}

func (w *saver) flushShared() {
	if w.err == nil && len(w.buffer) > 0 {
		_, w.err = w.shared.WriteAt(w.buffer, w.bufferAt)
	}
	if w.err == nil {
		w.dir.shared.place(w.buffered...)
	}
	w.bufferAt += int64(len(w.buffer))
	w.buffer = w.buffer[:0]
	w.buffered = w.buffered[:0]
}

func (w *saver) endShared() {
	w.flushShared()
	w.syncLater(w.shared)
	w.shared = nil
}

func (w *saver) syncLater(f disk.File) {
	w.unsynced = append(w.unsynced, f)
	w.wrote = true
	if len(w.unsynced) > maxUnsynced {
		w.syncAll()
	}
}

func (w *saver) syncAll() {
	for _, f := range w.unsynced {
		if w.err == nil {
			w.err = f.Sync()
			// Where writing takes new space, a sync can be the first to find none.
			// The next Save writes all that this one did again, and so relies on no lost page.
			if !disk.IsFull(w.err) {
				w.err = syncError(w.err)
			}
		}
		w.err = errors.Join(w.err, f.Close())
	}
	w.unsynced = w.unsynced[:0]
}

func (w *saver) finish() error {
	w.closeSources()
	if w.shared != nil {
		w.endShared()
	}
	w.syncAll()
	if w.err != nil || !w.wrote {
		return w.err
	}
	return syncError(w.dir.FS.SyncDir(w.dir.Path))
}
