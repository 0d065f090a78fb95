package msgstore

import (
	"bytes"
	"errors"
	"io"
	"path"
	"slices"
)

// BackupFile is one file of a backup.
type BackupFile struct {
	// Name is relative to the store's directory, with slashes.
	Name string
	// Size is how much of it belongs to the backup.
	Size int64
	// Damage, in a file that is passed to save, says where it first has a record
	// that is wrong or may be missing. It is empty if there is none.
	Damage string
}

// segmentRange includes both ends.
type segmentRange struct{ first, last uint64 }

func (r segmentRange) overlaps(g *segment) bool { return r.first <= g.last && g.first <= r.last }

// Backup offers the files of a store that holds all that was flushed before the
// call, and opens as after a crash. It lists them to begun, and then passes each
// to save, once its records are checked. Writes go on meanwhile, and GC leaves
// alone only the files that are still to come. The index's own files are the caller's to add.
func (s *Store) Backup(begun func([]BackupFile) error, save func(BackupFile, io.ReaderAt) error) error {
	return s.BackupAt(nil, begun, save)
}

// Rendezvous lets the backups of several stores be of one moment. Neither method
// may use the store. It is no part of the stable API.
type Rendezvous interface {
	// Ready is called once only the Writer remains to be taken. Checkpoints wait meanwhile.
	Ready()
	// Held is called under the Writer, with the log at the backup's end.
	Held()
}

// BackupAt is Backup with a Rendezvous, which may be nil. It is no part of the stable API.
func (s *Store) BackupAt(at Rendezvous, begun func([]BackupFile) error, save func(BackupFile, io.ReaderAt) error) error {
	if !s.backingUp.TryLock() {
		return ErrBackupRunning
	}
	defer s.backingUp.Unlock()
	defer s.setBackupPending(segmentRange{})
	c := new(checkpoint)
	if err := s.checkpoint(c, true, at); err != nil {
		return err
	}
	segments, files := s.filesForBackup(c.position)
	encoded := c.encode()
	for _, name := range checkpointNames {
		files = append(files, BackupFile{Name: name, Size: int64(len(encoded))})
	}
	if err := begun(files); err != nil {
		return err
	}
	for i, g := range segments {
		f, err := s.fs.Open(s.files.path(g))
		if err != nil {
			return err
		}
		file := files[i]
		file.Damage, err = s.checkForBackup(g, io.NewSectionReader(f, 0, file.Size), c.position)
		if err == nil {
			err = save(file, f)
		}
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
		s.setBackupPending(segmentRange{first: g.last + 1, last: c.position.Segment()})
	}
	for _, file := range files[len(segments):] {
		if err := save(file, bytes.NewReader(encoded)); err != nil {
			return err
		}
	}
	return nil
}

// checkForBackup describes the first damage in g before end, if there is any.
func (s *Store) checkForBackup(g *segment, content io.Reader, end Address) (string, error) {
	// A sector that the disk cannot read is to fail the backup. In a mapping it would fail the store.
	if _, err := io.Copy(io.Discard, content); err != nil {
		s.noteDamage(g, "the disk cannot read it")
		return "", err
	}
	w := walk{to: end}
	w.visit = func(record *Record) error {
		if record.Damaged && !s.replacedBefore(record.Addr, end) {
			w.noteHidden(&DamageError{Addr: record.Addr, Reason: "the record's checksum is wrong"})
		}
		return nil
	}
	if err := s.walkFile(g, &w); err != nil || w.hidden == nil {
		return "", err
	}
	return w.hidden.Error(), nil
}

// replacedBefore reports whether the log has a copy of a damaged record before end.
func (s *Store) replacedBefore(damaged, end Address) bool {
	index, replaces := s.index.(Replacer)
	if !replaces {
		return false
	}
	replacement, found := index.Replacement(damaged)
	return found && replacement.Addr < end
}

// setBackupPending lets GC have all files but those in the range.
func (s *Store) setBackupPending(remaining segmentRange) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.backupPending = remaining
}

// filesForBackup lists the log up to end. It first waits for a run of those files
// that GC began before the backup did. What GC makes of them suits the backup,
// since GC went by an earlier checkpoint, and so kept all that this one holds.
func (s *Store) filesForBackup(end Address) (segments []*segment, files []BackupFile) {
	s.mu.Lock()
	for slices.ContainsFunc(s.gc.working, s.backupPending.overlaps) {
		s.gc.workDone.Wait()
	}
	all := slices.Clone(s.files.segments)
	s.mu.Unlock()
	for _, g := range all {
		size := g.used.Load()
		switch {
		case addressOf(g.first, segmentHeaderSize) >= end:
			return segments, files
		case g.packed:
			size = g.size.Load()
		case g.first == end.Segment():
			size = end.Offset()
		}
		segments = append(segments, g)
		files = append(files, BackupFile{Name: path.Join("segments", g.name()), Size: size})
	}
	return segments, files
}
