package envelope

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/siltmq/siltmq/internal/base/varint"
)

// A pipelined write takes its place in the log by these sizes, before it is encoded.
func TestSizesAreExact(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	part := func() []byte { return bytes.Repeat([]byte{'V'}, []int{0, 0, 1, 108, 127, 128, 255}[random.IntN(7)]) }
	var sequence Sequence
	for range 5000 {
		e := Envelope{Exchange: part(), RoutingKey: part(), HiddenKeys: part(), Properties: part(), Body: part(), Recipients: part()}
		e.Death = Death(random.IntN(3))
		e.Format = Format(random.IntN(4) / 3)
		if origin := part(); len(origin) > 0 {
			e.Origin = origin
		}
		alone := len(e.AppendHead(nil)) + len(e.Body)
		linked := alone
		if e.Origin != nil {
			linked = len(e.AppendLinkedHead(nil, Link{})) + len(e.Body)
			sized := varint.NewReader(sequence.AppendPayload(nil, &e))
			if got := RelinkedSize(sized.Bytes()); got != linked {
				t.Fatalf("RelinkedSize is %d, want %d for %+v", got, linked, e)
			}
		}
		if e.StoredSize(false) != alone || e.StoredSize(true) != linked {
			t.Fatalf("StoredSize is %d and %d, want %d and %d for %+v", e.StoredSize(false), e.StoredSize(true), alone, linked, e)
		}
	}
}
