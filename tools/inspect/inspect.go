// Package inspect looks inside a data directory, with the engine's own decoders.
//
// Only Repair writes, but for the last renames of a backup that was cut short
// after its commit. Memory follows the number of files and queues and the
// size of one file or, beside a broker, of the log's tail, never the number of messages. Whatever clients chose (names,
// properties, bodies) is escaped before it is printed.
//
// Everything runs on the caller's goroutine.
package inspect

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sort"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/core/claims"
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

var errInUse = errors.New("in use")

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
		return nil, fmt.Errorf("data directory %s is %w; stop the broker before you %s it", in.Dir, errInUse, command)
	case writes:
		return nil, err
	}
	return func() {}, nil
}

// look calls read with a view, which it gets even while a broker runs. Only one of what was set aside may lack a ledger.
func (in *Inspector) look(read func(*view) error) error { return in.withView(false, read) }

// lookAtRemains is look for a reader that can do without a ledger anywhere.
func (in *Inspector) lookAtRemains(read func(*view) error) error { return in.withView(true, read) }

func (in *Inspector) withView(salvages bool, read func(*view) error) (err error) {
	v := new(view)
	if v.site, err = in.locate(); err != nil {
		return err
	}
	if v.names, err = readCatalog(&v.site); err != nil {
		return err
	}
	v.running = v.names.locked && !v.aside
	in.introduce(v)
	defer v.close()
	if v.loose != nil {
		return read(v)
	}
	err = v.open()
	switch {
	case err == nil:
		err = read(v)
	case errors.Is(err, msgstore.ErrDamaged) && !v.running && (salvages || v.aside):
		in.note("the store does not open, so its log is read instead: messages come in the order in which they were written, and acknowledged ones may be among them")
		err = errors.Join(read(v), fmt.Errorf("the store does not open: %w", err))
	}
	if errors.Is(err, msgstore.ErrDamaged) {
		return fmt.Errorf("%w; run \"siltmq inspect verify %s\"", err, in.Dir)
	}
	return err
}

func (in *Inspector) introduce(v *view) {
	if v.running {
		in.note("a broker is running: this is what a restart would find now, without transient messages")
	}
	if v.loose != nil {
		in.note("no index knows these files, so every message in them counts as queued, acknowledged or not")
	}
	switch {
	case v.names.queues != nil:
	case v.names.unreadable != nil:
		in.note("queues go by #id: %v", v.names.unreadable)
	case v.names.Standing == claims.Foreign:
		in.note("queues go by #id: %s is another node's", v.dir.Definitions())
	}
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

func locate(item *ledger.Item) msgstore.Location {
	return msgstore.Location{Addr: msgstore.Address(item.Addr), Size: item.Size}
}

func placeOf(addr msgstore.Address) *place {
	return &place{Segment: addr.Segment(), Offset: addr.Offset()}
}

// fileOf finds the file that holds a segment.
func fileOf(files []msgstore.SegmentInfo, segment uint64) (int, bool) {
	i := sort.Search(len(files), func(i int) bool { return files[i].Last >= segment })
	return i, i < len(files) && files[i].First <= segment
}
