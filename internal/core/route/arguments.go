package route

import (
	"hash/maphash"
	"math"

	"github.com/siltmq/siltmq/internal/base/wire"
)

var seed = maphash.MakeSeed()

// HashArguments returns a hash on which tables that are wire.Equal agree, for
// finding one binding among many that differ only in their arguments. It is zero
// for an empty table, and otherwise differs from one process to the next.
func HashArguments(arguments wire.Table) uint64 {
	var sum uint64
	for name, value := range arguments {
		sum += hashPair(maphash.String(seed, name), hashValue(value))
	}
	return sum
}

func hashPair(a, b uint64) uint64 { return maphash.Comparable(seed, [2]uint64{a, b}) }

// hashValue mixes in the class of the value, or arrays of look-alikes such as
// "" and []byte{} would collide without limit.
func hashValue(value any) uint64 {
	if n, ok := wire.Int(value); ok {
		return hashPair('l', uint64(n))
	}
	switch v := value.(type) {
	case float32:
		return hashValue(float64(v))
	case float64:
		if math.IsNaN(v) {
			return hashPair('d', 0)
		}
		return hashPair('d', maphash.Comparable(seed, v))
	case string:
		return hashPair('S', maphash.String(seed, v))
	case []byte:
		return hashPair('x', maphash.Bytes(seed, v))
	case bool:
		return hashPair('t', maphash.Comparable(seed, v))
	case wire.Decimal:
		return hashPair('D', maphash.Comparable(seed, v))
	case wire.Timestamp:
		return hashPair('T', uint64(v))
	case map[string]any:
		return hashValue(wire.Table(v))
	case wire.Table:
		return hashPair('F', HashArguments(v))
	case []any:
		sum := hashPair('A', 0)
		for _, item := range v {
			sum = hashPair(sum, hashValue(item))
		}
		return sum
	}
	return hashPair('V', 0)
}
