package msgline

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// ErrNotMessage reports a line of a dump that is another of the log's records, such as an acknowledgement.
var ErrNotMessage = errors.New("it is a record of the log, not a message")

// members are those of a line. Others, such as a dump's, are passed over.
type members struct {
	Exchange         *string                 `json:"exchange"`
	ExchangeBase64   []byte                  `json:"exchange_base64"`
	RoutingKey       *string                 `json:"routing_key"`
	RoutingKeyBase64 []byte                  `json:"routing_key_base64"`
	Properties       bounded[map[string]any] `json:"properties"`
	TimestampExact   string                  `json:"timestamp_exact"`
	HeaderTypes      bounded[[]fieldType]    `json:"header_types"`
	BodySize         json.Number             `json:"body_size"`
	Body             *string                 `json:"body"`
	BodyBase64       *string                 `json:"body_base64"`

	VHost       string    `json:"vhost"`
	VHostBase64 []byte    `json:"vhost_base64"`
	Queue       string    `json:"queue"`
	QueueBase64 []byte    `json:"queue_base64"`
	Redelivered bool      `json:"redelivered"`
	Arrived     time.Time `json:"arrived"`
	User        string    `json:"user"`
	Connection  string    `json:"connection"`

	Kind   string `json:"kind"`
	Damage string `json:"damage"`
	Queues bounded[[]struct {
		VHost string `json:"vhost"`
		Name  string `json:"name"`
		Held  bool   `json:"held"`
	}] `json:"queues"`
}

// maxValues bounds a member's values, each of which takes many times more memory than text.
// The properties in a frame of the usual size stay below it, whatever they hold.
const maxValues = 1 << 19

// bounded is a member that holds a list or an object, with its numbers as they are written.
type bounded[T any] struct{ value T }

// UnmarshalJSON counts the values by their commas.
func (b *bounded[T]) UnmarshalJSON(text []byte) error {
	if bytes.Count(text, []byte(",")) > maxValues {
		return fmt.Errorf("its properties, types or queues hold more than %d values", maxValues)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(&b.value)
}

// Decoded is a line that has been read. It shares no memory with the text.
type Decoded struct {
	Line
	// Guessed says that a header had no type, and got the usual one for its value.
	Guessed bool
}

// Decode reads one line. An error gives the cause, for a user to read.
func Decode(text []byte) (*Decoded, error) {
	var m members
	if err := unmarshal(text, &m); err != nil {
		return nil, err
	}
	switch {
	case m.Damage != "":
		return nil, fmt.Errorf("it stands for what could not be read: %.1000q", m.Damage)
	case m.Kind != "" && m.Kind != "message" && m.Exchange == nil && m.Properties.value == nil:
		return nil, ErrNotMessage
	case m.Exchange == nil:
		return nil, errors.New(`"exchange" is missing`)
	case m.RoutingKey == nil:
		return nil, errors.New(`"routing_key" is missing`)
	case m.Properties.value == nil:
		return nil, errors.New(`"properties" is missing`)
	}
	d := &Decoded{Line: Line{
		Exchange:   exactName(*m.Exchange, m.ExchangeBase64),
		RoutingKey: exactName(*m.RoutingKey, m.RoutingKeyBase64),
		Facts: Facts{
			VHost: string(exactName(m.VHost, m.VHostBase64)), Queue: string(exactName(m.Queue, m.QueueBase64)),
			Redelivered: m.Redelivered, Arrived: m.Arrived, User: m.User, Connection: m.Connection,
		},
	}}
	if err := checkShort(d.Exchange); err != nil {
		return nil, fmt.Errorf("exchange: %w", err)
	}
	if err := checkShort(d.RoutingKey); err != nil {
		return nil, fmt.Errorf("routing_key: %w", err)
	}
	if m.Queues.value != nil {
		d.Holders = []Queue{}
	}
	for _, q := range m.Queues.value {
		if q.Held {
			d.Holders = append(d.Holders, Queue{VHost: q.VHost, Name: q.Name})
		}
	}
	if err := d.decodeProperties(&m); err != nil {
		return nil, err
	}
	if err := d.decodeBody(&m); err != nil {
		return nil, err
	}
	return d, nil
}

func unmarshal(text []byte, m *members) error {
	if !utf8.Valid(text) { // the JSON decoder would replace such bytes in silence
		return errors.New("it is not UTF-8")
	}
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return errors.New("it is not a JSON object; a file has one object on each line, as dump --json and jq -c write")
	}
	err := json.Unmarshal(text, m)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot be a JSON %.40s", wrong.Field, wrong.Value)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok && syntax.Offset >= int64(len(text)) {
		return errors.New("it ends in the middle of its object: the file was cut off, or is not written with one object on each line, as by jq -c")
	} else if ok {
		return fmt.Errorf("it is not JSON at byte %d: %w", syntax.Offset, err)
	}
	if _, ok := errors.AsType[*time.ParseError](err); ok {
		return errors.New("arrived is not a time as in RFC 3339")
	}
	return err
}

