package mgmt

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/siltmq/siltmq/internal/base/wire"
)

type object = map[string]any

// optional is a string that is null when empty.
type optional string

func (o optional) MarshalJSON() ([]byte, error) {
	if o == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(o))
}

// tags is an array, which RabbitMQ 3 wrote as one string with commas.
type tags []string

func (t tags) MarshalJSON() ([]byte, error) { return json.Marshal(append([]string{}, t...)) }

func (t *tags) UnmarshalJSON(b []byte) error {
	var list []string
	var joined string
	if json.Unmarshal(b, &joined) == nil {
		list = strings.Split(joined, ",")
	} else if json.Unmarshal(b, &list) != nil {
		return errors.New("tags must be an array of strings")
	}
	*t = tags{}
	for _, tag := range list {
		tag = strings.TrimSpace(tag)
		if tag != "" {
			*t = append(*t, tag)
		}
	}
	return nil
}

// boolean also takes "true" and "false", as RabbitMQ does.
type boolean bool

func (v *boolean) UnmarshalJSON(b []byte) error {
	switch text := strings.Trim(string(b), `"`); text {
	case "true", "false":
		*v = text == "true"
	case "null":
	default:
		return fmt.Errorf("%s is not true or false", b)
	}
	return nil
}

// integer also takes digits in a string, as RabbitMQ does.
type integer int64

func (v *integer) UnmarshalJSON(b []byte) error {
	if string(b) == "null" { // the default stays
		return nil
	}
	n, err := strconv.ParseInt(strings.Trim(string(b), `"`), 10, 64)
	if err != nil {
		return fmt.Errorf("%s is not a whole number", b)
	}
	*v = integer(n)
	return nil
}

// table is a field table as a JSON object.
type table wire.Table

func (t table) MarshalJSON() ([]byte, error) {
	if len(t) == 0 {
		return []byte("{}"), nil
	}
	return json.Marshal(toJSON(wire.Table(t)))
}

func (t *table) UnmarshalJSON(b []byte) error {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(b))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return err
	}
	// Erlang writes an empty table as an empty array.
	if list, isList := value.([]any); value == nil || isList && len(list) == 0 {
		*t = nil
		return nil
	}
	fields, ok := wire.FromJSON(value).(wire.Table)
	if !ok {
		return errors.New("arguments and headers must be JSON objects")
	}
	*t = table(fields)
	_, err := fields.MarshalBinary()
	return err
}

func toJSON(value any) any {
	switch v := value.(type) {
	case wire.Table:
		fields := make(object, len(v))
		for name, field := range v {
			fields[name] = toJSON(field)
		}
		return fields
	case []any:
		elements := make([]any, len(v))
		for i := range v {
			elements[i] = toJSON(v[i])
		}
		return elements
	case []byte:
		return string(v)
	case wire.Decimal:
		return float64(v.Value) / math.Pow10(int(v.Scale))
	case float32:
		return toJSON(float64(v))
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return fmt.Sprint(v)
		}
	}
	return value
}
