package fakedisk

import (
	"maps"
	"slices"
)

// PowerLoss returns the disk as it might be found if the power failed now, and
// leaves d running. Each unsynced sector write, size change and directory
// operation is kept or dropped on its own; some images keep all, some none.
// Every call draws a new outcome.
func (d *Disk) PowerLoss() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	o := outage{image: d.blank(), names: map[*node]map[string]*node{}}
	// Besides the extremes: a few survivors, half, and a few holes.
	odds := [...]float64{0, 1, 0.1, 0.5, 0.5, 0.5, 0.9, 0.98}
	o.odds = odds[o.image.rng.IntN(len(odds))]
	for _, m := range d.moves {
		if o.keeps() {
			m.apply(o.namesOf)
		}
	}
	o.image.root = o.survivor(d.root, nil)
	o.image.count(o.image.root)
	return o.image
}

// An outage builds the image of one power loss.
type outage struct {
	image *Disk
	odds  float64                    // that an unsynced change is kept
	names map[*node]map[string]*node // the surviving state of directories
}

func (o *outage) keeps() bool { return o.image.rng.Float64() < o.odds }

func (o *outage) namesOf(dir *node) map[string]*node {
	if o.names[dir] == nil {
		o.names[dir] = maps.Clone(dir.durableNames)
	}
	return o.names[dir]
}

// survivor returns a copy of n, and of all below it, as the power loss leaves them.
func (o *outage) survivor(n *node, ancestors []*node) *node {
	if !n.isDir() {
		c := n.durable.clone()
		for _, ch := range n.changes {
			if o.keeps() {
				c.apply(ch)
			}
		}
		if len(n.changes) > 0 {
			c.clip() // a sector may have been kept without the size that covers it
		}
		return &node{visible: c, durable: c.clone()}
	}
	dir := newDir()
	names := o.namesOf(n)
	ancestors = append(ancestors, n)
	// Sorted, so that the seed alone decides which draw a file gets.
	for _, name := range slices.Sorted(maps.Keys(names)) {
		// Dropping one of several directory renames can close a loop.
		if child := names[name]; !slices.Contains(ancestors, child) {
			dir.names[name] = o.survivor(child, ancestors)
		}
	}
	maps.Copy(dir.durableNames, dir.names)
	return dir
}

// Kill returns the disk as the next process would find it after kill -9, and
// leaves d running. Everything is visible, what was unsynced is still unsynced,
// and locks are free.
func (d *Disk) Kill() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	image := d.blank()
	t := nodeCopies{}
	image.root = t.of(d.root)
	for _, m := range d.moves {
		m.node = t.of(m.node)
		m.from.dir = t.of(m.from.dir)
		m.to.dir = t.of(m.to.dir)
		image.moves = append(image.moves, m)
	}
	image.count(image.root)
	return image
}

// nodeCopies maps nodes to their copies.
type nodeCopies map[*node]*node

func (t nodeCopies) of(n *node) *node {
	if n == nil || t[n] != nil {
		return t[n]
	}
	if !n.isDir() {
		t[n] = &node{visible: n.visible.clone(), durable: n.durable.clone(), changes: slices.Clip(n.changes)}
		return t[n]
	}
	dir := newDir()
	t[n] = dir
	for name, child := range n.names {
		dir.names[name] = t.of(child)
	}
	for name, child := range n.durableNames {
		dir.durableNames[name] = t.of(child)
	}
	return dir
}

func (d *Disk) blank() *Disk {
	image := New(d.rng.Uint64())
	image.capacity = d.capacity
	image.clock = d.clock
	image.copies = d.copies
	return image
}

// count gives a new image its references and its used space.
func (d *Disk) count(n *node) {
	n.refs = 1
	d.used += n.visible.size
	for _, child := range n.names {
		d.count(child)
	}
}
