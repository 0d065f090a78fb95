package definitions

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

// Tags is an array, which RabbitMQ 3 wrote as one string with commas.
type Tags []string

// MarshalJSON writes an array, which is empty and not null if there are no tags.
func (t Tags) MarshalJSON() ([]byte, error) { return json.Marshal(append([]string{}, t...)) }

// UnmarshalJSON takes either form, and drops blank tags.
func (t *Tags) UnmarshalJSON(b []byte) error {
	var list []string
	var joined string
	if json.Unmarshal(b, &joined) == nil {
		list = strings.Split(joined, ",")
	} else if json.Unmarshal(b, &list) != nil {
		return errors.New("tags must be an array of strings")
	}
	*t = Tags{}
	for _, tag := range list {
		tag = strings.TrimSpace(tag)
		if tag != "" {
			*t = append(*t, tag)
		}
	}
	return nil
}

// Boolean also takes "true" and "false", as RabbitMQ does.
type Boolean bool

// UnmarshalJSON leaves b as it is for null.
func (b *Boolean) UnmarshalJSON(data []byte) error {
	switch text := strings.Trim(string(data), `"`); text {
	case "true", "false":
		*b = text == "true"
	case "null":
	default:
		return fmt.Errorf("%s is not true or false", data)
	}
	return nil
}

// Integer also takes digits in a string, as RabbitMQ does.
type Integer int64

// UnmarshalJSON leaves i as it is for null.
func (i *Integer) UnmarshalJSON(b []byte) error {
	if string(b) == "null" {
		return nil
	}
	n, err := strconv.ParseInt(strings.Trim(string(b), `"`), 10, 64)
	if err != nil {
		return fmt.Errorf("%s is not a whole number", b)
	}
	*i = Integer(n)
	return nil
}

// Table is a field table as a JSON object.
type Table wire.Table

// MarshalJSON writes an object, which is empty and not null if there are no fields.
func (t Table) MarshalJSON() ([]byte, error) {
	if len(t) == 0 {
		return []byte("{}"), nil
	}
	return json.Marshal(JSONValue(wire.Table(t)))
}

// UnmarshalJSON refuses what AMQP could not encode.
func (t *Table) UnmarshalJSON(b []byte) error {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(b))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return err
	}
	// Erlang writes an empty table as an empty array.
	list, isList := value.([]any)
	isEmptyList := isList && len(list) == 0
	if value == nil || isEmptyList {
		*t = nil
		return nil
	}
	fields, ok := wire.FromJSON(value).(wire.Table)
	if !ok {
		return errors.New("arguments and headers must be JSON objects")
	}
	*t = Table(fields)
	_, err := fields.MarshalBinary()
	return err
}

// JSONValue returns a value of a field table in a form that encoding/json can write.
func JSONValue(value any) any {
	switch v := value.(type) {
	case wire.Table:
		fields := make(object, len(v))
		for name, field := range v {
			fields[name] = JSONValue(field)
		}
		return fields
	case []any:
		elements := make([]any, len(v))
		for i := range v {
			elements[i] = JSONValue(v[i])
		}
		return elements
	case []byte:
		return string(v)
	case wire.Decimal:
		return float64(v.Value) / math.Pow10(int(v.Scale))
	case float32:
		return JSONValue(float64(v))
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return fmt.Sprint(v)
		}
	}
	return value
}

// canonical writes valid JSON with sorted keys and no spaces.
func canonical(raw json.RawMessage) json.RawMessage {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	raw, _ = json.Marshal(value)
	return raw
}

// asObject turns an array of pairs, which is how rabbitmqctl writes some
// objects, into the object. It leaves any other value as it is.
func asObject(raw json.RawMessage) json.RawMessage {
	var pairs [][]json.RawMessage
	if json.Unmarshal(raw, &pairs) != nil {
		return canonical(raw)
	}
	fields := map[string]json.RawMessage{}
	for _, pair := range pairs {
		var key string
		if len(pair) != 2 || json.Unmarshal(pair[0], &key) != nil {
			return canonical(raw)
		}
		fields[key] = canonical(pair[1])
	}
	raw, _ = json.Marshal(fields)
	return raw
}

// FieldName returns the key whose value had the wrong type. It leaves out the
// path, which also names the Go types that are embedded.
func FieldName(wrong *json.UnmarshalTypeError) string {
	return wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:]
}
