package shovel

import (
	"errors"
	"fmt"
	"strings"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// Static is a shovel from the configuration file.
type Static struct {
	name       string
	definition *definition
}

// ParseStatic reads the term that starts at a line of a file.
func ParseStatic(name, text, file string, line int) (Static, error) {
	d := newDefinition()
	t, err := parseErlang(text, line)
	if err == nil {
		err = t.each(d.setStatic)
	}
	if err == nil {
		err = d.finish(spellStatic)
	}
	if at, ok := errors.AsType[*lineError](err); ok {
		line = at.line
	}
	if err != nil {
		return Static{}, fmt.Errorf("%s:%d: shovels.%s: %w", file, line, name, err)
	}
	return Static{name: name, definition: d}, nil
}

// spellStatic turns a dynamic shovel's key into the words that an error in a static one uses.
var spellStatic = strings.NewReplacer("src-", "the source's ", "dest-", "the destination's ", "uri", "uris", "-", "_").Replace

// withLine makes err name a key and its line, unless it has a more exact line already.
func withLine(err error, line int, key string) error {
	if _, ok := errors.AsType[*lineError](err); ok {
		return err
	}
	return errorAt(line, "%s %v", safeName(key), err)
}

func (d *definition) setStatic(key string, value erlangTerm) error {
	switch key {
	case "source", "sources":
		return value.each(func(key string, value erlangTerm) error { return d.setStaticEnd(&d.source, "src-", key, value) })
	case "destination", "destinations":
		return value.each(func(key string, value erlangTerm) error { return d.setStaticEnd(&d.destination, "dest-", key, value) })
	// Before RabbitMQ 3.7, the ends' settings stood at this level.
	case "queue", "prefetch_count":
		return d.setStaticEnd(&d.source, "src-", key, value)
	case "publish_fields", "publish_properties", "add_forward_headers", "add_timestamp_header":
		return d.setStaticEnd(&d.destination, "dest-", key, value)
	case "ack_mode", "reconnect_delay":
		return d.set(strings.ReplaceAll(key, "_", "-"), value.plain())
	}
	return errUnknownKey
}

func (d *definition) setStaticEnd(e *end, prefix, key string, value erlangTerm) (err error) {
	switch {
	case key == "uris" || key == "brokers" || key == "broker":
		key = "uri"
	case key == "declarations":
		e.declarations, err = declarations(value)
		return err
	case key == "publish_fields" && e == &d.destination:
		return value.each(func(key string, value erlangTerm) error {
			return e.set(map[string]string{"exchange": "exchange", "routing_key": "exchange-key"}[key], value.plain())
		})
	}
	return d.set(prefix+strings.ReplaceAll(key, "_", "-"), value.plain())
}

// plain converts to what JSON would give. A list of tuples becomes a table.
func (t erlangTerm) plain() any {
	switch {
	case t.kind == atomTerm && (t.value == "true" || t.value == "false"):
		return t.value == "true"
	case t.kind == tupleTerm && len(t.items) == 2: // {type, value} in an array
		return t.items[1].plain()
	case t.kind != listTerm:
		return t.value
	}
	list := []any{}
	fields := wire.Table{}
	for _, item := range t.items {
		v := item.plain()
		if key, value, ok := item.pair(); ok && item.kind == tupleTerm {
			if len(item.items) == 3 {
				v = value.typed(item.items[1].value)
			}
			fields[key] = v
		}
		list = append(list, v)
	}
	if len(fields) == 0 {
		return list
	}
	return fields
}

// typed is plain for a value whose AMQP type is named, where that decides its shape.
func (t erlangTerm) typed(amqpType any) any {
	switch {
	case amqpType == "array" && t.kind == listTerm:
		list := []any{}
		for _, item := range t.items {
			list = append(list, item.plain())
		}
		return list
	case amqpType == "table" && t.kind == listTerm && t.items == nil:
		return wire.Table{}
	}
	return t.plain()
}

func declarations(list erlangTerm) (methods []wire.Method, err error) {
	err = list.each(func(name string, given erlangTerm) error {
		method, fields := declaration(name)
		if method == nil {
			return errors.New("is not queue.declare, exchange.declare, queue.bind or exchange.bind")
		}
		methods = append(methods, method)
		if given.plain() == true { // a lone name
			return nil
		}
		return given.each(func(key string, value erlangTerm) (err error) {
			switch field := fields[key].(type) {
			case *string:
				*field, err = shortText(value.plain())
			case *bool:
				*field, err = boolean(value.plain())
			case *wire.Table:
				*field, err = table(value.plain())
			default:
				err = fmt.Errorf("is not a field of %s", name)
			}
			return err
		})
	})
	return methods, err
}

// declaration returns a new method and pointers to its fields, or nil.
func declaration(name string) (wire.Method, map[string]any) {
	switch name {
	case "queue.declare":
		m := &wire.QueueDeclare{}
		return m, map[string]any{
			"queue": &m.Queue, "passive": &m.Passive, "durable": &m.Durable, "exclusive": &m.Exclusive,
			"auto_delete": &m.AutoDelete, "arguments": &m.Arguments,
		}
	case "exchange.declare":
		m := &wire.ExchangeDeclare{Type: "direct"}
		return m, map[string]any{
			"exchange": &m.Exchange, "type": &m.Type, "passive": &m.Passive, "durable": &m.Durable,
			"auto_delete": &m.AutoDelete, "internal": &m.Internal, "arguments": &m.Arguments,
		}
	case "queue.bind":
		m := &wire.QueueBind{}
		return m, map[string]any{"queue": &m.Queue, "exchange": &m.Exchange, "routing_key": &m.RoutingKey, "arguments": &m.Arguments}
	case "exchange.bind":
		m := &wire.ExchangeBind{}
		return m, map[string]any{"destination": &m.Destination, "source": &m.Source, "routing_key": &m.RoutingKey, "arguments": &m.Arguments}
	}
	return nil, nil
}
