package storebench

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/siltmq/siltmq/msgstore"
)

// survivorEvery is the share of records that compaction has to copy.
const survivorEvery = 10

// spares is the broker's default.
const spares = 2

// holdings says which records are held: all from floor on, and below it every
// nth. That takes no memory for a record. A copy of it is its snapshot.
type holdings struct{ floor, nth uint64 }

func (h holdings) Holds(ref msgstore.Ref) bool {
	return ref.Seq >= h.floor || h.nth > 0 && ref.Seq%h.nth == 0
}

func (h holdings) Save() ([]byte, error)       { return nil, nil }
func (h holdings) Published()                  {}
func (h holdings) Snapshot() msgstore.Snapshot { return h }

// Pressure is called without the Writer, so it must not copy the holdings.
func (*holdings) Pressure() float64 { return 0 }

// A store is never reopened, so there is nothing to recover.
func (h holdings) Restore([]byte, bool) error                      { return nil }
func (h holdings) Replay(*msgstore.Writer, *msgstore.Record) error { return nil }
func (h holdings) Recovered(*msgstore.Writer) error                { return nil }

// log is a new store and its index.
type log struct {
	*trial
	store *msgstore.Store
	held  holdings
	next  uint64
	// recent is the last batch, if records are to be released.
	recent  []msgstore.Location
	release bool
}

func (t *trial) withLog(options msgstore.Options, use func(*log) error) error {
	options.Spares = spares
	store, err := msgstore.Open(t.dir, options)
	if err != nil {
		return err
	}
	l := &log{trial: t, store: store}
	err = store.Recover(&l.held)
	if err == nil {
		err = use(l)
	}
	return errors.Join(err, store.Close())
}

func (l *log) payload(seq uint64) []byte {
	slot := int64(seq % uint64(l.batch*batchesInFlight))
	return l.noise[slot*l.size:][:l.size]
}

func (l *log) full() bool { return l.store.Stats().WrittenBytes >= l.MaxBytes }

// write flushes one batch, after it has released the one before if it should.
func (l *log) write(records int64) (msgstore.Address, error) {
	l.store.Throttle(l.ctx.Done())
	w := l.store.Lock()
	defer w.Unlock()
	if l.release {
		first := l.held.floor
		l.held.floor = l.next
		for i, loc := range l.recent {
			if !l.held.Holds(msgstore.Ref{Seq: first + uint64(i)}) {
				w.Release(loc, false)
			}
		}
	}
	if err := w.Reserve(int(records) * msgstore.RecordSize(int(l.size), 1)); err != nil {
		return 0, err
	}
	l.recent = l.recent[:0]
	for range records {
		l.recent = append(l.recent, w.Append(0, []msgstore.Ref{{Seq: l.next}}, l.payload(l.next)))
		l.next++
	}
	return w.Flush()
}

// commit appends batches, of which at most window await their sync.
func (l *log) commit(workload string, records int64, window int) error {
	type outcome struct {
		after time.Duration
		err   error
	}
	s := startStopwatch()
	synced := make(chan outcome, window)
	pending := 0
	for {
		if pending < window && l.hasTimeLeft(s) && (l.release || !l.full()) {
			began := time.Now()
			position, err := l.write(records)
			if err != nil {
				return err
			}
			l.store.AfterSync(position, func(err error) { synced <- outcome{after: time.Since(began), err: err} })
			s.records += records
			pending++
			continue
		}
		if pending == 0 {
			stats := l.store.Stats()
			return l.finish(s, Measurement{Layer: "msgstore", Workload: workload, Syncs: stats.Syncs, FreedBytes: stats.FreedBytes})
		}
		o := <-synced
		if o.err != nil {
			return o.err
		}
		s.synced(o.after)
		pending--
	}
}

func (t *trial) groupCommit() error {
	return t.withLog(msgstore.Options{}, func(l *log) error {
		if err := l.commit("group commit", t.batch, batchesInFlight); err != nil {
			return err
		}
		return l.readBack()
	})
}

func (t *trial) syncEach() error {
	return t.withLog(msgstore.Options{}, func(l *log) error { return l.commit("sync each record", 1, 1) })
}

func (t *trial) withGC() error {
	return t.withLog(msgstore.Options{}, func(l *log) error {
		l.release = true
		return l.commit("group commit with GC", t.batch, batchesInFlight)
	})
}

// readBack compares every record with what was written.
func (l *log) readBack() error {
	s := startStopwatch()
	err := l.store.View(func(r *msgstore.Reader) error {
		return r.Scan(0, func(record *msgstore.Record) bool {
			if record.Damaged || !bytes.Equal(record.Payload, l.payload(uint64(s.records))) {
				return false
			}
			s.records++
			return s.records%l.batch != 0 || l.ctx.Err() == nil
		})
	})
	if err != nil {
		return err
	}
	if l.ctx.Err() == nil && uint64(s.records) != l.next {
		return fmt.Errorf("record %d of %d is missing or differs from what was written", s.records+1, l.next)
	}
	return l.finish(s, Measurement{Layer: "msgstore", Workload: "read back"})
}

// compact times only GC, unpaced, over a log in which few records are left.
func (t *trial) compact() error {
	return t.withLog(msgstore.Options{Manual: true, GCRate: 1 << 50}, func(l *log) error {
		l.release = true
		l.held.nth = survivorEvery
		// GC leaves the active segment alone, so the time is up only when that is a new one.
		var sealed uint64
		var active msgstore.Address
		for s := startStopwatch(); t.ctx.Err() == nil; s.records += t.batch {
			before := l.next
			position, err := l.write(t.batch)
			if err != nil {
				return err
			}
			rolled := before > 0 && position.Segment() != active.Segment()
			sealed = before
			active = position
			if rolled && (!t.hasTimeLeft(s) || l.full()) {
				break
			}
		}
		if t.ctx.Err() != nil {
			return errInterrupted
		}
		if err := l.store.Checkpoint(); err != nil {
			return err
		}
		s := startStopwatch()
		if err := l.store.Collect(); err != nil {
			return err
		}
		if l.store.Stats().Compacted == 0 {
			return nil // records this large leave no segment sparse, so there is no rate
		}
		s.records = int64(sealed)
		return t.finish(s, Measurement{Layer: "msgstore", Workload: "compact, a tenth live", FreedBytes: l.store.Stats().FreedBytes})
	})
}
