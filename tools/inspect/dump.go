package inspect

import (
	"bufio"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/base/printable"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
)

// Selection says what Dump prints.
type Selection struct {
	// Queue is a name in VHost, or "#id". Without it, the log's records are
	// printed, dead ones too.
	Queue, VHost string
	// Segment narrows the dump to one segment, unless it is nil.
	Segment *uint64
	// Limit is the most records to print, or 0 for all.
	Limit uint64
	// BodyBytes is how much of each body to print, or negative for all.
	BodyBytes int
	// Transient and Expired add the messages in RabbitMQ's files that its restart would not deliver.
	Transient, Expired bool
	// OnlyVHost narrows a dump of all RabbitMQ's queues to those in VHost.
	OnlyVHost bool
	// Filter, if any of it is set, leaves out other messages and all records that are none.
	Filter Filter
}

// Dump prints a queue's messages in the order of delivery, or the log's records.
func (in *Inspector) Dump(selection Selection) error {
	filter, err := selection.Filter.compile(time.Now())
	if err != nil {
		return err
	}
	if in.isRabbitMQ() {
		return in.withRabbitMQ(func(r *rabbit) error { return r.dump(selection, filter) })
	}
	if selection.Transient || selection.Expired {
		return errors.New("--transient and --expired are only for the directory of a RabbitMQ node")
	}
	return in.lookAtRemains(func(v *view) error {
		out := bufio.NewWriterSize(in.Out, 64<<10)
		d := dumper{Inspector: *in, view: v, selection: selection, filter: filter, bar: in.progress(), out: out}
		d.Out = out
		if isTerminal(in.Out) {
			d.bar = &progress{} // it would run into the records
		}
		err := d.run()
		d.bar.clear()
		if err := errors.Join(err, out.Flush()); err != nil {
			return err
		}
		in.noteUnknown(filter)
		if d.printed == 0 {
			in.note("there is nothing to show")
		}
		return d.shortfall()
	})
}

type dumper struct {
	Inspector
	view      *view
	selection Selection
	filter    *matcher
	bar       *progress
	out       *bufio.Writer
	// holds and fillOrigin serve the record that is being described.
	holds      holds
	fillOrigin func(*envelope.Envelope, *msgstore.Record)

	printed uint64
	// unreadable records are printed in their places. Of gaps it is not known what they held.
	unreadable, gaps int64
}

func (d *dumper) run() (err error) {
	v := d.view
	if segment := d.selection.Segment; segment != nil {
		if _, ok := fileOf(v.files, *segment); !ok && (v.Ledger != nil || *segment == 0) {
			return fmt.Errorf("there is no segment %d; \"siltmq inspect segments\" lists them", *segment)
		}
	}
	var id uint64
	if d.selection.Queue != "" {
		if id, err = v.find(d.selection.VHost, d.selection.Queue); err != nil {
			return err
		}
	}
	if d.holds, err = v.holding(d.bar); err != nil {
		return err
	}
	switch {
	case d.selection.Queue == "":
		if v.Ledger != nil {
			d.holds = v.holdingInLog()
		}
		return d.log(func(record *msgstore.Record) error { return d.emit(d.describe(record)) })
	case v.Ledger == nil:
		return d.log(func(record *msgstore.Record) error { return d.emitIfHeld(id, record) })
	}
	return d.queue(id)
}

func (d *dumper) shortfall() error {
	switch {
	case d.gaps > 0:
		return fmt.Errorf("the dump may lack messages: %s and %s could not be read, being %w",
			counted(d.unreadable, "record"), counted(d.gaps, "other part"), msgstore.ErrDamaged)
	case d.unreadable > 0:
		return fmt.Errorf("%s could not be read, being %w", counted(d.unreadable, "record"), msgstore.ErrDamaged)
	}
	return nil
}

func (d *dumper) noteGap(format string, args ...any) {
	d.gaps++
	if d.gaps <= maxFaults {
		d.bar.clear()
		_ = d.out.Flush() // or the note could land within a line; the last flush reports an error
		d.note(format, args...)
	}
}

// emit prints a record unless the filter rules it out, which it cannot do for a damaged one.
func (d *dumper) emit(record *dumpedRecord) error {
	if record.Damage != "" {
		d.unreadable++
	} else if d.filter.isSet() && !d.matches(record) {
		return nil
	}
	if limit := d.selection.BodyBytes; limit >= 0 && record.dumpedMessage != nil {
		record.line.Cut(limit)
	}
	if err := d.print(record, func(p *page) { p.record(record) }); err != nil {
		return err
	}
	d.printed++
	if d.printed == d.selection.Limit {
		return errEnough
	}
	return nil
}

