package rabbitmq

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"
)

// readAhead is the least that a window reads at once.
const readAhead = 64 << 10

var errPastEnd = errors.New("the file ends too early")

// window reads parts of one file at a time, through a buffer.
type window struct {
	files fs.FS
	path  string
	file  fs.File
	// err is why path did not open.
	err  error
	size int64
	// buffer holds the file's bytes from start on.
	buffer []byte
	start  int64
}

// open moves on to a file, unless it is the present one.
func (w *window) open(path string) error {
	if path != w.path {
		w.close()
		w.path = path
		w.file, w.size, w.err = openRegular(w.files, path)
	}
	return w.err
}

func (w *window) close() {
	if w.file != nil {
		_ = w.file.Close() // nothing was written
	}
	*w = window{files: w.files, buffer: w.buffer[:0]}
}

// openRegular refuses pipes and devices, which could block for ever.
func openRegular(files fs.FS, path string) (file fs.File, size int64, err error) {
	info, err := fs.Stat(files, path)
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%s is not a regular file", path)
	}
	file, err = files.Open(path)
	return file, info.Size(), err
}

// read returns n bytes, which stay valid until the next call.
func (w *window) read(offset, n int64) ([]byte, error) {
	data, err := w.atLeast(offset, n)
	if err != nil {
		return nil, err
	}
	return data[:n], nil
}

// atLeast is read, but returns whatever more the buffer holds as well.
func (w *window) atLeast(offset, n int64) ([]byte, error) {
	if offset < 0 || n > w.size-offset {
		return nil, errPastEnd
	}
	if offset >= w.start && offset+n <= w.start+int64(len(w.buffer)) {
		return w.buffer[offset-w.start:], nil
	}
	source, ok := w.file.(io.ReaderAt)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	want := int(min(max(n, readAhead), w.size-offset))
	w.buffer = slices.Grow(w.buffer[:0], want)[:want]
	got, err := source.ReadAt(w.buffer, offset)
	w.buffer = w.buffer[:got]
	w.start = offset
	// A bad sector among the bytes that were read ahead is not this read's failure.
	if int64(got) < n {
		return nil, err
	}
	return w.buffer, nil
}

// readSmall returns the beginning of a file that names something, or nothing.
func readSmall(files fs.FS, path string) []byte {
	w := window{files: files}
	defer w.close()
	if w.open(path) != nil {
		return nil
	}
	data, _ := w.atLeast(0, 1) // the caller does without the name
	return data
}

// fileNumber returns the N of a file that is called N and the extension.
func fileNumber(name, extension string) (number uint64, ok bool) {
	digits, ok := strings.CutSuffix(name, extension)
	number, err := strconv.ParseUint(digits, 10, 64)
	return number, ok && err == nil && digits == strconv.FormatUint(number, 10)
}

func numberedPath(dir string, number uint64, extension string) string {
	return dir + "/" + strconv.FormatUint(number, 10) + extension
}
