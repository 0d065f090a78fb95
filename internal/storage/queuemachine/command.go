package queuemachine

import (
	"slices"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/qindex"
)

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
	raftlog.Request
	// Refused lists the request's messages that the leader did not take. The entry has the others.
	Refused []int
	// Removed left in turn, so that all before them have been with consumers.
	Removed []Range
	// Dropped were taken ahead, and say nothing of those before them.
	Dropped  qindex.Set
	Returned []Return
	// Purge removes all messages from PurgeFrom on.
	Purge     bool
	PurgeFrom uint64
	// Epoch moves the Barrier here, unless the queue has had that epoch or a later one.
	Epoch uint64

	// droppedBelow is how far Settle has got in Dropped.
	droppedBelow uint64
}

// Remove adds one message to Removed or, if it was taken ahead, to Dropped.
func (c *Command) Remove(seq uint64, outOfTurn bool) {
	last := len(c.Removed) - 1
	switch {
	case outOfTurn:
		c.Dropped.Add(seq, seq+1)
	case last >= 0 && c.Removed[last].To == seq:
		c.Removed[last].To++
	default:
		c.Removed = append(c.Removed, Range{From: seq, To: seq + 1})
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

// Builder starts the data of an entry with c, and room for size bytes of messages.
func (c *Command) Builder(size int) raftlog.Builder { return raftlog.NewBuilder(c.Append(nil), size) }

// Data returns the data of an entry that has c and no messages.
func (c *Command) Data() []byte {
	b := c.Builder(0)
	return b.Data()
}

// Append encodes c.
func (c *Command) Append(dst []byte) []byte {
	dst = varint.Append(dst, c.Node, c.Boot, c.Seq, c.Floor, varint.Bool(c.Purge), c.PurgeFrom, c.Epoch)
	dst = raftlog.AppendRefused(dst, c.Refused)
	dst = varint.Append(dst, uint64(len(c.Removed)))
	for _, r := range c.Removed {
		dst = varint.Append(dst, r.From, r.To-r.From)
	}
	dst = c.Dropped.Append(dst)
	dst = varint.Append(dst, uint64(len(c.Returned)))
	for _, r := range c.Returned {
		dst = varint.Append(dst, r.Seq, uint64(r.Deliveries))
	}
	return dst
}

// DecodeCommand reverses Append.
func DecodeCommand(encoded []byte) (c Command, ok bool) {
	in := varint.NewReader(encoded)
	c.Request = raftlog.Request{Node: in.Uint(), Boot: in.Uint(), Seq: in.Uint(), Floor: in.Uint()}
	c.Purge = in.Bool()
	c.PurgeFrom = in.Uint()
	c.Epoch = in.Uint()
	c.Refused = raftlog.ReadRefused(&in)
	for range in.Count(2) {
		from := in.Uint()
		c.Removed = append(c.Removed, Range{From: from, To: from + in.Uint()})
	}
	c.Dropped, ok = qindex.ReadSet(&in)
	for range in.Count(2) {
		c.Returned = append(c.Returned, Return{Seq: in.Uint(), Deliveries: uint32(in.Uint())})
	}
	return c, ok && !in.Failed()
}
