package disk

import (
	"errors"
	"io/fs"
	"os"

	"github.com/edsrzf/mmap-go"
	"golang.org/x/sys/unix"
)

type osFile struct{ *os.File }

// control makes a system call on the descriptor, which a concurrent Close
// cannot hand to another file meanwhile.
func (f osFile) control(op string, call func(fd int) error) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return pathError(op, f.Name(), err)
	}
	closed := raw.Control(func(fd uintptr) {
		err = call(int(fd))
		for errors.Is(err, unix.EINTR) {
			err = call(int(fd))
		}
	})
	if closed != nil {
		err = fs.ErrClosed
	}
	return pathError(op, f.Name(), err)
}

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f osFile) Allocate(size int64) error {
	if size <= 0 {
		return nil
	}
	err := f.reserve(size)
	if errors.Is(err, errors.ErrUnsupported) {
		return f.fillZeros(size)
	}
	return err
}

// fillZeros reserves space where the file system has no call for it.
func (f osFile) fillZeros(size int64) error {
	end, err := f.Size()
	if err != nil || end >= size {
		return err
	}
	zeros := make([]byte, min(size-end, 1<<20))
	for end < size {
		n, err := f.WriteAt(zeros[:min(size-end, int64(len(zeros)))], end)
		if err != nil {
			return err
		}
		end += int64(n)
	}
	return nil
}

func (f osFile) Map(size int64) (Mapping, error) {
	m := &osMapping{path: f.Name()}
	if size == 0 {
		return m, nil // mmap refuses an empty range
	}
	if size < 0 {
		return nil, pathError("mmap", m.path, unix.EINVAL) // the library would map the whole file
	}
	// control holds the descriptor, which the library takes from the file itself.
	err := f.control("mmap", func(int) (err error) {
		m.data, err = mmap.MapRegion(f.File, int(size), mmap.RDONLY, 0, 0)
		return err
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

type osMapping struct {
	path string
	data mmap.MMap
}

func (m *osMapping) Bytes() []byte { return m.data }

func (m *osMapping) Prefetch(offset, length int64) {
	size := int64(len(m.data))
	if length <= 0 || offset >= size {
		return
	}
	if offset < 0 {
		length += offset
		offset = 0
	}
	end := offset + min(length, size-offset)
	if end <= offset {
		return
	}
	start := offset &^ int64(os.Getpagesize()-1)
	_ = unix.Madvise(m.data[start:end], unix.MADV_WILLNEED) // only a hint
}

// Await returns once a range is in memory, or cannot be read. A goroutine that
// waits here, unlike one that waits in a page fault, does not hold up Go's garbage collector.
func (m *osMapping) Await(offset, length int64) {
	start := max(offset, 0) &^ int64(os.Getpagesize()-1)
	if end := min(offset+length, int64(len(m.data))); start < end {
		populate(m.data[start:end])
	}
}

func (m *osMapping) Close() error {
	data := m.data
	if data == nil {
		return nil
	}
	m.data = nil
	return pathError("munmap", m.path, data.Unmap())
}