// exactName returns the bytes of a name, which are given apart if they are not UTF-8.
func exactName(plain string, exact []byte) []byte {
	if exact != nil && shown(exact) == plain {
		return exact
	}
	return []byte(plain)
}

func checkShort(text []byte) error {
	if len(text) > wire.MaxShortString {
		return fmt.Errorf("%d bytes are more than the %d that AMQP allows", len(text), wire.MaxShortString)
	}
	return nil
}

func (d *Decoded) decodeBody(m *members) (err error) {
	switch {
	case m.Body != nil && m.BodyBase64 != nil:
		return errors.New(`it has both "body" and "body_base64"`)
	case m.Body != nil:
		d.Body = []byte(*m.Body)
	case m.BodyBase64 != nil:
		d.Body, err = base64.StdEncoding.DecodeString(*m.BodyBase64)
		if err != nil {
			return fmt.Errorf("body_base64: %w", err)
		}
	default:
		return errors.New(`it has neither "body" nor "body_base64"`)
	}
	if m.BodySize == "" {
		return nil
	}
	size, err := unsigned(m.BodySize, "", math.MaxInt64)
	if err != nil {
		return fmt.Errorf("body_size: %w", err)
	}
	if size != uint64(len(d.Body)) {
		return fmt.Errorf("its body has %d bytes and body_size says %d: it was cut by --body-bytes, or its text was converted; if you edited it, remove body_size",
			len(d.Body), size)
	}
	return nil
}

func (d *Decoded) decodeProperties(m *members) (err error) {
	if encoded, ok := m.Properties.value[undecodable].(string); ok && len(m.Properties.value) == 1 {
		d.Properties, err = base64.StdEncoding.DecodeString(encoded)
		if err != nil {
			return fmt.Errorf("properties.%s: %w", undecodable, err)
		}
		return nil
	}
	var p wire.Properties
	for _, property := range properties {
		value, present := m.Properties.value[property.name]
		if !present {
			continue
		}
		delete(m.Properties.value, property.name)
		if err := d.decodeProperty(&p, property.flag, value, m); err != nil {
			return fmt.Errorf("properties.%s: %w", property.name, err)
		}
	}
	if len(m.Properties.value) > 0 {
		return fmt.Errorf("properties: AMQP has no property %.60q", slices.Min(slices.Collect(maps.Keys(m.Properties.value))))
	}
	d.Properties = p.Append(nil)
	return nil
}

func (d *Decoded) decodeProperty(p *wire.Properties, flag uint16, value any, m *members) (err error) {
	p.Flags |= flag
	var n uint64
	switch flag {
	case wire.FlagHeaders:
		p.Headers, err = d.appendFields(nil, value, m.HeaderTypes.value, 1)
	case wire.FlagDeliveryMode:
		n, err = unsigned(value, "", math.MaxUint8)
		p.DeliveryMode = uint8(n)
	case wire.FlagPriority:
		n, err = unsigned(value, "", math.MaxUint8)
		p.Priority = uint8(n)
	case wire.FlagTimestamp:
		p.Timestamp, err = unsigned(value, m.TimestampExact, math.MaxUint64)
	default:
		*p.Text(flag), err = shortText(value)
	}
	return err
}
