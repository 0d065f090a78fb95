package shovel

import (
	"encoding/binary"
	"time"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
)

const (
	forwardHeader   = "x-shovelled"
	timestampHeader = "x-shovelled-timestamp"
	// userHeader takes a user_id that the destination would refuse.
	userHeader = "x-shovelled-user-id"

	// lengthSize is the prefix of a table, an array or a long string.
	lengthSize = 4
)

// rewriter addresses the messages of one connection, and changes their
// properties if the definition asks for that.
type rewriter struct {
	// exchange and key are nil where the message keeps its own.
	exchange, key []byte
	overrides     *wire.Properties
	// hop is this shovel's element of forwardHeader, or nil.
	hop            []byte
	stamp, moveIDs bool

	parsed           wire.Properties
	headers, encoded []byte
}

func (r *rewriter) address(d *client.Delivery) {
	if r.exchange != nil {
		d.Exchange = r.exchange
	}
	if r.key != nil {
		d.Key = r.key
	}
	p := &r.parsed
	adds := r.hop != nil || r.stamp
	// Properties that do not parse are left for the destination to judge.
	if !adds && !r.moveIDs && r.overrides.Flags == 0 || p.Parse(d.Properties) != nil {
		return
	}
	override(p, r.overrides)
	if moveID := r.moveIDs && p.Flags&wire.FlagUserID != 0; adds || moveID {
		r.addHeaders(moveID)
	}
	r.encoded = p.Append(r.encoded[:0])
	d.Properties = r.encoded
}

func (r *rewriter) addHeaders(moveID bool) {
	p := &r.parsed
	out := r.headers[:0]
	var earlierHops []byte
	for f, rest, ok := wire.NextField(p.Headers); ok; f, rest, ok = wire.NextField(rest) {
		switch {
		case r.hop != nil && string(f.Name) == forwardHeader:
			if f.Type == 'A' {
				earlierHops = f.Value
			}
		case r.stamp && string(f.Name) == timestampHeader, moveID && string(f.Name) == userHeader:
		default:
			out = append(out, f.Raw...)
		}
	}
	if r.hop != nil {
		out = binary.BigEndian.AppendUint32(appendName(out, forwardHeader, 'A'), uint32(len(r.hop)+len(earlierHops)))
		out = append(append(out, r.hop...), earlierHops...)
	}
	if r.stamp {
		out = binary.BigEndian.AppendUint64(appendName(out, timestampHeader, 'l'), uint64(time.Now().Unix()))
	}
	if moveID {
		out = append(binary.BigEndian.AppendUint32(appendName(out, userHeader, 'S'), uint32(len(p.UserID))), p.UserID...)
		p.Flags &^= wire.FlagUserID
	}
	r.headers = out
	p.Headers = out
	p.Flags = p.Flags | wire.FlagHeaders
}

// appendName starts a field. wire.AppendField would allocate for its value.
func appendName(dst []byte, name string, fieldType byte) []byte {
	return append(append(append(dst, byte(len(name))), name...), fieldType)
}

func override(p, with *wire.Properties) {
	if with.Flags == 0 {
		return
	}
	p.Flags |= with.Flags
	if with.Flags&wire.FlagDeliveryMode != 0 {
		p.DeliveryMode = with.DeliveryMode
	}
	if with.Flags&wire.FlagPriority != 0 {
		p.Priority = with.Priority
	}
	if with.Flags&wire.FlagTimestamp != 0 {
		p.Timestamp = with.Timestamp
	}
	if with.Flags&wire.FlagHeaders != 0 {
		p.Headers = with.Headers
	}
	texts := textProperties(p)
	for i, given := range textProperties(with) {
		if with.Flags&given.flag != 0 {
			*texts[i].value = *given.value
		}
	}
}

type textProperty struct {
	name  string
	flag  uint16
	value *[]byte
}

func textProperties(p *wire.Properties) [10]textProperty {
	return [...]textProperty{
		{"content_type", wire.FlagContentType, &p.ContentType},
		{"content_encoding", wire.FlagContentEncoding, &p.ContentEncoding},
		{"correlation_id", wire.FlagCorrelationID, &p.CorrelationID},
		{"reply_to", wire.FlagReplyTo, &p.ReplyTo},
		{"expiration", wire.FlagExpiration, &p.Expiration},
		{"message_id", wire.FlagMessageID, &p.MessageID},
		{"type", wire.FlagType, &p.Type},
		{"user_id", wire.FlagUserID, &p.UserID},
		{"app_id", wire.FlagAppID, &p.AppID},
		{"cluster_id", wire.FlagClusterID, &p.ClusterID},
	}
}
