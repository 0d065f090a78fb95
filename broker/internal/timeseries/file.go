package timeseries

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// The file follows its Store at a distance, so that the Store never waits for it.
//
// Each Commit offers its record to the file's goroutine, which appends it. When
// the file has outgrown the memory that it stands for, or has missed a record
// because the disk was slow, full or failing, the goroutine writes a new one from
// the Store's frames and renames it into place. Any prefix of a file is a valid,
// older history. Nothing is synced: the kernel has each record at once, which is
// enough for a kill, and a sync would hold up those that confirms wait for.

const (
	// backlog is how many records may wait for the disk.
	backlog = 4
	// slack is how much a file may hold beyond twice its frames.
	slack = 1 << 20
	// seriesSize is about the most that a series takes in the record that begins it.
	seriesSize = 64
	// retryAfter is how many commits pass between a failure and the next attempt.
	retryAfter = 6
)

var (
	errNoRoom    = errors.New("the disk has no room to spare")
	errAbandoned = errors.New("the disk did not answer in time")
)

type file struct {
	Options
	store   *Store
	loaded  chan *past
	records chan offered
	// declined is closed if the Store has gone on without what was loaded.
	declined chan struct{}
	done     chan struct{}
	// abandoned is set when Close has stopped waiting, and the path may be another's.
	abandoned atomic.Bool

	// The rest belongs to the goroutine. open is nil while the file must be replaced.
	open disk.File
	size int64
	// written is the last commit in the file, and none before retryAt is tried.
	written, retryAt uint64
	failing          bool
	buffer           []byte
}

type offered struct {
	commit uint64
	record *record
	// limit is the size beyond which the file is to be replaced.
	limit int64
}

func startFile(s *Store, o Options) *file {
	f := &file{
		Options: o, store: s, loaded: make(chan *past), records: make(chan offered, backlog),
		declined: make(chan struct{}), done: make(chan struct{}),
	}
	go f.run()
	return f
}

func (f *file) await(giveUp <-chan struct{}) *past {
	select {
	case p := <-f.loaded:
		return p
	case <-giveUp:
		close(f.declined)
		return nil
	}
}

// offer is for the Store's goroutine.
func (f *file) offer(commit uint64, r *record) {
	limit := 2*int64(sizeOf(f.store.frames)) + seriesSize*int64(len(f.store.byID)) + slack
	select {
	case f.records <- offered{commit: commit, record: r, limit: limit}:
	default: // write will notice that one is missing
	}
}

func (f *file) close(giveUp <-chan struct{}) {
	close(f.records)
	select {
	case <-f.done:
	case <-giveUp:
		f.abandoned.Store(true)
	}
}

func (f *file) run() {
	defer close(f.done)
	defer f.release()
	select {
	case f.loaded <- f.load():
	case <-f.declined:
		f.release()
	}
	for o := range f.records {
		if o.commit > f.written && o.commit >= f.retryAt {
			f.report(o.commit, f.write(o))
		}
	}
}

func (f *file) release() {
	if f.open != nil {
		_ = f.open.Close() // nothing depends on the file
		f.open = nil
	}
}

// load returns what is sound in the file, and leaves it open if that is all of it.
func (f *file) load() *past {
	p := newPast(&f.Options)
	_ = f.FS.Remove(f.temporary()) // a kill may have left one
	var err error
	f.open, err = f.FS.Edit(f.Path)
	if err == nil {
		f.size, err = f.open.Size()
	}
	if err == nil && f.size > 0 {
		err = p.replay(f.open, f.size)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		f.Logger.Warn("some history of the charts cannot be read, and is dropped; messages are not affected", "file", f.Path, "error", err)
	}
	if err != nil || f.size == 0 {
		f.release()
	}
	return p
}

func (f *file) temporary() string { return f.Path + ".tmp" }

// report logs the first of a run of failures, and its end.
func (f *file) report(commit uint64, err error) {
	switch {
	case err != nil && !f.failing:
		f.Logger.Warn("the history of the charts cannot be saved, and is kept in memory only", "file", f.Path, "error", err)
	case err == nil && f.failing:
		f.Logger.Info("the history of the charts is saved again", "file", f.Path)
	}
	f.failing = err != nil
	if f.failing {
		f.release()
	}
	if f.failing && !errors.Is(err, errNoRoom) { // asking for room costs no write, and a restart often follows its return
		f.retryAt = commit + retryAfter
	}
}

func (f *file) write(o offered) error {
	if f.open == nil || o.commit != f.written+1 || f.size > o.limit {
		return f.replace()
	}
	f.buffer = o.record.encode(f.buffer)
	written, ok := f.TakeRoom(int64(len(f.buffer)))
	if !ok {
		return errNoRoom
	}
	defer written()
	f.written = o.commit
	return f.append(f.buffer)
}

func (f *file) append(block []byte) error {
	if f.abandoned.Load() {
		return errAbandoned
	}
	_, err := f.open.WriteAt(block, f.size)
	f.size += int64(len(block))
	return err
}

// replace writes the whole Store as a new file.
func (f *file) replace() error {
	f.release()
	commit, all, frames := f.store.snapshot()
	written, ok := f.TakeRoom(int64(sizeOf(frames) + seriesSize*len(all)))
	if !ok {
		return errNoRoom
	}
	defer written()
	rewind(all, frames)
	if f.abandoned.Load() {
		return errAbandoned
	}
	if err := f.FS.MkdirAll(filepath.Dir(f.Path)); err != nil {
		return err
	}
	created, err := f.FS.Create(f.temporary())
	if err != nil {
		return err
	}
	f.open = created
	f.size = 0
	f.written = commit
	if err = f.fill(record{born: all}, frames); err == nil {
		err = f.FS.Rename(f.temporary(), f.Path)
	}
	if err != nil && !f.abandoned.Load() {
		_ = f.FS.Remove(f.temporary()) // gives the space back; the first error is the one to report
	}
	return err
}

// fill writes a record for each frame, the first of which begins all series.
func (f *file) fill(r record, frames []frame) error {
	err := f.append(encodeHeader(version))
	for i := 0; i < len(frames) && err == nil; i++ {
		r.frame = frames[i]
		offset := f.size
		f.buffer = r.encode(f.buffer)
		err = f.append(f.buffer)
		// Or the rename sends it all to the device at once, ahead of the log's next sync.
		if len(f.buffer) >= 32<<10 {
			f.open.BeginSync(offset, f.size-offset)
		}
		r = record{}
	}
	if err == nil && f.abandoned.Load() {
		return errAbandoned
	}
	return err
}

// snapshot returns a copy of the series, in order of id, and the frames that lead up to them.
func (s *Store) snapshot() (commit uint64, all []series, frames []frame) {
	s.mu.RLock()
	all = make([]series, 0, len(s.byID))
	for _, one := range s.byID {
		all = append(all, *one)
	}
	commit = s.commits
	frames = s.frames
	s.mu.RUnlock()
	slices.SortFunc(all, func(a, b series) int { return cmp.Compare(a.id, b.id) })
	return commit, all, frames
}

// rewind takes series, in order of id, back to their values before the frames.
func rewind(all []series, frames []frame) {
	for i := range frames {
		rest := all
		for c := newCursor(frames[i].entries); c.next(); {
			for len(rest) > 0 && rest[0].id < c.id {
				rest = rest[1:]
			}
			if len(rest) > 0 && rest[0].id == c.id {
				rest[0].latest.undo(&c.change)
			}
		}
	}
}
