package remote

import (
	"bytes"
	"encoding/json"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/replication/transport"
)

// request is what a Gateway asks: a call, credit, the end of a loan, or else a part of a batch.
type request struct {
	queue, offerID uint64

	call *call

	// credit is the bytes that a consumer has read.
	consumer uint64
	credit   int

	forgets   bool
	forgotten bundle.ID

	numbers           raftlog.Request
	mode              uint64
	ending, returning []byte
	// The messages are named, with a stamp for each of the first or, from release 0.1, encoded.
	named   []bundle.Ref
	stamps  []queue.Stamp
	encoded []byte
	// names is the end of a kindPart, until its bundles have come and it can be read.
	names []byte
}

func (r *request) hasMessages() bool { return len(r.named)+len(r.encoded)+len(r.names) > 0 }

// detach has r outlive the frame that it came in.
func (r *request) detach() {
	r.ending = bytes.Clone(r.ending)
	r.returning = bytes.Clone(r.returning)
	r.encoded = bytes.Clone(r.encoded)
	r.names = bytes.Clone(r.names)
}

// appendHead encodes what a kindBatch and a kindPart start with.
func (r *request) appendHead(dst []byte) []byte {
	dst = varint.Append(dst, r.queue, r.offerID, r.numbers.Boot, r.numbers.Seq, r.numbers.Floor, r.mode)
	return varint.AppendBytes(varint.AppendBytes(dst, r.ending), r.returning)
}

func (r *request) readHead(in *varint.Reader, node uint64) {
	r.queue = in.Uint()
	r.offerID = in.Uint()
	r.numbers.Node = node
	r.numbers.Boot = in.Uint()
	r.numbers.Seq = in.Uint()
	r.numbers.Floor = in.Uint()
	r.mode = in.Uint()
	r.ending = in.Bytes()
	r.returning = in.Bytes()
}

func (r *request) stamp(i int) queue.Stamp {
	if i < len(r.stamps) {
		return r.stamps[i]
	}
	return queue.Stamp{}
}

// appendNames encodes the rest of a kindPart.
func (r *request) appendNames(dst []byte, bundles bundle.Table) []byte {
	dst = varint.Append(bundles.Append(dst), uint64(len(r.named)), uint64(len(r.stamps)))
	for _, m := range r.named {
		dst = bundles.AppendRef(dst, m)
	}
	for _, s := range r.stamps {
		dst = varint.Append(dst, uint64(s.Generation), varint.Bool(s.Moved))
	}
	return dst
}

// hasBundles reports whether those that r needs have come, and then reads its names.
// It ends a session whose Gateway names what is not in them.
func (s *session) hasBundles(r *request) bool {
	if r.forgets {
		return s.borrowed.find(r.forgotten) != nil
	}
	if len(r.names) == 0 {
		return true
	}
	in := varint.NewReader(r.names)
	bundles, found := bundle.ReadTable(&in, s.borrowed.find)
	if found {
		r.readNames(&in, bundles)
	}
	if in.Failed() {
		s.pipe.Close()
		return false
	}
	return found
}

func (r *request) readNames(in *varint.Reader, bundles bundle.Table) {
	r.named = make([]bundle.Ref, in.Count(2))
	r.stamps = make([]queue.Stamp, in.Count(2))
	for i := range r.named {
		r.named[i] = bundles.ReadRef(in)
	}
	for i := range r.stamps {
		r.stamps[i].Generation = uint32(in.Uint())
		r.stamps[i].Moved = in.Bool()
	}
	if !in.Failed() {
		r.names = nil
	}
}

// appendMessages encodes the rest of a kindBatch, which carries its messages.
func (r *request) appendMessages(dst []byte) []byte {
	var sequence envelope.Sequence
	var m queue.Message
	for i, named := range r.named {
		readNamed(named, &m)
		dst = appendMessage(dst, &sequence, &m, r.stamp(i))
	}
	return dst
}

func readNamed(named bundle.Ref, m *queue.Message) {
	a := named.Read(queue.Envelope(&m.Content))
	m.Persistent = a.Persistent
	m.Rewound = a.Rewound
	m.Priority = a.Priority
	m.TTL = a.TTL
	m.Delay = a.Delay
}

// addMessages gives an empty batch r's messages, and reports whether they can be decoded.
func (r *request) addMessages(batch *queue.Batch) bool {
	for i, named := range r.named {
		batch.Messages = append(batch.Messages, queue.Message{})
		m := &batch.Messages[i]
		readNamed(named, m)
		m.Stamp = r.stamp(i)
		batch.Shares = append(batch.Shares, bundle.Share{Ref: named, Payload: named.Shared()})
	}
	if len(r.named) == 0 {
		batch.Shares = nil
	}
	var sequence envelope.Sequence
	in := varint.NewReader(r.encoded)
	for len(in.Rest()) > 0 {
		batch.Messages = append(batch.Messages, queue.Message{})
		readMessage(&in, &sequence, &batch.Messages[len(batch.Messages)-1])
	}
	return !in.Failed()
}

// read serves the control lane until it ends.
func (s *session) read(pipe *transport.Pipe) {
	for {
		kind, payload, err := pipe.Receive()
		if err != nil || !s.takeFrame(kind, payload) {
			return
		}
	}
}

// takeFrame reports whether the connection goes on.
func (s *session) takeFrame(kind uint8, payload []byte) bool {
	in := varint.NewReader(payload)
	var r request
	switch kind {
	case kindCall:
		r.call = new(call)
		err := json.Unmarshal(payload, r.call)
		incomplete := r.call.Op == opSearch && r.call.Search == nil
		if err != nil || incomplete {
			return false
		}
		r.queue = r.call.Queue
	case kindCredit:
		r.queue = in.Uint()
		r.offerID = in.Uint()
		r.consumer = in.Uint()
		r.credit = int(in.Int())
		s.takeCredit(&r)
		return true
	case kindBatch:
		r.readHead(&in, s.node)
		r.encoded = in.Rest()
	case kindPart:
		r.readHead(&in, s.node)
		r.names = in.Rest()
	case kindBundle, kindReplicaBundle:
		return s.takeBundle(kind, payload) == nil
	case kindForget:
		r.forgets = true
		r.forgotten = bundle.ReadID(&in)
	case kindGoodbye:
		s.saidGoodbye = true
		return false
	default:
		return true
	}
	if !in.Failed() {
		s.take(&r)
	}
	return !in.Failed()
}
