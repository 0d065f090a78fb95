package envelope

import (
	"encoding/binary"
	"time"

	"github.com/siltmq/siltmq/internal/base/varint"
)

// Origin says when a message arrived and who published it. Any part may be unknown, and is then zero.
type Origin struct {
	// Arrived is by the clock of the node that routed the message. Routing it
	// again, as a dead letter, a delayed message or in a move, is a new arrival.
	Arrived time.Time
	// User and Connection are those of the first publisher.
	User, Connection string
}

// maxName is where the names in an Origin are cut.
const maxName = 255

// MaxOriginSize bounds an encoded Origin.
const MaxOriginSize = binary.MaxVarintLen64 + 2*(2+maxName)

// UnknownOrigin stands for one that was recorded and cannot be read.
var UnknownOrigin = new(Origin).Append(nil)

// Append encodes o.
func (o *Origin) Append(dst []byte) []byte {
	dst = appendTime(dst, o.Arrived)
	dst = appendName(dst, o.User)
	return appendName(dst, o.Connection)
}

// AppendArrival encodes a new arrival of a message whose origin was earlier, which may be nil.
func AppendArrival(dst, earlier []byte, arrived time.Time) []byte {
	if earlier == nil {
		earlier = UnknownOrigin
	}
	in := varint.NewReader(earlier)
	in.Uint()
	return append(appendTime(dst, arrived), in.Rest()...)
}

// DecodeOrigin returns as much as it can read.
func DecodeOrigin(encoded []byte) (o Origin) {
	in := varint.NewReader(encoded)
	if milliseconds := in.Int(); milliseconds != 0 {
		o.Arrived = time.UnixMilli(milliseconds).UTC()
	}
	o.User = string(in.Bytes())
	o.Connection = string(in.Bytes())
	return o
}

// ArrivalOf returns the Arrived of an encoded Origin in Unix milliseconds, or zero. It allocates nothing.
func ArrivalOf(encoded []byte) int64 {
	in := varint.NewReader(encoded)
	return in.Int()
}

func appendTime(dst []byte, t time.Time) []byte {
	return binary.AppendUvarint(dst, uint64(max(t.UnixMilli(), 0)))
}

func appendName(dst []byte, name string) []byte {
	name = name[:min(len(name), maxName)]
	return append(binary.AppendUvarint(dst, uint64(len(name))), name...)
}
