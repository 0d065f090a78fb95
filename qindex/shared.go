package qindex

import (
	"maps"
	"slices"
	"sync"

	"github.com/siltmq/siltmq/internal/base/invariant"
)

// sharedFiles is what a Directory knows of its shared files. They are only
// appended to. Space comes back when a file holds nothing that is needed, and a
// sparse one is vacated for that: its indexes write their extents anew.
type sharedFiles struct {
	// mu is a leaf.
	mu    sync.Mutex
	files map[uint32]*sharedFile
	// last is the highest number in use, and open that of the file that takes new extents, or zero.
	last, open uint32
	// vacating is the number of the file that is being emptied, or zero.
	vacating uint32
	// size and live are the sums over files.
	size, live int64
	// emptied lists the files whose live bytes may have come to zero.
	emptied []uint32
}

type sharedFile struct {
	// live is the bytes that published snapshots need.
	size, live int64
	// placed has the extents that were written, needed or not.
	placed []placedExtent
	// healed stands in for the file if healing could not write to it.
	healed []byte
}

type placedExtent struct {
	id uint64
	extent
}

// file needs mu.
func (t *sharedFiles) file(number uint32) *sharedFile {
	f := t.files[number]
	if f == nil {
		if t.files == nil {
			t.files = map[uint32]*sharedFile{}
		}
		f = new(sharedFile)
		t.files[number] = f
		t.last = max(t.last, number)
		t.emptied = append(t.emptied, number)
	}
	return f
}

// grow needs mu.
func (t *sharedFiles) grow(f *sharedFile, size int64) {
	t.size += max(size-f.size, 0)
	f.size = max(f.size, size)
}

// place notes extents that are in their files.
func (t *sharedFiles) place(extents ...placedExtent) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range extents {
		f := t.file(e.file)
		f.placed = append(f.placed, e)
		t.grow(f, e.offsetOf(e.end()))
	}
}

// openFile returns the file that takes new extents, and where it ends.
func (t *sharedFiles) openFile(maxSize int64) (number uint32, size int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open == 0 || t.files[t.open].size >= maxSize {
		t.open = t.last + 1
	}
	return t.open, t.file(t.open).size
}

// closeFile has the next extent start a new file.
func (t *sharedFiles) closeFile() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open = 0
}

// replace moves the live bytes from one snapshot's extents to the next's.
func (t *sharedFiles) replace(before, after []extent) {
	if slices.Equal(before, after) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range after {
		t.file(after[i].file).live += after[i].size()
		t.live += after[i].size()
	}
	for i := range before {
		f := t.file(before[i].file)
		f.live -= before[i].size()
		t.live -= before[i].size()
		if invariant.Enabled && f.live < 0 { // it would be removed while some is still needed
			invariant.Failf("%s has %d live bytes", sharedName(before[i].file), f.live)
		}
		if f.live == 0 {
			t.emptied = append(t.emptied, before[i].file)
		}
	}
}

// takeEmpty forgets the files that nothing needs, and returns their numbers.
func (t *sharedFiles) takeEmpty() (empty []uint32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, number := range t.emptied {
		if f := t.files[number]; f != nil && f.live == 0 {
			empty = append(empty, number)
			t.size -= f.size
			delete(t.files, number)
		}
	}
	t.emptied = nil
	if t.files[t.open] == nil {
		t.open = 0
	}
	if t.files[t.vacating] == nil {
		t.vacating = 0
	}
	return empty
}

// found notes the size of a file in the directory, and reports whether it is known.
func (t *sharedFiles) found(number uint32, size int64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.files[number]
	if f != nil {
		t.grow(f, size)
	}
	return f != nil
}

// toVacate picks the sparsest file once more is dead than live, beyond slack, and
// returns the extents that were placed in it.
func (t *sharedFiles) toVacate(slack int64) []placedExtent {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.vacating == 0 && t.size > 2*t.live+slack {
		least := 1.0
		for _, number := range slices.Sorted(maps.Keys(t.files)) {
			f := t.files[number]
			if share := float64(f.live) / float64(f.size); share < least {
				t.vacating = number
				least = share
			}
		}
	}
	if t.vacating == 0 {
		return nil
	}
	if t.open == t.vacating {
		t.open = 0
	}
	return t.files[t.vacating].placed
}

// firstToMove returns the place of the first extent in the file that is being vacated, or -1.
func (t *sharedFiles) firstToMove(extents []extent) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.IndexFunc(extents, func(e extent) bool { return e.file == t.vacating })
}

// describe returns a copy of what is known of a file, which is empty if it is gone.
func (t *sharedFiles) describe(number uint32) sharedFile {
	t.mu.Lock()
	defer t.mu.Unlock()
	if f := t.files[number]; f != nil {
		return *f
	}
	return sharedFile{}
}

func (t *sharedFiles) keepHealed(number uint32, content []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if f := t.files[number]; f != nil {
		f.healed = content
	}
}
