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

// padding is how many spaces follow the newest notable event in its file. Later events are written
// over them, so the purges and deletions that deal with a full disk need no room to be recorded.
// Readers of JSON skip spaces, and load takes them for a torn line.
const padding = 64 << 10

var errNoRoom = errors.New("the disk has no room to spare")

// RoomFunc sets bytes of the disk aside until they are written, if it can spare them.
type RoomFunc func(bytes int64) (release func(), ok bool)

// place is an offset in a file.
type place struct {
	name   string
	offset int
}

// files mirrors the chunks, each in a file such as notable.000012.jsonl. It belongs to the writer.
type files struct {
	fs       disk.FS
	dir      string
	takeRoom RoomFunc
	// saved has the length of the lines in each file that there is.
	saved map[string]int
	// padded is where the padding ends.
	padded place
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
			if len(c.lines) > f.saved[fileName(class, c.number)] {
				err = errors.Join(err, f.extend(class, c))
			}
		}
		if class == Notable { // before the others can take the room
			f.pad(chunks[class][1].number)
		}
	}
	return err
}

// edit opens a file, or creates it.
func (f *files) edit(name string) (file disk.File, size int, err error) {
	if _, known := f.saved[name]; !known {
		f.saved[name] = 0 // so that even a file with a failed write is removed in its time
	}
	file, err = f.fs.Edit(filepath.Join(f.dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		if err := f.fs.MkdirAll(f.dir); err != nil {
			return nil, 0, err
		}
		file, err = f.fs.Edit(filepath.Join(f.dir, name))
	}
	if err != nil {
		return nil, 0, err
	}
	length, err := file.Size()
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	if int(length) < f.saved[name] { // someone has removed or emptied it
		f.saved[name] = 0
		f.padded = place{}
	}
	return file, int(length), nil
}

// grow asks for the room that a file lacks to reach end.
func (f *files) grow(size, end int) (release func(), ok bool) {
	if end <= size || f.takeRoom == nil {
		return func() {}, true
	}
	return f.takeRoom(int64(end - size))
}

// extend writes a chunk's new lines, or as many as there is room for.
func (f *files) extend(class Class, c chunk) (err error) {
	name := fileName(class, c.number)
	file, size, err := f.edit(name)
	if err != nil {
		return err
	}
	lines := c.lines
	var shortage error
	if release, ok := f.grow(size, len(lines)); ok {
		defer release()
	} else {
		lines = lines[:bytes.LastIndexByte(lines[:size], '\n')+1]
		shortage = errNoRoom
	}
	from := f.saved[name]
	if len(lines) > from {
		_, err = file.WriteAt(lines[from:], int64(from))
		if class == Notable && !slices.Contains(f.unsynced, name) {
			f.unsynced = append(f.unsynced, name)
		}
	}
	if err == nil && class != Notable && size > len(lines) { // a torn line was longer
		err = file.Truncate(int64(len(lines)))
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	f.saved[name] = len(lines)
	return shortage
}

// pad renews the padding of a file of notable events once half of it is used. The first call also
// blanks any torn line. No event is lost by a failure, and the next save tries again.
func (f *files) pad(number uint64) {
	name := fileName(Notable, number)
	limit := classes[Notable].chunkSize
	if f.padded.name == name && f.padded.offset >= min(f.saved[name]+padding/2, limit) {
		return
	}
	file, size, err := f.edit(name)
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }()
	from := f.saved[name]
	end := min(from+padding, limit)
	if f.padded.name == name {
		from = max(from, min(f.padded.offset, size))
	}
	if release, ok := f.grow(size, end); ok {
		defer release()
	} else {
		end = size
	}
	if end <= from {
		return
	}
	if _, err := file.WriteAt(bytes.Repeat([]byte{' '}, end-from), int64(from)); err == nil {
		f.padded = place{name: name, offset: end}
	}
}

// unsaved counts the events that are in no file.
func (f *files) unsaved(chunks *[classCount][2]chunk) (events int) {
	for class := range classCount {
		for _, c := range chunks[class] {
			from := min(f.saved[fileName(class, c.number)], len(c.lines))
			events += bytes.Count(c.lines[from:], []byte{'\n'})
		}
	}
	return events
}

// takeUnsynced returns the files that need a sync, and leaves them to the caller.
func (f *files) takeUnsynced() []string {
	names := f.unsynced
	f.unsynced = nil
	return names
}

// sync uses nothing of f that changes, so it may run beside a save.
func (f *files) sync(names []string) error {
	if len(names) == 0 {
		return nil
	}
	for _, name := range names {
		file, err := f.fs.Open(filepath.Join(f.dir, name))
		if errors.Is(err, fs.ErrNotExist) { // its chunk is forgotten
			continue
		} else if err != nil {
			return err
		}
		if err := errors.Join(file.Sync(), file.Close()); err != nil {
			return err
		}
	}
	return f.fs.SyncDir(f.dir)
}
