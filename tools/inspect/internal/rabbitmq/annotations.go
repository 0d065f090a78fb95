package rabbitmq

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/tools/inspect/internal/etf"
)

// annotations are what RabbitMQ keeps beside the publisher's properties. It
// never changes those on disk, and merges the two on delivery.
type annotations struct {
	exchange, routingKeys, timestamp, ttl, deaths etf.Term
}

// readAnnotations also encodes, in d.added, the annotations that become headers.
func (d *decoder) readAnnotations(all etf.Term) (a annotations, p *Problem) {
	if !all.IsMap() {
		return a, malformed("annotations")
	}
	d.added = d.added[:0]
	for key, value := range all.Pairs() {
		if name, ok := shortString(key); ok {
			d.addHeader(name, value)
			continue
		}
		switch name, _ := key.Atom(); string(name) {
		case "x":
			a.exchange = value
		case "rk":
			a.routingKeys = value
		case "ts":
			a.timestamp = value
		case "ttl":
			a.ttl = value
		case "deaths":
			a.deaths = value
		case "rts":
			d.message.Arrived, _ = value.Int()
		}
	}
	return a, nil
}

// addHeader passes over the annotations that RabbitMQ does not deliver either.
func (d *decoder) addHeader(name []byte, value etf.Term) {
	if !bytes.HasPrefix(name, []byte("x-")) && string(name) != "timestamp_in_ms" {
		return
	}
	for _, letter := range []byte("lSt") {
		field := append(d.added, byte(len(name)))
		field = append(field, name...)
		field, ok := appendValue(append(field, letter), letter, value, 0)
		if ok {
			d.added = field
			return
		}
	}
}

// annotate merges the annotations into the message's properties.
func (d *decoder) annotate(a *annotations) *Problem {
	props := &d.properties
	if a.deaths.Exists() && !a.deaths.Is("undefined") {
		deaths, ok := deathTables(a.deaths)
		if !ok {
			return malformed("record of deaths")
		}
		d.added = appendDeaths(d.added, deaths)
	}
	d.mergeHeaders()
	// One that does not fit is the publisher's own timestamp, in milliseconds.
	if milliseconds, ok := a.timestamp.Uint(); ok {
		props.Flags |= wire.FlagTimestamp
		props.Timestamp = milliseconds / 1000
	}
	if ttl, ok := a.ttl.Uint(); ok {
		d.expiration = strconv.AppendUint(d.expiration[:0], ttl, 10)
		props.Flags |= wire.FlagExpiration
		props.Expiration = d.expiration
	} else if a.ttl.Is("undefined") { // dead-lettering took it away
		props.Flags &^= wire.FlagExpiration
	}
	d.encoded = props.Append(d.encoded[:0])
	d.message.Properties = d.encoded
	return nil
}

// mergeHeaders sorts the headers by name, as RabbitMQ does. Of two with one name
// it keeps the first, and those from annotations come first.
func (d *decoder) mergeHeaders() {
	d.fields = d.fields[:0]
	for _, table := range [][]byte{d.added, d.properties.Headers} {
		for f, rest, ok := wire.NextField(table); ok; f, rest, ok = wire.NextField(rest) {
			d.fields = append(d.fields, f)
		}
	}
	if len(d.fields) == 0 {
		return
	}
	slices.SortStableFunc(d.fields, func(a, b wire.Field) int { return bytes.Compare(a.Name, b.Name) })
	d.headers = d.headers[:0]
	for i, f := range d.fields {
		if i == 0 || !bytes.Equal(f.Name, d.fields[i-1].Name) {
			d.headers = append(d.headers, f.Raw...)
		}
	}
	d.properties.Flags |= wire.FlagHeaders
	d.properties.Headers = d.headers
}

// death says how often a message was dead-lettered from one queue for one reason.
type death struct {
	// fields are those of its table in x-death.
	fields []byte
	last   uint64
}

// deathTables returns the deaths, latest first. They are stored in one of two
// forms, of which the second is from before the feature flag message_containers_deaths_v2:
//
//	[{Key, Death}], latest first
//	{deaths, FirstKey, LastKey, #{Key => Death}}
func deathTables(stored etf.Term) (deaths []death, ok bool) {
	add := func(key, value etf.Term) bool {
		next, valid := parseDeath(key, value)
		deaths = append(deaths, next)
		return valid
	}
	var f [3]etf.Term
	if stored.Record("deaths", f[:]) {
		for key, value := range f[2].Pairs() {
			if !add(key, value) {
				return nil, false
			}
		}
		slices.SortStableFunc(deaths, func(a, b death) int { return cmp.Compare(a.last, b.last) })
		slices.Reverse(deaths)
		return deaths, f[2].IsMap()
	}
	for element := range stored.Elements() {
		var pair [2]etf.Term
		element.Tuple(pair[:]) // parseDeath refuses the zero Term
		if !add(pair[0], pair[1]) {
			return nil, false
		}
	}
	return deaths, stored.IsList()
}

// parseDeath reads the key {Queue, Reason} and the record
// {death, Exchange, RoutingKeys, Count, #{first_time, last_time, ttl}}.
func parseDeath(key, record etf.Term) (_ death, ok bool) {
	var k [2]etf.Term
	var f [4]etf.Term
	if !key.Tuple(k[:]) || !record.Record("death", f[:]) || !f[1].IsList() {
		return death{}, false
	}
	var keys []any
	for element := range f[1].Elements() {
		text, ok := element.Binary()
		if !ok {
			return death{}, false
		}
		keys = append(keys, string(text))
	}
	queue, hasQueue := k[0].Binary()
	reason, hasReason := k[1].Atom()
	exchange, hasExchange := f[0].Binary()
	count, hasCount := f[2].Int()
	first, hasFirst := f[3].Get("first_time").Uint()
	last, hasLast := f[3].Get("last_time").Uint()
	var fields []byte
	if ttl, ok := f[3].Get("ttl").Uint(); ok {
		fields = wire.AppendField(fields, "original-expiration", strconv.FormatUint(ttl, 10))
	}
	fields = wire.AppendField(fields, "count", count)
	fields = wire.AppendField(fields, "reason", string(reason))
	fields = wire.AppendField(fields, "queue", string(queue))
	fields = wire.AppendField(fields, "time", wire.Timestamp(first/1000))
	fields = wire.AppendField(fields, "exchange", string(exchange))
	fields = wire.AppendField(fields, "routing-keys", keys)
	return death{fields: fields, last: last}, hasQueue && hasReason && hasExchange && hasCount && hasFirst && hasLast
}

// appendDeaths encodes the header x-death. A wire.Table would not keep the order of its fields.
func appendDeaths(dst []byte, deaths []death) []byte {
	dst = wire.AppendField(dst, "x-death", []any{})
	start := len(dst)
	for _, d := range deaths {
		dst = be.AppendUint32(append(dst, 'F'), uint32(len(d.fields)))
		dst = append(dst, d.fields...)
	}
	be.PutUint32(dst[start-4:], uint32(len(dst)-start))
	return dst
}
