package durable

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// The kinds of record, which docs/format/durable.md describes.
const (
	kindMessage = 1
	kindAck     = 2
)

const (
	// owner is the queue's number, in references and in the names of index files.
	owner = 1
	// checkpointEntries is how many entries in memory are worth a checkpoint, which moves them to disk.
	checkpointEntries = 1 << 16
)

// index is the queue's order, and its store's msgstore.Index. Entries are added
// and removed only under the Writer, so that a checkpoint agrees with the log.
type index struct {
	store   *msgstore.Store
	files   qindex.Directory
	crashed bool
	unsaved atomic.Int64

	mu    sync.Mutex
	order *qindex.Index
	// lost counts messages of which no entry is left, until Receive has reported them.
	lost uint64

	// The rest is the checkpoints' own. tidy says that the files hold only what published knows of.
	published *qindex.Snapshot
	tidy      bool
}

func newIndex(store *msgstore.Store, dir string) *index {
	x := &index{store: store}
	x.files = qindex.Directory{FS: store.FS(), Path: dir, Heal: x.heal, OnLost: func(_ uint64, count int64) { x.lost += uint64(count) }}
	x.order = qindex.New(&x.files, owner)
	return x
}

func entryAt(at msgstore.Location) qindex.Entry {
	return qindex.Entry{Addr: uint64(at.Addr), Size: at.Size}
}

func locationOf(e *qindex.Entry) msgstore.Location {
	return msgstore.Location{Addr: msgstore.Address(e.Addr), Size: e.Size}
}

// countUnsaved needs mu.
func (x *index) countUnsaved() { x.unsaved.Store(int64(x.order.Unsaved())) }

// take reports any loss before it takes the entry that follows.
func (x *index) take(item *qindex.Item) (bool, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if _, err := x.order.Peek(); err != nil {
		return false, fmt.Errorf("reading the queue's index: %w", err)
	}
	if lost := x.lost; lost > 0 {
		x.lost = 0
		return false, fmt.Errorf("messages are %w, and no record of them can be read: %d", ErrLost, lost)
	}
	return x.order.Take(item)
}

// checkTaken needs mu.
func (x *index) checkTaken(ids []uint64) error {
	for _, id := range ids {
		if _, taken := x.order.Lookup(id); !taken {
			return fmt.Errorf("message %d was not received, or was acknowledged or requeued since", id)
		}
	}
	return nil
}

func (x *index) settle(w *msgstore.Writer, ids ...uint64) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if err := x.checkTaken(ids); err != nil {
		return err
	}
	for _, id := range ids {
		if e, ok := x.order.Settle(id); ok { // or else it is named twice
			w.Release(locationOf(&e), false)
		}
	}
	return nil
}

// requeue takes seen to mean that a receiver has had them.
func (x *index) requeue(seen bool, ids ...uint64) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if err := x.checkTaken(ids); err != nil {
		return err
	}
	for _, id := range ids {
		x.order.Requeue(id, seen)
	}
	return nil
}

// Restore implements msgstore.Index.
func (x *index) Restore(state []byte, clean bool) (err error) {
	x.crashed = !clean
	if len(state) == 0 {
		return nil
	}
	r := varint.NewReader(state)
	x.lost = r.Uint()
	order, err := qindex.Restore(&x.files, owner, r.Rest())
	if err != nil {
		return fmt.Errorf("the checkpoint is %w: %w", msgstore.ErrDamaged, err)
	}
	x.order = order
	return nil
}

// Replay implements msgstore.Index.
func (x *index) Replay(w *msgstore.Writer, record *msgstore.Record) error {
	switch {
	case record.Kind == kindMessage && record.Damaged:
		// It keeps its place, and Receive reports it unless it turns out to be acknowledged.
		w.Retain(record.Location)
		x.order.Append(entryAt(record.Location))
	case record.Damaged:
		// What it acknowledged comes again.
	case record.Kind == kindMessage:
		return x.replayMessage(record)
	case record.Kind == kindAck:
		release := func(e *qindex.Entry) { w.Release(locationOf(e), false) }
		for r := varint.NewReader(record.Payload); len(r.Rest()) > 0; {
			id := r.Uint()
			if err := x.order.Remove(id, id+1, release); err != nil {
				return err
			}
		}
	default:
		return fmt.Errorf("the record at %v was %w: its kind is %d", record.Addr, msgstore.ErrNewerFormat, record.Kind)
	}
	return nil
}

