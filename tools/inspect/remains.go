package inspect

import (
	"fmt"
	"os"
	"slices"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/internal/storage/repair"
	"github.com/siltmq/siltmq/msgstore"
)

// What was set aside may not open as a store. Its remains are then read from the log
// alone: a message counts as queued unless something that is intact says that it has left.

// holds says whether a record's reference still stands for a message in its queue.
type holds func(at msgstore.Address, ref msgstore.Ref) bool

// holding returns the best judge that the view has.
func (v *view) holding(bar *progress) (holds, error) {
	switch {
	case v.Ledger != nil:
		return func(_ msgstore.Address, ref msgstore.Ref) bool { return v.Queued(ref) }, nil
	case v.loose != nil:
		return func(msgstore.Address, msgstore.Ref) bool { return true }, nil
	}
	plan, err := repair.NewPlan(v.messages, repair.Options{FS: disk.OS, Defined: func(uint64) bool { return true }, Progress: bar.start})
	if err != nil {
		return nil, err
	}
	return plan.Keeps, nil
}

// holdingInLog is the judge for a walk over the whole log, which also meets the records that a replica has discarded.
func (v *view) holdingInLog() holds {
	var unreadable error
	return func(at msgstore.Address, ref msgstore.Ref) bool {
		queued := v.Queued(ref)
		if !queued || unreadable != nil { // a running broker has freed the index, and too many is better than too few
			return queued
		}
		var superseded bool
		superseded, unreadable = v.Superseded(at, ref)
		return !superseded
	}
}

// isMessage reports whether a record is a message, or the copy of one.
func isMessage(record *msgstore.Record) bool {
	return records.RoleOf(record.Kind) == records.Message || record.Kind == records.KindCopy
}

// remains is a count of what the log holds.
type remains struct {
	segments []segmentRow
	queues   map[uint64]*queueRow
	// unreadable counts the places where a message is lost, or may be.
	unreadable int64
}

func (in *Inspector) countRemains(v *view) (*remains, error) {
	bar := in.progress()
	defer bar.clear()
	holds, err := v.holding(bar)
	if err != nil {
		return nil, err
	}
	r := &remains{segments: []segmentRow{}, queues: map[uint64]*queueRow{}}
	w := v.walkLog(bar, "reading records")
	w.fault = func(f msgstore.Fault) {
		if f.Hides {
			r.unreadable++
		}
	}
	w.record = func(path string, record *msgstore.Record) error {
		row, err := r.rowOf(v, path)
		if err != nil {
			return err
		}
		if record.SharedAt() == 0 || record.SharedAt() > row.lastShared {
			row.UsedBytes += int64(record.Size)
		}
		if record.Damaged {
			r.unreadable++
		} else if isMessage(record) {
			r.add(v, row, record, slices.DeleteFunc(storedRefs(record), func(ref msgstore.Ref) bool { return !holds(record.Addr, ref) }))
		}
		row.lastShared = max(row.lastShared, record.SharedAt())
		return nil
	}
	return r, w.run()
}

func (r *remains) rowOf(v *view, path string) (*segmentRow, error) {
	if n := len(r.segments); n == 0 || r.segments[n-1].path != path {
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		file, _ := logFileNamed(path)
		r.segments = append(r.segments, segmentRow{
			File: info.Name(), First: file.First, Last: file.Last, Packed: file.Packed, FileBytes: info.Size(), Queues: []holder{}, path: path,
		})
	}
	return &r.segments[len(r.segments)-1], nil
}

// add counts a message for the references that hold it.
func (r *remains) add(v *view, row *segmentRow, record *msgstore.Record, refs []msgstore.Ref) {
	payload := record.Payload
	if record.Kind == records.KindCopy {
		_, payload, _ = records.SplitCopy(payload)
	}
	var m envelope.Envelope
	if len(refs) == 0 || !m.Decode(payload) {
		return
	}
	if at := record.SharedAt(); at == 0 || at > row.lastLive {
		row.LiveBytes += int64(record.Size)
		row.lastLive = max(row.lastLive, at)
	}
	for _, ref := range refs {
		name := v.names.queue(records.Owner(ref.Owner).Queue())
		row.References++
		row.ReferencedBytes += int64(record.Size)
		row.hold(name)
		q := r.queues[name.ID]
		if q == nil {
			q = &queueRow{queueName: name, Type: name.kind, Next: placeOf(record.Addr)}
			r.queues[name.ID] = q
		}
		q.Messages++
		q.BodyBytes += int64(len(m.Body))
	}
}

// failure follows a listing, which lacks what could not be read.
func (r *remains) failure() error {
	if r.unreadable == 0 {
		return nil
	}
	return fmt.Errorf("the counts lack what is %w, in %s", msgstore.ErrDamaged, counted(r.unreadable, "place"))
}
