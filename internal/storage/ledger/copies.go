package ledger

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// A replica's damaged message is mended with a copy from a peer. The copy is a
// KindCopy record, and a small table leads to it from the damaged record's
// address. The index is not changed, so its blocks are still written only once,
// and only a read that fails looks in the table.
//
// The damaged record keeps its reference. The copy has one more, with the same
// owner and number, so GC keeps both for as long as the message is queued.
// Releasing the damaged record releases the copy too.

// copiesState is the owner, in a checkpoint, of the table of copies. No
// replica's state has it, since a replica's priority is zero.
const copiesState = replicaState | 0xFF

// mending is what the ledger knows of its replicas' damaged messages, by the
// address of the damaged record.
type mending struct {
	// size is that of both maps, so that a release takes no lock while they are empty.
	size atomic.Int64

	// mu is a leaf. Changing copies takes the Writer too.
	mu     sync.Mutex
	copies map[msgstore.Address]msgstore.Location
	wanted map[msgstore.Address]*wanted
}

// unlock ends a change.
func (m *mending) unlock() {
	m.size.Store(int64(len(m.copies) + len(m.wanted)))
	m.mu.Unlock()
}

// setCopy makes loc the copy of a damaged record or, given no location, forgets
// that record. Whoever waits for the message may go on.
func (m *mending) setCopy(w *msgstore.Writer, damaged msgstore.Address, loc msgstore.Location) {
	m.mu.Lock()
	earlier, hadCopy := m.copies[damaged]
	delete(m.copies, damaged)
	if loc.Addr != 0 {
		m.copies[damaged] = loc
	}
	if want := m.wanted[damaged]; want != nil {
		close(want.done)
		delete(m.wanted, damaged)
	}
	m.unlock()
	if hadCopy {
		w.Release(earlier, false)
	}
}

func (m *mending) copyOf(damaged msgstore.Address) (msgstore.Location, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	loc, found := m.copies[damaged]
	return loc, found
}

// Replacement implements msgstore.Replacer.
func (r *recovery) Replacement(damaged msgstore.Address) (msgstore.Location, bool) {
	return r.mending.copyOf(damaged)
}

// release gives up the references of an entry that has left its index. It needs the Writer.
func (l *Ledger) release(e *qindex.Entry) {
	l.tx.writer.Release(locate(e), e.Volatile)
	if l.mending.size.Load() > 0 {
		l.mending.setCopy(l.tx.writer, msgstore.Address(e.Addr), msgstore.Location{})
	}
}

// CopyOf returns where the copy of a damaged message is, if it has one.
func (l *Ledger) CopyOf(item *Item) (msgstore.Location, bool) {
	return l.mending.copyOf(msgstore.Address(item.Addr))
}

// DecodeCopy splits the payload of a KindCopy record into the record that it
// stands for and the payload that this had.
func DecodeCopy(payload []byte) (damaged msgstore.Location, message []byte, ok bool) {
	in := varint.NewReader(payload)
	damaged.Addr = msgstore.Address(in.Uint())
	damaged.Size = uint32(in.Uint())
	return damaged, in.Rest(), !in.Failed()
}

// readMessage returns the payload of an entry's record or, if that is damaged,
// of its copy. The tag comes with it, because an entry that was made from a
// damaged record has only a guess.
func (l *Ledger) readMessage(r *msgstore.Reader, e *qindex.Entry) (payload []byte, tag uint64, err error) {
	loc := locate(e)
	record, err := r.Read(loc)
	switch {
	case err == nil && IsMessage(record.Kind):
		return record.Payload, e.Tag(), nil
	case err == nil:
		err = &msgstore.DamageError{Addr: loc.Addr, Reason: "the record is not a message"}
	case !isDamage(err):
		return nil, 0, err
	}
	at, found := l.mending.copyOf(loc.Addr)
	if !found {
		return nil, 0, err
	}
	record, err = r.Read(at)
	if err != nil {
		return nil, 0, err
	}
	_, payload, ok := DecodeCopy(record.Payload)
	refs := record.AppendRefs(nil)
	if !ok || record.Kind != KindCopy || len(refs) != 1 {
		return nil, 0, &msgstore.DamageError{Addr: at.Addr, Reason: "the record is not a message's copy"}
	}
	return payload, refs[0].Tag, nil
}

// replayCopy takes a KindCopy record, whose reference the store has counted.
func (c *recovery) replayCopy(record *msgstore.Record) (ok bool, err error) {
	damaged, _, ok := DecodeCopy(record.Payload)
	c.refs = record.AppendRefs(c.refs[:0])
	if !ok || len(c.refs) != 1 {
		return false, nil
	}
	loc := record.Location
	ref := c.refs[0]
	held := false
	if q := c.queues[Owner(ref.Owner).Queue()]; q != nil && q.replica != nil {
		held, err = q.replica.holdsRecord(ref.Seq, damaged.Addr)
	}
	if held {
		c.mending.setCopy(c.tx.writer, damaged.Addr, loc)
	} else {
		c.tx.writer.Release(loc, false)
	}
	return true, err
}

// holdsRecord reports whether the record at addr is a queued or unapplied
// message. It needs the Writer and the queue's lock.
func (r *Replica) holdsRecord(seq uint64, addr msgstore.Address) (bool, error) {
	if _, e := r.unappliedAt(seq); e != nil && e.Addr == uint64(addr) {
		return true, nil
	}
	e, err := r.queuedAt(seq)
	return e.Addr == uint64(addr), err
}

// appendCopies encodes the table for a checkpoint. An empty one takes nothing,
// which keeps the checkpoint in the first format.
func (m *mending) appendCopies(dst []byte) []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, damaged := range slices.Sorted(maps.Keys(m.copies)) {
		loc := m.copies[damaged]
		dst = varint.Append(dst, uint64(damaged), uint64(loc.Addr), uint64(loc.Size))
	}
	return dst
}

func (m *mending) restoreCopies(state []byte) bool {
	m.mu.Lock()
	defer m.unlock()
	in := varint.NewReader(state)
	for len(in.Rest()) > 0 {
		damaged := msgstore.Address(in.Uint())
		addr := msgstore.Address(in.Uint())
		m.copies[damaged] = msgstore.Location{Addr: addr, Size: uint32(in.Uint())}
	}
	return !in.Failed()
}
