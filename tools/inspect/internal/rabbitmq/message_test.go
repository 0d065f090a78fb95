package rabbitmq

import (
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/base/wire"
	fake "github.com/siltmq/siltmq/tools/inspect/internal/rabbitmqtest"
)

type (
	atom  = fake.Atom
	tuple = fake.Tuple
	list  = fake.List
)

// published has a header that annotations can replace, and an expiry.
var published = (&wire.Properties{
	Flags: wire.FlagHeaders | wire.FlagExpiration, Expiration: []byte("007"),
	Headers: wire.AppendField(wire.AppendField(nil, "x-by", "publisher"), "a", true),
}).Append(nil)

func annotated(annotations ...any) tuple {
	return fake.Container(fake.Content(published, "dy", "bo"), annotations...)
}

// oldMessage is a basic_message with decoded properties.
func oldMessage(headers list) tuple {
	properties := tuple{atom("P_basic")}
	for range propertyTypes {
		properties = append(properties, atom("undefined"))
	}
	properties[1] = "text/plain"
	properties[3] = headers
	properties[5] = 9
	content := tuple{atom("content"), 60, properties, atom("none"), atom("none"), list{"body"}}
	return tuple{atom("basic_message"), tuple{atom("resource"), "/", atom("exchange"), "shop"}, list{"order"}, content, "id", true}
}

// storedDeath returns the key and record of a death, and its table in x-death.
func storedDeath(queue string, last int) (key, record tuple, table wire.Table) {
	times := fake.Map{atom("first_time"), 5999, atom("last_time"), last, atom("ttl"), 7}
	return tuple{queue, atom("expired")}, tuple{atom("death"), "from", list{"k"}, 2, times}, wire.Table{
		"count": int64(2), "reason": "expired", "queue": queue, "time": wire.Timestamp(5), "exchange": "from",
		"routing-keys": []any{"k"}, "original-expiration": "7",
	}
}

type example struct {
	stored tuple
	// headers and the rest are what is delivered.
	headers wire.Table
	rest    wire.Properties
}

func examples() map[string]example {
	earlyKey, early, earlyTable := storedDeath("early", 6000)
	lateKey, late, lateTable := storedDeath("late", 7000)
	dead := wire.Table{"a": true, "x-by": "publisher", "x-death": []any{lateTable, earlyTable}}
	noExpiry := []any{atom("ttl"), atom("undefined"), atom("deaths")}
	return map[string]example{
		"annotations": {
			annotated("x-by", "broker", "x-n", 1<<40, "x-b", false, "x-list", list{}, "other", 1, atom("ttl"), 7, atom("ts"), 5999),
			wire.Table{"a": true, "x-by": "broker", "x-n": int64(1 << 40), "x-b": false},
			wire.Properties{Flags: wire.FlagExpiration | wire.FlagTimestamp, Expiration: []byte("7"), Timestamp: 5},
		},
		"a list of deaths": {stored: annotated(append(noExpiry, list{tuple{lateKey, late}, tuple{earlyKey, early}})...), headers: dead},
		"a map of deaths": {
			stored: annotated(append(noExpiry, tuple{atom("deaths"), earlyKey, lateKey, fake.Map{earlyKey, early, lateKey, late}})...), headers: dead,
		},
		"decoded properties": {
			oldMessage(list{
				tuple{"t", atom("timestamp"), uint64(math.MaxUint64)}, tuple{"d", atom("decimal"), tuple{2, 1250}}, tuple{"f", atom("float"), 0.5},
				tuple{"n", atom("table"), list{tuple{"a", atom("array"), list{tuple{atom("short"), -3}, tuple{atom("void"), atom("undefined")}}}}},
			}),
			wire.Table{"t": wire.Timestamp(math.MaxUint64), "d": wire.Decimal{Scale: 2, Value: 1250}, "f": float32(0.5), "n": wire.Table{"a": []any{int16(-3), nil}}},
			wire.Properties{Flags: wire.FlagContentType | wire.FlagPriority, ContentType: []byte("text/plain"), Priority: 9},
		},
	}
}

func TestStoredFormsGiveWhatIsDelivered(t *testing.T) {
	var d decoder // one for all, as in a scan
	for name, e := range examples() {
		if p := d.decode(fake.Encode(e.stored)); p != nil {
			t.Fatalf("%s: %+v", name, p)
		}
		m := d.message
		var got wire.Properties
		if err := got.Parse(m.Properties); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		headers, _ := wire.DecodeTable(got.Headers) // Parse has checked them
		got.Flags ^= wire.FlagHeaders
		got.Headers = nil
		if !reflect.DeepEqual(headers, e.headers) || !reflect.DeepEqual(got, e.rest) {
			t.Errorf("%s: the headers are %v, and the other properties %+v", name, headers, got)
		}
		if string(m.Exchange) != "shop" || string(m.RoutingKey) != "order" || string(m.Body) != "body" {
			t.Errorf("%s: the message is %q, %q, %q", name, m.Exchange, m.RoutingKey, m.Body)
		}
	}
}

func TestWhatIsNotUnderstoodIsNamed(t *testing.T) {
	deep := list{}
	for range wire.MaxTableDepth {
		deep = list{tuple{"a", atom("table"), deep}}
	}
	for _, c := range []struct {
		stored tuple
		reason string
	}{
		{tuple{atom("mc"), atom("mc_amqp"), tuple{}, fake.Map{}}, "AMQP 1.0"},
		{tuple{atom("mc"), atom("mc_future"), tuple{}, fake.Map{}}, "mc_future"},
		{tuple{atom("mc2"), 1}, "container"},
		{fake.Container(tuple{atom("content"), 60}), "content"},
		{fake.Container(fake.Content(published, 1)), "body"},
		{annotated(atom("rk"), list{}), "routing key"},
		{annotated(atom("x"), strings.Repeat("x", 256)), "exchange"},
		{annotated(atom("deaths"), list{1}), "deaths"},
		{oldMessage(list{tuple{"a", atom("quaternion"), 1}}), "properties"},
		{oldMessage(deep), "properties"},
	} {
		var d decoder
		if p := d.decode(fake.Encode(c.stored)); p == nil || p.Kind != Unsupported || !strings.Contains(p.Reason, c.reason) {
			t.Errorf("got %+v, want %q named", p, c.reason)
		}
	}
}

// FuzzMessage requires that whatever is accepted can be sent by AMQP.
func FuzzMessage(f *testing.F) {
	for _, e := range examples() {
		f.Add(fake.Encode(e.stored))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var d decoder
		if d.decode(data) != nil {
			return
		}
		m := d.message
		var p wire.Properties
		if err := p.Parse(m.Properties); err != nil || max(len(m.Exchange), len(m.RoutingKey)) > wire.MaxShortString || len(m.Body) > len(data) {
			t.Errorf("accepted %+v (%v)", m, err)
		}
	})
}
