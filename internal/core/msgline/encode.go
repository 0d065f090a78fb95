package msgline

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// Append appends a line and its newline. The same message always gives the same bytes, which are safe to print.
func Append(dst []byte, l *Line) []byte {
	dst, isText := appendHead(dst, l)
	return append(appendBody(dst, l.Body, isText), lineEnd...)
}

const lineEnd = "\"}\n"

// Write is Append that needs no memory for a long body. It leaves any error for w.Flush to report.
func Write(w *bufio.Writer, l *Line) {
	const piece = 3 << 10 // base64 takes three bytes at a time
	text, isText := appendHead(w.AvailableBuffer(), l)
	body := l.Body
	for len(body) > piece {
		end := piece
		for isText && !utf8.RuneStart(body[end]) {
			end--
		}
		_, _ = w.Write(appendBody(text, body[:end], isText))
		text = w.AvailableBuffer()
		body = body[end:]
	}
	_, _ = w.Write(append(appendBody(text, body, isText), lineEnd...))
}

func appendBody(dst, body []byte, isText bool) []byte {
	if isText {
		return appendEscaped(dst, body)
	}
	return base64.StdEncoding.AppendEncode(dst, body)
}

// appendHead appends a line up to the quote that opens its body.
func appendHead(dst []byte, l *Line) (_ []byte, isText bool) {
	if len(l.Extra) > 0 {
		dst = append(dst, l.Extra[:len(l.Extra)-1]...)
	} else {
		dst = append(dst, '{')
	}
	dst = appendFacts(dst, &l.Facts)
	dst = appendName(dst, "exchange", l.Exchange)
	dst = appendName(dst, "routing_key", l.RoutingKey)
	dst = appendProperties(dst, l.Properties)
	dst = strconv.AppendInt(appendKey(dst, "body_size"), int64(len(l.Body)+l.Omitted), 10)
	if !l.binary && utf8.Valid(l.Body) {
		return append(appendKey(dst, "body"), '"'), true
	}
	return append(appendKey(dst, "body_base64"), '"'), false
}

const damageStart = `{"damage":`

// DamageOf returns the cause that AppendDamage was given, or "" for any other line.
func DamageOf(line []byte) string {
	if !bytes.HasPrefix(line, []byte(damageStart)) {
		return ""
	}
	var m members
	_ = unmarshal(line, &m) // then it has no cause
	return m.Damage
}

// AppendDamage appends the line that stands for what could not be read. Decode refuses it, and gives the cause.
func AppendDamage(dst []byte, cause string) []byte {
	dst = append(dst, damageStart...)
	dst = appendString(dst, []byte(cause))
	return append(dst, '}', '\n')
}

// PlainProperties returns what a line has in "properties", to show to people.
func PlainProperties(encoded []byte) map[string]any {
	var m members
	_ = unmarshal(append(appendProperties([]byte("{"), encoded), '}'), &m) // it is this package's own JSON
	return m.Properties.value
}

func appendFacts(dst []byte, f *Facts) []byte {
	for _, fact := range [...]struct{ key, value string }{{"vhost", f.VHost}, {"queue", f.Queue}, {"user", f.User}, {"connection", f.Connection}} {
		if fact.value != "" {
			dst = appendName(dst, fact.key, []byte(fact.value))
		}
	}
	if !f.Arrived.IsZero() {
		dst = append(appendKey(dst, "arrived"), '"')
		dst = f.Arrived.UTC().AppendFormat(dst, time.RFC3339Nano)
		dst = append(dst, '"')
	}
	if f.Redelivered {
		dst = append(appendKey(dst, "redelivered"), "true"...)
	}
	return dst
}

// appendName appends a member that is always a string, and its bytes apart if they are not UTF-8.
func appendName(dst []byte, key string, name []byte) []byte {
	dst = appendString(appendKey(dst, key), name)
	if !utf8.Valid(name) {
		dst = appendBase64(appendKey(dst, key+"_base64"), name)
	}
	return dst
}

func appendProperties(dst, encoded []byte) []byte {
	dst = append(appendKey(dst, "properties"), '{')
	var p wire.Properties
	if p.Parse(encoded) != nil {
		dst = appendBase64(appendKey(dst, undecodable), encoded)
		return append(dst, '}')
	}
	for _, property := range properties {
		if p.Flags&property.flag == 0 {
			continue
		}
		dst = appendKey(dst, property.name)
		switch property.flag {
		case wire.FlagHeaders:
			dst = appendTable(dst, p.Headers)
		case wire.FlagDeliveryMode:
			dst = strconv.AppendUint(dst, uint64(p.DeliveryMode), 10)
		case wire.FlagPriority:
			dst = strconv.AppendUint(dst, uint64(p.Priority), 10)
		case wire.FlagTimestamp:
			dst = strconv.AppendUint(dst, p.Timestamp, 10)
		default:
			dst = appendText(dst, *p.Text(property.flag))
		}
	}
	dst = append(dst, '}')
	if p.Timestamp > maxSafeInteger {
		dst = fmt.Appendf(dst, `,"timestamp_exact":"%d"`, p.Timestamp)
	}
	if len(p.Headers) > 0 {
		dst = appendFieldTypes(appendKey(dst, "header_types"), p.Headers)
	}
	return dst
}

