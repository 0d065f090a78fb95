package msgline

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"strconv"
)

// integers has the size in bytes and the range of each integer type.
var integers = [256]struct {
	size        int
	least, most int64
}{
	'b': {1, math.MinInt8, math.MaxInt8}, 'B': {1, 0, math.MaxUint8},
	's': {2, math.MinInt16, math.MaxInt16}, 'u': {2, 0, math.MaxUint16},
	'I': {4, math.MinInt32, math.MaxInt32}, 'i': {4, 0, math.MaxUint32},
	'l': {8, math.MinInt64, math.MaxInt64}, 'L': {8, math.MinInt64, math.MaxInt64},
}

// appendScalar appends a value that is neither a table nor an array, as AMQP encodes it.
func appendScalar(dst []byte, letter byte, value any, t *fieldType) ([]byte, error) {
	switch letter {
	case 'V':
		if value != nil {
			return nil, mismatch(value, "void")
		}
		return dst, nil
	case 't':
		return appendBool(dst, value, t.Exact)
	case 'S', 'x':
		data, err := text(value)
		dst = binary.BigEndian.AppendUint32(dst, uint32(len(data)))
		return append(dst, data...), err
	case 'T':
		n, err := unsigned(value, t.Exact, math.MaxUint64)
		return binary.BigEndian.AppendUint64(dst, n), err
	case 'f':
		bits, err := floatBits(value, t.Exact, 32)
		return binary.BigEndian.AppendUint32(dst, uint32(bits)), err
	case 'd':
		bits, err := floatBits(value, t.Exact, 64)
		return binary.BigEndian.AppendUint64(dst, bits), err
	case 'D':
		return appendDecimal(dst, value, t.Scale)
	}
	integer := integers[letter]
	n, err := signed(value, t.Exact, integer.least, integer.most)
	var whole [8]byte
	binary.BigEndian.PutUint64(whole[:], uint64(n))
	return append(dst, whole[8-integer.size:]...), err
}

func mismatch(value any, wanted string) error {
	encoded, _ := json.Marshal(value) // it came from JSON
	return fmt.Errorf("%.60s is not %s", encoded, wanted)
}

func appendBool(dst []byte, value any, exact string) ([]byte, error) {
	set, ok := value.(bool)
	if !ok {
		return nil, mismatch(value, "true or false")
	}
	if !set {
		return append(dst, 0), nil
	}
	if n, err := strconv.ParseUint(exact, 10, 8); err == nil && n > 0 {
		return append(dst, byte(n)), nil
	}
	return append(dst, 1), nil
}

// text is the inverse of appendText.
func text(value any) ([]byte, error) {
	switch v := value.(type) {
	case string:
		return []byte(v), nil
	case map[string]any:
		if encoded, ok := v["base64"].(string); ok && len(v) == 1 {
			return base64.StdEncoding.DecodeString(encoded)
		}
	}
	return nil, mismatch(value, `a string or {"base64":…}`)
}

func shortText(value any) ([]byte, error) {
	data, err := text(value)
	if err != nil {
		return nil, err
	}
	return data, checkShort(data)
}

// digits returns an integer as plain digits, however it is spelled: 1000, 1e3 or 1000.0.
// They are those of exact if that rounds to the same float64. Anything else gives "".
func digits(value any, exact string) string {
	const longest = 64 // bounds the work of a number such as 1000…0e-999
	number, _ := value.(json.Number)
	if _, err := strconv.ParseUint(string(number), 10, 64); err == nil && exact == "" {
		return string(number)
	}
	rounded, err := number.Float64()
	if err != nil || len(number) > longest {
		return ""
	}
	if same, err := strconv.ParseFloat(exact, 64); err == nil && same == rounded {
		return exact
	}
	if rounded == 0 {
		return "0"
	}
	if n, ok := new(big.Rat).SetString(string(number)); ok && n.IsInt() {
		return n.Num().String()
	}
	return ""
}

func signed(value any, exact string, least, most int64) (int64, error) {
	n, err := strconv.ParseInt(digits(value, exact), 10, 64)
	if err != nil || n < least || n > most {
		return 0, mismatch(value, fmt.Sprintf("a whole number from %d to %d", least, most))
	}
	return n, nil
}

func unsigned(value any, exact string, most uint64) (uint64, error) {
	n, err := strconv.ParseUint(digits(value, exact), 10, 64)
	if err != nil || n > most {
		return 0, mismatch(value, fmt.Sprintf("a whole number from 0 to %d", most))
	}
	return n, nil
}

// floatBits returns the bits of a float of 32 or 64. They are those of exact if that is the same number, or if neither is a number.
func floatBits(value any, exact string, size int) (uint64, error) {
	number, _ := value.(json.Number)
	if name, _ := value.(string); name == "NaN" || name == "+Inf" || name == "-Inf" {
		number = json.Number(name)
	}
	v, err := strconv.ParseFloat(string(number), size)
	if err != nil {
		return 0, mismatch(value, fmt.Sprint("a float", size))
	}
	if bits, err := strconv.ParseUint(exact, 0, size); err == nil {
		same := math.Float64frombits(bits)
		if size == 32 {
			same = float64(math.Float32frombits(uint32(bits)))
		}
		if same == v || math.IsNaN(same) && math.IsNaN(v) {
			return bits, nil
		}
	}
	if size == 32 {
		return uint64(math.Float32bits(float32(v))), nil
	}
	return math.Float64bits(v), nil
}

func appendDecimal(dst []byte, value any, places json.Number) ([]byte, error) {
	scale, err := unsigned(places, "", math.MaxUint8)
	if err != nil {
		return nil, fmt.Errorf("the decimal's scale: %w", err)
	}
	// A float64 tells all decimals of one scale apart, since they have only 32 bits.
	number, _ := value.(json.Number)
	v, err := number.Float64()
	units := int32(math.Round(v * math.Pow10(int(scale))))
	if same, _ := strconv.ParseFloat(fmt.Sprintf("%de-%d", units, scale), 64); err != nil || same != v {
		return nil, mismatch(value, fmt.Sprintf("a decimal of 32 bits with %d places", scale))
	}
	dst = append(dst, byte(scale))
	return binary.BigEndian.AppendUint32(dst, uint32(units)), nil
}
