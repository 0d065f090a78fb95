// Package msglinetest makes messages with every type of field and the awkward
// values of each, for the tests of whatever must carry them unchanged.
package msglinetest

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/msgline"
)

var (
	texts = []string{
		"", "a", "a", "base64", "NaN", "né 日本 😀", "\xff", "\xfe", "\ufffd", "a\xc3", "\"\\/\n\r\t\x00\x7f", "\x1b[2J\u009b\u2028\ufeff\U000e0001", "<&>",
		strings.Repeat("x", wire.MaxShortString),
	}
	// patterns are cut to the size of a type, from the left and from the right.
	patterns = []uint64{
		0, 1, 2, 1 << 63, 1<<63 - 1, math.MaxUint64, 1 << 53, 1<<53 + 1, 1<<64 - 1<<53 - 1,
		0x7ff0 << 48, 0xfff0 << 48, 0x7ff8 << 48, 0x7ff0<<48 + 1, 0x7f800000, 0xff800000, 0x7f800001, math.Float64bits(0.1), math.Float64bits(1e21),
	}
	sizes = map[byte]int{'t': 1, 'b': 1, 'B': 1, 's': 2, 'u': 2, 'I': 4, 'i': 4, 'f': 4, 'D': 5, 'l': 8, 'L': 8, 'd': 8, 'T': 8}
)

const letters = "tbBsuIifDlLdTSxVAF"

// Message returns a message for a seed. Its headers have every type, unless it has none.
func Message(seed uint64) msgline.Line {
	g := generator{rand.New(rand.NewPCG(seed, 0))}
	p := wire.Properties{Flags: uint16(g.Uint32()), DeliveryMode: uint8(g.bits()), Priority: uint8(g.bits()), Timestamp: g.bits()}
	for flag := wire.FlagContentType; flag >= wire.FlagClusterID; flag >>= 1 {
		*p.Text(flag) = g.text()
	}
	if g.IntN(8) > 0 {
		for _, i := range g.Perm(len(letters)) {
			p.Headers = g.appendField(p.Headers, letters[i], 3)
		}
	}
	return msgline.Line{Exchange: g.text(), RoutingKey: g.text(), Properties: p.Append(nil), Body: g.text()}
}

type generator struct{ *rand.Rand }

func (g generator) text() []byte { return []byte(texts[g.IntN(len(texts))]) }

func (g generator) bits() uint64 {
	if g.IntN(3) == 0 {
		return g.Uint64()
	}
	return patterns[g.IntN(len(patterns))]
}

func (g generator) appendField(dst []byte, letter byte, depth int) []byte {
	name := g.text()
	dst = append(dst, byte(len(name)))
	return g.appendValue(append(dst, name...), letter, depth)
}

func (g generator) appendValue(dst []byte, letter byte, depth int) []byte {
	dst = append(dst, letter)
	var value []byte
	switch letter {
	case 'S', 'x':
		value = g.text()
	case 'A':
		for range g.IntN(depth + 1) {
			value = g.appendValue(value, letters[g.IntN(len(letters))], depth-1)
		}
	case 'F':
		for range g.IntN(depth + 1) {
			value = g.appendField(value, letters[g.IntN(len(letters))], depth-1)
		}
	default:
		size := sizes[letter]
		from := g.IntN(2) * (8 - size)
		return append(dst, binary.BigEndian.AppendUint64(nil, g.bits())[from:from+size]...)
	}
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(value)))
	return append(dst, value...)
}
