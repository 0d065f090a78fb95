package mgmt

import (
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

type textProperty struct {
	flag uint16
	json **string
	wire *[]byte
}

func (j *propertiesJSON) texts(p *wire.Properties) []textProperty {
	return []textProperty{
		{wire.FlagContentType, &j.ContentType, &p.ContentType}, {wire.FlagContentEncoding, &j.ContentEncoding, &p.ContentEncoding},
		{wire.FlagCorrelationID, &j.CorrelationID, &p.CorrelationID}, {wire.FlagReplyTo, &j.ReplyTo, &p.ReplyTo},
		{wire.FlagExpiration, &j.Expiration, &p.Expiration}, {wire.FlagMessageID, &j.MessageID, &p.MessageID},
		{wire.FlagType, &j.Type, &p.Type}, {wire.FlagUserID, &j.UserID, &p.UserID},
		{wire.FlagAppID, &j.AppID, &p.AppID}, {wire.FlagClusterID, &j.ClusterID, &p.ClusterID},
	}
}

func (j *propertiesJSON) encode() ([]byte, error) {
	var p wire.Properties
	for _, text := range j.texts(&p) {
		if value := *text.json; value != nil && len(*value) > wire.MaxShortString {
			return nil, badRequest("a property is longer than %d bytes", wire.MaxShortString)
		} else if value != nil {
			p.Flags, *text.wire = p.Flags|text.flag, []byte(*value)
		}
	}
	number := func(flag uint16, value *integer) integer {
		if value == nil {
			return 0
		}
		p.Flags |= flag
		return *value
	}
	mode, priority := number(wire.FlagDeliveryMode, j.DeliveryMode), number(wire.FlagPriority, j.Priority)
	if uint64(mode|priority) > 255 {
		return nil, badRequest("delivery_mode and priority must be from 0 to 255")
	}
	p.DeliveryMode, p.Priority, p.Timestamp = uint8(mode), uint8(priority), uint64(number(wire.FlagTimestamp, j.Timestamp))
	if j.Headers != nil {
		p.Flags, p.Headers = p.Flags|wire.FlagHeaders, wire.AppendTable(nil, wire.Table(*j.Headers))[4:]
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
	j.DeliveryMode, j.Priority = number(wire.FlagDeliveryMode, integer(p.DeliveryMode)), number(wire.FlagPriority, integer(p.Priority))
	j.Timestamp = number(wire.FlagTimestamp, integer(p.Timestamp))
	if headers, err := wire.DecodeTable(p.Headers); err == nil && p.Flags&wire.FlagHeaders != 0 {
		j.Headers = new(table(headers))
	}
	return j
}
