package mgmt

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/siltmq/siltmq/internal/base/wire"
)

type propertiesJSON struct {
	ContentType     *string  `json:"content_type,omitempty"`
	ContentEncoding *string  `json:"content_encoding,omitempty"`
	Headers         *table   `json:"headers,omitempty"`
	DeliveryMode    *integer `json:"delivery_mode,omitempty"`
	Priority        *integer `json:"priority,omitempty"`
	CorrelationID   *string  `json:"correlation_id,omitempty"`
	ReplyTo         *string  `json:"reply_to,omitempty"`
	Expiration      *string  `json:"expiration,omitempty"`
	MessageID       *string  `json:"message_id,omitempty"`
	Timestamp       *integer `json:"timestamp,omitempty"`
	Type            *string  `json:"type,omitempty"`
	UserID          *string  `json:"user_id,omitempty"`
	AppID           *string  `json:"app_id,omitempty"`
	ClusterID       *string  `json:"cluster_id,omitempty"`
}

// publishedProperties also notes the names that are no property. RabbitMQ
// ignores them, so its clients must not be refused.
type publishedProperties struct {
	propertiesJSON
	ignored []string
}

func (p *publishedProperties) UnmarshalJSON(data []byte) error {
	if err := json.Unmarshal(data, &p.propertiesJSON); err != nil {
		return err
	}
	var given map[string]json.RawMessage
	err := json.Unmarshal(data, &given)
	p.ignored = slices.DeleteFunc(slices.Sorted(maps.Keys(given)), isProperty)
	return err
}

// isProperty ignores case, as the decoder does.
func isProperty(name string) bool {
	for field := range reflect.TypeFor[propertiesJSON]().Fields() {
		known, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if strings.EqualFold(name, known) {
			return true
		}
	}
	return false
}

// textProperty pairs the two forms of a property that is a short string.
type textProperty struct {
	flag uint16
	json **string
	wire *[]byte
}

func (j *propertiesJSON) texts(p *wire.Properties) []textProperty {
	return []textProperty{
		{flag: wire.FlagContentType, json: &j.ContentType, wire: &p.ContentType},
		{flag: wire.FlagContentEncoding, json: &j.ContentEncoding, wire: &p.ContentEncoding},
		{flag: wire.FlagCorrelationID, json: &j.CorrelationID, wire: &p.CorrelationID},
		{flag: wire.FlagReplyTo, json: &j.ReplyTo, wire: &p.ReplyTo},
		{flag: wire.FlagExpiration, json: &j.Expiration, wire: &p.Expiration},
		{flag: wire.FlagMessageID, json: &j.MessageID, wire: &p.MessageID},
		{flag: wire.FlagType, json: &j.Type, wire: &p.Type},
		{flag: wire.FlagUserID, json: &j.UserID, wire: &p.UserID},
		{flag: wire.FlagAppID, json: &j.AppID, wire: &p.AppID},
		{flag: wire.FlagClusterID, json: &j.ClusterID, wire: &p.ClusterID},
	}
}

func (j *propertiesJSON) encode() ([]byte, error) {
	var p wire.Properties
	for _, text := range j.texts(&p) {
		value := *text.json
		if value == nil {
			continue
		}
		if len(*value) > wire.MaxShortString {
			return nil, badRequest("a property is longer than %d bytes", wire.MaxShortString)
		}
		p.Flags |= text.flag
		*text.wire = []byte(*value)
	}
	number := func(flag uint16, value *integer) integer {
		if value == nil {
			return 0
		}
		p.Flags |= flag
		return *value
	}
	mode := number(wire.FlagDeliveryMode, j.DeliveryMode)
	priority := number(wire.FlagPriority, j.Priority)
	if min(mode, priority) < 0 || max(mode, priority) > 255 {
		return nil, badRequest("delivery_mode and priority must be from 0 to 255")
	}
	p.DeliveryMode = uint8(mode)
	p.Priority = uint8(priority)
	p.Timestamp = uint64(number(wire.FlagTimestamp, j.Timestamp))
	if j.Headers != nil {
		p.Flags |= wire.FlagHeaders
		p.Headers = wire.AppendTable(nil, wire.Table(*j.Headers))[4:] // without its length
	}
	encoded := p.Append(nil)
	if len(encoded) > 128<<10-wire.ContentHeaderOverhead {
		return nil, badRequest("the properties are larger than a consumer's frame can hold")
	}
	return encoded, nil
}

func showProperties(raw []byte) (j propertiesJSON) {
	var p wire.Properties
	if p.Parse(raw) != nil {
		return j
	}
	for _, text := range j.texts(&p) {
		if p.Flags&text.flag != 0 {
			*text.json = new(string(*text.wire))
		}
	}
	number := func(flag uint16, value integer) *integer {
		if p.Flags&flag == 0 {
			return nil
		}
		return &value
	}
	j.DeliveryMode = number(wire.FlagDeliveryMode, integer(p.DeliveryMode))
	j.Priority = number(wire.FlagPriority, integer(p.Priority))
	j.Timestamp = number(wire.FlagTimestamp, integer(p.Timestamp))
	if headers, err := wire.DecodeTable(p.Headers); err == nil && p.Flags&wire.FlagHeaders != 0 {
		j.Headers = new(table(headers))
	}
	return j
}
