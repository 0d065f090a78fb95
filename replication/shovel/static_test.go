package shovel

import (
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/replication/link"
)

const advanced = `[ % as in advanced.config
  {source, [{protocol, amqp091}, {uris, ["amqp://u:hunter2@127.0.0.1:1/" "a", "amqp://"]},
    {declarations, [
      {'exchange.declare', [{exchange, <<"x">>}, {type, <<"fanout"/utf8>>}, durable]},
      {'queue.declare', [{arguments, [{<<"x-message-ttl">>, long, 60_000}, {<<"l">>, array, [{longstr, <<"v">>}]}]}]},
      {'queue.bind', [{exchange, <<"x">>}, {queue, <<>>}]}, 'queue.declare']},
    {queue, <<>>}, {prefetch_count, 10}]},
  {destination, [{uris, ["amqp://"]}, {publish_properties, [{delivery_mode, 2}]}, {add_forward_headers, true},
    {publish_fields, [{exchange, <<"y">>}, {routing_key, <<"a\"b">>}]}]},
  {ack_mode, on_publish}, {reconnect_delay, 2.5}
]`

func TestAdvancedConfigTerms(t *testing.T) {
	s, err := ParseStatic("s", advanced, "f", 1)
	if err != nil {
		t.Fatal(err)
	}
	d := s.definition
	got := []any{d.source.declarations, d.source.uris[0].VHost, d.prefetch, d.names(), d.properties.DeliveryMode, d.forwardHeaders, d.ackMode, d.reconnectDelay}
	want := []any{
		[]wire.Method{
			&wire.ExchangeDeclare{Exchange: "x", Type: "fanout", Durable: true},
			&wire.QueueDeclare{Arguments: wire.Table{"x-message-ttl": int64(60000), "l": []any{"v"}}},
			&wire.QueueBind{Exchange: "x"}, &wire.QueueDeclare{},
		},
		"a", int64(10), map[string]string{"src-queue": "", "dest-exchange": "y", "dest-exchange-key": `a"b`},
		uint8(2), true, link.OnPublish, 2500 * time.Millisecond,
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestTermsOfOldReleases(t *testing.T) {
	s, err := ParseStatic("s", `[{sources, [{broker, "amqp://"}]}, {destinations, [{brokers, ["amqp://"]}]},
		{queue, <<"q">>}, {publish_fields, [{routing_key, <<"k">>}]}]`, "f", 1)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := s.definition.names(), map[string]string{"src-queue": "q", "dest-exchange-key": "k"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestTermErrorsNameTheLineAndNoPassword(t *testing.T) {
	for text, want := range map[string]string{
		"[\n{ack_mode, hunter2}]":                                       "f:11: shovels.s: ack_mode must be on-confirm",
		"[{source,\n\n[{uris, [\"http://u:hunter2@h\"]}]}]":             "f:12: shovels.s: uris is not valid",
		"[{source, [{uris, [amqp://u:hunter2@h]}]}]":                    "f:10: shovels.s: expected a comma or ]",
		"[{source, ['amqp://u:hunter2@h']}]":                            "an odd name is not a known key",
		"[{source, [\"amqp://u:hunter2@h\"]}]":                          "expected {key, value}",
		"[\n\"hunter2\n]":                                               "f:11: shovels.s: a quote is never closed",
		"[{source, [{protocol, amqp10}]}]":                              "AMQP 1.0, which is unsupported",
		"[{source, [{declarations, [{'queue.delete', []}]}]}]":          "queue.delete is not queue.declare",
		"[{source, [{declarations, [{'queue.bind', [durable]}]}]}]":     "durable is not a field of queue.bind",
		"[{source, [{uris, [\"amqp://\"]}, {queue, <<>>}]}]":            "the source's queue is empty",
		"[{source, [{uris, [\"amqp://\"]}, {queue, <<\"q\">>}]}]":       "the destination's uris is missing",
		"[{reconnect_delay, 99999999999999999999}]":                     "a number is too large",
		"[{destination, [{publish_fields, [{immediate, <<\"x\">>}]}]}]": "immediate is not a known key",
		strings.Repeat("[", 1000):                                       "nested more than",
	} {
		if _, err := ParseStatic("s", text, "f", 10); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func FuzzStatic(f *testing.F) {
	f.Add(advanced)
	f.Add(`[{source, [{consumer_args, [{<<"t">>, table, []}, {a, {}}]}, {delete_after, 1.0e3}]}, {'\n', "\s"}]`)
	placed := regexp.MustCompile(`^f:[1-9][0-9]*: shovels\.s: `)
	f.Fuzz(func(t *testing.T, text string) {
		s, err := ParseStatic("s", text, "f", 1)
		if err != nil {
			if !placed.MatchString(err.Error()) || strings.Contains(err.Error(), ":hunter2@") {
				t.Fatal(err)
			}
			return
		}
		for _, e := range []end{s.definition.source, s.definition.destination} {
			for _, m := range e.declarations {
				frame, _, _ := wire.ParseFrame(wire.AppendMethod(nil, 1, m), 1<<30)
				if _, err := wire.DecodeMethod(frame.Payload); err != nil {
					t.Fatalf("accepted %+v, which does not encode: %v", m, err)
				}
			}
		}
	})
}
