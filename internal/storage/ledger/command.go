package ledger

import (
	"slices"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/qindex"
)

// Origin numbers the requests that one run of one node sends to one queue, so
// that a request sent again to a new leader takes effect once.
type Origin struct {
	Node, Boot uint64
	// Seq counts from 1, and is zero in a command of the leader's own. All
	// requests before Floor have been answered.
	Seq, Floor uint64
}

// Range is the sequence numbers from From up to, but not including, To.
type Range struct{ From, To uint64 }

// Return says how often a message that came back has been delivered.
type Return struct {
	Seq        uint64
	Deliveries uint32
}

// Command is one step of a replicated queue. It holds no address and needs no
// clock, so every replica that applies it ends in the same state.
type Command struct {
	Origin
	// Refused lists the request's messages that the leader did not take.
	Refused []int
	// Removed left in turn, so that all before them have been with consumers. Dropped did not.
	Removed  []Range
	Dropped  qindex.Set
	Returned []Return
	// Purge removes all messages from PurgeFrom on.
	Purge     bool
	PurgeFrom uint64
	// Turn starts a generation of a shard, unless it has had a later one: the
	// earlier messages are no longer gated, and can be counted apart.
	Turn uint64

	// droppedBelow is how far settling has got in Dropped.
	droppedBelow uint64
}

// Remove adds taken messages of q, whose lock it needs.
func (c *Command) Remove(q *Queue, keys []Key) {
	for _, seq := range keys {
		if n := len(c.Removed); q.OutOfTurn(seq) {
			c.Dropped.Add(seq, seq+1)
		} else if n > 0 && c.Removed[n-1].To == seq {
			c.Removed[n-1].To++
		} else {
			c.Removed = append(c.Removed, Range{From: seq, To: seq + 1})
		}
	}
}

// Gone returns both Removed and Dropped.
func (c *Command) Gone() []Range {
	gone := slices.Clone(c.Removed)
	for from, to := range c.Dropped.Runs() {
		gone = append(gone, Range{From: from, To: to})
	}
	return gone
}

func appendInts(dst []byte, values []int) []byte {
	dst = varint.Append(dst, uint64(len(values)))
	for _, v := range values {
		dst = varint.Append(dst, uint64(v))
	}
	return dst
}

func readInts(r *varint.Reader) (values []int) {
	for range r.Count(1) {
		values = append(values, int(r.Int()))
	}
	return values
}

func appendBytes(dst, b []byte) []byte { return append(varint.Append(dst, uint64(len(b))), b...) }

func (c *Command) append(dst []byte) []byte {
	dst = varint.Append(dst, c.Node, c.Boot, c.Seq, c.Floor, varint.Bool(c.Purge), c.PurgeFrom, c.Turn)
	dst = varint.Append(appendInts(dst, c.Refused), uint64(len(c.Removed)))
	for _, r := range c.Removed {
		dst = varint.Append(dst, r.From, r.To-r.From)
	}
	dst = varint.Append(c.Dropped.Append(dst), uint64(len(c.Returned)))
	for _, r := range c.Returned {
		dst = varint.Append(dst, r.Seq, uint64(r.Deliveries))
	}
	return dst
}

func decodeCommand(b []byte) (c Command, ok bool) {
	r := varint.NewReader(b)
	c.Origin = Origin{Node: r.Uint(), Boot: r.Uint(), Seq: r.Uint(), Floor: r.Uint()}
	c.Purge = r.Bool()
	c.PurgeFrom = r.Uint()
	c.Turn = r.Uint()
	c.Refused = readInts(&r)
	for range r.Count(2) {
		from := r.Uint()
		c.Removed = append(c.Removed, Range{From: from, To: from + r.Uint()})
	}
	c.Dropped, ok = qindex.ReadSet(&r)
	for range r.Count(2) {
		c.Returned = append(c.Returned, Return{Seq: r.Uint(), Deliveries: uint32(r.Uint())})
	}
	return c, ok && !r.Failed()
}

// Data starts the data of an Entry, with room for size bytes of messages.
func (c *Command) Data(size int) []byte {
	command := c.append(nil)
	return appendBytes(make([]byte, 0, len(command)+size+8), command)
}

// AppendMessage adds a message to the data of an Entry. A gated one waits for the next Turn.
func AppendMessage(data []byte, m *Message, expires int64, gated bool) []byte {
	size := len(m.Body)
	for _, part := range [...][]byte{m.Exchange, m.RoutingKey, m.HiddenKeys, m.Properties} {
		size += varint.Size(uint64(len(part))) + len(part)
	}
	return append(m.appendHead(varint.Append(data, qindex.Entry{Expires: expires, Gated: gated}.Tag(), uint64(size))), m.Body...)
}

// CarriesMessages reports whether any follow the command in the data of a queue's Entry.
func CarriesMessages(data []byte) bool {
	in := varint.NewReader(data)
	in.Bytes()
	return len(in.Rest()) > 0
}
