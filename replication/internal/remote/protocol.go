package remote

import (
	"encoding/json"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/replication/transport"
)

const service = "queues"

// The kinds of message. Those of the per-message path are varints that start
// with the queue's id and the epoch, and the rest are JSON.
const (
	// From a Gateway.
	kindCall   = iota + 1 // a call
	kindBatch             // origin, mode, settlements, messages
	kindCredit            // consumer, bytes read
	// From a Server.
	kindAnswer     // an answer
	kindNews       // a list of news
	kindStored     // the batch's number, a failure, refused messages
	kindDeliveries // consumer, deliveries
	kindFailed     // a failedBatch
	// From a Gateway.
	kindGoodbye // nothing
)

// modeAwaited follows the values of queue.Mode on the wire. It is Independent, with Awaits true.
const modeAwaited = 3

type operation string

const (
	opAttach    operation = "attach"
	opConsume   operation = "consume"
	opCancel    operation = "cancel"
	opPrefetch  operation = "prefetch"
	opActive    operation = "active"
	opEvicted   operation = "evicted"
	opStatus    operation = "status"
	opGet       operation = "get"
	opSearch    operation = "search"
	opPurge     operation = "purge"
	opSeal      operation = "seal"
	opUnseal    operation = "unseal"
	opRearrange operation = "rearrange"
	opTurn      operation = "turn"
	// opDiscarded has a move's deletions counted. Release 0.1 answers it and does nothing.
	opDiscarded operation = "discarded"
)

// call is answered unless its ID is zero. An epoch is one announcement of a queue.
type call struct {
	ID, Queue, Epoch  uint64
	Op                operation
	Consumers         []subscription      `json:",omitempty"`
	Seal              uint64              `json:",omitempty"`
	IfUnused, IfEmpty bool                `json:",omitempty"`
	Rearrangement     queue.Rearrangement `json:",omitzero"`
	Search            *queue.Search       `json:",omitempty"`
	Generation        uint64              `json:",omitempty"`
	Tenure            *Tenure             `json:",omitempty"`
	Count             int64               `json:",omitempty"`
}

// subscription is a consumer or, with ID zero, the holder of what came from Get.
type subscription struct {
	ID        uint64
	Exclusive bool
	Priority  int64
	Prefetch  int
	Held      []uint64
	// Served marks the node's latest single active consumer.
	Served bool `json:",omitempty"`
}

type answer struct {
	ID uint64
	failure
	Count    int64           `json:",omitempty"`
	Report   *report         `json:",omitempty"`
	Delivery *queue.Delivery `json:",omitempty"`
	Page     queue.Page      `json:",omitzero"`
	Turn     queue.Turn      `json:",omitzero"`
}

// failedBatch has the code of a batch's failure. It comes just before the
// kindStored that has only the text, and that is all that release 0.1 reads.
type failedBatch struct {
	Queue, Seq uint64
	failure
}

// news is what a Server says of a queue unasked.
type news struct {
	Queue, Epoch uint64
	// Term orders the announcements of different nodes.
	Term                 uint64 `json:",omitempty"`
	Announced, Withdrawn bool   `json:",omitempty"`
	Cancelled            uint64 `json:",omitempty"` // a consumer
	Report               *report
	// These are of a single active consumer. Evicted is answered by opEvicted.
	Tenure  *Tenure `json:",omitempty"`
	Evicted bool    `json:",omitempty"`
}

type report struct {
	Status    queue.Status
	Starved   bool
	Placement queue.Placement
}

func sendJSON(pipe *transport.Pipe, kind uint8, v any) {
	encoded, _ := json.Marshal(v) // these types always encode
	pipe.Send(kind, encoded)
}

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
