package fakedisk

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// A slot is a name in a directory.
type slot struct {
	dir  *node
	name string
}

func (s slot) node() *node { return s.dir.names[s.name] }

// A move is one directory operation. A creation has no from, a removal no to.
type move struct {
	at       uint64
	node     *node
	from, to slot
}

// apply makes the move in the state of the directories that names selects.
func (m move) apply(names func(dir *node) map[string]*node) {
	if m.from.dir != nil && names(m.from.dir)[m.from.name] == m.node {
		delete(names(m.from.dir), m.from.name)
	}
	if m.to.dir != nil {
		names(m.to.dir)[m.to.name] = m.node
	}
}

func (d *Disk) move(n *node, from, to slot) {
	if to.dir != nil {
		n.refs++
		if replaced := to.node(); replaced != nil {
			d.release(replaced)
		}
	}
	if from.dir != nil {
		d.release(n)
	}
	m := move{at: d.tick(), node: n, from: from, to: to}
	m.apply(func(dir *node) map[string]*node { return dir.names })
	d.moves = append(d.moves, m)
}

// syncMoves makes the wanted moves durable, and with them the earlier moves of
// the same names, which could otherwise be replayed on top.
func (d *Disk) syncMoves(wanted func(move) bool) {
	synced := make([]bool, len(d.moves))
	touched := map[slot]bool{}
	for i, m := range slices.Backward(d.moves) {
		synced[i] = wanted(m) || touched[m.from] || touched[m.to]
		if synced[i] {
			touched[m.from] = m.from.dir != nil
			touched[m.to] = m.to.dir != nil
		}
	}
	var rest []move
	for i, m := range d.moves {
		if synced[i] {
			m.apply(func(dir *node) map[string]*node { return dir.durableNames })
		} else {
			rest = append(rest, m)
		}
	}
	d.moves = rest
}

func split(path string) []string {
	return strings.FieldsFunc(filepath.Join("/", path), func(r rune) bool { return r == '/' })
}

func (d *Disk) walk(names []string) (*node, error) {
	n := d.root
	for _, name := range names {
		if !n.isDir() {
			return nil, syscall.ENOTDIR
		}
		n = n.names[name]
		if n == nil {
			return nil, syscall.ENOENT
		}
	}
	return n, nil
}

func (d *Disk) find(path string) (*node, error) { return d.walk(split(path)) }

func (d *Disk) findDir(names []string) (*node, error) {
	n, err := d.walk(names)
	if err == nil && !n.isDir() {
		return nil, syscall.ENOTDIR
	}
	return n, err
}

func (d *Disk) findSlot(path string) (slot, error) {
	names := split(path)
	if len(names) == 0 {
		return slot{}, syscall.EISDIR
	}
	dir, err := d.findDir(names[:len(names)-1])
	return slot{dir: dir, name: names[len(names)-1]}, err
}

func (d *Disk) findOrCreate(path string) (*node, error) {
	s, err := d.findSlot(path)
	if err != nil {
		return nil, err
	}
	if s.node() == nil {
		d.move(new(node), slot{}, s)
	}
	if s.node().isDir() {
		return nil, syscall.EISDIR
	}
	return s.node(), nil
}

func (d *Disk) open(n *node, path string, writable bool) *file {
	n.refs++
	return &file{disk: d, node: n, path: path, writable: writable}
}

// Create implements disk.FS.
func (d *Disk) Create(path string) (f disk.File, err error) {
	err = d.mutate(Create, path, func() error {
		n, err := d.findOrCreate(path)
		if err != nil {
			return err
		}
		f = d.open(n, path, true)
		return d.resize(n, 0)
	})
	return f, err
}

// Edit implements disk.FS.
func (d *Disk) Edit(path string) (f disk.File, err error) {
	err = d.mutate(Create, path, func() error {
		n, err := d.findOrCreate(path)
		if err == nil {
			f = d.open(n, path, true)
		}
		return err
	})
	return f, err
}

