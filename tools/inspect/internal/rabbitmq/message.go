package rabbitmq

import (
	"math"
	"slices"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/tools/inspect/internal/etf"
)

// Message is a message as RabbitMQ would deliver it by AMQP 0-9-1.
type Message struct {
	Place                Place
	Exchange, RoutingKey []byte
	// Properties are encoded as in a content header, flags first.
	Properties []byte
	Body       []byte
	// Arrived is in milliseconds since 1970, or 0 if it was not recorded.
	Arrived int64
}

// decoder turns stored terms into messages, and reuses its buffers.
//
// A message is one of two Erlang records. The second is from before 3.13, and is
// written until the feature flag message_containers is enabled.
//
//	{mc, Protocol, Content, Annotations}
//	{basic_message, {resource, VHost, exchange, Name}, RoutingKeys, Content, Id, IsPersistent}
//
// For AMQP 0-9-1 the protocol is mc_amqpl, and the content is
//
//	{content, 60, DecodedProperties, EncodedProperties, Framing, BodyFragmentsLastFirst}
//
// where one form of the properties may be the atom none.
type decoder struct {
	message    Message
	properties wire.Properties
	// The rest are buffers.
	rebuilt, encoded, body     []byte
	added, headers, expiration []byte
	fields                     []wire.Field
}

func malformed(part string) *Problem {
	return problem(Unsupported, "the form of the message's %s is not known", part)
}

func (d *decoder) decode(data []byte) *Problem {
	term, _, err := etf.Parse(data) // a queue's store may pad it
	if err != nil {
		return problem(Damaged, "%v", err)
	}
	d.message = Message{}
	var f [5]etf.Term
	switch {
	case term.Record("mc", f[:3]):
		return d.container(f[0], f[1], f[2])
	case term.Record("basic_message", f[:]):
		var resource [3]etf.Term
		f[0].Record("resource", resource[:]) // route refuses the zero Term
		if p := d.route(resource[2], f[1]); p != nil {
			return p
		}
		return d.content(f[2])
	}
	return malformed("container")
}

func (d *decoder) container(protocol, content, annotationMap etf.Term) *Problem {
	switch name, _ := protocol.Atom(); string(name) {
	case "mc_amqpl":
	case "mc_amqp":
		return problem(Unsupported, "a message in AMQP 1.0 form is not converted")
	case "mc_mqtt":
		return problem(Unsupported, "a message in MQTT form is not converted")
	default:
		return problem(Unsupported, "a message in the form %.40q is not converted", name)
	}
	a, p := d.readAnnotations(annotationMap)
	if p == nil {
		p = d.route(a.exchange, a.routingKeys)
	}
	if p == nil {
		p = d.content(content)
	}
	if p == nil {
		p = d.annotate(&a)
	}
	return p
}

func shortString(t etf.Term) (text []byte, ok bool) {
	text, ok = t.Binary()
	return text, ok && len(text) <= wire.MaxShortString
}

// route takes the first key. The others came from the headers CC and BCC.
func (d *decoder) route(exchange, keys etf.Term) *Problem {
	var first etf.Term
	for first = range keys.Elements() {
		break
	}
	var hasExchange, hasKey bool
	d.message.Exchange, hasExchange = shortString(exchange)
	d.message.RoutingKey, hasKey = shortString(first)
	if !hasExchange || !hasKey {
		return malformed("exchange or routing key")
	}
	return nil
}

func (d *decoder) content(content etf.Term) *Problem {
	var f [5]etf.Term
	if !content.Record("content", f[:]) {
		return malformed("content")
	}
	encoded, ok := f[2].Binary()
	if !ok {
		d.rebuilt, ok = appendProperties(d.rebuilt[:0], f[1])
		if !ok {
			return malformed("properties")
		}
		encoded = d.rebuilt
	}
	if err := d.properties.Parse(encoded); err != nil {
		return problem(Damaged, "%v", err)
	}
	d.message.Properties = encoded
	return d.joinBody(f[4])
}

func (d *decoder) joinBody(fragments etf.Term) *Problem {
	if !fragments.IsList() {
		return malformed("body")
	}
	size := 0
	for fragment := range fragments.Elements() {
		data, ok := fragment.Binary()
		if !ok {
			return malformed("body")
		}
		size += len(data)
		d.message.Body = data
	}
	if size == len(d.message.Body) { // the usual single fragment needs no copy
		return nil
	}
	d.body = slices.Grow(d.body[:0], size)[:size]
	for fragment := range fragments.Elements() {
		data, _ := fragment.Binary()
		size -= len(data)
		copy(d.body[size:], data)
	}
	d.message.Body = d.body
	return nil
}

