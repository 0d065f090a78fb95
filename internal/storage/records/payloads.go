package records

import (
	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// Each kind's encoder stands beside its decoder. Package envelope has those of messages and origins.

func (d *Decoder) message(record *msgstore.Record) error {
	if !d.scratch.Decode(record.Payload) {
		return ErrUndecodable
	}
	return d.Handler.Message(record, &d.scratch)
}

func (d *Decoder) origin(record *msgstore.Record) error { return d.Handler.Origin(record) }

// OriginOf returns where the origin of the message at an address is, if that has a record of its own.
func OriginOf(message msgstore.Address, payload []byte) (msgstore.Location, bool) {
	link, linked := envelope.LinkOf(payload)
	segmentStart := message - msgstore.Address(message.Offset())
	return msgstore.Location{Addr: segmentStart + msgstore.Address(link.Offset), Size: link.Size}, linked
}

// AppendCopyHead starts a KindCopy payload. A message follows that needs no other record.
func AppendCopyHead(dst []byte, damaged msgstore.Location) []byte {
	return varint.Append(dst, uint64(damaged.Addr), uint64(damaged.Size))
}

// SplitCopy parts a KindCopy payload into the record that it stands for, and the message.
func SplitCopy(payload []byte) (damaged msgstore.Location, message []byte, ok bool) {
	in := varint.NewReader(payload)
	damaged.Addr = msgstore.Address(in.Uint())
	damaged.Size = uint32(in.Uint())
	return damaged, in.Rest(), !in.Failed()
}

func (d *Decoder) copy(record *msgstore.Record) error {
	damaged, message, ok := SplitCopy(record.Payload)
	if !ok || !d.scratch.Decode(message) {
		return ErrUndecodable
	}
	return d.Handler.Copy(record, damaged, &d.scratch)
}

// AppendNote starts the payload of a settlement or a purge. If that keeps nothing, it appends nothing.
func AppendNote(dst []byte, left leaving.Note) []byte {
	if !left.Keeps() {
		return dst
	}
	return left.Append(dst)
}

// SettleKind returns the kind of a settlement that has a note.
func SettleKind(left leaving.Note) uint8 {
	if left.Keeps() {
		return KindKeptSettle
	}
	return KindSettle
}

// PurgeKind is SettleKind for a purge.
func PurgeKind(left leaving.Note) uint8 {
	if left.Keeps() {
		return KindKeptPurge
	}
	return KindPurge
}

// readNote reverses AppendNote.
func readNote(record *msgstore.Record, in *varint.Reader) leaving.Note {
	if record.Kind != KindKeptSettle && record.Kind != KindKeptPurge {
		return leaving.Note{}
	}
	return leaving.ReadNote(in)
}

// AppendSettleHead starts a KindSettle payload. Ranges follow.
func AppendSettleHead(dst []byte, queue uint64) []byte { return varint.Append(dst, queue) }

// AppendSettleRange adds count messages of one lane to a KindSettle payload.
func AppendSettleRange(dst []byte, priority uint8, from, count uint64) []byte {
	return varint.Append(dst, uint64(priority), from, count)
}

func (d *Decoder) settle(record *msgstore.Record) error {
	in := varint.NewReader(record.Payload)
	left := readNote(record, &in)
	queue := in.Uint()
	for len(in.Rest()) > 0 {
		owner := OwnerOf(queue, uint8(in.Uint()))
		from := in.Uint()
		count := in.Uint()
		if in.Failed() {
			break
		}
		if err := d.Handler.Settle(owner, from, from+count, left); err != nil {
			return err
		}
	}
	return failure(&in)
}

// AppendPurge adds a lane to a KindPurge payload.
func AppendPurge(dst []byte, owner Owner, from uint64) []byte {
	return varint.Append(dst, uint64(owner), from)
}

func (d *Decoder) purge(record *msgstore.Record) error {
	in := varint.NewReader(record.Payload)
	left := readNote(record, &in)
	for len(in.Rest()) > 0 {
		owner := Owner(in.Uint())
		from := in.Uint()
		if in.Failed() {
			break
		}
		if err := d.Handler.Purge(owner, from, left); err != nil {
			return err
		}
	}
	return failure(&in)
}

// AppendRewind encodes a KindRewind payload.
func AppendRewind(dst []byte, owner Owner, first uint64, plan qindex.Plan) []byte {
	return plan.Append(varint.Append(dst, uint64(owner), first))
}

func (d *Decoder) rewind(record *msgstore.Record) error {
	in := varint.NewReader(record.Payload)
	owner := Owner(in.Uint())
	first := in.Uint()
	plan, ok := qindex.ReadPlan(&in)
	if !ok {
		return ErrUndecodable
	}
	return d.Handler.Rewind(owner, first, plan)
}

// GroupOf returns the group whose id starts the payload of every RaftState record.
func GroupOf(payload []byte) uint64 {
	in := varint.NewReader(payload)
	return in.Uint()
}

// AppendEntryHead starts a KindEntry payload. The entry's command, or else all its data, follows.
func AppendEntryHead(dst []byte, group uint64, e *raftlog.Entry) []byte {
	return varint.Append(dst, group, e.Index, e.Term, uint64(e.Type))
}

func (d *Decoder) entry(record *msgstore.Record) error {
	in := varint.NewReader(record.Payload)
	group := in.Uint()
	e := raftlog.Entry{Index: in.Uint(), Term: in.Uint(), Type: uint8(in.Uint()), Data: in.Rest()}
	if in.Failed() {
		return ErrUndecodable
	}
	return d.Handler.Entry(group, e)
}

// AppendProgress encodes a KindProgress payload. With an outline after it, it is a KindInstall payload.
func AppendProgress(dst []byte, group uint64, p *raftlog.Progress) []byte {
	return p.Append(varint.Append(dst, group))
}

func (d *Decoder) progress(record *msgstore.Record) error {
	in := varint.NewReader(record.Payload)
	group := in.Uint()
	p := raftlog.ReadProgress(&in)
	if in.Failed() {
		return ErrUndecodable
	}
	return d.Handler.Progress(group, p)
}

func (d *Decoder) install(record *msgstore.Record) error {
	in := varint.NewReader(record.Payload)
	group := in.Uint()
	p := raftlog.ReadProgress(&in)
	outline, ok := queuemachine.DecodeOutline(in.Rest())
	if !ok || in.Failed() {
		return ErrUndecodable
	}
	return d.Handler.Install(group, p, &outline)
}

// AppendPrune encodes a KindPrune payload.
func AppendPrune(dst []byte, group uint64, settled *queuemachine.Command) []byte {
	return settled.Append(varint.Append(dst, group))
}

func (d *Decoder) prune(record *msgstore.Record) error {
	in := varint.NewReader(record.Payload)
	group := in.Uint()
	settled, ok := queuemachine.DecodeCommand(in.Rest())
	if !ok || in.Failed() {
		return ErrUndecodable
	}
	return d.Handler.Prune(group, &settled)
}

func failure(in *varint.Reader) error {
	if in.Failed() {
		return ErrUndecodable
	}
	return nil
}
