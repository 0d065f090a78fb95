package shovel

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/replication/link"
)

// These check and convert the values of a definition. Their errors read as the
// rest of a sentence about the key.

func uris(v any) (parsed []link.URI, err error) {
	list, isList := v.([]any)
	if !isList {
		list = []any{v}
	}
	for _, item := range list {
		text, ok := item.(string)
		if !ok {
			return nil, errors.New("must be a URI or a list of them")
		}
		uri, err := link.ParseURI(text, "/")
		if err != nil {
			return nil, fmt.Errorf("is not valid: %w", err)
		}
		parsed = append(parsed, uri)
	}
	if parsed == nil {
		return nil, errors.New("is an empty list")
	}
	return parsed, nil
}

func deleteAfter(v any) (int64, error) {
	switch v {
	case "never":
		return never, nil
	case "queue-length", "queue_length":
		return queueLength, nil
	}
	n, err := number(v, 0, math.MaxInt64)
	if err != nil {
		err = errors.New("must be never, queue-length or a whole number from 0")
	}
	return n, err
}

func seconds(v any) (time.Duration, error) {
	s, ok := v.(float64)
	if n, whole := v.(int64); whole {
		s = float64(n)
		ok = true
	}
	if !ok || s < 0 || s > math.MaxInt32 {
		return 0, fmt.Errorf("must be a number of seconds from 0 to %d", math.MaxInt32)
	}
	return time.Duration(s * float64(time.Second)), nil
}

func number(v any, least, most int64) (int64, error) {
	n, ok := v.(int64)
	if !ok || n < least || n > most {
		return 0, fmt.Errorf("must be a whole number from %d to %d", least, most)
	}
	return n, nil
}

func boolean(v any) (bool, error) {
	b, ok := v.(bool)
	if !ok {
		return false, errors.New("must be true or false")
	}
	return b, nil
}

func shortText(v any) (string, error) {
	text, ok := v.(string)
	if !ok || len(text) > wire.MaxShortString {
		return "", fmt.Errorf("must be a string of at most %d bytes", wire.MaxShortString)
	}
	return text, nil
}

func optionalName(v any) (*string, error) {
	text, err := shortText(v)
	return &text, err
}

func table(v any) (wire.Table, error) {
	// Erlang cannot tell an empty table from an empty list.
	if list, ok := v.([]any); ok && len(list) == 0 {
		return nil, nil
	}
	t, ok := v.(wire.Table)
	if !ok {
		return nil, errors.New("must be a table of names and values")
	}
	if _, err := t.MarshalBinary(); err != nil {
		return nil, fmt.Errorf("is not valid: %w", err)
	}
	return t, nil
}

func properties(v any) (p wire.Properties, err error) {
	fields, err := table(v)
	for name, value := range fields {
		if err := setProperty(&p, name, value); err != nil {
			return p, fmt.Errorf("has %s, which %w", safeName(name), err)
		}
	}
	return p, err
}

func setProperty(p *wire.Properties, name string, v any) (err error) {
	var n int64
	switch name {
	case "delivery_mode":
		n, err = number(v, 1, wire.Persistent)
		p.DeliveryMode = uint8(n)
		p.Flags |= wire.FlagDeliveryMode
	case "priority":
		n, err = number(v, 0, math.MaxUint8)
		p.Priority = uint8(n)
		p.Flags |= wire.FlagPriority
	case "timestamp":
		n, err = number(v, 0, math.MaxInt64)
		p.Timestamp = uint64(n)
		p.Flags |= wire.FlagTimestamp
	case "headers":
		var headers wire.Table
		headers, err = table(v)
		p.Headers = wire.AppendTable(nil, headers)[lengthSize:]
		p.Flags |= wire.FlagHeaders
	default:
		return setTextProperty(p, name, v)
	}
	return err
}

func setTextProperty(p *wire.Properties, name string, v any) error {
	for _, property := range textProperties(p) {
		if property.name != name {
			continue
		}
		text, err := shortText(v)
		if name == "expiration" {
			if _, err := strconv.ParseUint(text, 10, 32); err != nil {
				return errors.New("must be a string that holds a whole number of milliseconds")
			}
		}
		*property.value = []byte(text)
		p.Flags |= property.flag
		return err
	}
	return errors.New("is not a message property")
}
