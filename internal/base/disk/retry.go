package disk

import (
	"errors"
	"slices"
	"syscall"
)

// Retry is asked after each failure, with the number of those before it. It
// does what may help, and reports whether to try again.
type Retry func(err error, failures int) bool

// IsOutOfDescriptors reports whether err means that the process or the system
// can open no more files for now.
func IsOutOfDescriptors(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

func retried[T any](when func(error) bool, again Retry, op func() (T, error)) (T, error) {
	for failures := 0; ; failures++ {
		result, err := op()
		if !when(err) || !again(err, failures) {
			return result, err
		}
	}
}

// RetryOpening returns fs with a second chance for each call that found no
// descriptor. Such a call has changed nothing, so repeating it is safe.
func RetryOpening(fs FS, again Retry) FS { return retryingFS{FS: fs, again: again} }

type retryingFS struct {
	FS
	again Retry
}

func (r retryingFS) Create(path string) (File, error) {
	return retried(IsOutOfDescriptors, r.again, func() (File, error) { return r.FS.Create(path) })
}

func (r retryingFS) Open(path string) (File, error) {
	return retried(IsOutOfDescriptors, r.again, func() (File, error) { return r.FS.Open(path) })
}

func (r retryingFS) Edit(path string) (File, error) {
	return retried(IsOutOfDescriptors, r.again, func() (File, error) { return r.FS.Edit(path) })
}

func (r retryingFS) List(dir string) ([]Entry, error) {
	return retried(IsOutOfDescriptors, r.again, func() ([]Entry, error) { return r.FS.List(dir) })
}

func (r retryingFS) SyncDir(dir string) error {
	_, err := retried(IsOutOfDescriptors, r.again, func() (any, error) { return nil, r.FS.SyncDir(dir) })
	return err
}

// RetryEditing returns fs with a second chance for each write, truncation and
// sync that finds the disk full in a file opened by Edit. Where the file system
// copies on write, those need room even inside a file's size.
//
// A failed sync may have dropped the dirty pages, and another would then prove
// nothing. So such a file keeps a copy of what was written since its last sync,
// and writes that again first. Past 32 MiB it keeps none, and the sync fails. It is
// for one goroutine.
func RetryEditing(fs FS, again Retry) FS { return editingFS{FS: fs, again: again} }

type editingFS struct {
	FS
	again Retry
}

func (e editingFS) Edit(path string) (File, error) {
	f, err := e.FS.Edit(path)
	if err != nil {
		return nil, err
	}
	return &retryingFile{File: f, again: e.again}, nil
}

// maxRepeated bounds what a file keeps for writing it again.
const maxRepeated = 32 << 20

type retryingFile struct {
	File
	again    Retry
	unsynced []write
	written  int // since the last sync
}

type write struct {
	data   []byte
	offset int64
}

func (f *retryingFile) WriteAt(p []byte, offset int64) (int, error) {
	n, err := retried(IsFull, f.again, func() (int, error) { return f.File.WriteAt(p, offset) })
	f.written += n
	if f.written > maxRepeated {
		f.unsynced = nil
	} else if n > 0 {
		f.unsynced = append(f.unsynced, write{data: slices.Clone(p[:n]), offset: offset})
	}
	return n, err
}

func (f *retryingFile) Truncate(size int64) error {
	_, err := retried(IsFull, f.again, func() (any, error) { return nil, f.File.Truncate(size) })
	return err
}

func (f *retryingFile) Sync() error {
	writes := f.unsynced
	f.unsynced = nil
	f.written = 0
	err := f.File.Sync()
	if len(writes) == 0 {
		return err // the sync was for writes that this file cannot repeat
	}
	for failures := 0; IsFull(err); failures++ {
		if !f.again(err, failures) {
			break
		}
		err = f.repeat(writes)
	}
	return err
}

func (f *retryingFile) repeat(writes []write) error {
	for _, w := range writes {
		if _, err := f.File.WriteAt(w.data, w.offset); err != nil {
			return err
		}
	}
	return f.File.Sync()
}
