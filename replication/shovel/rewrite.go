package shovel

import (
	"encoding/binary"
	"time"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/message"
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
	hop []byte
	// addsTimestamp asks for timestampHeader, and moveIDs for user_id to go into userHeader.
	addsTimestamp, moveIDs bool

	// These are reused for each message.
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
	addsHeaders := r.hop != nil || r.addsTimestamp
	mayChange := addsHeaders || r.moveIDs || r.overrides.Flags != 0
	if !mayChange {
		return
	}
	if p.Parse(d.Properties) != nil {
		return // they go as they are, for the destination to judge
	}
	override(p, r.overrides)
	moveID := r.moveIDs && p.Flags&wire.FlagUserID != 0
	if addsHeaders || moveID {
		r.addHeaders(moveID)
	}
	r.encoded = p.Append(r.encoded[:0])
	d.Properties = r.encoded
}

// addHeaders writes the shovel's own headers, in place of any of the same names.
func (r *rewriter) addHeaders(moveID bool) {
	p := &r.parsed
	replaced := make([]string, 0, 3)
	if r.hop != nil {
		replaced = append(replaced, forwardHeader)
	}
	if r.addsTimestamp {
		replaced = append(replaced, timestampHeader)
	}
	if moveID {
		replaced = append(replaced, userHeader)
	}
	out := message.AppendFieldsExcept(r.headers[:0], p.Headers, replaced...)
	if r.hop != nil {
		earlier := earlierHops(p.Headers)
		out = appendName(out, forwardHeader, 'A')
		out = binary.BigEndian.AppendUint32(out, uint32(len(r.hop)+len(earlier)))
		out = append(out, r.hop...)
		out = append(out, earlier...)
	}
	if r.addsTimestamp {
		out = appendName(out, timestampHeader, 'l')
		out = binary.BigEndian.AppendUint64(out, uint64(time.Now().Unix()))
	}
	if moveID {
		out = appendName(out, userHeader, 'S')
		out = binary.BigEndian.AppendUint32(out, uint32(len(p.UserID)))
		out = append(out, p.UserID...)
		p.Flags &^= wire.FlagUserID
	}
	r.headers = out
	p.Headers = out
	p.Flags |= wire.FlagHeaders
}

// earlierHops returns the array of a message's forwardHeader. If a client has sent several, the last counts.
func earlierHops(headers []byte) (hops []byte) {
	for f, rest, ok := wire.NextField(headers); ok; f, rest, ok = wire.NextField(rest) {
		if f.Type == 'A' && string(f.Name) == forwardHeader {
			hops = f.Value
		}
	}
	return hops
}

// appendName starts a field. wire.AppendField would allocate for its value.
func appendName(dst []byte, name string, fieldType byte) []byte {
	dst = append(dst, byte(len(name)))
	dst = append(dst, name...)
	return append(dst, fieldType)
}

// override copies into p the properties that with has.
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
