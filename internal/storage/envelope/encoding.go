package envelope

import (
	"bytes"
	"encoding/binary"

	"github.com/siltmq/siltmq/internal/base/varint"
)

// An encoded message is a head, and then the body. The head comes in two forms,
// which its first varint tells apart. docs/format/segment.md has the bytes.
//
// The plain form is release 0.1's. It starts with the length of the exchange's
// name, which is at most 255, and has room for no origin and no format.
//
// The annotated form starts with a greater number, the lead, that holds the
// format, the death, whether there are recipients, and where the origin is:
//
//   - inline, in a message that stands alone;
//   - linked, in a record of its own earlier in the same segment of the log;
//   - repeated, as in the message before it in a [Sequence] between two nodes.
//
// Those are how a batch of a thousand messages has its origin stored and sent once.

const (
	firstLead = 256
	leadSize  = 2

	placeMask     = 0b11
	deathShift    = 2
	deathMask     = 0b11
	hasRecipients = 1 << 4
	formatShift   = 5
	lastLead      = firstLead + 1<<(formatShift+8) - 1
)

// place says where a message's origin is.
type place uint8

const (
	inline place = iota
	linked
	repeated
	// nowhere is the place in the plain form.
	nowhere
)

// Link locates an origin's record in the segment of the messages that share it.
type Link struct{ Offset, Size uint32 }

// A link has a fixed size, so that a message's record is as long on every replica.
const (
	linkSize       = 5
	linkOffsetBits = 28 // as many as the largest segment needs
)

// maxOverhead bounds what a head adds to a message's PlainSize, apart from an inline origin's bytes.
const maxOverhead = 4*binary.MaxVarintLen32 + 2 + linkSize

// MaxPayload bounds the length of e when it is encoded, apart from the same.
func (e *Envelope) MaxPayload() int { return e.PlainSize() + maxOverhead }

// StoredSize returns the exact length of e's head and body. The head is
// AppendLinkedHead's if linked is set and e has an origin, and otherwise AppendHead's.
func (e *Envelope) StoredSize(linked bool) int {
	size := partSize(len(e.Exchange)) + partSize(len(e.RoutingKey)) + partSize(len(e.Properties)) + len(e.Body)
	switch {
	case e.IsPlain():
		return size + partSize(len(e.HiddenKeys)+len(e.Recipients)+e.marksSize())
	case linked && len(e.Origin) > 0:
		size += leadSize + linkSize
	default:
		size += leadSize + partSize(len(e.Origin))
	}
	if len(e.Recipients) > 0 {
		size += partSize(len(e.Recipients))
	}
	return size + partSize(len(e.HiddenKeys))
}

func partSize(length int) int { return varint.Size(uint64(length)) + length }

// IsPlain reports whether the plain form can hold e.
func (e *Envelope) IsPlain() bool { return e.Origin == nil && e.Format == AMQP091 }

// AppendHead encodes all but the body, in a form that needs no other message or record.
func (e *Envelope) AppendHead(dst []byte) []byte {
	if e.IsPlain() {
		return e.appendPlainHead(dst)
	}
	dst = varint.AppendBytes(e.appendLead(dst, inline), e.Origin)
	return e.appendParts(dst)
}

// AppendLinkedHead is AppendHead for a message whose origin has a record of its own.
func (e *Envelope) AppendLinkedHead(dst []byte, to Link) []byte {
	return e.appendParts(e.appendLink(dst, to))
}

// Relink is AppendLinkedHead for e as it was decoded from a payload of a Sequence.
// The rest of that payload follows the head as it is, which saves encoding it again.
func (e *Envelope) Relink(dst, payload []byte, to Link) (head, rest []byte) {
	return e.appendLink(dst, to), afterOrigin(payload)
}

// RelinkedSize returns the length of what Relink makes of a payload.
func RelinkedSize(payload []byte) int { return leadSize + linkSize + len(afterOrigin(payload)) }