// keySet has the keys that an object shows. Of the fields that would have one key, the first has it.
type keySet map[string]bool

// add reports whether the key was free.
func (s keySet) add(name []byte) bool {
	key := shown(name)
	taken := s[key]
	s[key] = true
	return !taken
}

func appendTable(dst, fields []byte) []byte {
	dst = append(dst, '{')
	keys := keySet{}
	for f, rest, ok := wire.NextField(fields); ok; f, rest, ok = wire.NextField(rest) {
		if keys.add(f.Name) {
			dst = appendString(appendComma(dst), f.Name)
			dst = appendValue(append(dst, ':'), f)
		}
	}
	return append(dst, '}')
}

// appendValue appends a field's plain value.
func appendValue(dst []byte, f wire.Field) []byte {
	if n, ok := f.Int(); ok {
		return strconv.AppendInt(dst, n, 10)
	}
	switch f.Type {
	case 't':
		return strconv.AppendBool(dst, f.Value[0] != 0)
	case 'f', 'd':
		return appendFloat(dst, floatOf(f))
	case 'D':
		return fmt.Appendf(dst, "%de-%d", int32(binary.BigEndian.Uint32(f.Value[1:])), f.Value[0])
	case 'T':
		return strconv.AppendUint(dst, binary.BigEndian.Uint64(f.Value), 10)
	case 'S', 'x':
		return appendText(dst, f.Value)
	case 'F':
		return appendTable(dst, f.Value)
	case 'A':
		dst = append(dst, '[')
		for item, rest, ok := wire.NextElement(f.Value); ok; item, rest, ok = wire.NextElement(rest) {
			dst = appendValue(appendComma(dst), item)
		}
		return append(dst, ']')
	}
	return append(dst, "null"...)
}

func floatOf(f wire.Field) float64 {
	if f.Type == 'f' {
		return float64(math.Float32frombits(binary.BigEndian.Uint32(f.Value)))
	}
	return math.Float64frombits(binary.BigEndian.Uint64(f.Value))
}

func appendFloat(dst []byte, v float64) []byte {
	switch size := math.Abs(v); {
	case math.IsNaN(v) || math.IsInf(v, 0):
		return fmt.Appendf(dst, `"%v"`, v)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.AppendFloat(dst, v, 'e', -1, 64)
	}
	return strconv.AppendFloat(dst, v, 'f', -1, 64)
}

// appendFieldTypes appends the array that describes a table's fields.
func appendFieldTypes(dst, fields []byte) []byte {
	dst = append(dst, '[')
	keys := keySet{}
	for f, rest, ok := wire.NextField(fields); ok; f, rest, ok = wire.NextField(rest) {
		dst = append(appendComma(dst), '{')
		dst = appendText(appendKey(dst, "name"), f.Name)
		dst = appendType(dst, f)
		if !keys.add(f.Name) {
			dst = appendValue(appendKey(dst, "value"), f)
		}
		dst = append(dst, '}')
	}
	return append(dst, ']')
}

// appendType appends the members that say what a field's plain value does not.
func appendType(dst []byte, f wire.Field) []byte {
	dst = appendString(appendKey(dst, "type"), []byte(typeNames[f.Type]))
	switch f.Type {
	case 't':
		if f.Value[0] > 1 {
			dst = fmt.Appendf(dst, `,"exact":"%d"`, f.Value[0])
		}
	case 'l', 'L':
		if n, _ := f.Int(); n > maxSafeInteger || n < -maxSafeInteger {
			dst = fmt.Appendf(dst, `,"exact":"%d"`, n)
		}
	case 'T':
		if n := binary.BigEndian.Uint64(f.Value); n > maxSafeInteger {
			dst = fmt.Appendf(dst, `,"exact":"%d"`, n)
		}
	case 'f', 'd':
		if v := floatOf(f); math.IsNaN(v) || v == 0 && math.Signbit(v) {
			dst = fmt.Appendf(dst, `,"exact":"0x%x"`, f.Value)
		}
	case 'D':
		dst = strconv.AppendUint(appendKey(dst, "scale"), uint64(f.Value[0]), 10)
	case 'F':
		dst = appendFieldTypes(appendKey(dst, "fields"), f.Value)
	case 'A':
		dst = append(appendKey(dst, "items"), '[')
		for item, rest, ok := wire.NextElement(f.Value); ok; item, rest, ok = wire.NextElement(rest) {
			dst = append(appendComma(dst), '{')
			dst = appendType(dst, item)
			dst = append(dst, '}')
		}
		dst = append(dst, ']')
	}
	return dst
}
