package fakedisk

import (
	"math/rand/v2"
	"slices"
	"syscall"
)

// A node is a file or a directory, apart from its name.
type node struct {
	// Directories only.
	names, durableNames map[string]*node

	// Files only.
	visible, durable content
	changes          []change // unsynced, oldest first; images share the array
	mappings         []*mapping
	refs             int // visible names, open files and mappings
	locked           bool
	copied           int64 // bytes that copying on write takes until the next sync
}

func newDir() *node {
	return &node{names: map[string]*node{}, durableNames: map[string]*node{}}
}

func (n *node) isDir() bool { return n.names != nil }

func (n *node) record(ch change) {
	n.visible.apply(ch)
	n.changes = append(n.changes, ch)
}

// write stores p, which must lie within the size.
func (n *node) write(p []byte, offset int64, at uint64) {
	for _, m := range n.mappings {
		copy(m.span(offset, offset+int64(len(p))), p)
	}
	for len(p) > 0 {
		index := offset / sectorSize
		s := n.visible.get(index).clone()
		copied := copy(s[offset%sectorSize:], p)
		n.record(change{at: at, index: index, sector: s})
		p = p[copied:]
		offset += int64(copied)
	}
}

// forgetWrites keeps about half of the sectors written up to a time from ever being synced.
func (n *node) forgetWrites(until uint64, rng *rand.Rand) {
	n.changes = slices.DeleteFunc(slices.Clone(n.changes), func(ch change) bool {
		return ch.sector != nil && ch.at <= until && rng.IntN(2) == 0
	})
}

func (n *node) flip(offset int64, mask byte) {
	index := offset / sectorSize
	flipped := func(s *sector) *sector {
		s = s.clone()
		s[offset%sectorSize] ^= mask
		return s
	}
	n.visible.set(index, flipped(n.visible.get(index)))
	if offset < n.durable.size {
		n.durable.set(index, flipped(n.durable.get(index)))
	}
	n.changes = slices.Clone(n.changes)
	for i, ch := range n.changes {
		if ch.sector != nil && ch.index == index {
			n.changes[i].sector = flipped(ch.sector)
		}
	}
	for _, m := range n.mappings {
		n.visible.read(m.span(offset, offset+1), offset)
	}
}

func (d *Disk) resize(n *node, size int64) error {
	old := n.visible.size
	if size == old {
		return nil
	}
	if size > old && size-old > d.capacity-d.used {
		return syscall.ENOSPC
	}
	d.used += size - old
	n.record(change{at: d.tick(), size: size})
	for _, m := range n.mappings {
		if size > old {
			clear(m.span(old, size))
		} else {
			poison(m.span(size, old))
		}
	}
	return nil
}

// release drops a reference. The last one gives the space back.
func (d *Disk) release(n *node) {
	n.refs--
	if n.refs == 0 {
		d.used -= n.visible.size
		d.dropCopies(n)
	}
}

// copyOnWrite takes the room for writing over a range of n.
func (d *Disk) copyOnWrite(n *node, offset, length int64) error {
	var need int64
	for i := offset / sectorSize; d.copies && i*sectorSize < min(offset+length, n.visible.size); i++ {
		if s := n.visible.get(i); s != nil && s == n.durable.get(i) {
			need += sectorSize
		}
	}
	if need > max(d.capacity-d.used, 0) {
		return syscall.ENOSPC
	}
	d.used += need
	n.copied += need
	return nil
}

func (d *Disk) dropCopies(n *node) {
	d.used -= n.copied
	n.copied = 0
}
