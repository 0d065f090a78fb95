package raftlog

import (
	"bytes"
	"iter"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/qindex"
)

// Entry is an entry of a Raft log.
type Entry struct {
	Index, Term uint64
	// Type is Raft's: zero, or that of a change of members.
	Type uint8
	// Data is a Builder's if the entry HasCommand, and otherwise means nothing to the log.
	Data []byte
	// Bundles is nil unless Data only names its messages (bundled.go).
	Bundles bundle.Table
	// Incomplete marks an entry that was read back without a damaged body. Data
	// then has no bodies at all, and must not reach another replica.
	Incomplete bool
}

// HasCommand reports whether e, in a group's log, is for a Machine.
func (e *Entry) HasCommand(group uint64) bool {
	return group != ControlGroup && e.Type == 0 && len(e.Data) > 0
}

// reservation starts a command that takes sequence numbers without bringing bodies
// for them. It is a zero in two bytes, which is how no other command starts.
const reservation = "\x80\x00"

// AppendReservation starts a command that takes count numbers.
func AppendReservation(dst []byte, count uint64) []byte {
	return varint.Append(append(dst, reservation...), count)
}

// CutReservation returns how many numbers a command reserves, and the rest of it.
func CutReservation(command []byte) (count uint64, rest []byte) {
	rest, reserves := bytes.CutPrefix(command, []byte(reservation))
	if !reserves {
		return 0, command
	}
	in := varint.NewReader(rest)
	return in.Uint(), in.Rest()
}

// Builder makes the Data of an entry: a command, and then each body behind its tag.
type Builder struct {
	data     []byte
	sequence envelope.Sequence
}

// NewBuilder starts with a command, which is not empty, and room for size bytes of bodies.
func NewBuilder(command []byte, size int) Builder {
	data := make([]byte, 0, varint.Size(uint64(len(command)))+len(command)+size)
	return Builder{data: varint.AppendBytes(data, command)}
}

// Add appends a message. Of place, only what its Tag holds is used.
func (b *Builder) Add(m *envelope.Envelope, place qindex.Entry) {
	b.data = b.sequence.AppendPayload(varint.Append(b.data, place.Tag()), m)
}

// Data returns what was built.
func (b *Builder) Data() []byte { return b.data }

// Split parts a Builder's data into the command and the encoded bodies.
func Split(data []byte) (command, bodies []byte) {
	in := varint.NewReader(data)
	command = in.Bytes()
	return command, in.Rest()
}

// Payloads yields the tag and the payload of each of the encoded bodies. The payloads are an envelope.Sequence.
func Payloads(bodies []byte) iter.Seq2[uint64, []byte] {
	return func(yield func(uint64, []byte) bool) {
		in := varint.NewReader(bodies)
		for len(in.Rest()) > 0 {
			tag := in.Uint()
			if !yield(tag, in.Bytes()) {
				return
			}
		}
	}
}

// HasBodies reports whether data of either form has any beside its command.
func HasBodies(data []byte) bool {
	_, bodies := Split(data)
	return len(bodies) > 0 // the bundled form reads as an empty command, and more
}
