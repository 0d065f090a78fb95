package wire

import "encoding/json"

// FromJSON turns what a json.Decoder with UseNumber gave into a table value, in place.
func FromJSON(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for name := range v {
			v[name] = FromJSON(v[name])
		}
		return Table(v)
	case []any:
		for i := range v {
			v[i] = FromJSON(v[i])
		}
	case json.Number:
		if n, err := v.Int64(); err == nil {
			return n
		}
		f, _ := v.Float64() // out of range, it is infinite
		return f
	}
	return value
}