func afterOrigin(payload []byte) []byte {
	in := varint.NewReader(payload)
	if place(in.Uint()&placeMask) == inline {
		in.Bytes()
	}
	return in.Rest()
}

func (e *Envelope) appendLink(dst []byte, to Link) []byte {
	packed := uint64(to.Size)<<linkOffsetBits | uint64(to.Offset)
	dst = binary.LittleEndian.AppendUint32(e.appendLead(dst, linked), uint32(packed))
	return append(dst, byte(packed>>32))
}

func (e *Envelope) appendLead(dst []byte, origin place) []byte {
	lead := firstLead + (uint(e.Format)<<formatShift | uint(e.Death)<<deathShift | uint(origin))
	if len(e.Recipients) > 0 {
		lead += hasRecipients
	}
	return append(dst, byte(lead)|0x80, byte(lead>>7)) // every lead is a varint of two bytes
}

func (e *Envelope) appendParts(dst []byte) []byte {
	dst = appendPart(dst, e.Exchange)
	dst = appendPart(dst, e.RoutingKey)
	dst = appendPart(dst, e.HiddenKeys)
	if len(e.Recipients) > 0 {
		dst = appendPart(dst, e.Recipients)
	}
	return appendPart(dst, e.Properties)
}

// appendPart is varint.AppendBytes. It spares the empty parts, of which most messages have two, a call to copy them.
func appendPart(dst, part []byte) []byte {
	if len(part) == 0 {
		return append(dst, 0)
	}
	return varint.AppendBytes(dst, part)
}

// Decode points e into the payload of a stored message, and reports whether it
// is one. A linked origin is left nil: see LinkOf.
func (e *Envelope) Decode(payload []byte) bool {
	if body := e.readUsual(payload, linked, linkSize); body != nil {
		e.Body = body
		return true
	}
	in := varint.NewReader(payload)
	origin := e.readHead(&in)
	e.Body = in.Rest()
	return origin != repeated && !in.Failed()
}

// readUsual is a short cut through the head of a published message of AMQP 0-9-1
// that came in a batch, since every delivery reads one. The origin must be at a
// place that takes so many bytes. It returns what follows the head, or nil if that is of any other kind.
func (e *Envelope) readUsual(b []byte, origin place, originSize int) (rest []byte) {
	if len(b) < leadSize+originSize || b[0] != 0x80|byte(origin) || b[1] != firstLead>>7 {
		return nil
	}
	return e.readShortParts(b[leadSize+originSize:])
}

// readShortParts is for a head with no annotations left to read. It returns nil unless each length takes one byte.
func (e *Envelope) readShortParts(b []byte) (rest []byte) {
	e.Exchange, rest = cutShort(b)
	e.RoutingKey, rest = cutShort(rest)
	e.HiddenKeys, rest = cutShort(rest)
	e.Properties, rest = cutShort(rest)
	e.Origin = nil
	e.Recipients = nil
	e.Format = AMQP091
	e.Death = Alive
	return rest
}

// cutShort returns nil for rest unless b starts with a whole part of under 128 bytes.
func cutShort(b []byte) (part, rest []byte) {
	if len(b) == 0 || b[0] >= 0x80 || int(b[0]) >= len(b) {
		return nil, nil
	}
	end := 1 + int(b[0])
	return b[1:end:end], b[end:]
}

// LinkOf returns where the origin of a stored message is, if it is linked.
func LinkOf(payload []byte) (Link, bool) {
	in := varint.NewReader(payload)
	if lead := in.Uint(); lead < firstLead || place(lead&placeMask) != linked {
		return Link{}, false
	}
	b := in.Take(linkSize)
	if in.Failed() {
		return Link{}, false
	}
	packed := uint64(b[4])<<32 | uint64(binary.LittleEndian.Uint32(b))
	return Link{Offset: uint32(packed & (1<<linkOffsetBits - 1)), Size: uint32(packed >> linkOffsetBits)}, true
}

