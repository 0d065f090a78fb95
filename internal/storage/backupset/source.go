package backupset

import (
	"errors"
	"fmt"
	"io"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/storage/backup"
)

// ErrAltered reports a file that is not as the manifest lists it.
var ErrAltered = errors.New("the backup is incomplete, damaged or altered")

// Source is a backup that is locked for a restore.
type Source struct {
	Cut
	dir   directory
	lock  io.Closer
	parts map[string]part
}

// OpenSource refuses a directory that holds no whole backup. It writes only to finish one that was committed.
func OpenSource(files disk.FS, path string) (*Source, error) {
	dir := directory{files: files, path: path}
	lock, m, err := dir.open()
	if err != nil {
		return nil, err
	}
	if m == nil {
		_ = lock.Close() // nothing was written
		return nil, fmt.Errorf("%s holds no complete backup of a cluster: it has no file %s", path, manifestName)
	}
	return &Source{Cut: m.Cut, dir: dir, lock: lock, parts: m.Parts}, nil
}

// Close unlocks the directory.
func (s *Source) Close() error { return s.lock.Close() }

// Bytes returns the size of a member's part, which is zero if it is missing.
func (s *Source) Bytes(member string) (total int64) {
	for _, f := range s.parts[member].Files {
		total += f.Size
	}
	return total
}

// Send writes a member's part, if there is one, as the stream of a first backup. That
// ends as whole only if every file matches the manifest. progress is told of each read.
func (s *Source) Send(w io.Writer, member string, progress func(read int)) error {
	p, found := s.parts[member]
	if !found {
		return nil
	}
	to, err := backup.NewSender(w, backup.Request{Version: backup.Version})
	if err != nil {
		return err
	}
	if err := to.Begin(backup.Source{Node: member, Taken: p.Taken, Member: true, Bytes: s.Bytes(member)}); err != nil {
		return err
	}
	for _, name := range p.names() {
		if err := s.sendFile(to, s.dir.partOf(member).Path(name), name, p.Files[name], progress); err != nil {
			return err
		}
	}
	return to.End(nil)
}

func (s *Source) sendFile(to *backup.Sender, path, name string, want file, progress func(int)) error {
	f, err := s.dir.files.Open(path)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrAltered, err)
	}
	defer f.Close()
	size, err := f.Size()
	if err != nil {
		return err
	}
	if size != want.Size {
		return fmt.Errorf("%w: %s has %d bytes, and should have %d", ErrAltered, path, size, want.Size)
	}
	content := &summingReader{from: f, progress: progress}
	if err := to.File(name, size, content); err != nil {
		return err
	}
	if fileOf(content.held) != want {
		return fmt.Errorf("%w: %s fails its checksum", ErrAltered, path)
	}
	return nil
}

// summingReader sums the very bytes that are sent. A Sender reads each chunk once, in order.
type summingReader struct {
	from     io.ReaderAt
	held     backup.Held
	progress func(int)
}

func (r *summingReader) ReadAt(p []byte, offset int64) (int, error) {
	n, err := r.from.ReadAt(p, offset)
	r.held.Add(p[:n])
	r.progress(n)
	return n, err
}