// propertyTypes has a letter for each of the basic properties, in their order:
// a short string, a table, an octet or a timestamp.
const propertyTypes = "ssFBBssssTssss"

// appendProperties encodes the record P_basic, in which what is absent is undefined.
func appendProperties(dst []byte, record etf.Term) (_ []byte, ok bool) {
	var values [len(propertyTypes)]etf.Term
	if !record.Record("P_basic", values[:]) {
		return dst, false
	}
	var flags uint16
	start := len(dst)
	dst = append(dst, 0, 0)
	for i, value := range values {
		if value.Is("undefined") {
			continue
		}
		flags |= wire.FlagContentType >> i
		if letter := propertyTypes[i]; letter == 's' {
			dst, ok = appendShortString(dst, value)
		} else {
			dst, ok = appendValue(dst, letter, value, 0)
		}
		if !ok {
			return dst, false
		}
	}
	be.PutUint16(dst[start:], flags)
	return dst, true
}

func appendShortString(dst []byte, t etf.Term) (_ []byte, ok bool) {
	text, ok := shortString(t)
	dst = append(dst, byte(len(text)))
	return append(dst, text...), ok
}

// typeLetters gives the letter on the wire for RabbitMQ's name of a field's type.
var typeLetters = map[string]byte{
	"bool": 't', "byte": 'b', "unsignedbyte": 'B', "short": 's', "unsignedshort": 'u', "signedint": 'I', "unsignedint": 'i',
	"long": 'l', "float": 'f', "double": 'd', "decimal": 'D', "timestamp": 'T', "longstr": 'S', "binary": 'x',
	"array": 'A', "table": 'F', "void": 'V',
}

// appendValue encodes a field's value, without its letter.
func appendValue(dst []byte, letter byte, value etf.Term, depth int) (_ []byte, ok bool) {
	switch letter {
	case 'V':
		return dst, true
	case 't':
		if value.Is("true") {
			return append(dst, 1), true
		}
		return append(dst, 0), value.Is("false")
	case 'b', 'B':
		n, ok := value.Int()
		return append(dst, byte(n)), ok
	case 's', 'u':
		n, ok := value.Int()
		return be.AppendUint16(dst, uint16(n)), ok
	case 'I', 'i':
		n, ok := value.Int()
		return be.AppendUint32(dst, uint32(n)), ok
	case 'l':
		n, ok := value.Int()
		return be.AppendUint64(dst, uint64(n)), ok
	case 'T':
		n, ok := value.Uint()
		return be.AppendUint64(dst, n), ok
	case 'f':
		x, ok := value.Float()
		return be.AppendUint32(dst, math.Float32bits(float32(x))), ok
	case 'd':
		x, ok := value.Float()
		return be.AppendUint64(dst, math.Float64bits(x)), ok
	case 'D':
		var parts [2]etf.Term
		value.Tuple(parts[:]) // the zero Term is no integer
		scale, hasScale := parts[0].Int()
		digits, hasDigits := parts[1].Int()
		return be.AppendUint32(append(dst, byte(scale)), uint32(digits)), hasScale && hasDigits
	case 'S', 'x':
		text, ok := value.Binary()
		return append(be.AppendUint32(dst, uint32(len(text))), text...), ok
	case 'A', 'F':
		return appendNested(dst, letter == 'F', value, depth+1)
	}
	return dst, false
}

// appendNested encodes a table, which is a list of {Name, Type, Value}, or an
// array, which is a list of {Type, Value}.
func appendNested(dst []byte, isTable bool, list etf.Term, depth int) (_ []byte, ok bool) {
	if depth > wire.MaxTableDepth || !list.IsList() {
		return dst, false
	}
	dst = append(dst, 0, 0, 0, 0)
	start := len(dst)
	for element := range list.Elements() {
		var field [3]etf.Term
		if isTable {
			element.Tuple(field[:]) // the zero Term is no string
			dst, ok = appendShortString(dst, field[0])
		} else {
			ok = element.Tuple(field[1:])
		}
		if ok {
			typeName, _ := field[1].Atom()
			letter := typeLetters[string(typeName)]
			dst, ok = appendValue(append(dst, letter), letter, field[2], depth)
		}
		if !ok {
			return dst, false
		}
	}
	be.PutUint32(dst[start-4:], uint32(len(dst)-start))
	return dst, true
}
