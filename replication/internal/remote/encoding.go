package remote

import (
	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/envelope"
)

// contentSize is what a message counts for in credit, which both nodes must
// work out alike. Release 0.1 has a dead letter's mark among its keys.
func contentSize(c *queue.Content) int {
	const overhead = 64
	return overhead + queue.Envelope(c).PlainSize()
}

// AppendContent encodes a message's content by itself.
func AppendContent(dst []byte, c *queue.Content) []byte {
	return appendContent(dst, new(envelope.Sequence), c)
}

// ReadContent returns views of what AppendContent encoded.
func ReadContent(r *varint.Reader) (c queue.Content) {
	readContent(r, new(envelope.Sequence), &c)
	return c
}

func appendContent(dst []byte, sequence *envelope.Sequence, c *queue.Content) []byte {
	return varint.AppendBytes(sequence.AppendHead(dst, queue.Envelope(c)), c.Body)
}

// readContent fills c in place, as do its callers, since a message is large enough for a copy to show.
func readContent(r *varint.Reader, sequence *envelope.Sequence, c *queue.Content) {
	sequence.ReadHead(r, queue.Envelope(c))
	c.Body = r.Bytes()
}

func appendMessage(dst []byte, sequence *envelope.Sequence, m *queue.Message, stamp queue.Stamp) []byte {
	dst = varint.Append(dst, varint.Bool(m.Persistent), uint64(m.Priority), uint64(m.TTL+1), uint64(m.Delay))
	dst = varint.Append(dst, uint64(stamp.Generation), varint.Bool(stamp.Moved))
	return appendContent(dst, sequence, &m.Content)
}

func readMessage(r *varint.Reader, sequence *envelope.Sequence, m *queue.Message) {
	m.Persistent = r.Bool()
	m.Priority = uint8(r.Uint())
	m.TTL = r.Int() - 1
	m.Delay = r.Int()
	m.Stamp = queue.Stamp{Generation: uint32(r.Uint()), Moved: r.Bool()}
	readContent(r, sequence, &m.Content)
}

func appendDelivery(dst []byte, d *queue.Delivery) []byte {
	return AppendContent(varint.Append(dst, d.ID, varint.Bool(d.Redelivered), uint64(d.Returns)), &d.Content)
}

func readDelivery(r *varint.Reader, d *queue.Delivery) {
	d.ID = r.Uint()
	d.Redelivered = r.Bool()
	d.Returns = uint32(r.Uint())
	readContent(r, new(envelope.Sequence), &d.Content)
}

func appendSettlement(dst []byte, outcome queue.Outcome, ids []uint64) []byte {
	return varint.Append(varint.Append(dst, uint64(outcome), uint64(len(ids))), ids...)
}

func readSettlements(b []byte, visit func(queue.Outcome, uint64)) {
	for r := varint.NewReader(b); len(r.Rest()) > 0; {
		outcome := queue.Outcome(r.Uint())
		for range r.Count(1) {
			visit(outcome, r.Uint())
		}
	}
}
