package envelope

import (
	"bytes"
	"slices"

	"github.com/siltmq/siltmq/internal/base/varint"
)

// Release 0.1 has no field for a death. It marks one with a boolean at the start
// of the hidden keys, which routing skips. Only this file knows that.
var (
	markDied    = []byte{'t', 0}
	markRekeyed = []byte{'t', 1}
)

// MarkKeys moves e's Death into its HiddenKeys, for a reader that knows only release 0.1's fields.
func (e *Envelope) MarkKeys() {
	e.HiddenKeys = e.markedKeys()
	e.Death = Alive
}

// UnmarkKeys reverses MarkKeys.
func (e *Envelope) UnmarkKeys() {
	if !isMarked(e.HiddenKeys) {
		return
	}
	e.Death = Died
	if bytes.Equal(e.HiddenKeys, markRekeyed) {
		e.Death = Rekeyed
	}
	e.HiddenKeys = e.HiddenKeys[len(markDied):]
}

// PlainSize is the Size that e has after MarkKeys.
func (e *Envelope) PlainSize() int {
	if e.Death == Alive {
		return e.Size()
	}
	return e.Size() + len(markDied)
}

// CleanKeys returns a client's hidden keys without what would pass for a mark.
func CleanKeys(keys []byte) []byte {
	for isMarked(keys) {
		keys = keys[len(markDied):]
	}
	return keys
}

func isMarked(keys []byte) bool { return len(keys) >= len(markDied) && keys[0] == markDied[0] }

func (e *Envelope) markedKeys() []byte {
	switch {
	case e.Death == Alive:
		return e.HiddenKeys
	case e.Death == Rekeyed:
		return markRekeyed
	case len(e.HiddenKeys) == 0:
		return markDied
	}
	return slices.Concat(markDied, e.HiddenKeys)
}

func (e *Envelope) appendPlainHead(dst []byte) []byte {
	dst = varint.AppendBytes(dst, e.Exchange)
	dst = varint.AppendBytes(dst, e.RoutingKey)
	dst = varint.AppendBytes(dst, e.markedKeys())
	return varint.AppendBytes(dst, e.Properties)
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
