package wire

import (
	"bytes"
	"maps"
	"math"
	"slices"
)

// Int returns the value of a table integer of any width.
func Int(v any) (int64, bool) {
	switch v := v.(type) {
	case int8:
		return int64(v), true
	case uint8:
		return int64(v), true
	case int16:
		return int64(v), true
	case uint16:
		return int64(v), true
	case int32:
		return int64(v), true
	case uint32:
		return int64(v), true
	case int64:
		return v, true
	case int:
		return int64(v), true
	}
	return 0, false
}

// Equal compares two table values: integers with integers and floats with
// floats by value, whatever their widths, and tables and arrays deeply. A nil
// Table equals an empty one.
func Equal(a, b any) bool {
	b = normalize(b)
	switch a := normalize(a).(type) {
	case nil, bool, string, Decimal, Timestamp:
		return a == b
	case float32:
		return equalFloat(float64(a), b)
	case float64:
		return equalFloat(a, b)
	case []byte:
		b, ok := b.([]byte)
		return ok && bytes.Equal(a, b)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, Equal)
	case Table:
		b, ok := b.(Table)
		return ok && maps.EqualFunc(a, b, Equal)
	}
	x, xOK := Int(a)
	y, yOK := Int(b)
	return xOK && yOK && x == y
}

func equalFloat(a float64, b any) bool {
	switch b := b.(type) {
	case float32:
		return sameFloat(a, float64(b))
	case float64:
		return sameFloat(a, b)
	}
	return false
}

// sameFloat lets NaN equal itself, or a binding that holds one could never be
// found again to be removed.
func sameFloat(a, b float64) bool { return a == b || math.IsNaN(a) && math.IsNaN(b) }

const unknownType = "unknown"

// TypeName returns the name that RabbitMQ's error texts give to the type of v.
func TypeName(v any) string {
	switch v.(type) {
	case nil:
		return "void"
	case bool:
		return "bool"
	case int8:
		return "byte"
	case uint8:
		return "unsignedbyte"
	case int16:
		return "short"
	case uint16:
		return "unsignedshort"
	case int32:
		return "signedint"
	case uint32:
		return "unsignedint"
	case int64, int:
		return "long"
	case float32:
		return "float"
	case float64:
		return "double"
	case Decimal:
		return "decimal"
	case Timestamp:
		return "timestamp"
	case string:
		return "longstr"
	case []byte:
		return "binary"
	case []any:
		return "array"
	case Table, map[string]any:
		return "table"
	}
	return unknownType
}
