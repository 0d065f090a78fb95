package repair

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// Two renames of whole directories would leave a moment with no ledger, which
// starts up empty. So the files move instead, under a guard: a file that counts
// as a segment.
//
//  1. The guard appears once the new ledger is whole and synced.
//  2. The old checkpoints leave first, and the new ones come last. In between
//     there are segments and no checkpoint, so start-up stops and names repair.
//  3. Before and after, start-up finds a whole ledger, and discards the guard as
//     a torn tail. So where the guard stands no broker has run, and the swap can go on.
const (
	guardName = "060000000000.seg"
	guardText = "A repair is under way. Run \"siltmq inspect repair\" to finish it.\n"

	segmentsDir    = "segments"
	incomingSuffix = ".incoming"
	outgoingSuffix = ".outgoing"
	damagedSuffix  = ".damaged-"
)

// Run rebuilds the ledger and puts it in place. It returns the directory that
// holds the old one. After a crash, Interrupted says whether to Finish.
func (p *Plan) Run(now time.Time) (kept string, err error) {
	files := p.options.FS
	incoming := p.dir + incomingSuffix
	if err := p.prepare(); err != nil {
		return "", err
	}
	if err := p.copySurvivors(incoming); err != nil {
		return "", errors.Join(err, removeTree(files, incoming))
	}
	if err := disk.WriteFile(files, filepath.Join(p.dir, segmentsDir, guardName), []byte(guardText)); err != nil {
		return "", err
	}
	return Finish(p.dir, files, now)
}

func (p *Plan) prepare() error {
	files := p.options.FS
	outgoing := p.dir + outgoingSuffix
	err := errors.Join(removeTree(files, p.dir+incomingSuffix), files.MkdirAll(filepath.Join(p.dir, segmentsDir)),
		files.MkdirAll(filepath.Join(outgoing, segmentsDir)))
	if err != nil {
		return err
	}
	// Find out now, and not halfway, if the ledger is a volume of its own.
	const probe = "probe"
	if err := disk.WriteFile(files, filepath.Join(outgoing, probe), nil); err != nil {
		return err
	}
	if err := files.Rename(filepath.Join(outgoing, probe), filepath.Join(p.dir, probe)); err != nil {
		return fmt.Errorf("%s must be on the same volume as its parent: %w", p.dir, err)
	}
	return files.Remove(filepath.Join(p.dir, probe))
}

// Interrupted reports whether a repair of dir stopped while moving files.
func Interrupted(dir string, files disk.FS) bool {
	entries, _ := files.List(filepath.Join(dir, segmentsDir)) // whoever goes on meets the error again
	return slices.ContainsFunc(entries, func(e disk.Entry) bool { return e.Name == guardName })
}

// Finish moves the files that have yet to move. It returns the directory
// that holds the old ledger, or nothing if an earlier call had named that.
func Finish(dir string, files disk.FS, now time.Time) (kept string, err error) {
	incoming := dir + incomingSuffix
	outgoing := dir + outgoingSuffix
	if _, err := files.List(incoming); err != nil {
		return "", fmt.Errorf("the rebuilt ledger is gone: %w", err)
	}
	isCheckpoint := func(name string) bool { return strings.HasPrefix(name, "checkpoint.") }
	isOther := func(name string) bool { return name != segmentsDir && !isCheckpoint(name) }
	isSegment := func(name string) bool { return name != guardName }
	type step struct {
		folder string
		moves  func(string) bool
	}
	steps := []step{{moves: isCheckpoint}, {moves: isOther}, {folder: segmentsDir, moves: isSegment}}
	moveAll := func(from, to string) error {
		for _, s := range steps {
			if err := move(files, filepath.Join(from, s.folder), filepath.Join(to, s.folder), s.moves); err != nil {
				return err
			}
		}
		return nil
	}

	if _, err := files.List(outgoing); err == nil {
		if err := moveAll(dir, outgoing); err != nil {
			return "", err
		}
		kept = unusedName(files, dir+damagedSuffix, now)
		if err := files.Rename(outgoing, kept); err != nil {
			return "", err
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if err := files.SyncDir(filepath.Dir(dir)); err != nil {
		return "", err
	}
	slices.Reverse(steps)
	if err := moveAll(incoming, dir); err != nil {
		return "", err
	}
	if err := files.Remove(filepath.Join(dir, segmentsDir, guardName)); err != nil {
		return "", err
	}
	if err := files.SyncDir(filepath.Join(dir, segmentsDir)); err != nil {
		return "", err
	}
	return kept, removeTree(files, incoming)
}

func unusedName(files disk.FS, prefix string, at time.Time) string {
	for ; ; at = at.Add(time.Second) {
		name := prefix + at.UTC().Format("20060102T150405Z")
		if _, err := files.List(name); err != nil {
			return name
		}
	}
}

// move durably moves the chosen names from one directory to another.
func move(files disk.FS, from, to string, chosen func(name string) bool) error {
	entries, err := files.List(from)
	for _, e := range entries {
		if err == nil && chosen(e.Name) {
			err = files.Rename(filepath.Join(from, e.Name), filepath.Join(to, e.Name))
		}
	}
	if err != nil {
		return err
	}
	if err := files.SyncDir(to); err != nil {
		return err
	}
	return files.SyncDir(from)
}

func removeTree(files disk.FS, dir string) error {
	entries, err := files.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, e := range entries {
		if path := filepath.Join(dir, e.Name); e.IsDir {
			err = errors.Join(err, removeTree(files, path))
		} else {
			err = errors.Join(err, files.Remove(path))
		}
	}
	if err != nil {
		return err
	}
	return files.Remove(dir)
}
