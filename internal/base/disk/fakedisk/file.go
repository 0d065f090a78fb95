package fakedisk

import (
	"io"
	"io/fs"
	"slices"
	"syscall"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// Poison fills the parts of a mapping where a real one would fault: all of it
// after Close, and whatever lies past the end of the file.
const Poison = 0xDB

type file struct {
	disk     *Disk
	node     *node
	path     string
	writable bool
	closed   bool
}

func (f *file) locked(op string, do func() error) error {
	return f.disk.locked(op, f.path, func() error {
		if f.closed {
			return fs.ErrClosed
		}
		return do()
	})
}

// modify checks an operation that takes an offset or a size, and applies it.
func (f *file) modify(kind Kind, position int64, apply func() error) error {
	return f.disk.mutate(kind, f.path, func() error {
		switch {
		case f.closed:
			return fs.ErrClosed
		case !f.writable:
			return syscall.EBADF
		case position < 0:
			return syscall.EINVAL
		}
		return apply()
	})
}

func (f *file) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.locked("read", func() error {
		if offset < 0 {
			return syscall.EINVAL
		}
		n = f.node.visible.read(p, offset)
		return nil
	})
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

// WriteAt writes as much as fits before it reports a full disk.
func (f *file) WriteAt(p []byte, offset int64) (n int, err error) {
	err = f.modify(Write, offset, func() error {
		d := f.disk
		size := f.node.visible.size
		if err := d.copyOnWrite(f.node, offset, int64(len(p))); err != nil {
			return err
		}
		room := size + max(d.capacity-d.used, 0) - offset
		fits := p[:max(min(int64(len(p)), room), 0)]
		if end := offset + int64(len(fits)); len(fits) > 0 && end > size {
			if err := d.resize(f.node, end); err != nil {
				return err
			}
		}
		f.node.write(fits, offset, d.tick())
		n = len(fits)
		if n < len(p) {
			return syscall.ENOSPC
		}
		return nil
	})
	return n, err
}

func (f *file) Size() (size int64, err error) {
	err = f.locked("stat", func() error {
		size = f.node.visible.size
		return nil
	})
	return size, err
}

func (f *file) Allocate(size int64) error {
	return f.modify(Allocate, size, func() error {
		return f.disk.resize(f.node, max(size, f.node.visible.size))
	})
}

func (f *file) Truncate(size int64) error {
	return f.modify(Truncate, size, func() error { return f.disk.resize(f.node, size) })
}

// Discard zeroes the range, and goes on counting its space.
func (f *file) Discard(offset, length int64) error {
	return f.modify(Discard, offset, func() error {
		f.node.write(make([]byte, max(min(length, f.node.visible.size-offset), 0)), offset, f.disk.tick())
		return nil
	})
}

// BeginSync changes nothing, since a crash may already keep any unsynced write.
func (*file) BeginSync(int64, int64) {}

func (f *file) Sync() error {
	called := f.disk.now()
	err := f.disk.mutate(Sync, f.path, func() error {
		if f.closed {
			return fs.ErrClosed
		}
		n := f.node
		for len(n.changes) > 0 && n.changes[0].at <= called {
			n.durable.apply(n.changes[0])
			n.changes = n.changes[1:]
		}
		f.disk.dropCopies(n)
		return nil
	})
	if err != nil {
		_ = f.locked("sync", func() error { // a closed file has lost nothing
			f.node.forgetWrites(called, f.disk.rng)
			return nil
		})
	}
	return err
}

func (f *file) Close() error {
	return f.locked("close", func() error {
		f.closed = true
		f.disk.release(f.node)
		return nil
	})
}

func (f *file) Map(size int64) (disk.Mapping, error) {
	m := &mapping{disk: f.disk, node: f.node}
	err := f.locked("mmap", func() error {
		if size < 0 {
			return syscall.EINVAL
		}
		m.data = make([]byte, size)
		poison(m.data[f.node.visible.read(m.data, 0):])
		f.node.mappings = append(f.node.mappings, m)
		f.node.refs++
		return nil
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

// A mapping is a copy that every change to the file keeps up to date. The race
// detector therefore sees a read that overlaps a write, a truncation or Close.
type mapping struct {
	disk *Disk
	node *node
	data []byte
}

func (m *mapping) Bytes() []byte { return m.data }

// Prefetch has nothing to do: every byte is in memory.
func (m *mapping) Prefetch(_, _ int64) {}

func (m *mapping) Close() error {
	m.disk.mu.Lock()
	defer m.disk.mu.Unlock()
	if i := slices.Index(m.node.mappings, m); i >= 0 {
		m.node.mappings = slices.Delete(m.node.mappings, i, i+1)
		m.disk.release(m.node)
		poison(m.data)
	}
	return nil
}

// span returns the mapped part of a range.
func (m *mapping) span(from, to int64) []byte {
	size := int64(len(m.data))
	return m.data[min(from, size):min(to, size)]
}

func poison(p []byte) {
	if len(p) == 0 {
		return
	}
	p[0] = Poison
	for done := 1; done < len(p); done *= 2 {
		copy(p[done:], p[:done])
	}
}
