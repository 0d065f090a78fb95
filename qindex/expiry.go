package qindex

import (
	"cmp"
	"slices"

	"github.com/siltmq/siltmq/internal/base/varint"
)

// expiryIndex knows when each block's first entry expires, so
// that what is due can be found with no entry in memory. Its times are lower
// bounds, which are corrected when they come, and zero stands for never.
type expiryIndex struct {
	files    []expiryFile // sorted
	spare    []int64      // the blocks of a file that was dropped, for the next to reuse
	upcoming upcoming
	// soonest covers the files, and requeued the ready entries before the cursor.
	soonest, requeued int64
}

// expiryFile covers some blocks of one index file.
type expiryFile struct {
	firstBlock uint64
	soonest    int64
	blocks     []int64
}

func (f *expiryFile) number() uint64 { return f.firstBlock / fileBlocks }

// recompute works out f.soonest anew.
func (f *expiryFile) recompute() {
	f.soonest = 0
	for _, due := range f.blocks {
		f.soonest = Sooner(f.soonest, due)
	}
}

// isSooner compares two expiry times. Subtracting one turns zero, for never, into the greatest.
func isSooner(a, b int64) bool { return uint64(a-1) < uint64(b-1) }

// Sooner returns the earlier of two expiry times, where zero is never.
func Sooner(a, b int64) int64 {
	if isSooner(a, b) {
		return a
	}
	return b
}

// note lowers the time of seq's block to expires, if that is sooner.
func (a *expiryIndex) note(seq uint64, expires int64) {
	if expires == 0 {
		return
	}
	block := seq / blockEntries
	i := len(a.files) - 1
	if i < 0 || a.files[i].number() != block/fileBlocks {
		var found bool
		i, found = slices.BinarySearchFunc(a.files, block/fileBlocks, func(f expiryFile, n uint64) int {
			return cmp.Compare(f.number(), n)
		})
		if !found {
			a.files = slices.Insert(a.files, i, expiryFile{firstBlock: block, blocks: a.spare})
			a.spare = nil
		}
	}
	f := &a.files[i]
	if block < f.firstBlock {
		f.blocks = slices.Concat(make([]int64, f.firstBlock-block), f.blocks)
		f.firstBlock = block
	}
	for uint64(len(f.blocks)) <= block-f.firstBlock {
		f.blocks = append(f.blocks, 0)
	}
	at := &f.blocks[block-f.firstBlock]
	*at = Sooner(*at, expires)
	f.soonest = Sooner(f.soonest, expires)
	a.soonest = Sooner(a.soonest, expires)
}

// first returns the lowest of the blocks that are due first, and the soonest time of any other.
func (a *expiryIndex) first() (block uint64, others int64) {
	f := &a.files[0]
	for i := 1; i < len(a.files); i++ {
		other := &a.files[i]
		if isSooner(other.soonest, f.soonest) {
			f, other = other, f
		}
		others = Sooner(others, other.soonest)
	}
	at := slices.Index(f.blocks, f.soonest)
	for i, due := range f.blocks {
		if i != at {
			others = Sooner(others, due)
		}
	}
	return f.firstBlock + uint64(at), others
}

// correct sets the time of the block that first returned. others is what first returned with it.
func (a *expiryIndex) correct(block uint64, soonest, others int64) {
	i := slices.IndexFunc(a.files, func(f expiryFile) bool { return f.number() == block/fileBlocks })
	f := &a.files[i]
	f.blocks[block-f.firstBlock] = soonest
	a.soonest = Sooner(soonest, others)
	f.recompute()
	if f.soonest == 0 {
		a.files = slices.Delete(a.files, i, i+1)
	}
}

func (a *expiryIndex) clone() expiryIndex {
	files := slices.Clone(a.files)
	for i := range files {
		files[i].blocks = slices.Clone(files[i].blocks)
	}
	return expiryIndex{files: files}
}

// append encodes each time as its distance from the file's soonest, plus one.
// Blocks at either end in which nothing expires are left out, as read would do.
func (a *expiryIndex) append(dst []byte) []byte {
	dst = varint.Append(dst, uint64(len(a.files)))
	for _, f := range a.files {
		for len(f.blocks) > 0 && f.blocks[0] == 0 {
			f.blocks = f.blocks[1:]
			f.firstBlock++
		}
		for len(f.blocks) > 0 && f.blocks[len(f.blocks)-1] == 0 {
			f.blocks = f.blocks[:len(f.blocks)-1]
		}
		dst = varint.Append(dst, f.firstBlock, uint64(f.soonest), uint64(len(f.blocks)))
		for _, due := range f.blocks {
			if due != 0 {
				due -= f.soonest - 1
			}
			dst = varint.Append(dst, uint64(due))
		}
	}
	return dst
}

func (a *expiryIndex) read(r *varint.Reader) {
	for range r.Count(3) {
		first := r.Uint()
		soonest := r.Int()
		for i := range r.Count(1) {
			if distance := r.Int(); distance != 0 {
				a.note((first+uint64(i))*blockEntries, soonest+distance-1)
			}
		}
	}
}

// noteExpiry notes when an entry that was just appended expires.
func (x *Index) noteExpiry(seq uint64, expires int64) {
	if seq%blockEntries == 0 && len(x.expiry.files) <= 2 { // so that a steady flow reuses its space
		x.trimExpiry()
	}
	x.expiry.note(seq, expires)
}

// hasUnreadIn reports whether an index file may have an entry from the cursor on that is not removed.
func (x *Index) hasUnreadIn(file uint64) bool {
	from := max(file*fileEntries, x.cursor)
	to := min((file+1)*fileEntries, x.Next())
	return x.removed.nextOut(from) < to
}

// trimExpiry forgets the blocks before the cursor, and the files that have no unread entry.
func (x *Index) trimExpiry() {
	a := &x.expiry
	kept := 0
	a.soonest = 0
	for _, f := range a.files {
		if block := x.cursor / blockEntries; block > f.firstBlock {
			passed := min(block-f.firstBlock, uint64(len(f.blocks)))
			f.blocks = slices.Delete(f.blocks, 0, int(passed))
			f.firstBlock = block
			f.recompute()
		}
		if f.soonest == 0 || !x.hasUnreadIn(f.number()) {
			a.spare = f.blocks[:0]
			continue
		}
		a.files[kept] = f
		a.soonest = Sooner(a.soonest, f.soonest)
		kept++
	}
	a.files = slices.Delete(a.files, kept, len(a.files))
}
