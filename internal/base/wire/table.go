package wire

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"unicode/utf8"
)

// Table is a decoded field table. Its values are bool, int8, uint8, int16,
// uint16, int32, uint32, int64, float32, float64, Decimal, string, []byte,
// []any, Timestamp, Table or nil. The encoder also takes int, as an int64, and
// map[string]any, as a Table.
type Table map[string]any

// Decimal is Value divided by ten to the power of Scale.
type Decimal struct {
	Scale uint8
	Value int32
}

// Timestamp counts seconds since the Unix epoch.
type Timestamp uint64

// MaxShortString is the most bytes a short string, such as a name, can hold.
const MaxShortString = 255

var be = binary.BigEndian

// DecodeTable decodes the bytes that follow a table's length prefix. Of two
// fields with one name the first counts, as in FindField.
func DecodeTable(fields []byte) (Table, error) {
	if err := CheckTable(fields); err != nil {
		return nil, err
	}
	return decodeChecked(fields), nil
}

func decodeChecked(fields []byte) Table {
	t := Table{}
	for f, rest, ok := NextField(fields); ok; f, rest, ok = NextField(rest) {
		if _, seen := t[string(f.Name)]; !seen {
			t[string(f.Name)] = f.decodeChecked()
		}
	}
	return t
}

// AppendTable appends t with its length prefix. Keys are sorted, so the same
// table always gives the same bytes. It panics on a value of a type that Table
// does not list.
func AppendTable(dst []byte, t Table) []byte {
	dst = append(dst, 0, 0, 0, 0)
	start := len(dst)
	if len(t) > 0 {
		for _, name := range slices.Sorted(maps.Keys(t)) {
			dst = AppendField(dst, name, t[name])
		}
	}
	return putLength(dst, start)
}

// AppendField appends one name and its value, and panics as AppendTable does.
func AppendField(dst []byte, name string, value any) []byte {
	return appendValue(appendShort(dst, name), value)
}

// MarshalBinary returns the table as AppendTable encodes it, or an error if
// UnmarshalBinary would not get it back.
func (t Table) MarshalBinary() ([]byte, error) {
	if err := checkValue(t, 0); err != nil {
		return nil, err
	}
	return AppendTable(nil, t), nil
}

// UnmarshalBinary replaces the table with one that MarshalBinary encoded.
func (t *Table) UnmarshalBinary(data []byte) error {
	if len(data) < 4 || uint64(be.Uint32(data)) != uint64(len(data)-4) {
		return ErrTableSyntax
	}
	decoded, err := DecodeTable(data[4:])
	if err == nil {
		*t = decoded
	}
	return err
}

func checkValue(v any, depth int) error {
	switch v := normalize(v).(type) {
	case Table:
		if depth == MaxTableDepth {
			return ErrTableDepth
		}
		for name, item := range v {
			if len(name) > MaxShortString {
				return fmt.Errorf("field name of %d bytes is longer than %d", len(name), MaxShortString)
			}
			if err := checkValue(item, depth+1); err != nil {
				return err
			}
		}
	case []any:
		if depth == MaxTableDepth {
			return ErrTableDepth
		}
		for _, item := range v {
			if err := checkValue(item, depth+1); err != nil {
				return err
			}
		}
	default:
		if TypeName(v) == unknownType {
			return fmt.Errorf("a field table cannot hold a %T", v)
		}
	}
	return nil
}

// normalize gives a plain map the type that the decoder would.
func normalize(v any) any {
	if m, ok := v.(map[string]any); ok {
		return Table(m)
	}
	return v
}

func appendValue(dst []byte, value any) []byte {
	switch v := normalize(value).(type) {
	case nil:
		return append(dst, 'V')
	case bool:
		return append(dst, 't', bits(v, false))
	case int8:
		return append(dst, 'b', byte(v))
	case uint8:
		return append(dst, 'B', v)
	case int16:
		return be.AppendUint16(append(dst, 's'), uint16(v))
	case uint16:
		return be.AppendUint16(append(dst, 'u'), v)
	case int32:
		return be.AppendUint32(append(dst, 'I'), uint32(v))
	case uint32:
		return be.AppendUint32(append(dst, 'i'), v)
	case int64:
		return be.AppendUint64(append(dst, 'l'), uint64(v))
	case int:
		return be.AppendUint64(append(dst, 'l'), uint64(v))
	case float32:
		return be.AppendUint32(append(dst, 'f'), math.Float32bits(v))
	case float64:
		return be.AppendUint64(append(dst, 'd'), math.Float64bits(v))
	case Decimal:
		return be.AppendUint32(append(dst, 'D', v.Scale), uint32(v.Value))
	case Timestamp:
		return be.AppendUint64(append(dst, 'T'), uint64(v))
	case string:
		return appendLong(append(dst, 'S'), v)
	case []byte:
		return appendLong(append(dst, 'x'), v)
	case Table:
		return AppendTable(append(dst, 'F'), v)
	case []any:
		dst = append(dst, 'A', 0, 0, 0, 0)
		start := len(dst)
		for _, item := range v {
			dst = appendValue(dst, item)
		}
		return putLength(dst, start)
	}
	panic("wire: field value of a type that a table cannot hold")
}

// putLength fills the four bytes before start with the length of what follows.
func putLength(dst []byte, start int) []byte {
	be.PutUint32(dst[start-4:], uint32(len(dst)-start))
	return dst
}

func appendLong[S string | []byte](dst []byte, s S) []byte {
	return append(be.AppendUint32(dst, uint32(len(s))), s...)
}

// appendShort cuts an overlong string at a rune boundary, because reply texts
// quote names that may themselves fill a short string.
func appendShort[S string | []byte](dst []byte, s S) []byte {
	n := len(s)
	if n > MaxShortString {
		n = MaxShortString
		for n > MaxShortString-utf8.UTFMax+1 && !utf8.RuneStart(s[n]) {
			n--
		}
	}
	return append(append(dst, byte(n)), s[:n]...)
}

// bits packs two flags into an octet, the first in its lowest bit.
func bits(first, second bool) byte {
	var b byte
	if first {
		b = 1
	}
	if second {
		b |= 2
	}
	return b
}
