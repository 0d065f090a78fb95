package message

import (
	"fmt"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/envelope"
)

// SplitKeys returns the arrays of a published message's CC and BCC headers.
// Consumers must not see the second, so hides says that the header must go.
func SplitKeys(p *wire.Properties) (copies, hidden []byte, hides bool, err error) {
	for f, rest, ok := wire.NextField(p.Headers); ok; f, rest, ok = wire.NextField(rest) {
		isHidden := string(f.Name) == "BCC"
		switch {
		case !isHidden && string(f.Name) != "CC":
		case f.Type != 'A':
			return nil, nil, false, fmt.Errorf("invalid message: the %s header is not an array", f.Name)
		case isHidden:
			hidden = envelope.CleanKeys(f.Value)
			hides = true
		default:
			copies = f.Value
		}
	}
	return copies, hidden, hides, nil
}

// Copies returns the array of a stored message's CC header, while that routes.
func Copies(m *queue.Content, p *wire.Properties) []byte {
	if f, ok := wire.FindField(p.Headers, "CC"); ok && f.Type == 'A' && m.Death != envelope.Rekeyed {
		return f.Value
	}
	return nil
}

// AppendKeys appends the routing keys in the array of a CC or BCC header.
func AppendKeys(keys [][]byte, array []byte) [][]byte {
	for f, rest, ok := wire.NextElement(array); ok; f, rest, ok = wire.NextElement(rest) {
		if f.Type == 'S' {
			keys = append(keys, f.Value)
		}
	}
	return keys
}
