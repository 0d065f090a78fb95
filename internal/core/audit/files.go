package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// files mirrors the chunks, each in a file such as notable.000012.jsonl. It belongs to the writer.
type files struct {
	fs  disk.FS
	dir string
	// saved has the length of each file that there is.
	saved map[string]int
	// unsynced has the files of notable events that were written since the last sync.
	// The others are left to the kernel, so that declarations cause no syncs.
	unsynced []string
}

func fileName(class Class, number uint64) string {
	return fmt.Sprintf("%s.%06d.jsonl", classes[class].name, number)
}

// load returns the newest two chunks of each class. The next save removes any older file.
func (f *files) load() (chunks [classCount][2]chunk, err error) {
	f.saved = map[string]int{}
	entries, err := f.fs.List(f.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return chunks, nil
	}
	for class := range classCount {
		var numbers []uint64
		for _, entry := range entries {
			var number uint64
			_, unlike := fmt.Sscanf(entry.Name, classes[class].name+".%d.jsonl", &number)
			if unlike == nil && entry.Name == fileName(class, number) {
				numbers = append(numbers, number)
				f.saved[entry.Name] = 0
			}
		}
		slices.Sort(numbers)
		for _, number := range numbers[max(len(numbers)-2, 0):] {
			lines, failed := f.read(class, number)
			chunks[class] = [2]chunk{chunks[class][1], {number: number, lines: lines}}
			f.saved[fileName(class, number)] = len(lines)
			if failed != nil { // new events must not overwrite what may be readable later
				chunks[class] = [2]chunk{chunks[class][1], {number: number + 1}}
				err = errors.Join(err, failed)
			}
		}
	}
	return chunks, err
}

// read leaves out a last line that a crash has torn, and all that is past the size of a chunk.
func (f *files) read(class Class, number uint64) ([]byte, error) {
	file, err := f.fs.Open(filepath.Join(f.dir, fileName(class, number)))
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	size, err := file.Size()
	if err != nil || size == 0 {
		return nil, err
	}
	lines := make([]byte, min(size, int64(classes[class].chunkSize)))
	n, err := file.ReadAt(lines, 0)
	return lines[:bytes.LastIndexByte(lines[:n], '\n')+1], err
}

// save removes the files of forgotten chunks, which makes room, and writes what is new in the others.
func (f *files) save(chunks *[classCount][2]chunk) (err error) {
	wanted := map[string]bool{}
	for class := range classCount {
		for _, c := range chunks[class] {
			wanted[fileName(class, c.number)] = true
		}
	}
	for name := range f.saved {
		if !wanted[name] {
			_ = f.fs.Remove(filepath.Join(f.dir, name)) // or else the next start finds it again
			delete(f.saved, name)
		}
	}
	for class := range classCount {
		for _, c := range chunks[class] {
			name := fileName(class, c.number)
			if len(c.lines) <= f.saved[name] {
				continue
			}
			if class == Notable && !slices.Contains(f.unsynced, name) {
				f.unsynced = append(f.unsynced, name)
			}
			err = errors.Join(err, f.extend(name, c.lines))
		}
	}
	return err
}

func (f *files) extend(name string, lines []byte) error {
	from := f.saved[name]
	f.saved[name] = from // so that even a file with a failed write is removed in its time
	file, err := f.fs.Edit(filepath.Join(f.dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		if err := f.fs.MkdirAll(f.dir); err != nil {
			return err
		}
		file, err = f.fs.Edit(filepath.Join(f.dir, name))
	}
	if err != nil {
		return err
	}
	size, err := file.Size()
	if size < int64(from) { // someone has removed or emptied it
		from = 0
	}
	if err == nil {
		_, err = file.WriteAt(lines[from:], int64(from))
	}
	if err == nil && size > int64(len(lines)) { // a torn line was longer
		err = file.Truncate(int64(len(lines)))
	}
	if err = errors.Join(err, file.Close()); err == nil {
		f.saved[name] = len(lines)
	}
	return err
}

func (f *files) sync() error {
	if len(f.unsynced) == 0 {
		return nil
	}
	for _, name := range f.unsynced {
		if _, kept := f.saved[name]; !kept {
			continue
		}
		file, err := f.fs.Edit(filepath.Join(f.dir, name))
		if err != nil {
			return err
		}
		if err := errors.Join(file.Sync(), file.Close()); err != nil {
			return err
		}
	}
	f.unsynced = nil
	return f.fs.SyncDir(f.dir)
}
