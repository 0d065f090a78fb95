// Package bundle is how a cluster moves message bodies apart from ordering them.
//
// A [Bundle] is the messages of one batch that go to the same nodes, encoded once
// by the publisher's node. Whatever follows only names them: a queue's part of the
// batch, and the Raft entry that its leader makes of that. So each node gets a body
// once and holds it once, however many queues it is for. A message for several
// queues also has one [msgstore.SharedPayload] on each node, and so is written once.
//
// A bundle lives in memory only. A replica stores an entry together with its
// messages, and acknowledges it after both are synced, as if the entry had carried
// them. One that lacks the bundle takes the entry for lost. So losing a bundle
// costs a retransmission, and never a message.
//
// # Invariants
//
//  1. A Bundle's bytes never change, and no two have the same ID.
//  2. A [Cache] is bounded in bytes, apart from its newest large bundle, and in time.
//
// The package has no goroutines. Its locks are leaves.
package bundle

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/msgstore"
)

// ID names a bundle on every node.
type ID struct {
	// Run is a random number of the process that made it, and Number counts that one's bundles.
	Run, Number uint64
}

// Append encodes id.
func (id ID) Append(dst []byte) []byte { return varint.Append(dst, id.Run, id.Number) }

// ReadID reverses Append.
func ReadID(in *varint.Reader) (id ID) {
	id.Run = in.Uint()
	id.Number = in.Uint()
	return id
}

// Bundle is a list of messages. It is safe for concurrent use once it is filled.
type Bundle struct {
	ID ID
	// Holders are the nodes that its maker has given it to, that one included.
	Holders []uint64
	// Arrived is when this node made or received it.
	Arrived time.Time

	data     []byte
	messages []message
	origins  [][]byte
	sequence envelope.Sequence // while it is being filled

	claimed atomic.Uint64 // a bit for each keeper
	mu      sync.Mutex
	sentOn  []uint64
}

// message is where one lies in data: its attributes, and then a payload of an envelope.Sequence.
type message struct {
	attributes, payload, end uint32
	bodySize                 uint32
	origin                   uint32 // 1-based in origins, or zero
	shared                   *msgstore.SharedPayload
}

// Attributes are what a queue goes by when it takes a message. They are not stored.
type Attributes struct {
	TTL, Delay int64
	Priority   uint8
	Persistent bool
	Rewound    bool
}

// Ref is one message of a bundle.
type Ref struct {
	Bundle *Bundle
	Index  int
}

// Share is what the queues of one message have in common.
type Share struct {
	// Ref is zero unless the message is in a bundle.
	Ref
	// Payload is nil unless the message is to be stored once for several queues.
	Payload *msgstore.SharedPayload
}

// usualOverhead is about what a message takes beyond its parts.
const usualOverhead = 16

// New returns an empty bundle, with room for count messages whose Sizes add up to size.
func New(id ID, count, size int) *Bundle {
	return &Bundle{
		ID:       id,
		Arrived:  time.Now(),
		data:     make([]byte, 0, size+count*usualOverhead),
		messages: make([]message, 0, count),
	}
}

// Add appends a copy of a message. shared is nil unless it goes to several queues.
func (b *Bundle) Add(m *envelope.Envelope, a Attributes, shared *msgstore.SharedPayload) Ref {
	start := len(b.data)
	flags := varint.Bool(a.Persistent) | varint.Bool(shared != nil)<<1 | varint.Bool(a.Rewound)<<2
	b.data = varint.Append(b.data, flags, uint64(a.Priority), uint64(a.TTL+1), uint64(a.Delay))
	lengthAt := len(b.data)
	b.data = b.sequence.AppendPayload(b.data, m)
	sized := varint.NewReader(b.data[lengthAt:])
	b.index(start, len(b.data)-len(sized.Bytes()), len(b.data), m, shared)
	return Ref{Bundle: b, Index: len(b.messages) - 1}
}

// Seal ends the filling, so that the bundle points into nobody's buffer.
func (b *Bundle) Seal() { b.sequence = envelope.Sequence{} }

func (b *Bundle) index(attributes, payload, end int, m *envelope.Envelope, shared *msgstore.SharedPayload) {
	if len(m.Origin) > 0 && envelope.HasInlineOrigin(b.data[payload:end]) {
		b.origins = append(b.origins, slices.Clone(m.Origin))
	}
	found := message{attributes: uint32(attributes), payload: uint32(payload), end: uint32(end), bodySize: uint32(len(m.Body)), shared: shared}
	if len(m.Origin) > 0 {
		found.origin = uint32(len(b.origins))
	}
	b.messages = append(b.messages, found)
}

