// Package msgline is the line format of messages: one JSON object a line, from
// which a message comes back byte for byte. Exports, imports and the inspector's
// dumps share it, and docs/format/lines.md describes it.
//
// JSON has fewer types than AMQP, and programs such as jq reorder keys and round
// numbers. So a line shows each value plainly, where people read and edit it, and
// says apart what the plain value cannot:
//
//	"properties":{"headers":{"tries":3,"id":9007199254740993}},
//	"header_types":[{"name":"tries","type":"uint8"},{"name":"id","type":"int64","exact":"9007199254740993"}]
//
// What is said apart counts only while it agrees with the plain value. Rounding
// therefore does no harm, and an edit is never ignored.
//
// The package has no goroutines and no locks.
package msgline

import (
	"time"
	"unicode/utf8"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// Line is a message, and what else is known of it.
type Line struct {
	Exchange, RoutingKey []byte
	// Properties are the flags and the list of an AMQP 0-9-1 content header.
	Properties []byte
	Body       []byte
	// Omitted counts the bytes that were cut off Body. Decode refuses such a line.
	Omitted int
	// binary has Body written in base64 even if it is UTF-8, as the start of a binary body may be.
	binary bool

	Facts

	// Extra is an encoded JSON object, whose members are written first. Decode leaves it nil.
	Extra []byte
	// Holders is what Decode makes of a dump's "queues": those that still hold the message.
	// It is nil if the line has no such list, and is never written.
	Holders []Queue
}

// Cut shortens the body to at most limit bytes, and a text to whole characters.
func (l *Line) Cut(limit int) {
	if limit >= len(l.Body) {
		return
	}
	l.binary = !utf8.Valid(l.Body)
	for !l.binary && !utf8.RuneStart(l.Body[limit]) {
		limit--
	}
	l.Omitted += len(l.Body) - limit
	l.Body = l.Body[:limit]
}

// Facts are not part of a message. Each is left out of a line if it is zero.
type Facts struct {
	VHost, Queue string
	Redelivered  bool
	Arrived      time.Time
	// User and Connection are the publisher's.
	User, Connection string
}

// Queue names a queue. The name is empty if the dump did not know it.
type Queue struct {
	VHost, Name string
}

// undecodable is the only member of "properties" if they are not valid AMQP.
const undecodable = "undecodable_base64"

// property is a member of "properties".
type property struct {
	flag uint16
	name string
}

// properties is in the order of the wire.
var properties = [...]property{
	{wire.FlagContentType, "content_type"}, {wire.FlagContentEncoding, "content_encoding"}, {wire.FlagHeaders, "headers"},
	{wire.FlagDeliveryMode, "delivery_mode"}, {wire.FlagPriority, "priority"}, {wire.FlagCorrelationID, "correlation_id"},
	{wire.FlagReplyTo, "reply_to"}, {wire.FlagExpiration, "expiration"}, {wire.FlagMessageID, "message_id"},
	{wire.FlagTimestamp, "timestamp"}, {wire.FlagType, "type"}, {wire.FlagUserID, "user_id"},
	{wire.FlagAppID, "app_id"}, {wire.FlagClusterID, "cluster_id"},
}

// typeNames has the name of each of the wire's type letters.
var typeNames = [256]string{
	't': "bool", 'b': "int8", 'B': "uint8", 's': "int16", 'u': "uint16", 'I': "int32", 'i': "uint32", 'l': "int64", 'L': "int64L",
	'f': "float32", 'd': "float64", 'D': "decimal", 'T': "timestamp", 'S': "string", 'x': "bytes", 'A': "array", 'F': "table", 'V': "void",
}

// maxSafeInteger is the last integer that survives a program whose numbers are all float64.
const maxSafeInteger = 1<<53 - 1
