package ledger

import (
	"encoding/binary"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// Message is what a publisher sent.
type Message struct {
	Exchange, RoutingKey []byte
	// HiddenKeys are further routing keys that consumers must not see.
	HiddenKeys []byte
	// Properties are as the client encoded them.
	Properties []byte
	Body       []byte
}

// PayloadSize bounds the size of m's record payload.
func (m *Message) PayloadSize() int {
	return 4*binary.MaxVarintLen32 + len(m.Exchange) + len(m.RoutingKey) + len(m.HiddenKeys) + len(m.Properties) + len(m.Body)
}

// appendHead encodes all but the body, which follows it to the payload's end.
func (m *Message) appendHead(dst []byte) []byte {
	dst = append(binary.AppendUvarint(dst, uint64(len(m.Exchange))), m.Exchange...)
	dst = append(binary.AppendUvarint(dst, uint64(len(m.RoutingKey))), m.RoutingKey...)
	dst = append(binary.AppendUvarint(dst, uint64(len(m.HiddenKeys))), m.HiddenKeys...)
	return append(binary.AppendUvarint(dst, uint64(len(m.Properties))), m.Properties...)
}

// Decode points m into the payload of a KindMessage record, if it is one.
func (m *Message) Decode(payload []byte) bool {
	r := varint.NewReader(payload)
	m.Exchange = r.Bytes()
	m.RoutingKey = r.Bytes()
	m.HiddenKeys = r.Bytes()
	m.Properties = r.Bytes()
	m.Body = r.Rest()
	return !r.Failed()
}

// ExpiryOf returns when the message behind a reference expires, in Unix milliseconds, or zero.
func ExpiryOf(ref msgstore.Ref) int64 { return qindex.Entry{}.WithTag(ref.Tag).Expires }
