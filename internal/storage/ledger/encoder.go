package ledger

import (
	"bytes"

	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// encoder makes the records of one flush's messages, and of their origins (origins.go).
type encoder struct {
	out *msgstore.Appender
	// origin is the latest to have got a record, at link. It is the message's own
	// slice, so that comparing the next with it is quick.
	origin []byte
	link   envelope.Link
	// inline has an origin go inside its message.
	inline bool

	head []byte
	// refs are those of the next message.
	refs []msgstore.Ref
}

// begin follows a Reserve, which may have started another segment.
func (e *encoder) begin(out *msgstore.Appender, inline bool) {
	e.out = out
	e.origin = nil
	e.inline = inline
}

func (e *encoder) end() {
	e.begin(nil, false)
	if cap(e.refs) > 1<<15 {
		e.refs = nil
	}
}

// headOf returns all of m but its body. It writes m's origin first, if need be.
func (e *encoder) headOf(m *envelope.Envelope) []byte {
	if e.inline || len(m.Origin) == 0 {
		e.head = m.AppendHead(e.head[:0])
	} else {
		e.head = m.AppendLinkedHead(e.head[:0], e.linkTo(m.Origin))
	}
	return e.head
}

// linkTo writes an origin, unless that was the last to be written.
func (e *encoder) linkTo(origin []byte) envelope.Link {
	if !bytes.Equal(origin, e.origin) {
		at := e.out.Append(records.KindOrigin, nil, origin)
		e.origin = origin
		e.link = envelope.Link{Offset: uint32(at.Addr.Offset()), Size: at.Size}
	}
	return e.link
}

// appendShared writes a classic queue's message as an alias, and its payload unless the segment has that.
func (e *encoder) appendShared(m *envelope.Envelope, shared *msgstore.SharedPayload) msgstore.Location {
	if !e.out.Has(shared) {
		e.out.AppendPayload(shared, e.headOf(m), m.Body)
	}
	return e.out.AppendAlias(records.KindMessage, e.refs, shared)
}

// relink returns a payload of a sequence as a replica stores it, in two pieces, and the
// size of its body. Its origin is linked even if it is alone, so that its record is
// as long on every replica.
func (e *encoder) relink(sequence *envelope.Sequence, payload []byte) (head, rest []byte, bodySize uint32) {
	var m envelope.Envelope
	e.head = e.head[:0]
	if sequence.Decode(payload, &m) && len(m.Origin) > 0 {
		e.head, payload = m.Relink(e.head, payload, e.linkTo(m.Origin))
	}
	return e.head, payload, uint32(len(m.Body))
}

// appendBody writes the next payload of a sequence as a replica's message.
func (e *encoder) appendBody(kind uint8, ref msgstore.Ref, sequence *envelope.Sequence, payload []byte) qindex.Entry {
	head, rest, bodySize := e.relink(sequence, payload)
	e.refs = append(e.refs[:0], ref)
	at := e.out.Append(kind, e.refs, head, rest)
	return qindex.Entry{Addr: uint64(at.Addr), Size: at.Size, BodySize: bodySize}.WithTag(ref.Tag)
}
