package ledger

import (
	"errors"
	"slices"

	"github.com/siltmq/siltmq/msgstore"
)

// ErrStale reports a Draft that was not written, because what it was made by has
// changed. The caller makes it again in a Tx, where nothing can.
var ErrStale = errors.New("a queue changed while its messages were being drafted")

// Commit writes a draft of Ledger.Draft, and gives it up. It returns what Tx.Commit does.
//
// admitted, unless it is nil, is called with the Writer just before the messages
// take their place. They are stale if it returns false, or if a queue was deleted.
func (d *Draft) Commit(admitted func() bool) (position msgstore.Address, err error) {
	defer d.Discard()
	d.admitted = admitted
	l := d.ledger
	if d.annotated {
		l.noteAnnotated()
	}
	// Where a shared payload is can be known only with the log at rest.
	if d.size > 0 && d.shares == 0 {
		end, written, err := l.store.Pipeline(d.bound(), (*pipelined)(d))
		switch {
		case d.stale:
			return 0, ErrStale
		case written && d.durable && err == nil:
			return end, nil
		case written:
			return 0, err
		}
	}
	t := l.Begin()
	if !d.isCurrent() {
		t.end()
		return 0, ErrStale
	}
	return t.commit(d)
}

// Discard gives up a draft of Ledger.Draft.
func (d *Draft) Discard() {
	d.Clear()
	d.ledger = nil
	drafts.Put(d)
}

// isCurrent needs the Writer.
func (d *Draft) isCurrent() bool {
	isDropped := func(l draftedLane) bool { return l.queue.dropped }
	return !slices.ContainsFunc(d.lanes, isDropped) && (d.admitted == nil || d.admitted())
}

// pipelined is a Draft as a msgstore.Pipelined.
type pipelined Draft

func (p *pipelined) Place() (size int, ok bool) {
	d := (*Draft)(p)
	d.stale = !d.isCurrent()
	if d.stale {
		return 0, false
	}
	return d.number(), true
}

func (p *pipelined) Encode(out *msgstore.Appender) { (*Draft)(p).encode(out, false) }
func (p *pipelined) Apply(w *msgstore.Writer)      { (*Draft)(p).apply(w) }

// BeginsSync is false for what waits for no sync, such as transient messages.
func (p *pipelined) BeginsSync() bool { return p.durable }
