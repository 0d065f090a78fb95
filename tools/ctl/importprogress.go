package ctl

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// importProgress is how far an import has come. Its file is written before each batch
// is sent, so after a crash only the batch that it calls doubtful can be imported twice.
type importProgress struct {
	// Target is a sum of where the messages go.
	Target uint64 `json:"target,string"`
	// Lines are done with, and Sum tells whether the input still begins with them.
	Lines int    `json:"lines"`
	Sum   uint64 `json:"sum,string"`
	// Doubtful counts the lines after those that may have been imported too.
	Doubtful int `json:"doubtful"`
}

// progressSize is that of a progress file. It is within one sector, and so is written whole or not at all.
const progressSize = 128

// progressFile is locked while it is open. The zero value keeps nothing.
type progressFile struct {
	name string
	file *os.File
	lock io.Closer
}

// createProgress begins the file of a new import.
func createProgress(name string, start importProgress) (*progressFile, error) {
	p, err := openProgress(name, os.O_CREATE|os.O_EXCL)
	if errors.Is(err, fs.ErrExist) {
		return nil, fail(exitData, "%s says that an import has begun and not finished: add --resume to go on with it, or remove that file to import everything again", name)
	}
	if err != nil {
		return nil, fail(exitData, "cannot keep the import's progress: %v; --progress names another file", err)
	}
	if err := errors.Join(p.save(start), disk.OS.SyncDir(filepath.Dir(name))); err != nil {
		p.close(true)
		return nil, err
	}
	return p, nil
}

// resumeProgress reads the file of an earlier import into progress.
func resumeProgress(name string, progress *importProgress) (*progressFile, error) {
	p, err := openProgress(name, 0)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fail(exitData, "there is no %s, and so nothing to resume: the import has finished, or has imported nothing", name)
	case errors.Is(err, disk.ErrLocked):
		return nil, fail(exitData, "another import is using %s", name)
	case err != nil:
		return nil, fail(exitData, "%v", err)
	}
	text, err := io.ReadAll(io.LimitReader(p.file, progressSize+1))
	if err == nil && len(text) == 0 { // it was killed before its first write
		return p, nil
	}
	if err != nil || len(text) != progressSize || json.Unmarshal(text, progress) != nil {
		p.close(false)
		return nil, fail(exitData, "%s cannot be read as the progress of an import", name)
	}
	return p, nil
}

func openProgress(name string, flags int) (*progressFile, error) {
	file, err := os.OpenFile(name, os.O_RDWR|flags, 0o600)
	if err != nil {
		return nil, err
	}
	lock, err := disk.OS.Lock(name)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &progressFile{name: name, file: file, lock: lock}, nil
}

func (p *progressFile) save(progress importProgress) error {
	if p.file == nil {
		return nil
	}
	_, err := p.file.WriteAt(fmt.Appendf(nil, "%-*s\n", progressSize-1, jsonText(progress)), 0)
	if err == nil {
		err = p.file.Sync()
	}
	if err != nil {
		return fail(exitData, "cannot keep the import's progress: %v", err)
	}
	return nil
}

// close ignores errors: each write was synced, and a file that stays only asks for --resume.
func (p *progressFile) close(remove bool) {
	if p.file == nil {
		return
	}
	if remove {
		_ = os.Remove(p.name)
	}
	_ = p.file.Close()
	_ = p.lock.Close()
}
