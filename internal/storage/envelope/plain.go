package envelope

import (
	"bytes"
	"encoding/binary"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/base/wire"
)

// Release 0.1 has no field for a death or for recipients. In the plain form both are
// marks among the hidden keys, of types that routing skips: a death is a boolean
// at the start, and the recipients are a byte array at the end. Only this file knows that.
const (
	markDied       = "t\x00"
	markRekeyed    = "t\x01"
	markRecipients = "\x00delivered to\x00"
	// arrayHeadSize is that of a byte array's type and length.
	arrayHeadSize = 5
)

// MarkKeys moves e's Death and Recipients into its HiddenKeys, for a reader that knows only release 0.1's fields.
func (e *Envelope) MarkKeys() {
	e.HiddenKeys = e.markedKeys()
	e.Death = Alive
	e.Recipients = nil
}

func (e *Envelope) markedKeys() []byte {
	if e.Death == Alive && len(e.Recipients) == 0 {
		return e.HiddenKeys
	}
	keys := make([]byte, 0, len(e.HiddenKeys)+len(e.Recipients)+e.marksSize())
	switch e.Death {
	case Died:
		keys = append(keys, markDied...)
	case Rekeyed:
		keys = append(keys, markRekeyed...)
	}
	keys = append(keys, e.HiddenKeys...)
	if len(e.Recipients) > 0 {
		keys = binary.BigEndian.AppendUint32(append(keys, 'x'), uint32(len(markRecipients)+len(e.Recipients)))
		keys = append(keys, markRecipients...)
		keys = append(keys, e.Recipients...)
	}
	return keys
}

func (e *Envelope) marksSize() (size int) {
	if e.Death != Alive {
		size += len(markDied)
	}
	if len(e.Recipients) > 0 {
		size += arrayHeadSize + len(markRecipients)
	}
	return size
}

// PlainSize is the Size that e has after MarkKeys.
func (e *Envelope) PlainSize() int { return e.Size() + e.marksSize() }

// UnmarkKeys reverses MarkKeys.
func (e *Envelope) UnmarkKeys() {
	if len(e.HiddenKeys) > 0 {
		e.readMarks()
	}
}

func (e *Envelope) readMarks() {
	if startsWithBoolean(e.HiddenKeys) {
		e.Death = Died
		if string(e.HiddenKeys[:len(markRekeyed)]) == markRekeyed {
			e.Death = Rekeyed
		}
		e.HiddenKeys = e.HiddenKeys[len(markDied):]
	}
	if keys, recipients, found := cutRecipients(e.HiddenKeys); found {
		e.HiddenKeys = keys
		e.Recipients = recipients
	}
}

// CleanKeys returns a client's hidden keys without what would pass for a mark.
func CleanKeys(keys []byte) []byte {
	for startsWithBoolean(keys) {
		keys = keys[len(markDied):]
	}
	for found := true; found; {
		keys, _, found = cutRecipients(keys)
	}
	return keys
}

func startsWithBoolean(keys []byte) bool { return len(keys) >= len(markDied) && keys[0] == markDied[0] }

// cutRecipients returns keys whole unless their last element is the recipients'.
func cutRecipients(keys []byte) (before, recipients []byte, found bool) {
	for rest := keys; ; {
		element, next, ok := wire.NextElement(rest)
		if !ok {
			return keys, nil, false
		}
		if len(next) == 0 && element.Type == 'x' && bytes.HasPrefix(element.Value, []byte(markRecipients)) {
			return keys[:len(keys)-len(rest)], element.Value[len(markRecipients):], true
		}
		rest = next
	}
}

func (e *Envelope) appendPlainHead(dst []byte) []byte {
	keys := e.HiddenKeys
	if e.marksSize() > 0 {
		keys = e.markedKeys()
	}
	dst = appendPart(dst, e.Exchange)
	dst = appendPart(dst, e.RoutingKey)
	dst = appendPart(dst, keys)
	return appendPart(dst, e.Properties)
}

// readPlainHead goes on after the length of the exchange's name.
func (e *Envelope) readPlainHead(in *varint.Reader, exchangeLength int) {
	e.Exchange = in.Take(exchangeLength)
	e.RoutingKey = in.Bytes()
	e.HiddenKeys = in.Bytes()
	e.Properties = in.Bytes()
	e.Format = AMQP091
	e.Death = Alive
	e.UnmarkKeys()
}
