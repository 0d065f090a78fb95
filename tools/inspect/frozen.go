package inspect

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/msgstore"
)

// Reading beside a running broker
//
// The broker is neither asked nor held up, so its files change under the reader. A frozen
// store shows them as a kill at one moment would have left them, and tells when it no
// longer can:
//
//   - The checkpoint, the list of the log's files, and the tail that the checkpoint does
//     not cover are copied into memory together.
//   - All other files of the log are read in place. GC never changes a byte of one, except by
//     cutting it short, or after taking its name away. So a file that still has its name
//     and size after a read was whole during it, and what is wrong in it is damage.
//   - Otherwise the read fails with errMoved. The reader then freezes the store again, and goes
//     on from where it was. What GC has kept is in the new one, and the rest has left its queue.
//
// Index files have their dead blocks freed in place, which view.go sees to.

// errMoved is no fault of the store.
var errMoved = errors.New("the running broker has moved files meanwhile")

// patience is how long the reader goes on trying to catch the store at one moment.
const patience = 30 * time.Second

// frozen is a disk.FS for reading one store.
type frozen struct {
	disk.FS
	segmentsDir string
	// log has the files as they were listed, and copies what was copied. Both are by path.
	log    map[string]fs.FileInfo
	copies map[string][]byte
	// failed is set once a read has given errMoved.
	failed bool
}

// whileMoved repeats an attempt for as long as the broker is in its way.
func whileMoved(attempt func() error) error {
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		err := attempt()
		if !errors.Is(err, errMoved) {
			return err
		}
		if time.Since(start) > patience {
			return fmt.Errorf("%w, again and again for %v; try when it is less busy", err, patience)
		}
	}
}

func freeze(dir string) (f *frozen, err error) {
	err = whileMoved(func() error {
		f = &frozen{FS: disk.OS, segmentsDir: filepath.Join(dir, "segments")}
		return f.capture(dir)
	})
	return f, err
}

// capture reads the checkpoint and the list twice, since neither read is atomic, and GC acts on a new checkpoint at once.
func (f *frozen) capture(dir string) (err error) {
	if f.copies, err = readCheckpoints(dir); err != nil {
		return err
	}
	head, err := msgstore.OpenSalvage(dir, msgstore.Options{FS: f}) // with no file listed yet
	if err != nil {
		return err
	}
	if f.log, err = listLog(f.segmentsDir); err != nil {
		return err
	}
	again, err := listLog(f.segmentsDir)
	if err != nil {
		return err
	}
	later, err := readCheckpoints(dir)
	if err != nil {
		return err
	}
	// A new segment at the end is no reason to start again.
	paths := slices.Sorted(maps.Keys(f.log))
	maps.DeleteFunc(again, func(path string, _ fs.FileInfo) bool {
		return len(paths) > 0 && path > paths[len(paths)-1] && filepath.Ext(path) == ".seg"
	})
	if !maps.EqualFunc(f.log, again, isSame) || !maps.EqualFunc(f.copies, later, bytes.Equal) {
		return errMoved
	}
	for _, path := range slices.Backward(paths) {
		if file, _ := logFileNamed(path); file.Last < head.Position.Segment() || head.Position == 0 {
			break
		}
		if f.copies[path], err = f.copyBackwards(path); err != nil {
			return err
		}
	}
	return nil
}

// readCheckpoints returns the copies that there are, by path.
func readCheckpoints(dir string) (map[string][]byte, error) {
	copies := map[string][]byte{}
	for _, name := range []string{"checkpoint.0", "checkpoint.1"} {
		path := filepath.Join(dir, name)
		data, err := disk.ReadFile(disk.OS, path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !disk.IsUnreadable(err) {
			return nil, err
		}
		copies[path] = data
	}
	return copies, nil
}

// listLog leaves out spares, the reserve and unfinished packs.
func listLog(dir string) (map[string]fs.FileInfo, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	log := map[string]fs.FileInfo{}
	for _, e := range entries {
		if _, ok := logFileNamed(e.Name()); !ok {
			continue
		}
		info, err := e.Info()
		if errors.Is(err, fs.ErrNotExist) {
			return nil, errMoved
		} else if err != nil {
			return nil, err
		}
		log[filepath.Join(dir, e.Name())] = info
	}
	return log, nil
}

func isSame(a, b fs.FileInfo) bool { return os.SameFile(a, b) && a.Size() == b.Size() }

// copyBackwards copies a segment that may be being written. A mark in the log says how much
// before it is complete, so what comes before must be read later. And each part is read
// until it stands still, since even one read takes time.
func (f *frozen) copyBackwards(path string) ([]byte, error) {
	const step = 64 << 10
	file, err := f.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data := make([]byte, f.log[path].Size())
	again := make([]byte, step)
	for end := len(data); end > 0; end -= step {
		start := max(end-step, 0)
		part := data[start:end]
		for first := true; first || !bytes.Equal(part, again[:len(part)]); first = false {
			copy(again, part)
			if _, err := file.ReadAt(part, int64(start)); err != nil {
				return nil, err
			}
		}
	}
	return data, nil
}

// check returns errMoved unless a file of the log is as it was listed.
func (f *frozen) check(path string) error {
	listed := f.log[path]
	if _, copied := f.copies[path]; copied || listed == nil {
		return nil
	}
	if now, err := os.Stat(path); err == nil && isSame(listed, now) {
		return nil
	}
	f.failed = true
	return errMoved
}

func (f *frozen) List(dir string) ([]disk.Entry, error) {
	if dir != f.segmentsDir {
		return f.FS.List(dir)
	}
	var entries []disk.Entry
	for _, path := range slices.Sorted(maps.Keys(f.log)) {
		entries = append(entries, disk.Entry{Name: filepath.Base(path), Size: f.log[path].Size()})
	}
	return entries, nil
}

func (f *frozen) Open(path string) (disk.File, error) {
	if data, copied := f.copies[path]; copied {
		return copiedFile{data: data}, nil
	}
	file, err := f.FS.Open(path)
	if moved := f.check(path); moved != nil {
		if err == nil {
			_ = file.Close()
		}
		return nil, moved
	}
	if err != nil {
		return nil, err
	}
	return checkedFile{File: file, store: f, path: path}, nil
}

// checkedFile is read in place. Whoever reads its mapping must call check after a failure.
type checkedFile struct {
	disk.File
	store *frozen
	path  string
}

func (c checkedFile) ReadAt(p []byte, offset int64) (int, error) {
	if c.store.failed && c.store.log[c.path] != nil {
		return 0, errMoved
	}
	n, err := c.File.ReadAt(p, offset)
	if moved := c.store.check(c.path); moved != nil {
		return 0, moved
	}
	return n, err
}

// copiedFile has the methods of a disk.File that a reader uses, and is its own mapping.
type copiedFile struct {
	disk.File
	data []byte
}

func (c copiedFile) ReadAt(p []byte, offset int64) (int, error) {
	if n := copy(p, c.data[min(offset, int64(len(c.data))):]); n < len(p) {
		return n, io.EOF
	}
	return len(p), nil
}

func (c copiedFile) Size() (int64, error) { return int64(len(c.data)), nil }
func (c copiedFile) Map(size int64) (disk.Mapping, error) {
	return copiedFile{data: c.data[:size]}, nil
}
func (c copiedFile) Bytes() []byte     { return c.data }
func (copiedFile) Prefetch(_, _ int64) {}
func (copiedFile) Close() error        { return nil }
