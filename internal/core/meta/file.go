package meta

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// lockWait is how long opening waits for another process to let go of the file.
const lockWait = 200 * time.Millisecond

// Why a definitions file cannot be opened. Match them with errors.Is.
var (
	ErrLocked      = errors.New("in use by another process")
	ErrNewerFormat = errors.New("written by a newer version of SiltMQ")
	ErrDamaged     = errors.New("damaged")
)

// OpenLocal opens the Replica kept in the file at path, creating the file if it is
// missing. Its directory must exist, and the caller must hold the lock on it.
func OpenLocal(path string) (Replica, error) { return OpenLocalWithReserve(path, nil) }

// OpenLocalWithReserve is OpenLocal for a disk on which someone keeps room in
// reserve. Each write that deletes something goes through withReserve, which may
// make room and call it again if it finds the disk full.
func OpenLocalWithReserve(path string, withReserve func(write func() error) error) (Replica, error) {
	state, err := ReadLocal(path)
	if errors.Is(err, fs.ErrNotExist) {
		state = newState()
		err = inFile(path, createFile(path))
	}
	if err != nil {
		return nil, err
	}
	db, err := openBolt(path, false)
	if err != nil {
		return nil, inFile(path, err)
	}
	// A killed process may have left its last commit, or the file's name, only
	// in the page cache. bbolt shows that commit, and does not sync it.
	if err := errors.Join(rewriteMetaPages(path, db.Info().PageSize), db.Sync(), disk.OS.SyncDir(filepath.Dir(path))); err != nil {
		return nil, inFile(path, errors.Join(err, db.Close()))
	}
	store := &boltStore{db: db, withReserve: withReserve}
	store.keepReserve(state.joined)
	return newLocalLog(store, state), nil
}

// rewriteMetaPages lets the next sync cover a commit whose own sync failed.
// bbolt writes a meta page only once the commit's other pages are synced.
func rewriteMetaPages(path string, pageSize int) error {
	f, err := disk.OS.Edit(path)
	if err != nil {
		return err
	}
	err = disk.Rewrite(f, 0, 2*int64(pageSize))
	if disk.IsFull(err) { // the node must start, to make room
		err = nil
	}
	return errors.Join(err, f.Close())
}

// ReadLocal returns the definitions in the file at path and changes nothing. It
// fails with ErrLocked while a Log has the file open.
func ReadLocal(path string) (*State, error) {
	state, err := readFile(path)
	return state, inFile(path, err)
}

func readFile(path string) (state *State, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.Size() == 0 {
		return nil, fmt.Errorf("%w: the file is empty", ErrDamaged)
	}
	db, err := openBolt(path, true)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	err = guarded(func() error {
		return db.View(func(tx *bbolt.Tx) (err error) {
			if err := checkPages(tx); err != nil {
				return err
			}
			state, err = load(tx)
			return err
		})
	})
	return state, err
}

func inFile(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("definitions file %s: %w", path, err)
}

// createFile builds the file under another name, so that a crash cannot leave a
// partial one at path, to be taken for damage.
func createFile(path string) error {
	draft := path + ".new"
	db, err := openDraft(draft)
	if err != nil {
		return err
	}
	if err := errors.Join(db.Update(initialize), db.Close()); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

// openDraft opens a new file, in place of any that a crash left at path.
func openDraft(path string) (*bbolt.DB, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return openBolt(path, false)
}

func openBolt(path string, readOnly bool) (db *bbolt.DB, err error) {
	err = guarded(func() (err error) {
		db, err = bbolt.Open(path, 0o600, &bbolt.Options{
			ReadOnly:     readOnly,
			Timeout:      lockWait,
			FreelistType: bbolt.FreelistMapType,
		})
		return err
	})
	var errno syscall.Errno
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, ErrLocked
	case err == nil, !readOnly, errors.As(err, &errno), errors.Is(err, ErrDamaged):
		return db, err
	}
	return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
}

// guarded turns the panics and memory faults with which bbolt answers a bad page
// into errors.
func guarded(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", ErrDamaged, cause)
		}
	}()
	return f()
}
