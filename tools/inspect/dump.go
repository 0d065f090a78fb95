package inspect

import (
	"bufio"
	"errors"
	"fmt"

	"github.com/siltmq/siltmq/internal/storage/ledger"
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
}

// Dump prints a queue's messages in the order of delivery, or the log's records.
func (in *Inspector) Dump(selection Selection) error {
	if in.isRabbitMQ() {
		return in.withRabbitMQ(func(r *rabbit) error { return r.dump(selection) })
	}
	if selection.Transient || selection.Expired {
		return errors.New("--transient and --expired are only for the directory of a RabbitMQ node")
	}
	return in.look(func(v *view) error {
		if segment := selection.Segment; segment != nil {
			if _, ok := fileOf(v.Store().Segments(), *segment); !ok {
				return fmt.Errorf("there is no segment %d; \"siltmq inspect segments\" lists them", *segment)
			}
		}
		out := bufio.NewWriterSize(in.Out, 64<<10)
		d := dumper{Inspector: *in, view: v, selection: selection, bar: in.progress()}
		d.Out = out
		if isTerminal(in.Out) {
			d.bar = &progress{} // it would run into the records
		}
		read := d.log
		if selection.Queue != "" {
			read = d.queue
		}
		err := v.Store().View(read)
		d.bar.clear()
		err = errors.Join(err, d.failure, out.Flush())
		if err != nil {
			return err
		}
		if d.printed == 0 {
			in.note("there is nothing to show")
		}
		if d.unreadable > 0 {
			return fmt.Errorf("%s could not be read, being %w", counted(d.unreadable, "record"), msgstore.ErrDamaged)
		}
		return nil
	})
}

type dumper struct {
	Inspector
	view       *view
	selection  Selection
	bar        *progress
	origins    ledger.Origins
	printed    uint64
	unreadable int64
	failure    error
}

// emit prints a record, and reports whether to go on.
func (d *dumper) emit(record *dumpedRecord) bool {
	if record.Damage != "" {
		d.unreadable++
	}
	d.failure = d.print(record, func(p *page) { p.record(record) })
	d.printed++
	return d.failure == nil && d.printed != d.selection.Limit
}

func (d *dumper) selects(addr msgstore.Address) bool {
	return d.selection.Segment == nil || *d.selection.Segment == addr.Segment()
}

func (d *dumper) log(r *msgstore.Reader) error {
	var from msgstore.Address
	var total int64
	if segment := d.selection.Segment; segment != nil {
		from = msgstore.Address(*segment * msgstore.MaxSegmentSize)
	} else {
		for _, file := range d.view.Store().Segments() {
			total += file.UsedBytes
		}
	}
	advance := d.bar.start("dumping", total)
	var counted msgstore.Address // the last shared payload that the bar has had
	return r.Scan(from, func(record *msgstore.Record) bool {
		size := int64(record.Size)
		if at := record.SharedAt(); at != 0 && at <= counted {
			size -= int64(len(record.Payload))
		}
		counted = max(counted, record.SharedAt())
		advance(size)
		return d.selects(record.Addr) && d.emit(d.describe(record))
	})
}

func (d *dumper) queue(r *msgstore.Reader) error {
	id, err := d.view.find(d.selection.VHost, d.selection.Queue)
	if err != nil {
		return err
	}
	name := d.view.names.queue(id)
	q := d.view.Queue(id, true)
	q.Lock()
	defer q.Unlock()
	advance := d.bar.start("dumping", q.Ready().Count)
	unapplied := false
	show := func(item *ledger.Item) bool {
		advance(1)
		at := locate(item)
		if mended, found := d.view.CopyOf(item); found {
			at = mended
		}
		if !d.selects(at.Addr) {
			return true
		}
		record, err := r.Read(at)
		var damage *msgstore.DamageError
		switch {
		case err == nil:
			dumped := d.describe(record)
			dumped.Redelivered = item.Redelivered
			dumped.Unapplied = unapplied
			if dumped.dumpedMessage != nil {
				dumped.line.VHost = name.VHost
				dumped.line.Queue = name.Name
			}
			return d.emit(dumped)
		case errors.As(err, &damage):
			return d.emit(&dumpedRecord{place: place{Segment: at.Addr.Segment(), Offset: at.Addr.Offset()}, Size: at.Size, Kind: "message", Damage: damage.Reason})
		}
		d.failure = err
		return false
	}
	more := true
	err = q.Each(ledger.FirstKey, func(item *ledger.Item, _ bool) bool {
		more = show(item)
		return more
	})
	unapplied = true
	if err == nil && more {
		q.Unapplied(show)
	}
	return err
}