// Len returns the number of messages.
func (b *Bundle) Len() int { return len(b.messages) }

// Size returns about the memory that b takes.
func (b *Bundle) Size() int {
	const fixed, perMessage = 256, 32
	return fixed + len(b.data) + perMessage*len(b.messages)
}

// Encode returns b for another node, in two pieces. The second is b's own.
func (b *Bundle) Encode() (head, rest []byte) {
	head = varint.Append(b.ID.Append(nil), uint64(len(b.Holders)))
	head = varint.Append(head, b.Holders...)
	return varint.Append(head, uint64(len(b.messages))), b.data
}

// ErrMalformed reports bytes that are no bundle.
var ErrMalformed = errors.New("a bundle of messages cannot be decoded")

// Decode reverses Encode, and keeps nothing of its input.
func Decode(encoded []byte) (*Bundle, error) {
	const leastMessage = 9
	in := varint.NewReader(encoded)
	b := &Bundle{ID: ReadID(&in), Arrived: time.Now()}
	for range in.Count(1) {
		b.Holders = append(b.Holders, in.Uint())
	}
	count := in.Count(leastMessage)
	b.messages = make([]message, 0, count)
	b.data = slices.Clone(in.Rest())
	if in.Failed() {
		return nil, ErrMalformed
	}

	var sequence envelope.Sequence
	var m envelope.Envelope
	var unused []msgstore.SharedPayload
	in = varint.NewReader(b.data)
	for i := range count {
		start := len(b.data) - len(in.Rest())
		_, isShared := readAttributes(&in)
		payload := in.Bytes()
		if in.Failed() || !sequence.Decode(payload, &m) {
			return nil, ErrMalformed
		}
		var shared *msgstore.SharedPayload
		if isShared {
			if unused == nil {
				unused = make([]msgstore.SharedPayload, count)
			}
			shared = &unused[i]
		}
		end := len(b.data) - len(in.Rest())
		b.index(start, end-len(payload), end, &m, shared)
	}
	if len(in.Rest()) > 0 {
		return nil, ErrMalformed
	}
	return b, nil
}

func readAttributes(in *varint.Reader) (a Attributes, shared bool) {
	flags := in.Uint()
	a.Persistent = flags&1 != 0
	a.Rewound = flags&4 != 0
	a.Priority = uint8(in.Uint())
	a.TTL = in.Int() - 1
	a.Delay = in.Int()
	return a, flags&2 != 0
}

// Claim reports true the first time that a keeper calls it, which then accounts for
// the bundle's memory. Keepers are numbered from 0 to 63.
func (b *Bundle) Claim(keeper int) bool {
	bit := uint64(1) << keeper
	return b.claimed.Load()&bit == 0 && b.claimed.Or(bit)&bit == 0
}

// MarkSent notes that b is being sent on the connection with some number, and
// reports false if that was done before.
func (b *Bundle) MarkSent(connection uint64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if slices.Contains(b.sentOn, connection) {
		return false
	}
	b.sentOn = append(b.sentOn, connection)
	return true
}

// Read points m into the bundle, and returns the message's attributes.
func (r Ref) Read(m *envelope.Envelope) Attributes {
	in := varint.NewReader(r.Bundle.data[r.message().attributes:])
	a, _ := readAttributes(&in)
	sequence := r.Sequence()
	sequence.Decode(r.Payload(), m) // Add has encoded it, or Decode has checked it
	return a
}

func (r Ref) message() *message { return &r.Bundle.messages[r.Index] }

// Payload returns the message as a payload of its Sequence.
func (r Ref) Payload() []byte { return r.Bundle.data[r.message().payload:r.message().end] }

// Sequence returns one that decodes Payload.
func (r Ref) Sequence() envelope.Sequence { return envelope.After(r.Origin()) }

// Origin returns the message's encoded origin, or nil. Those that share one get the same slice.
func (r Ref) Origin() []byte {
	if at := r.message().origin; at != 0 {
		return r.Bundle.origins[at-1]
	}
	return nil
}

// BodySize returns the length of the message's body.
func (r Ref) BodySize() uint32 { return r.message().bodySize }

// Shared returns where this node stores the message for all its queues, or nil if it has only one.
func (r Ref) Shared() *msgstore.SharedPayload { return r.message().shared }
