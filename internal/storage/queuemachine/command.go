package queuemachine

import (
	"slices"

	"github.com/siltmq/siltmq/internal/base/leaving"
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

	// The rest is of the queue's past, and needs the second data format.

	// Left goes with all that the command removes. Rejected lists those of them that have that cause instead.
	Left     leaving.Note
	Rejected []Range
	// Forget gives up kept messages, and Rewind queues some again. An entry with a Rewind has no messages.
	Forget qindex.Set
	Rewind qindex.Plan
	// History is set in an Outline. It is the leader's encoded qindex.History, if it keeps anything.
	History []byte

	// droppedBelow is how far Settle has got in Dropped, and keptBelow how far CatchUp has in History.
	droppedBelow, keptBelow uint64
}

// Remove adds one message to Removed or, if it was taken ahead, to Dropped.
func (c *Command) Remove(seq uint64, outOfTurn bool) {
	if outOfTurn {
		c.Dropped.Add(seq, seq+1)
	} else {
		c.Removed = AddToRanges(c.Removed, seq)
	}
}

// AddToRanges extends the last range by seq if it can, and otherwise appends one.
func AddToRanges(ranges []Range, seq uint64) []Range {
	if last := len(ranges) - 1; last >= 0 && ranges[last].To == seq {
		ranges[last].To++
		return ranges
	}
	return append(ranges, Range{From: seq, To: seq + 1})
}

// ConcernsPast reports whether c has any of the fields that need the second data format.
func (c *Command) ConcernsPast() bool {
	return c.Left.Keeps() || len(c.Rewind) > 0 || len(c.History) > 0 || c.Forget.End() > 0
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
	if len(c.Rewind) > 0 {
		dst = raftlog.AppendReservation(dst, c.Rewind.Span())
	}
	dst = varint.Append(dst, c.Node, c.Boot, c.Seq, c.Floor, varint.Bool(c.Purge), c.PurgeFrom, c.Epoch)
	dst = raftlog.AppendRefused(dst, c.Refused)
	dst = appendRanges(dst, c.Removed)
	dst = c.Dropped.Append(dst)
	dst = varint.Append(dst, uint64(len(c.Returned)))
	for _, r := range c.Returned {
		dst = varint.Append(dst, r.Seq, uint64(r.Deliveries))
	}
	if !c.ConcernsPast() {
		return dst
	}
	dst = c.Left.Append(dst)
	dst = appendRanges(dst, c.Rejected)
	dst = c.Forget.AppendPacked(dst)
	dst = c.Rewind.Append(dst)
	return varint.AppendBytes(dst, c.History)
}

func appendRanges(dst []byte, ranges []Range) []byte {
	dst = varint.Append(dst, uint64(len(ranges)))
	for _, r := range ranges {
		dst = varint.Append(dst, r.From, r.To-r.From)
	}
	return dst
}

func readRanges(in *varint.Reader) (ranges []Range) {
	for range in.Count(2) {
		from := in.Uint()
		ranges = append(ranges, Range{From: from, To: from + in.Uint()})
	}
	return ranges
}

// DecodeCommand reverses Append.
func DecodeCommand(encoded []byte) (c Command, ok bool) {
	reserved, encoded := raftlog.CutReservation(encoded)
	in := varint.NewReader(encoded)
	c.Request = raftlog.Request{Node: in.Uint(), Boot: in.Uint(), Seq: in.Uint(), Floor: in.Uint()}
	c.Purge = in.Bool()
	c.PurgeFrom = in.Uint()
	c.Epoch = in.Uint()
	c.Refused = raftlog.ReadRefused(&in)
	c.Removed = readRanges(&in)
	c.Dropped, ok = qindex.ReadSet(&in)
	for range in.Count(2) {
		c.Returned = append(c.Returned, Return{Seq: in.Uint(), Deliveries: uint32(in.Uint())})
	}
	if ok && len(in.Rest()) > 0 {
		ok = c.readPast(&in)
	}
	if c.Rewind.Span() != reserved {
		c.Rewind = nil
		ok = false
	}
	return c, ok && !in.Failed()
}

func (c *Command) readPast(in *varint.Reader) bool {
	c.Left = leaving.ReadNote(in)
	c.Rejected = readRanges(in)
	var forgetFits, rewindFits bool
	c.Forget, forgetFits = qindex.ReadPackedSet(in)
	c.Rewind, rewindFits = qindex.ReadPlan(in)
	c.History = append([]byte(nil), in.Bytes()...)
	_, historyFits := c.history()
	return forgetFits && rewindFits && historyFits
}

func (c *Command) history() (qindex.History, bool) {
	if len(c.History) == 0 {
		return qindex.History{}, true
	}
	return qindex.ReadHistory(new(varint.NewReader(c.History)))
}
