// Package textfile decodes text as editors and shells save it. It keeps no state.
package textfile

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
)

// Decode drops a byte order mark, and turns UTF-16 that has one, as PowerShell
// writes it, into UTF-8. It returns all else unchecked.
func Decode(content []byte) []byte {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if len(content) >= 2 && order.Uint16(content) == 0xfeff {
			units := make([]uint16, len(content)/2-1)
			for i := range units {
				units[i] = order.Uint16(content[2+2*i:])
			}
			return []byte(string(utf16.Decode(units)))
		}
	}
	return bytes.TrimPrefix(content, []byte("\ufeff"))
}
