package wire

import (
	"bytes"
	"errors"
	"fmt"
	"math"
)

// MaxTableDepth is how deep tables and arrays may nest, counting the outermost.
const MaxTableDepth = 64

// Errors of the table decoders.
var (
	ErrTableSyntax = errors.New("field table is truncated or has an unknown field type")
	ErrTableDepth  = fmt.Errorf("field table is nested more than %d deep", MaxTableDepth)
)

// Field is a view of one encoded table field or array element.
type Field struct {
	Name  []byte // nil for an array element
	Type  byte   // RabbitMQ's type letter
	Value []byte // without the type and any length prefix
	Raw   []byte // the whole encoded field
}

// NextField splits the first field off fields. It reports false at the end and
// on malformed input, and does not look inside nested tables and arrays.
func NextField(fields []byte) (f Field, rest []byte, ok bool) {
	name, rest, ok := cutShort(fields)
	if !ok {
		return Field{}, nil, false
	}
	f, rest, ok = NextElement(rest)
	if !ok {
		return Field{}, nil, false
	}
	f.Name = name
	f.Raw = fields[:len(fields)-len(rest)]
	return f, rest, true
}

// NextElement is NextField for the Value of an array.
func NextElement(array []byte) (f Field, rest []byte, ok bool) {
	if len(array) == 0 {
		return Field{}, nil, false
	}
	var size uint64
	rest = array[1:]
	switch array[0] {
	case 'V':
	case 't', 'b', 'B':
		size = 1
	case 's', 'u':
		size = 2
	case 'I', 'i', 'f':
		size = 4
	case 'D':
		size = 5
	case 'l', 'L', 'd', 'T':
		size = 8
	case 'S', 'x', 'A', 'F':
		if len(rest) < 4 {
			return Field{}, nil, false
		}
		size = uint64(be.Uint32(rest))
		rest = rest[4:]
	default:
		return Field{}, nil, false
	}
	if size > uint64(len(rest)) {
		return Field{}, nil, false
	}
	value := rest[:size:size]
	rest = rest[size:]
	return Field{Type: array[0], Value: value, Raw: array[:len(array)-len(rest)]}, rest, true
}

// FindField returns the first field with the given name.
func FindField(fields []byte, name string) (Field, bool) {
	for f, rest, ok := NextField(fields); ok; f, rest, ok = NextField(rest) {
		if string(f.Name) == name {
			return f, true
		}
	}
	return Field{}, false
}

// CheckTable reports whether DecodeTable would accept fields.
func CheckTable(fields []byte) error { return checkNested('F', fields, 1) }

func checkNested(kind byte, rest []byte, depth int) error {
	if depth > MaxTableDepth {
		return ErrTableDepth
	}
	for len(rest) > 0 {
		if kind == 'F' {
			_, rest, _ = cutShort(rest) // a failure leaves nothing for NextElement
		}
		f, after, ok := NextElement(rest)
		if !ok {
			return ErrTableSyntax
		}
		if f.Type == 'F' || f.Type == 'A' {
			if err := checkNested(f.Type, f.Value, depth+1); err != nil {
				return err
			}
		}
		rest = after
	}
	return nil
}

// Decode returns the value of a field from NextField, NextElement or
// FindField, as a Table would hold it.
func (f Field) Decode() (any, error) {
	switch f.Type {
	case 0:
		return nil, ErrTableSyntax
	case 'F', 'A':
		if err := checkNested(f.Type, f.Value, 1); err != nil {
			return nil, err
		}
	}
	return f.decodeChecked(), nil
}

func (f Field) decodeChecked() any {
	v := f.Value
	switch f.Type {
	case 't':
		return v[0] != 0
	case 'b':
		return int8(v[0])
	case 'B':
		return v[0]
	case 's':
		return int16(be.Uint16(v))
	case 'u':
		return be.Uint16(v)
	case 'I':
		return int32(be.Uint32(v))
	case 'i':
		return be.Uint32(v)
	case 'l', 'L':
		return int64(be.Uint64(v))
	case 'f':
		return math.Float32frombits(be.Uint32(v))
	case 'd':
		return math.Float64frombits(be.Uint64(v))
	case 'D':
		return Decimal{Scale: v[0], Value: int32(be.Uint32(v[1:]))}
	case 'T':
		return Timestamp(be.Uint64(v))
	case 'S':
		return string(v)
	case 'x':
		return bytes.Clone(v)
	case 'F':
		return decodeChecked(v)
	case 'A':
		items := []any{}
		for e, rest, ok := NextElement(v); ok; e, rest, ok = NextElement(rest) {
			items = append(items, e.decodeChecked())
		}
		return items
	}
	return nil
}

// Int returns the value of an integer field of any width.
func (f Field) Int() (int64, bool) {
	switch v := f.Value; f.Type {
	case 'b':
		return int64(int8(v[0])), true
	case 'B':
		return int64(v[0]), true
	case 's':
		return int64(int16(be.Uint16(v))), true
	case 'u':
		return int64(be.Uint16(v)), true
	case 'I':
		return int64(int32(be.Uint32(v))), true
	case 'i':
		return int64(be.Uint32(v)), true
	case 'l', 'L':
		return int64(be.Uint64(v)), true
	}
	return 0, false
}

// Equal compares the field's value with v as the function Equal does. It
// allocates only to compare two tables or two arrays.
func (f Field) Equal(v any) bool {
	switch v := normalize(v).(type) {
	case nil:
		return f.Type == 'V'
	case string:
		return f.Type == 'S' && string(f.Value) == v
	case []byte:
		return f.Type == 'x' && bytes.Equal(f.Value, v)
	case bool:
		return f.Type == 't' && (f.Value[0] != 0) == v
	case float32:
		return f.equalFloat(float64(v))
	case float64:
		return f.equalFloat(v)
	case Decimal:
		return f.Type == 'D' && v == Decimal{Scale: f.Value[0], Value: int32(be.Uint32(f.Value[1:]))}
	case Timestamp:
		return f.Type == 'T' && v == Timestamp(be.Uint64(f.Value))
	case Table:
		return f.Type == 'F' && f.equalNested(v)
	case []any:
		return f.Type == 'A' && f.equalNested(v)
	}
	a, aOK := f.Int()
	b, bOK := Int(v)
	return aOK && bOK && a == b
}

func (f Field) equalFloat(v float64) bool {
	switch f.Type {
	case 'f':
		return sameFloat(float64(math.Float32frombits(be.Uint32(f.Value))), v)
	case 'd':
		return sameFloat(math.Float64frombits(be.Uint64(f.Value)), v)
	}
	return false
}

func (f Field) equalNested(v any) bool {
	decoded, err := f.Decode()
	return err == nil && Equal(decoded, v)
}

// cutShort splits a short string off the front of b.
func cutShort(b []byte) (s, rest []byte, ok bool) {
	if len(b) == 0 || int(b[0]) >= len(b) {
		return nil, nil, false
	}
	end := 1 + int(b[0])
	return b[1:end:end], b[end:], true
}

// cutLong splits a long string or a table off the front of b.
func cutLong(b []byte) (s, rest []byte, ok bool) {
	if len(b) < 4 || uint64(be.Uint32(b)) > uint64(len(b)-4) {
		return nil, nil, false
	}
	end := 4 + int(be.Uint32(b))
	return b[4:end:end], b[end:], true
}
