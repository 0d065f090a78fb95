package ledger

import (
	"bytes"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
)

// The messages of a batch share one origin. It is written once, as a record just
// before them in the same flush, and each of them links to that. The record has
// no references, so it costs nothing to settle a message. GC keeps it for as long
// as it keeps a message that follows it.
//
// Nothing depends on an origin: a delivery does not read it, and a message whose
// origin is damaged only has an unknown one.

// Sizer bounds the log space that messages take when they are stored in order.
type Sizer struct {
	Messages, Bytes int
	sequence        envelope.Sequence
}

// Add counts a message that goes to so many queues.
func (s *Sizer) Add(m *envelope.Envelope, targets int) {
	s.Messages++
	s.Bytes += msgstore.RecordSize(m.MaxPayload(), targets)
	if m.Origin != nil && !s.sequence.Repeats(m) {
		s.Bytes += msgstore.RecordSize(len(m.Origin), 0)
	}
}

// MessageSize bounds the log space that m takes, whatever comes before it.
func MessageSize(m *envelope.Envelope, targets int) int {
	var s Sizer
	s.Add(m, targets)
	return s.Bytes
}

// payloadOverhead bounds what storing a payload of an envelope.Sequence adds to its length.
func payloadOverhead(payload []byte) int {
	size := msgstore.RecordSize(envelope.MaxGrowth, 1)
	if envelope.HasInlineOrigin(payload) {
		size += msgstore.RecordSize(0, 0)
	}
	return size
}

// noteAnnotated raises the data format for a message from another node. That
// node has seen the cluster leave release 0.1 behind, and this one may not have
// yet. A replica cannot refuse an entry, so a failure is left to the next call.
func (l *Ledger) noteAnnotated() { _ = l.UseNewFormat() }

// IsPrefix implements msgstore.Prefixer.
func (storeIndex) IsPrefix(kind uint8) bool { return kind == records.KindOrigin }

// Origins looks up the origins of stored messages, and remembers the last. The zero value is ready for use.
type Origins struct {
	at      msgstore.Address
	encoded []byte
}

// Fill sets the Origin of m, which was decoded from the payload at an address,
// to bytes that stay valid.
func (o *Origins) Fill(store *msgstore.Store, m *envelope.Envelope, at msgstore.Address, payload []byte) {
	origin, linked := records.OriginOf(at, payload)
	switch {
	case !linked:
		m.Origin = bytes.Clone(m.Origin)
		return
	case origin.Addr != o.at || o.encoded == nil:
		o.at = origin.Addr
		o.encoded = readOrigin(store, origin)
	}
	m.Origin = o.encoded
}

// readOrigin takes a Reader of its own, so that the caller's view of the message stays valid.
func readOrigin(store *msgstore.Store, at msgstore.Location) []byte {
	encoded := envelope.UnknownOrigin
	_ = store.View(func(r *msgstore.Reader) error { // whatever went wrong, the origin is unknown
		record, err := r.Read(at)
		if err == nil && record.Kind == records.KindOrigin && len(record.Payload) <= envelope.MaxOriginSize {
			encoded = bytes.Clone(record.Payload)
		}
		return err
	})
	return encoded
}

// exporter turns stored payloads into a sequence that another node can read.
type exporter struct {
	store *msgstore.Store
	// plain leaves the origins out, for a node of release 0.1.
	plain    bool
	origins  Origins
	sequence envelope.Sequence
	message  envelope.Envelope
}

// append adds the payload at an address to dst, behind its length.
func (x *exporter) append(dst []byte, at uint64, payload []byte) []byte {
	m := &x.message
	if !m.Decode(payload) { // the receiver makes of it what this node would
		return varint.AppendBytes(dst, payload)
	}
	if x.plain {
		m.Origin = nil
	} else {
		x.origins.Fill(x.store, m, msgstore.Address(at), payload)
	}
	return x.sequence.AppendPayload(dst, m)
}
