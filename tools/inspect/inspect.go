// Package inspect looks inside a data directory, with the engine's own decoders.
//
// Only Repair writes, but for the last renames of a backup that was cut short
// after its commit. Memory follows the number of files and queues and the
// size of one file, never the number of messages. Whatever clients chose (names,
// properties, bodies) is escaped before it is printed.
//
// Everything runs on the caller's goroutine.
package inspect

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"sort"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/core/claims"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/datadir"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

// Inspector runs commands on one data directory.
type Inspector struct {
	Dir  string
	JSON bool
	// In answers questions if it is a terminal. Out gets the results, and Err
	// gets notes, questions and, if it is a terminal, progress.
	In       io.Reader
	Out, Err io.Writer
}

func (in *Inspector) data() datadir.Dir { return datadir.Dir(in.Dir) }

func (in *Inspector) note(format string, args ...any) {
	_, _ = fmt.Fprintf(in.Err, "note: "+format+"\n", args...)
}

// checkDir refuses what is not a data directory, and returns its entries.
func (in *Inspector) checkDir() ([]disk.Entry, error) {
	entries, err := disk.OS.List(in.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no directory %s", in.Dir)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use data directory %s: %w", in.Dir, err)
	}
	err = in.data().Check(disk.OS)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s is not a SiltMQ data directory: it has no FORMAT file", in.Dir)
	}
	return entries, err
}

// exclude keeps brokers out until unlock is called. A reader does without the
// lock where taking it would mean writing: on a backup, or a read-only volume.
func (in *Inspector) exclude(command string, writes bool) (unlock func(), err error) {
	entries, err := in.checkDir()
	if err != nil {
		return nil, err
	}
	if !writes && !slices.ContainsFunc(entries, func(e disk.Entry) bool { return e.Name == datadir.LockName }) {
		return func() {}, nil
	}
	lock, err := in.data().Lock(disk.OS)
	switch {
	case err == nil:
		return func() { _ = lock.Close() }, nil
	case errors.Is(err, disk.ErrLocked):
		return nil, fmt.Errorf("data directory %s is in use; stop the broker before you %s it", in.Dir, command)
	case writes:
		return nil, err
	}
	return func() {}, nil
}

// relative shortens a path to its part within the data directory.
func (in *Inspector) relative(path string) string {
	if short, err := filepath.Rel(in.Dir, path); err == nil {
		return short
	}
	return path
}

func (in *Inspector) openLedger(names catalog, log *slog.Logger) (*ledger.Ledger, error) {
	return ledger.Open(in.data().Messages(), ledger.Options{
		Name:  func(id uint64) string { return names.queue(id).String() },
		Store: msgstore.Options{ReadOnly: true, Logger: log},
	})
}

// view is a ledger as a restart would find it.
type view struct {
	*ledger.Ledger
	names catalog
	// running means that a broker is changing the files.
	running bool
}

// look calls read with a view, which it gets even while a broker runs.
func (in *Inspector) look(read func(*view) error) error {
	if _, err := in.checkDir(); err != nil {
		return err
	}
	names, err := readCatalog(in.data())
	if err != nil {
		return err
	}
	v := view{names: names, running: errors.Is(names.unreadable, meta.ErrLocked)}
	attempts := 1
	if v.running {
		attempts = 5 // a file may vanish between the checkpoint and the listing
		in.note("a broker is running: queues go by #id, transient messages are left out, and figures may be stale")
	} else if names.unreadable != nil {
		in.note("queues go by #id: %v", names.unreadable)
	} else if names.Standing == claims.Foreign {
		in.note("queues go by #id: %s is another node's", in.data().Definitions())
	}
	for range attempts {
		v.Ledger, err = in.openLedger(names, nil)
		if err == nil {
			break
		}
	}
	if err == nil {
		defer v.Close()
		err = read(&v)
	}
	switch {
	case v.running && (errors.Is(err, msgstore.ErrDamaged) || errors.Is(err, fs.ErrNotExist)):
		return fmt.Errorf("the running broker moved files meanwhile; try again, or stop it (%w)", err)
	case errors.Is(err, msgstore.ErrDamaged):
		return fmt.Errorf("%w; run \"siltmq inspect verify %s\"", err, in.Dir)
	}
	return err
}

// countReady counts the messages of all queues.
func countReady(l *ledger.Ledger) (count int64) {
	for _, q := range l.Queues() {
		q.Lock()
		count += q.Ready().Count
		q.Unlock()
	}
	return count
}

// eachReference visits the entries of q that hold a record, purged and
// unapplied ones included.
func eachReference(q *ledger.Queue, visit func(item *ledger.Item, purged bool)) error {
	q.Lock()
	defer q.Unlock()
	err := q.Each(ledger.FirstKey, func(item *ledger.Item, _ bool) bool {
		visit(item, false)
		return true
	})
	if err != nil {
		return err
	}
	return q.EachPurged(func(item *ledger.Item) { visit(item, true) })
}

func locate(item *ledger.Item) msgstore.Location {
	return msgstore.Location{Addr: msgstore.Address(item.Addr), Size: item.Size}
}

// fileOf finds the file that holds a segment.
func fileOf(files []msgstore.SegmentInfo, segment uint64) (int, bool) {
	i := sort.Search(len(files), func(i int) bool { return files[i].Last >= segment })
	return i, i < len(files) && files[i].First <= segment
}
