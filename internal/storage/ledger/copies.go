package ledger

import (
	"sync"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/records"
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

// mending is what the ledger knows of its replicas' damaged messages, by the
// address of the damaged record.
type mending struct {
	// size is that of both maps, so that a release takes no lock while they are empty.
	size atomic.Int64

	// mu is a leaf. Changing copies takes the Writer too.
	mu     sync.Mutex
	copies records.Copies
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
func (c *checkpointer) Replacement(damaged msgstore.Address) (msgstore.Location, bool) {
	return c.mending.copyOf(damaged)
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

// readMessage returns the payload of an entry's record or, if that is damaged,
// of its copy. The tag comes with it, because an entry that was made from a
// damaged record has only a guess.
func (l *Ledger) readMessage(r *msgstore.Reader, e *qindex.Entry) (payload []byte, tag uint64, err error) {
	loc := locate(e)
	record, err := r.Read(loc)
	switch {
	case err == nil && records.RoleOf(record.Kind) == records.Message:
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
	_, payload, ok := records.SplitCopy(record.Payload)
	refs := record.AppendRefs(nil)
	if !ok || record.Kind != records.KindCopy || len(refs) != 1 {
		return nil, 0, &msgstore.DamageError{Addr: at.Addr, Reason: "the record is not a message's copy"}
	}
	return payload, refs[0].Tag, nil
}

// Copy implements records.Handler. The store has counted the record's reference.
func (r *replayer) Copy(record *msgstore.Record, damaged msgstore.Location, _ *envelope.Envelope) (err error) {
	r.refs = record.AppendRefs(r.refs[:0])
	if len(r.refs) != 1 {
		return records.ErrUndecodable
	}
	at := record.Location
	ref := r.refs[0]
	needed := false
	if q := r.queues[records.Owner(ref.Owner).Queue()]; q != nil && q.replica != nil {
		needed, err = q.replica.holdsRecord(ref.Seq, damaged.Addr)
	}
	if needed {
		r.mending.setCopy(r.tx.writer, damaged.Addr, at)
	} else {
		r.tx.writer.Release(at, false)
	}
	return err
}

// holdsRecord reports whether the record at addr is a queued, kept or unapplied
// message. It needs the Writer and the queue's lock.
func (r *Replica) holdsRecord(seq uint64, addr msgstore.Address) (bool, error) {
	if _, e := r.log.Find(seq); e != nil && e.Addr == uint64(addr) {
		return true, nil
	}
	e, err := r.queuedAt(seq)
	return e.Addr == uint64(addr), err
}

// encodeCopies returns the table for a checkpoint.
func (m *mending) encodeCopies() []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.copies.Encode()
}

func (m *mending) restoreCopies(copies records.Copies) {
	m.mu.Lock()
	defer m.unlock()
	m.copies = copies
}
