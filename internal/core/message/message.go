// Package message is all that the broker knows of a message's bytes. An envelope
// keeps them as the publisher sent them. A [Codec] for their format gives the
// properties in the terms that routing, filters and the web UI use, which are
// those of AMQP 0-9-1. A message is converted only for a consumer of another protocol.
//
// The transforms are here too, since consumers must see what they do in the
// headers: a dead letter's history (death.go), a delay (delay.go) and the count of
// deliveries. A transformed message is in AMQP 0-9-1's format.
//
// A stored message that cannot be parsed is never dropped for that. It is
// delivered as it is, and [Read] wraps its properties for the transforms.
//
// The package has no goroutines and no locks.
package message

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/policy"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/envelope"
)

// Codec reads the properties of one format.
type Codec interface {
	// Parse fills in p, whose slices may point into properties.
	Parse(properties []byte, p *wire.Properties) error
}

// codecs is by format. AMQP 0-9-1 needs none.
var codecs [256]Codec

// Register adds the codec of a format. It is for a package's init function.
func Register(format envelope.Format, c Codec) { codecs[format] = c }

// Parse fills in p from m's properties.
func Parse(m *queue.Content, p *wire.Properties) error {
	if m.Format == envelope.AMQP091 {
		return p.Parse(m.Properties)
	}
	return parseForeign(m.Format, m.Properties, p)
}

func parseForeign(format envelope.Format, properties []byte, p *wire.Properties) error {
	c := codecs[format]
	if c == nil {
		return fmt.Errorf("messages of format %d are not known", format)
	}
	var parsed wire.Properties // so that the caller's does not escape
	err := c.Parse(properties, &parsed)
	*p = parsed
	return err
}

// unparsedHeader holds the properties of a message that could not be parsed.
const unparsedHeader = "x-unparsed-properties"

// Read is Parse for a stored message, and cannot fail. Properties that make no
// sense become a header of a persistent message, so nothing is lost.
func Read(m *queue.Content, p *wire.Properties) {
	if Parse(m, p) != nil {
		*p = wire.Properties{
			Flags:        wire.FlagHeaders | wire.FlagDeliveryMode,
			Headers:      wire.AppendField(nil, unparsedHeader, m.Properties),
			DeliveryMode: wire.Persistent,
		}
	}
}

// AMQP091 returns m's properties as a consumer of that protocol gets them.
func AMQP091(m *queue.Content) []byte {
	if m.Format == envelope.AMQP091 {
		return m.Properties
	}
	return convert(m)
}

func convert(m *queue.Content) []byte {
	var p wire.Properties
	Read(m, &p)
	return p.Append(nil)
}

// Matches reports whether a filter selects m.
func Matches(f *queue.Filter, m queue.Content) bool {
	m.Properties = AMQP091(&m)
	return f.Matches(&m)
}

// rewrite replaces m's properties.
func rewrite(m *queue.Content, p *wire.Properties) {
	m.Properties = p.Append(nil)
	m.Format = envelope.AMQP091
}

// Resend returns a stored message as its properties, which Read gave, describe it.
// Its time to live starts again, and no queue counts as having it.
func Resend(content queue.Content, p *wire.Properties) queue.Message {
	content.Recipients = nil
	ttl, _ := TTL(p)
	return queue.Message{Content: content, TTL: ttl, Priority: p.Priority, Persistent: p.DeliveryMode == wire.Persistent}
}

// TTL returns the expiration in milliseconds, or queue.Unlimited.
func TTL(p *wire.Properties) (int64, error) {
	if p.Flags&wire.FlagExpiration == 0 {
		return queue.Unlimited, nil
	}
	ttl, err := strconv.ParseInt(string(p.Expiration), 10, 64)
	if err != nil || ttl < 0 || ttl > policy.MaxTTL {
		return queue.Unlimited, fmt.Errorf("invalid expiration '%s': not a whole number of milliseconds from 0 to %d", p.Expiration, policy.MaxTTL)
	}
	return ttl, nil
}

// SetDeliveryCount tells a consumer how often a message has come back.
func SetDeliveryCount(d *queue.Delivery) {
	const name = "x-delivery-count"
	var p wire.Properties
	if d.Returns == 0 || Parse(&d.Content, &p) != nil {
		return
	}
	p.Headers = AppendFieldsExcept(wire.AppendField(nil, name, int64(d.Returns)), p.Headers, name)
	p.Flags |= wire.FlagHeaders
	rewrite(&d.Content, &p)
}

// AppendFieldsExcept appends the fields of a table, less those of some names.
func AppendFieldsExcept(dst, fields []byte, names ...string) []byte {
	for f, rest, ok := wire.NextField(fields); ok; f, rest, ok = wire.NextField(rest) {
		if !slices.ContainsFunc(names, func(name string) bool { return name == string(f.Name) }) {
			dst = append(dst, f.Raw...)
		}
	}
	return dst
}
