package ledger

import (
	"errors"
	"io"
	"path"
	"path/filepath"
	"slices"

	"github.com/siltmq/siltmq/msgstore"
)

// Backup is the store's, with the index files after the others. Definitions
// that are read during begun or later know every queue in it that still exists.
func (l *Ledger) Backup(begun func([]msgstore.BackupFile) error, save func(msgstore.BackupFile, io.ReaderAt) error) error {
	return l.BackupAt(nil, begun, save)
}

// BackupAt is Backup at a moment that is agreed with other ledgers, unless at is nil.
func (l *Ledger) BackupAt(at msgstore.Rendezvous, begun func([]msgstore.BackupFile) error, save func(msgstore.BackupFile, io.ReaderAt) error) error {
	l.backups.Add(1)
	defer l.backups.Add(-1)
	resets := l.resets.Load()
	var indexes []msgstore.BackupFile
	err := l.store.BackupAt(at, func(files []msgstore.BackupFile) error {
		entries, err := l.indexes.FS.List(l.indexes.Path)
		if err != nil {
			return err
		}
		for _, e := range entries {
			indexes = append(indexes, msgstore.BackupFile{Name: path.Join("index", e.Name), Size: e.Size})
		}
		return begun(slices.Concat(files, indexes))
	}, save)
	if err != nil {
		return err
	}
	// Later checkpoints only add blocks to these.
	for _, file := range indexes {
		f, err := l.indexes.FS.Open(filepath.Join(l.indexes.Path, path.Base(file.Name)))
		if err != nil {
			return err
		}
		if err := errors.Join(save(file, f), f.Close()); err != nil {
			return err
		}
	}
	if l.resets.Load() != resets {
		return errors.New("a replica was dropped during the backup, so its index may not match; try again")
	}
	return nil
}
