package msgstore

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/siltmq/siltmq/internal/base/disk"
)

const (
	// checkpointSlack is allocated beyond a checkpoint's needs, so that the
	// next ones fit even when the disk is full.
	checkpointSlack = 128 << 10
	// reopenSlack lets the checkpoint that follows a clean stop be a little
	// longer, since start-up cannot go on without it.
	reopenSlack = 32
	// maxParts has the copies written afresh now and then, so that damage to one
	// is gone before the other has any.
	maxParts = 600
)

var checkpointNames = [2]string{"checkpoint.0", "checkpoint.1"}

// checkpointFiles keeps two copies of the checkpoint and changes one after
// the other. One is whole at every moment, a full disk is no obstacle, and
// damage to either costs nothing.
type checkpointFiles struct {
	fs     disk.FS
	dir    string
	number uint64
	// trusted is a copy that is whole and synced, so the other is written first.
	trusted int
	// named says that both names are known to be durable.
	named bool
	// body is what both copies hold after their roots. It is empty unless this
	// run has written them in the incremental form.
	body checkpointBody
	// root is what precedes that body.
	root [bodyOffset]byte
	// baseSize is that of the last checkpoint that was written from nothing.
	baseSize int64
	// parts counts the checkpoints since that one.
	parts int
}

// checkpointEdit is the change that takes each copy to the next checkpoint.
type checkpointEdit struct {
	// start goes at the start of the file. It is the whole form, or a root.
	start []byte
	// unfinished stands there while a body is written over.
	unfinished []byte
	// part goes after what stays of the body, and body is how that will be then.
	part       [][]byte
	kept, body checkpointBody
	clean      bool
}

// end is the size that a copy needs.
func (e *checkpointEdit) end() int64 { return int64(len(e.start)) + e.body.size }

// wholeEdit writes c in the whole form.
func wholeEdit(c *checkpoint) *checkpointEdit {
	return &checkpointEdit{start: c.encode(), clean: c.clean}
}

// partEdit adds a part to a body, which may be empty.
func partEdit(c *checkpoint, kept checkpointBody, part *checkpointPart) *checkpointEdit {
	edit := &checkpointEdit{part: part.encode(), kept: kept}
	edit.body = kept.with(edit.part)
	edit.start = c.encodeRoot(edit.body)
	if kept.size == 0 {
		edit.unfinished = c.encodeRoot(unfinishedBody)
	}
	return edit
}

// outgrows reports whether the later parts would outweigh the first. Starting afresh then
// costs no more than they did, and keeps start-up from reading what is out of date.
func (f *checkpointFiles) outgrows(edit *checkpointEdit) bool {
	return edit.end() > 2*f.baseSize || f.parts >= maxParts
}

// checkCopies reports whether both copies are still there to add to. A part added
// to one that was removed or replaced would leave it of no use.
func (f *checkpointFiles) checkCopies() bool {
	for slot := range checkpointNames {
		if !f.isAsWritten(slot) {
			f.trusted = 1 - slot
			f.named = false
			return false
		}
	}
	return true
}

// isAsWritten looks only at a copy's size and root, since its body may be long.
func (f *checkpointFiles) isAsWritten(slot int) bool {
	file, err := f.fs.Open(f.path(slot))
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	size, err := file.Size()
	if err != nil || size < bodyOffset+f.body.size {
		return false
	}
	var root [bodyOffset]byte
	_, err = file.ReadAt(root[:], 0)
	return err == nil && root == f.root
}

// checkTrusted precedes writing the copies over. If the trusted one has come to
// harm, a crash while the other is being written would leave none.
func (f *checkpointFiles) checkTrusted() {
	if !f.isWhole(f.trusted) && f.isWhole(1-f.trusted) {
		f.trusted = 1 - f.trusted
		f.named = false
	}
}

// isWhole reads a copy, and verifies its checksums.
func (f *checkpointFiles) isWhole(slot int) bool {
	b, err := disk.ReadFile(f.fs, f.path(slot))
	if err != nil {
		return false
	}
	_, version, root, err := decodeHead(b)
	if err != nil || version != incrementalVersion {
		return err == nil
	}
	_, whole := readBody(&root, b)
	return whole
}