// MaxGrowth bounds how much longer a payload of a Sequence is once its origin is linked.
const MaxGrowth = linkSize

// HasInlineOrigin reports whether a payload spells its origin out.
func HasInlineOrigin(payload []byte) bool {
	lead, _ := binary.Uvarint(payload)
	return lead >= firstLead && place(lead&placeMask) == inline
}

// readHead fills in all of e but its body. Bad input makes in fail.
func (e *Envelope) readHead(in *varint.Reader) place {
	if rest := e.readShortParts(in.Rest()); rest != nil { // no lead is as short as a byte
		e.UnmarkKeys()
		*in = varint.NewReader(rest)
		return nowhere
	}
	e.Origin = nil
	e.Recipients = nil
	lead := in.Uint()
	if lead < firstLead {
		e.readPlainHead(in, int(lead))
		return nowhere
	}
	bits := lead - firstLead
	origin := place(bits & placeMask)
	e.Death = Death(bits >> deathShift & deathMask)
	e.Format = Format(bits >> formatShift)
	switch origin {
	case inline:
		e.Origin = in.Bytes()
	case linked:
		in.Take(linkSize)
	}
	if lead > lastLead || origin == nowhere || e.Death > Rekeyed || len(e.Origin) > MaxOriginSize {
		in.Fail()
	}
	e.Exchange = in.Bytes()
	e.RoutingKey = in.Bytes()
	e.HiddenKeys = in.Bytes()
	if bits&hasRecipients != 0 {
		e.Recipients = in.Bytes()
	}
	e.Properties = in.Bytes()
	return origin
}

// Sequence encodes or decodes messages that travel together, in order. An
// origin is spelt out only where it differs from the one before. The zero
// Sequence is at the start.
type Sequence struct {
	origin []byte
	head   []byte // scratch space
}

// After returns a Sequence in which the next message follows one with that origin, which may be nil.
func After(origin []byte) Sequence { return Sequence{origin: origin} }

// Repeats reports whether e has the same origin as the message before, and moves on to e.
// It keeps e.Origin, which must not change while the Sequence is in use.
func (s *Sequence) Repeats(e *Envelope) bool {
	if e.Origin == nil {
		return false
	}
	same := s.origin != nil && bytes.Equal(s.origin, e.Origin)
	s.origin = e.Origin
	return same
}

// AppendHead encodes all of the next message but its body.
func (s *Sequence) AppendHead(dst []byte, e *Envelope) []byte {
	if s.Repeats(e) {
		return e.appendParts(e.appendLead(dst, repeated))
	}
	return e.AppendHead(dst)
}

// AppendPayload encodes the next message whole, behind its length.
func (s *Sequence) AppendPayload(dst []byte, e *Envelope) []byte {
	s.head = s.AppendHead(s.head[:0], e)
	dst = binary.AppendUvarint(dst, uint64(len(s.head)+len(e.Body)))
	dst = append(dst, s.head...)
	return append(dst, e.Body...)
}

// ReadHead reverses AppendHead. Bad input makes in fail.
func (s *Sequence) ReadHead(in *varint.Reader, e *Envelope) {
	if rest := e.readUsual(in.Rest(), repeated, 0); rest != nil && s.origin != nil {
		e.Origin = s.origin
		*in = varint.NewReader(rest)
		return
	}
	switch origin := e.readHead(in); {
	case origin == inline && len(e.Origin) > 0:
		s.origin = e.Origin
	case origin == repeated && s.origin != nil:
		e.Origin = s.origin
	case origin == repeated, origin == linked: // a link means nothing outside its own log
		in.Fail()
	}
}

// Decode points e into the next payload, and reports whether it is a message.
func (s *Sequence) Decode(payload []byte, e *Envelope) bool {
	in := varint.NewReader(payload)
	s.ReadHead(&in, e)
	e.Body = in.Rest()
	return !in.Failed()
}
