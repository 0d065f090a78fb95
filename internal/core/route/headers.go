package route

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/siltmq/siltmq/internal/base/wire"
)

const modeArgument = "x-match"

// mode is a binding's x-match.
type mode struct {
	any   bool // one condition suffices
	withX bool // arguments that start with "x-" are conditions too
}

var modes = map[string]mode{
	"all":        {},
	"any":        {any: true},
	"all-with-x": {withX: true},
	"any-with-x": {any: true, withX: true},
}

func parseMode(arguments wire.Table) (mode, error) {
	const expected = "expected all, any, all-with-x or any-with-x"
	value, given := arguments[modeArgument]
	if !given {
		return mode{}, nil
	}
	name, ok := value.(string)
	if !ok {
		return mode{}, fmt.Errorf("invalid x-match field type %s; %s", wire.TypeName(value), expected)
	}
	m, ok := modes[name]
	if !ok {
		return mode{}, fmt.Errorf("invalid x-match field value %.64q; %s", name, expected)
	}
	return m, nil
}

// headers matches a message's headers against the arguments of each binding.
type headers[D comparable] struct {
	// always holds the ends of the bindings without conditions, and byName the other bindings.
	always destinations[D]
	byName map[string]*headerIndex[D]
	lastID uint64
	index  map[headersSlot[D]][]*headersBinding[D] // several only when hashes collide
}

type headersSlot[D comparable] struct {
	key       string
	arguments uint64
	to        D
}

type headersBinding[D comparable] struct {
	conditions []condition
	any        bool
	to         D
	arguments  wire.Table
}

// condition asks for a header with a value, or if that is nil, with any value.
type condition struct {
	name  string
	value any
}

func (x *headers[D]) Bind(key string, arguments wire.Table, to D) {
	m, _ := parseMode(arguments) // CheckBinding has seen it
	b := &headersBinding[D]{any: m.any, to: to, arguments: arguments}
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		isCondition := name != modeArgument && (m.withX || !strings.HasPrefix(name, "x-"))
		if isCondition {
			b.conditions = append(b.conditions, condition{name: name, value: untyped(arguments[name])})
		}
	}
	slot := headersSlot[D]{key: key, arguments: HashArguments(arguments), to: to}
	x.index[slot] = append(x.index[slot], b)
	x.file(b)
}

func (x *headers[D]) Unbind(key string, arguments wire.Table, to D) {
	slot := headersSlot[D]{key: key, arguments: HashArguments(arguments), to: to}
	found := x.index[slot]
	i := slices.IndexFunc(found, func(b *headersBinding[D]) bool { return wire.Equal(b.arguments, arguments) })
	if i < 0 {
		return
	}
	x.unfile(found[i])
	if len(found) == 1 {
		delete(x.index, slot)
	} else {
		x.index[slot] = slices.Delete(found, i, i+1)
	}
}

func (*headers[D]) KeyOnly() bool { return false }

func (b *headersBinding[D]) matches(fields []byte) bool {
	for _, c := range b.conditions {
		f, present := wire.FindField(fields, c.name)
		met := present && (c.value == nil || equalHeader(f, c.value))
		if met && b.any {
			return true
		}
		if !met && !b.any {
			return false
		}
	}
	return !b.any
}

// untyped drops what RabbitMQ ignores in an argument: bytes are a string to it,
// and a timestamp is a number.
func untyped(value any) any {
	switch v := value.(type) {
	case []byte:
		return string(v)
	case wire.Timestamp:
		return int64(v)
	}
	return value
}

// equalHeader compares a header with an untyped argument.
func equalHeader(f wire.Field, value any) bool {
	switch f.Type {
	case 'x':
		f.Type = 'S'
	case 'T':
		// RabbitMQ converts a header, but not an argument, to milliseconds.
		n, ok := wire.Int(value)
		return ok && n >= 0 && n%1000 == 0 && uint64(n/1000) == binary.BigEndian.Uint64(f.Value)
	}
	return equalField(f, value)
}

// equalField is f.Equal(value) without its allocations for tables and arrays.
func equalField(f wire.Field, value any) bool {
	switch v := value.(type) {
	case wire.Table:
		return f.Type == 'F' && equalTable(f.Value, v)
	case []any:
		return f.Type == 'A' && equalArray(f.Value, v)
	}
	return f.Equal(value)
}

func equalTable(fields []byte, table wire.Table) bool {
	for f, rest, ok := wire.NextField(fields); ok; f, rest, ok = wire.NextField(rest) {
		if _, wanted := table[string(f.Name)]; !wanted {
			return false
		}
	}
	for name, value := range table {
		if f, ok := wire.FindField(fields, name); !ok || !equalField(f, value) {
			return false
		}
	}
	return true
}

func equalArray(elements []byte, array []any) bool {
	for _, value := range array {
		f, rest, ok := wire.NextElement(elements)
		if !ok || !equalField(f, value) {
			return false
		}
		elements = rest
	}
	return len(elements) == 0
}
