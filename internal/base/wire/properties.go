package wire

import (
	"errors"
	mathbits "math/bits"
)

// Flags that say which Properties are present, in the order of the encoding.
const (
	FlagContentType uint16 = 1 << (15 - iota)
	FlagContentEncoding
	FlagHeaders
	FlagDeliveryMode
	FlagPriority
	FlagCorrelationID
	FlagReplyTo
	FlagExpiration
	FlagMessageID
	FlagTimestamp
	FlagType
	FlagUserID
	FlagAppID
	FlagClusterID

	knownFlags = ^(FlagClusterID - 1)
)

// Persistent is the DeliveryMode of a message that must survive a restart.
const Persistent = 2

// ErrProperties reports a property list that does not match its flags.
var ErrProperties = errors.New("message properties do not match their flags")

// Properties is a view of a message's basic properties.
type Properties struct {
	Flags           uint16
	DeliveryMode    uint8
	Priority        uint8
	Timestamp       uint64
	ContentType     []byte
	ContentEncoding []byte
	Headers         []byte // table fields, with no length prefix
	CorrelationID   []byte
	ReplyTo         []byte
	Expiration      []byte
	MessageID       []byte
	Type            []byte
	UserID          []byte
	AppID           []byte
	ClusterID       []byte
}

// Parse replaces p with views of raw, which holds the flags and the list. It
// checks the headers with CheckTable.
func (p *Properties) Parse(raw []byte) error {
	*p = Properties{}
	if len(raw) < 2 || be.Uint16(raw)&^knownFlags != 0 {
		return ErrProperties
	}
	p.Flags = be.Uint16(raw)
	raw = raw[2:]
	for left := p.Flags; left != 0; {
		flag := highestFlag(left)
		left &^= flag
		ok := len(raw) > 0
		switch {
		case !ok:
		case flag == FlagDeliveryMode:
			p.DeliveryMode = raw[0]
			raw = raw[1:]
		case flag == FlagPriority:
			p.Priority = raw[0]
			raw = raw[1:]
		case flag == FlagHeaders:
			p.Headers, raw, ok = cutLong(raw)
		case flag == FlagTimestamp:
			ok = len(raw) >= 8
			if ok {
				p.Timestamp = be.Uint64(raw)
				raw = raw[8:]
			}
		default:
			*p.Text(flag), raw, ok = cutShort(raw)
		}
		if !ok {
			return ErrProperties
		}
	}
	if len(raw) != 0 {
		return ErrProperties
	}
	if len(p.Headers) == 0 {
		return nil
	}
	return CheckTable(p.Headers)
}

// Append appends the flags and the properties that they name.
func (p *Properties) Append(dst []byte) []byte {
	left := p.Flags & knownFlags
	dst = be.AppendUint16(dst, left)
	for left != 0 {
		flag := highestFlag(left)
		left &^= flag
		switch flag {
		case FlagDeliveryMode:
			dst = append(dst, p.DeliveryMode)
		case FlagPriority:
			dst = append(dst, p.Priority)
		case FlagHeaders:
			dst = appendLong(dst, p.Headers)
		case FlagTimestamp:
			dst = be.AppendUint64(dst, p.Timestamp)
		default:
			dst = appendShort(dst, *p.Text(flag))
		}
	}
	return dst
}

func highestFlag(flags uint16) uint16 { return 0x8000 >> mathbits.LeadingZeros16(flags) }

// Text returns the short-string property that flag names.
func (p *Properties) Text(flag uint16) *[]byte {
	switch flag {
	case FlagContentType:
		return &p.ContentType
	case FlagContentEncoding:
		return &p.ContentEncoding
	case FlagCorrelationID:
		return &p.CorrelationID
	case FlagReplyTo:
		return &p.ReplyTo
	case FlagExpiration:
		return &p.Expiration
	case FlagMessageID:
		return &p.MessageID
	case FlagType:
		return &p.Type
	case FlagUserID:
		return &p.UserID
	case FlagAppID:
		return &p.AppID
	}
	return &p.ClusterID
}

// textNames has the specification's names of the properties that are short strings.
var textNames = map[uint16]string{
	FlagContentType: "content_type", FlagContentEncoding: "content_encoding", FlagCorrelationID: "correlation_id", FlagReplyTo: "reply_to",
	FlagExpiration: "expiration", FlagMessageID: "message_id", FlagType: "type", FlagUserID: "user_id", FlagAppID: "app_id", FlagClusterID: "cluster_id",
}

// Table returns the properties that are set, by name.
func (p *Properties) Table() Table {
	t := Table{}
	for flag, name := range textNames {
		if p.Flags&flag != 0 {
			t[name] = string(*p.Text(flag))
		}
	}
	if p.Flags&FlagDeliveryMode != 0 {
		t["delivery_mode"] = int32(p.DeliveryMode)
	}
	if p.Flags&FlagPriority != 0 {
		t["priority"] = int32(p.Priority)
	}
	if p.Flags&FlagTimestamp != 0 {
		t["timestamp"] = int64(p.Timestamp)
	}
	if headers, err := DecodeTable(p.Headers); err == nil && p.Flags&FlagHeaders != 0 {
		t["headers"] = headers
	}
	return t
}
