package process_test

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

// nested returns the fields of a table that is depth deep, counting itself. The
// levels inside it are tables (F) or arrays (A).
func nested(kind byte, depth int) []byte {
	var inner []byte
	for level := depth; level > 1; level-- {
		var name []byte
		if kind == 'F' || level == 2 {
			name = []byte{1, 'k'}
		}
		inner = append(binary.BigEndian.AppendUint32(append(name, kind), uint32(len(inner))), inner...)
	}
	return inner
}

func declareWith(fields []byte) []byte {
	frame := wire.AppendMethod(nil, 1, &wire.QueueDeclare{Exclusive: true})
	upToArguments := slices.Clip(frame[7 : len(frame)-5])
	return harness.Frame(wire.FrameMethod, 1, append(binary.BigEndian.AppendUint32(upToArguments, uint32(len(fields))), fields...))
}

func withHeaders(fields []byte) []byte {
	return (&wire.Properties{Flags: wire.FlagHeaders, Headers: fields}).Append(nil)
}

func publishWith(properties []byte) []byte {
	return wire.AppendContentHeader(wire.AppendPublish(nil, 1, nil, []byte("q"), false), 1, 0, properties)
}

func TestTablesNestAtMost64Deep(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	c := harness.Connect(t, b.URL)
	c.DurableQueue("q")
	for _, kind := range []byte("FA") {
		r, deepest := harness.OpenRaw(t, b.URL), nested(kind, 64)
		r.Put(declareWith(deepest), publishWith(withHeaders(deepest)))
		harness.Expect[*wire.QueueDeclareOk](r)
		c.AwaitCounts("q", 1, 0)
		r.Send(1, &wire.BasicGet{Queue: "q", NoAck: true})
		harness.Expect[*wire.BasicGetOk](r)
		if got, _, _ := r.Content(); !bytes.Equal(got, withHeaders(deepest)) {
			t.Errorf("headers 64 deep came back as %q", got)
		}

		for _, depth := range []int{65, 5000} {
			r = harness.OpenRaw(t, b.URL)
			r.Put(declareWith(nested(kind, depth)))
			r.WantClosure("connection 502 SYNTAX_ERROR 50/10")
			r = harness.OpenRaw(t, b.URL)
			r.Put(publishWith(withHeaders(nested(kind, depth))))
			r.WantClosure("connection 502 SYNTAX_ERROR 60/40")
		}
	}
	c.WantDrained("q")
}

// The refusal comes at the header, before any memory is set aside.
func TestHugeBodyIsRefusedUnsent(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	for _, size := range []uint64{16<<20 + 1, 1 << 40, 1<<64 - 1} {
		r := harness.OpenRaw(t, b.URL)
		header := append(binary.BigEndian.AppendUint64([]byte{0, 60, 0, 0}, size), 0, 0)
		r.Put(wire.AppendPublish(nil, 1, nil, nil, false), harness.Frame(wire.FrameHeader, 1, header))
		r.WantClosure("channel 406 PRECONDITION_FAILED 60/40")
	}
}

// Such a message would break every consumer that it reached.
func TestMalformedPropertiesAreNeverQueued(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	c := harness.Connect(t, b.URL)
	c.DurableQueue("q")
	for _, properties := range [][]byte{{0x80, 0, 9, 'a'}, withHeaders([]byte{1, 'k', '?'})} {
		r := harness.OpenRaw(t, b.URL)
		r.Put(publishWith(properties))
		if code := harness.Expect[*wire.ConnectionClose](r).ReplyCode; code != wire.FrameError && code != wire.SyntaxError {
			t.Errorf("properties %q: closed with %d", properties, code)
		}
	}
	c.WantDrained("q")
}