func (x *index) replayMessage(record *msgstore.Record) error {
	seq, ok := seqOf(record)
	if !ok || seq < x.order.Next() {
		return &msgstore.DamageError{Addr: record.Addr, Reason: "the message is out of order"}
	}
	for x.order.Next() < seq { // damage has hidden those in between
		x.order.Append(qindex.Entry{})
		x.lost++
	}
	x.order.Append(entryAt(record.Location))
	return nil
}

func seqOf(record *msgstore.Record) (seq uint64, ok bool) {
	var room [1]msgstore.Ref
	refs := record.AppendRefs(room[:0])
	if len(refs) != 1 || refs[0].Owner != owner {
		return 0, false
	}
	return refs[0].Seq, true
}

// Recovered implements msgstore.Index.
func (x *index) Recovered(*msgstore.Writer) error {
	x.order.Recovered(x.crashed)
	x.countUnsaved()
	return nil
}

// heal rebuilds damaged entries from the log. Those that it cannot find stay holes, which the order counts as lost.
func (x *index) heal(fault qindex.Fault, entries []qindex.Entry) error {
	end := fault.From + uint64(len(entries))
	err := x.store.View(func(r *msgstore.Reader) error {
		return r.Scan(msgstore.Address(fault.After), func(record *msgstore.Record) bool {
			seq, ok := seqOf(record)
			// A damaged record's number is a guess, so it never displaces another.
			if ok && fault.From <= seq && seq < end && (!record.Damaged || entries[seq-fault.From].Addr == 0) {
				entries[seq-fault.From] = entryAt(record.Location)
			}
			return !ok || record.Damaged || seq+1 < end
		})
	})
	if errors.Is(err, msgstore.ErrDamaged) && x.store.Err() == nil {
		return nil
	}
	return err
}

// Pressure implements msgstore.Index.
func (x *index) Pressure() float64 { return float64(x.unsaved.Load()) / checkpointEntries }

// snapshot is a msgstore.Snapshot.
type snapshot struct {
	of    *index
	order *qindex.Snapshot
	lost  uint64
	// tidy says that no checkpoint has left stray files since the last that was published.
	tidy bool
}

// Snapshot implements msgstore.Index.
func (x *index) Snapshot() msgstore.Snapshot {
	x.mu.Lock()
	defer x.mu.Unlock()
	s := &snapshot{of: x, order: x.order.Snapshot(), lost: x.lost, tidy: x.tidy}
	x.tidy = false // in case this one fails
	return s
}

func (s *snapshot) Save() ([]byte, error) {
	err := s.of.files.Save([]*qindex.Snapshot{s.order})
	switch {
	case errors.Is(err, qindex.ErrSyncFailed):
		s.of.store.Fail(err)
		return nil, err
	case disk.IsFull(err) && s.order.Inline() != nil:
		s.tidy = false // only a checkpoint can make room, so the entries go inside it
	case err != nil:
		return nil, err
	}
	return s.order.Append(varint.Append(nil, s.lost)), nil
}

func (s *snapshot) Published() {
	x := s.of
	x.mu.Lock()
	x.order.Saved(s.order)
	x.countUnsaved()
	x.mu.Unlock()
	x.files.Publish(x.published, s.order)
	x.published = s.order
	// What cannot be freed now is found by the next checkpoint.
	if s.tidy {
		x.tidy = x.files.Free() == nil
	} else {
		x.tidy = x.files.Prune(map[uint64]*qindex.Snapshot{owner: s.order}) == nil
	}
}

func (s *snapshot) Holds(ref msgstore.Ref) bool { return ref.Owner == owner && s.order.Holds(ref.Seq) }