// Open implements disk.FS.
func (d *Disk) Open(path string) (f disk.File, err error) {
	err = d.locked("open", path, func() error {
		n, err := d.find(path)
		if err != nil {
			return err
		}
		if n.isDir() {
			return syscall.EISDIR
		}
		f = d.open(n, path, false)
		return nil
	})
	return f, err
}

// Scratch implements disk.FS. The hook sees the file as dir/.scratch.
func (d *Disk) Scratch(dir string) (f disk.File, err error) {
	path := filepath.Join(dir, ".scratch")
	err = d.mutate(Create, path, func() error {
		_, err := d.findDir(split(dir))
		if err == nil {
			f = d.open(new(node), path, true)
		}
		return err
	})
	return f, err
}

// Remove implements disk.FS.
func (d *Disk) Remove(path string) error {
	return d.mutate(Remove, path, func() error {
		s, err := d.findSlot(path)
		switch {
		case err != nil:
			return err
		case s.node() == nil:
			return syscall.ENOENT
		case len(s.node().names) > 0:
			return syscall.ENOTEMPTY
		}
		d.move(s.node(), s, slot{})
		return nil
	})
}

// Rename implements disk.FS.
func (d *Disk) Rename(from, to string) error {
	return d.mutate(Rename, to, func() error {
		source, err := d.findSlot(from)
		if err != nil {
			return err
		}
		target, err := d.findSlot(to)
		if err != nil {
			return err
		}
		n := source.node()
		replaced := target.node()
		switch {
		case n == nil:
			return syscall.ENOENT
		case replaced != nil && replaced.isDir():
			return syscall.EEXIST
		case replaced != nil && n.isDir():
			return syscall.ENOTDIR
		case strings.HasPrefix(filepath.Join("/", to), filepath.Join("/", from)+"/"):
			return syscall.EINVAL
		case n != replaced:
			d.move(n, source, target)
		}
		return nil
	})
}

// MkdirAll implements disk.FS.
func (d *Disk) MkdirAll(dir string) error {
	return d.mutate(Mkdir, dir, func() error {
		n := d.root
		before := d.clock
		for _, name := range split(dir) {
			if n.names[name] == nil {
				d.move(newDir(), slot{}, slot{dir: n, name: name})
			}
			n = n.names[name]
			if !n.isDir() {
				return syscall.ENOTDIR
			}
		}
		d.syncMoves(func(m move) bool { return m.at > before })
		return nil
	})
}

// List implements disk.FS.
func (d *Disk) List(dir string) (entries []disk.Entry, err error) {
	err = d.locked("list", dir, func() error {
		n, err := d.findDir(split(dir))
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(n.names)) {
			child := n.names[name]
			entries = append(entries, disk.Entry{Name: name, Size: child.visible.size, IsDir: child.isDir()})
		}
		return nil
	})
	return entries, err
}

// SyncDir implements disk.FS.
func (d *Disk) SyncDir(dir string) error {
	called := d.now()
	return d.mutate(SyncDir, dir, func() error {
		n, err := d.findDir(split(dir))
		if err == nil {
			d.syncMoves(func(m move) bool { return m.at <= called && (m.from.dir == n || m.to.dir == n) })
		}
		return err
	})
}

// Lock implements disk.FS. The hook does not see the locking of a directory, which changes nothing.
func (d *Disk) Lock(path string) (unlock io.Closer, err error) {
	take := func(n *node, err error) error {
		if err != nil {
			return err
		}
		if n.locked {
			return disk.ErrLocked
		}
		n.locked = true
		unlock = &lock{disk: d, node: n, path: path}
		return nil
	}
	err = d.locked("lock", path, func() error { return take(d.findDir(split(path))) })
	if err != nil && !errors.Is(err, disk.ErrLocked) {
		err = d.mutate(Create, path, func() error { return take(d.findOrCreate(path)) })
	}
	return unlock, err
}

type lock struct {
	disk *Disk
	node *node // nil once released
	path string
}

func (l *lock) Close() error {
	return l.disk.locked("close", l.path, func() error {
		if l.node == nil {
			return fs.ErrClosed
		}
		l.node.locked = false
		l.node = nil
		return nil
	})
}