func (d *dumper) matches(record *dumpedRecord) bool {
	if record.dumpedMessage == nil {
		return false
	}
	line := record.line
	line.Arrived = record.Arrived
	line.User = record.User
	line.Connection = record.Connection
	return d.filter.matches(&line)
}

func (d *dumper) log(visit func(*msgstore.Record) error) error {
	w := d.view.walkLog(d.bar, "dumping")
	if segment := d.selection.Segment; segment != nil {
		w.segment = *segment
	}
	w.record = func(_ string, record *msgstore.Record) error { return visit(record) }
	w.fault = func(f msgstore.Fault) {
		if f.Hides {
			d.noteGap("%s, at %v: %s", printable.Unambiguous(d.view.relative(f.Path)), f.Addr, f.Reason)
		}
	}
	d.fillOrigin = w.fillOrigin
	return w.run()
}

// describeQueued describes a record as a message of one queue.
func (d *dumper) describeQueued(id uint64, record *msgstore.Record, redelivered bool) *dumpedRecord {
	dumped := d.describe(record)
	dumped.Redelivered = redelivered
	if dumped.dumpedMessage != nil {
		name := d.view.names.queue(id)
		dumped.line.VHost = name.VHost
		dumped.line.Queue = name.Name
	}
	return dumped
}

// emitIfHeld dumps a queue without its index. Nothing then says what was delivered before.
func (d *dumper) emitIfHeld(id uint64, record *msgstore.Record) error {
	isHeld := slices.ContainsFunc(storedRefs(record), func(ref msgstore.Ref) bool {
		return records.Owner(ref.Owner).Queue() == id && d.holds(record.Addr, ref)
	})
	switch {
	case isHeld && isMessage(record):
		return d.emit(d.describeQueued(id, record, true))
	case record.Damaged && isMessage(record): // its references are a guess
		d.noteGap("the message at %v is damaged, and may be this queue's", record.Addr)
	}
	return nil
}

func (d *dumper) queue(id uint64) error {
	v := d.view
	d.noteReplayLosses(id)
	q := v.Queue(id, true)
	q.Lock()
	missing := q.Ready().Count
	q.Unlock()
	advance := d.bar.start("dumping", missing)
	var origins ledger.Origins
	var moved error
	d.fillOrigin = func(m *envelope.Envelope, record *msgstore.Record) {
		origins.Fill(v.Store(), m, record.Addr, record.Payload)
		if slices.Equal(m.Origin, envelope.UnknownOrigin) { // which is also what a read that fails gives
			origins = ledger.Origins{}
			moved = v.checkFile(record.Addr)
		}
	}
	err := v.eachQueued(id, func(m *queued) error {
		advance(1)
		if !m.unapplied {
			missing--
		}
		if segment := d.selection.Segment; segment != nil && *segment != m.at.Addr.Segment() {
			return nil
		}
		if m.record == nil {
			return d.emit(&dumpedRecord{place: *placeOf(m.at.Addr), Size: m.at.Size, Kind: "message", Damage: m.damage})
		}
		moved = nil
		dumped := d.describeQueued(id, m.record, m.Redelivered)
		if moved != nil {
			return moved
		}
		dumped.Unapplied = m.unapplied
		return d.emit(dumped)
	})
	isWhole := err == nil && v.openings == 1 && (d.selection.Limit == 0 || d.printed < d.selection.Limit)
	if isWhole && missing > 0 {
		d.noteGap("the queue counts %s more, of which neither the index entry nor the record can be read", counted(missing, "message"))
	}
	return err
}

// noteReplayLosses tells of damage after the checkpoint, which has left no entry in the index.
func (d *dumper) noteReplayLosses(id uint64) {
	for _, owner := range slices.Compact([]uint64{id, definitionsID}) { // the last stands for an unknown queue
		if counts := d.view.Drops().Of(owner); counts != nil && counts[drops.Damaged] > 0 {
			d.noteGap("the end of the log has %s that may be this queue's", counted(counts[drops.Damaged], "damaged message"))
		}
	}
	if status, _ := d.view.Queue(id, true).ReplicaStatus(); status.Damaged {
		d.noteGap("this replica has lost records, and is to be copied again from another")
	}
}
