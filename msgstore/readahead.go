package msgstore

import "sync/atomic"

// A fault on a page that is not cached stalls a scheduler slot, and makes the
// kernel read around it, by up to several MiB. That suits a queue whose records
// lie side by side, and is waste for one whose records are far apart. A page
// that was asked for in advance causes neither.
//
// So a reader first asks for just the pages of its records. Once readers have
// asked for a sixteenth of a file, most of it is likely to be wanted, and they
// switch to a large window ahead of them, as walks do from the start. That
// bounds both the bytes read in vain and the system calls for one file.

const (
	// readAhead is the size of the window.
	readAhead = 2 << 20
	// denseShare is the part of a file, as a divisor, after which the window is used.
	denseShare = 16
	// pageSize is the unit of bookkeeping. The kernel's may be larger.
	pageSize = 4 << 10
	// maxFetchGap is the most that is read in vain to join two requests.
	maxFetchGap = 4 * pageSize
)

// fetches is what was asked of one mapping. Readers share it without a lock,
// since a race only repeats a hint.
type fetches struct {
	pages     []atomic.Uint64 // a bit for each that was asked for
	bytes     atomic.Int64    // in those pages
	windowEnd atomic.Int64    // of the last window
}

func (f *fetches) init(size int64) { f.pages = make([]atomic.Uint64, size/pageSize/64+1) }

func (f *fetches) has(page int64) bool { return f.pages[page/64].Load()&(1<<(page%64)) != 0 }

func (m *mapping) dense() bool { return m.fetched.bytes.Load() >= int64(len(m.data))/denseShare }

// fetch asks for the pages of a range, unless that was done before.
func (m *mapping) fetch(from, to int64) {
	f := &m.fetched
	to = min(to, int64(len(m.data)))
	first := from / pageSize
	last := (to - 1) / pageSize
	if from >= to || f.has(first) && f.has(last) {
		return
	}
	for page := first; page <= last; page++ {
		if !f.has(page) {
			f.pages[page/64].Or(1 << (page % 64))
			f.bytes.Add(pageSize)
		}
	}
	m.Prefetch(from, to-from)
}

// justWritten reports whether segment id is among the newest, which are in memory.
func (s *Store) justWritten(id uint64) bool { return id >= s.firstOfRun && id+2 >= s.newest.Load() }

// mayBeCold reports whether the pinned file may have to come from the disk.
func (r *Reader) mayBeCold() bool {
	g := r.pinned.segment
	return g.packed || !r.store.justWritten(g.last)
}

// prepareRead precedes the reading of a range of a pinned file that may be cold.
func (r *Reader) prepareRead(from, to int64) {
	switch {
	case r.glancing:
		r.pinned.await(from, to)
	case r.pinned.dense():
		r.readAheadFrom(from)
	default:
		r.pinned.fetch(from, to)
	}
}

// await brings in just the pages of a range, and does not count them towards the window.
func (m *mapping) await(from, to int64) {
	m.Prefetch(from, to-from)
	if file, ok := m.Mapping.(interface{ Await(offset, length int64) }); ok {
		file.Await(from, to-from)
	}
}

// readAheadFrom moves the window on, once half of it has been read.
func (r *Reader) readAheadFrom(offset int64) {
	m := r.pinned
	if offset >= m.fetched.windowEnd.Load()-readAhead/2 && r.mayBeCold() {
		m.fetched.windowEnd.Store(offset + readAhead)
		m.Prefetch(offset, readAhead)
	}
}

// Prefetch says that the records at location(0) to location(n-1) are about to
// be read, so that the disk can fetch them together. It is only a hint, which
// leaves every error to Read, and like Read it ends the last record's validity.
func (r *Reader) Prefetch(n int, location func(i int) Location) {
	for i := 0; i < n; {
		id := location(i).Addr.Segment()
		if r.store.justWritten(id) {
			return
		}
		if err := r.pinFrom(id); err != nil {
			return
		}
		m := r.pinned
		if m == nil || !m.segment.covers(id) || m.dense() {
			return
		}
		// Records that lie close together in this file share a request.
		from, to := r.extent(location(i))
		i++
		for i < n && m.segment.covers(location(i).Addr.Segment()) {
			nextFrom, nextTo := r.extent(location(i))
			if nextFrom < from || nextFrom > to+maxFetchGap {
				break
			}
			to = max(to, nextTo)
			i++
		}
		m.fetch(from, to)
	}
}

// extent returns the part of the pinned file that reading a record touches.
func (r *Reader) extent(loc Location) (from, to int64) {
	if !r.pinned.segment.packed {
		return loc.Addr.Offset(), loc.Addr.Offset() + int64(loc.Size)
	}
	table, err := r.packTable()
	if err != nil {
		return 0, 0
	}
	if number := table.blockOf(loc.Addr); number >= 0 {
		return table.span(number)
	}
	return 0, 0
}