func (f *checkpointFiles) path(slot int) string { return filepath.Join(f.dir, checkpointNames[slot]) }

// read returns the newest whole copy, if there is one, and the paths of the unusable ones.
func (f *checkpointFiles) read() (newest *checkpoint, unusable []string, err error) {
	for slot := range checkpointNames {
		b, err := disk.ReadFile(f.fs, f.path(slot))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, nil, err
		}
		c, err := decodeCheckpoint(b)
		switch {
		case errors.Is(err, ErrDamaged):
			unusable = append(unusable, f.path(slot))
		case err != nil:
			return nil, nil, fmt.Errorf("%s: %w", f.path(slot), err)
		case newest == nil || c.number > newest.number:
			newest = c
			f.number = c.number
			f.trusted = slot
		}
	}
	return newest, unusable, nil
}

// makeRoom sizes both copies before either is written. A checkpoint that reached
// one copy only would be loaded after a crash, although the index was never told
// that it is published.
func (f *checkpointFiles) makeRoom(edit *checkpointEdit) error {
	need := edit.end()
	if edit.clean {
		need += reopenSlack
	}
	for slot := range checkpointNames {
		if err := f.resize(slot, need); err != nil {
			return err
		}
	}
	return nil
}

func (f *checkpointFiles) resize(slot int, need int64) (err error) {
	file, err := f.fs.Edit(f.path(slot))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	size, err := file.Size()
	if err != nil {
		return err
	}
	roomy := roomFor(need)
	if size >= (need+roomy)/2 { // half of the slack is left
		return nil
	}
	err = file.Allocate(roomy)
	if disk.IsFull(err) {
		return file.Allocate(need)
	}
	return err
}

func roomFor(need int64) int64 { return need + min(checkpointSlack, 64*need) }

// write makes an edit for the checkpoint that is numbered next.
func (f *checkpointFiles) write(edit *checkpointEdit) error {
	if edit.kept.size == 0 {
		f.checkTrusted()
	}
	f.number++
	f.body = checkpointBody{} // until both copies agree again
	for range checkpointNames {
		if err := f.overwrite(1-f.trusted, edit); err != nil {
			return err
		}
		if !f.named {
			if err := f.fs.SyncDir(f.dir); err != nil {
				return err
			}
			f.named = true
		}
		f.trusted = 1 - f.trusted
	}
	f.body = edit.body
	copy(f.root[:], edit.start)
	f.parts++
	if edit.kept.size == 0 {
		f.baseSize = edit.end()
		f.parts = 0
	}
	return nil
}

func (f *checkpointFiles) overwrite(slot int, edit *checkpointEdit) (err error) {
	file, err := f.fs.Edit(f.path(slot))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	size, err := file.Size()
	if err == nil && size > 4*(edit.end()+checkpointSlack) {
		err = file.Truncate(roomFor(edit.end()))
	}
	if err != nil {
		return err
	}
	if err := edit.writeTo(file); err != nil {
		return err
	}
	return file.Sync()
}

// writeTo orders the writes so that a killed process leaves the copy as it was,
// or with a root that shows it to be torn.
func (e *checkpointEdit) writeTo(file disk.File) error {
	if e.unfinished != nil {
		if _, err := file.WriteAt(e.unfinished, 0); err != nil {
			return err
		}
	}
	if err := writeInSteps(file, bodyOffset+e.kept.size, e.part...); err != nil {
		return err
	}
	_, err := file.WriteAt(e.start, 0)
	return err
}

// writeInSteps keeps the file's pages in the cache small, since a later small write dirties a whole one.
func writeInSteps(file disk.File, offset int64, pieces ...[]byte) error {
	const step = 32 << 10
	for _, piece := range pieces {
		for b := range slices.Chunk(piece, step) {
			if _, err := file.WriteAt(b, offset); err != nil {
				return err
			}
			offset += int64(len(b))
		}
	}
	return nil
}
