package qindex

import (
	"errors"
	"slices"
	"sync"
)

// maxPageBlocks is how much is read at a time once reading proves sequential.
const maxPageBlocks = 8

// page is a run of entries.
type page struct {
	from    uint64
	entries []Entry
}

func (p *page) has(seq uint64) bool { return seq-p.from < uint64(len(p.entries)) }

func (p *page) end() uint64 { return p.from + uint64(len(p.entries)) }

// pageBuffers hold chunks too, which are smaller than blocks.
var pageBuffers = sync.Pool{New: func() any { return new([maxPageBlocks * blockSize]byte) }}

// DeferReads makes the methods that need a page from disk return a
// *NotLoadedError instead of reading it, until it is switched off again. They
// keep what they have done so far, and can simply be called again.
func (x *Index) DeferReads(deferring bool) { x.deferring = deferring }

// NotLoadedError is a read that was put off, so that the index's owner can do
// it without holding its lock: Load without the lock, then Install with it.
type NotLoadedError struct {
	// Seq is the entry that was wanted.
	Seq uint64

	index *Index
	into  *page
	// epoch is the index's, when the read was planned.
	epoch uint64
	// page has room for the entries, and holds them once loaded is set.
	page   page
	loaded bool
	// extents hold the page. If there are none, the index's own file does.
	extents []extent
	// For healing that file: after is a Fault's, stored is where the index's own
	// blocks end, and needed says which of the file's blocks matter.
	after, stored uint64
	needed        [fileBlocks]bool
}

func (*NotLoadedError) Error() string { return "a page of the queue's index has yet to be read" }

// ErrDamagedPage is returned by a Load that may not heal.
var ErrDamagedPage = errors.New("a page of the queue's index is damaged")

// fetch makes p hold seq, which is before recentFrom and in no unsaved run.
func (x *Index) fetch(seq uint64, p *page) error {
	read := x.planRead(seq, p)
	if x.deferring {
		return read
	}
	if err := read.Load(true); err != nil {
		return err
	}
	read.Install()
	return nil
}

// planRead chooses what to read for seq. The page doubles in size while reading goes on where p ended.
func (x *Index) planRead(seq uint64, p *page) *NotLoadedError {
	read := &NotLoadedError{Seq: seq, index: x, into: p, epoch: x.epoch.Load()}
	from := seq - seq%blockEntries
	blocks := uint64(1)
	if p.from < seq {
		if seq < p.end()+blockEntries {
			blocks = min(max(2*uint64(len(p.entries))/blockEntries, 1), maxPageBlocks)
		}
		// The old page may reach into the new one's first block, all of which healing must find.
		for i := 0; i < len(p.entries) && p.from+uint64(i) < from; i++ {
			read.after = max(read.after, p.entries[i].Addr)
		}
	}
	to := from + blocks*blockEntries
	// A page has all of a block that is on disk, since expiry looks at a block in one go.
	if n := len(x.extents); n > 0 && x.extents[0].from <= seq && seq < x.extents[n-1].end() {
		read.extents = x.extents
		from = max(from, x.extents[0].from)
		to = min(to, x.extents[n-1].end())
	} else {
		to = min(to, read.planBlocks())
	}
	read.page = page{from: from, entries: slices.Grow(p.entries[:0], int(to-from))[:to-from]}
	*p = page{} // its space is the read's now
	return read
}

// planBlocks notes which blocks of the file are needed from Seq's on, and returns
// where the first run of them ends. Others may have been freed.
func (r *NotLoadedError) planBlocks() (end uint64) {
	x := r.index
	r.stored = x.recentFrom
	if len(x.extents) > 0 && x.extents[0].from > r.Seq {
		r.stored = x.extents[0].from
	}
	for _, run := range x.unsavedRuns {
		if run.from > r.Seq {
			r.stored = min(r.stored, run.from)
		}
	}
	live := liveness{cursor: x.cursor, removed: &x.removed, purged: &x.purged, retained: new(Set), end: r.stored}
	if x.past != nil && r.Seq >= x.past.indexedFrom {
		live.retained = &x.past.held
	}
	first := r.Seq / blockEntries
	r.needed[first%fileBlocks] = true
	end = (first + 1) * blockEntries
	for block := first + 1; block%fileBlocks != 0 && block*blockEntries < r.stored; block++ {
		r.needed[block%fileBlocks] = live.anyIn(block*blockEntries, (block+1)*blockEntries)
		if r.needed[block%fileBlocks] && end == block*blockEntries {
			end += blockEntries
		}
	}
	return end
}

// Load reads the page, and needs no lock. If the page is damaged and heal is
// set, it is rebuilt, which can take long.
func (r *NotLoadedError) Load(heal bool) error {
	whole, err := r.read()
	switch {
	case err != nil || whole:
	case r.isStale(): // the owner's next call plans the read again
	case !heal:
		return ErrDamagedPage
	default:
		whole, err = r.heal()
	}
	r.loaded = whole && err == nil
	return err
}

// isStale reports whether the page's space may have been freed since the read
// was planned. Then a bad page proves nothing, and the read is planned again.
func (r *NotLoadedError) isStale() bool { return r.index.epoch.Load() != r.epoch }

func (r *NotLoadedError) read() (whole bool, err error) {
	d := r.index.dir
	id := r.index.id
	p := &r.page
	buffer := pageBuffers.Get().(*[maxPageBlocks * blockSize]byte)
	defer pageBuffers.Put(buffer)
	if len(r.extents) > 0 {
		for e, part := range r.parts {
			whole, err = d.readExtent(buffer[:], id, e, part)
			if !whole {
				break
			}
		}
		return whole, err
	}
	first := p.from / blockEntries
	count := len(p.entries) / blockEntries
	b, err := d.readAt(buffer[:count*blockSize], id, d.path(id, first), blockOffset(first))
	if err != nil {
		return false, err
	}
	for i := range count {
		if !decodeBlock(p.entries[i*blockEntries:], b[min(i*blockSize, len(b)):], id, first+uint64(i)) {
			return false, nil
		}
	}
	return true, nil
}

// parts yields each extent that holds some of the page, with that part of it.
func (r *NotLoadedError) parts(yield func(extent, page) bool) {
	p := &r.page
	for _, e := range r.extents {
		from := max(p.from, e.from)
		to := min(p.end(), e.end())
		if from < to && !yield(e, page{from: from, entries: p.entries[from-p.from : to-p.from]}) {
			return
		}
	}
}

// readExtent fills in p, which is whole chunks of e.
func (d *Directory) readExtent(buffer []byte, id uint64, e extent, p page) (whole bool, err error) {
	from := e.offsetOf(p.from)
	to := e.offsetOf(p.end())
	healed := d.shared.describe(e.file).healed
	if int64(len(healed)) >= to && decodeChunks(p.entries, healed[from:], id, p.from) {
		return true, nil
	}
	b, err := d.readAt(buffer[:to-from], id, d.sharedPath(e.file), from)
	return err == nil && decodeChunks(p.entries, b, id, p.from), err
}

// Install gives the index the page, if Load has read it.
func (r *NotLoadedError) Install() {
	if !r.loaded {
		return
	}
	x := r.index
	*r.into = r.page
	r.loaded = false
	for i := range r.page.entries {
		seq := r.page.from + uint64(i)
		if r.page.entries[i].Addr == 0 && seq >= x.cursor && x.Queued(seq) {
			x.noteHole()
			return
		}
	}
}
