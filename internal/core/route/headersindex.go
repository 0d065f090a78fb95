package route

import (
	"encoding/binary"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// Headers bindings are indexed by their conditions, so that Match tries only
// those that the message's headers lead to. A binding that needs all of its
// conditions is filed under one of them, the rarest when it is bound. A binding
// that needs any is filed under each.
//
// For example, 1,000 bindings ask for all of kind=order and a customer from 1 to
// 1,000. Nearly all are filed under their customer, so a message with kind=order
// and customer=7 is tried against one or two of them.

// headerIndex holds the bindings that are filed under one header's name.
type headerIndex[D comparable] struct {
	id       uint64
	byText   map[string]*destinations[*headersBinding[D]]
	byNumber map[int64]*destinations[*headersBinding[D]]
	// others ask for a value of another type, or for any value.
	others destinations[*headersBinding[D]]
}

// filed returns the bindings that ask for a value, or nil.
func (h *headerIndex[D]) filed(value any) *destinations[*headersBinding[D]] {
	if text, ok := value.(string); ok {
		return h.byText[text]
	}
	if number, ok := wire.Int(value); ok {
		return h.byNumber[number]
	}
	return &h.others
}

// set gives a text or a number its bindings. Nil removes it.
func (h *headerIndex[D]) set(value any, bindings *destinations[*headersBinding[D]]) {
	if text, ok := value.(string); ok {
		setOrDelete(&h.byText, text, bindings)
	} else if number, ok := wire.Int(value); ok {
		setOrDelete(&h.byNumber, number, bindings)
	}
}

func setOrDelete[K comparable, V any](m *map[K]*V, key K, value *V) {
	switch {
	case value == nil:
		delete(*m, key)
	case *m == nil:
		*m = map[K]*V{key: value}
	default:
		(*m)[key] = value
	}
}

// countFiled counts the bindings that are filed under a condition.
func (x *headers[D]) countFiled(c condition) int {
	if h := x.byName[c.name]; h != nil {
		if filed := h.filed(c.value); filed != nil {
			return len(filed.list)
		}
	}
	return 0
}

func (x *headers[D]) file(b *headersBinding[D]) {
	if !b.any && len(b.conditions) == 0 {
		x.always.add(b.to)
		return
	}
	if !b.any {
		// The condition that the fewest share comes first, and is the one that is picked.
		for i := range b.conditions {
			if x.countFiled(b.conditions[i]) < x.countFiled(b.conditions[0]) {
				b.conditions[0], b.conditions[i] = b.conditions[i], b.conditions[0]
			}
		}
	}
	for _, c := range b.filedUnder() {
		h := x.byName[c.name]
		if h == nil {
			x.lastID++
			h = &headerIndex[D]{id: x.lastID}
			setOrDelete(&x.byName, c.name, h)
		}
		filed := h.filed(c.value)
		if filed == nil {
			filed = new(destinations[*headersBinding[D]])
			h.set(c.value, filed)
		}
		filed.add(b)
	}
}

func (b *headersBinding[D]) filedUnder() []condition {
	if b.any {
		return b.conditions
	}
	return b.conditions[:1]
}

func (x *headers[D]) unfile(b *headersBinding[D]) {
	if !b.any && len(b.conditions) == 0 {
		x.always.remove(b.to)
		return
	}
	for _, c := range b.filedUnder() {
		h := x.byName[c.name]
		filed := h.filed(c.value)
		filed.remove(b)
		if len(filed.list) == 0 {
			h.set(c.value, nil)
		}
		if len(h.byText)+len(h.byNumber)+len(h.others.list) == 0 {
			delete(x.byName, c.name)
		}
	}
}

func (x *headers[D]) Match(m *Message, into []D) []D {
	into = append(into, x.always.list...)
	if m.Properties == nil {
		return into
	}
	if len(m.entered) > 0 {
		clear(m.entered)
	}
	fields := m.Properties.Headers
	for f, rest, ok := wire.NextField(fields); ok; f, rest, ok = wire.NextField(rest) {
		// Of headers with one name only the first counts.
		if h := x.byName[string(f.Name)]; h != nil && m.enter(h.id) {
			into = h.match(f, fields, into)
		}
	}
	return into
}

func (h *headerIndex[D]) match(f wire.Field, fields []byte, into []D) []D {
	into = appendMatching(into, &h.others, fields)
	number, isNumber := f.Int()
	switch {
	case f.Type == 'S' || f.Type == 'x':
		return appendMatching(into, h.byText[string(f.Value)], fields)
	case f.Type == 'T': // see equalHeader
		return appendMatching(into, h.byNumber[int64(binary.BigEndian.Uint64(f.Value))*1000], fields)
	case isNumber:
		return appendMatching(into, h.byNumber[number], fields)
	}
	return into
}

func appendMatching[D comparable](into []D, filed *destinations[*headersBinding[D]], fields []byte) []D {
	if filed == nil {
		return into
	}
	for _, b := range filed.list {
		if b.matches(fields) {
			into = append(into, b.to)
		}
	}
	return into
}
