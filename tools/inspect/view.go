package inspect

import (
	"errors"
	"log/slog"
	"path/filepath"

	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// view is a ledger as a restart would find it. Beside a running broker it is
// that of one moment, and moves on to a later one if it must (frozen.go).
type view struct {
	// Ledger is nil if the store does not open.
	*ledger.Ledger
	site
	names catalog
	log   *slog.Logger
	// running means that a broker is changing the files. frozen is nil otherwise.
	running bool
	frozen  *frozen
	// files is the ledger's, and openings counts the ledgers so far.
	files    []msgstore.SegmentInfo
	openings int
	// doubted has the index blocks that were found wrong, and may only have been freed.
	doubted map[qindex.Fault]bool
}

// open gives the view a ledger, in place of any that it had.
func (v *view) open() error {
	if !v.running {
		return v.openLedger(msgstore.Options{})
	}
	return whileMoved(func() (err error) {
		v.close()
		if v.frozen, err = freeze(v.messages); err != nil {
			return err
		}
		err = v.openLedger(msgstore.Options{FS: v.frozen})
		if err != nil && v.frozen.failed {
			return errMoved
		}
		if err != nil {
			return err
		}
		// Definitions that are read later know every stored queue that still exists.
		v.names, err = readCatalog(&v.site)
		return err
	})
}

func (v *view) openLedger(store msgstore.Options) (err error) {
	store.ReadOnly = true
	store.Logger = v.log
	v.Ledger, err = ledger.Open(v.messages, ledger.Options{
		Name: func(id uint64) string { return v.names.queue(id).String() }, Store: store, BeforeRebuild: v.doubt,
	})
	if err == nil {
		v.files = v.Store().Segments()
		v.openings++
	}
	return err
}

// doubt lets an index block count as damaged only once a later checkpoint needs it too.
// The broker cannot have freed it before that one.
func (v *view) doubt(block qindex.Fault) error {
	block.After = 0
	if !v.running || v.doubted[block] {
		return nil
	}
	if v.doubted == nil {
		v.doubted = map[qindex.Fault]bool{}
	}
	v.doubted[block] = true
	return errMoved
}

func (v *view) close() {
	if v.Ledger != nil {
		_ = v.Close() // it has written nothing
		v.Ledger = nil
	}
}

func (v *view) pathOf(file msgstore.SegmentInfo) string {
	return filepath.Join(v.messages, "segments", file.FileName())
}

// checkFile follows a read that has failed. It returns errMoved if GC explains that.
func (v *view) checkFile(addr msgstore.Address) error {
	i, found := fileOf(v.files, addr.Segment())
	if !found || !v.running {
		return nil
	}
	return v.frozen.check(v.pathOf(v.files[i]))
}

// again runs read, and runs it again on a later ledger whenever that has moved under it.
func (v *view) again(read func() error) error {
	return whileMoved(func() error {
		err := read()
		if errors.Is(err, errMoved) {
			return errors.Join(err, v.open())
		}
		return err
	})
}

// walkLog returns a walk of the view's log, which the caller completes.
func (v *view) walkLog(bar *progress, label string) *logWalk {
	return &logWalk{site: v.site, frozen: v.frozen, progress: func(total int64) func(int64) { return bar.start(label, total) }}
}
