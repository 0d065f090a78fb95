package federation

import (
	"testing"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/route"
	"github.com/siltmq/siltmq/replication/link"
)

func recorders(t *testing.T, rawURI string) (*exchangeRecorder, *queueRecorder) {
	t.Helper()
	uri, err := link.ParseURI(rawURI, "/")
	if err != nil {
		t.Fatal(err)
	}
	p := &plan{identity: identity{resource: resource{vhost: "/", name: "local"}, remote: "remote"}, upstream: upstream{maxHops: 1}}
	return newExchangeRecorder(p, uri, "up"), newQueueRecorder(p, uri)
}

func bare() client.Delivery {
	return client.Delivery{Exchange: []byte("x"), Key: []byte("k"), Properties: []byte{0, 0}, Body: []byte("body")}
}

func TestRepeatedHopsOfAQueueAreCounted(t *testing.T) {
	_, a := recorders(t, "amqp://user:secret@/a")
	_, b := recorders(t, "amqp:///b")
	d := bare()
	for _, s := range []*queueRecorder{a, b, a, b, a} {
		s.address(&d)
	}
	var properties wire.Properties
	if err := properties.Parse(d.Properties); err != nil {
		t.Fatal(err)
	}
	got, _ := wire.DecodeTable(properties.Headers)
	want := wire.Table{"x-original-exchange": "x", "x-original-routing-key": "k", route.ReceivedFrom: []any{
		wire.Table{"uri": "amqp:///a", "queue": "remote", "redelivered": false, "visit-count": 3},
		wire.Table{"uri": "amqp:///b", "queue": "remote", "redelivered": false, "visit-count": 2},
	}}
	if !wire.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestMessageThatAFanoutLetPastMaxHopsGoesNowhere(t *testing.T) {
	s, _ := recorders(t, "amqp:///a")
	d := bare()
	if s.address(&d); string(d.Exchange) != "local" || string(d.Key) != "k" {
		t.Fatalf("the first hop goes to %q with key %q", d.Exchange, d.Key)
	}
	if s.address(&d); len(d.Exchange)+len(d.Key)+len(d.Properties) != 0 {
		t.Errorf("the second hop still goes somewhere: %+v", d)
	}
}

func TestRecordingAHopAllocatesNothing(t *testing.T) {
	x, q := recorders(t, "amqp:///a")
	original, d := bare(), new(client.Delivery)
	for name, address := range map[string]func(*client.Delivery){"exchange": x.address, "queue": q.address} {
		if n := testing.AllocsPerRun(100, func() { *d = original; address(d) }); n != 0 {
			t.Errorf("%s: %v allocations a message", name, n)
		}
	}
}

func TestUnparsablePropertiesAreAddressedAndLeftAsTheyAre(t *testing.T) {
	const cutShort = "\x80\x00\x09x"
	x, q := recorders(t, "amqp:///a")
	for _, test := range []struct {
		address       func(*client.Delivery)
		exchange, key string
	}{{x.address, "local", "k"}, {q.address, "", "local"}} {
		d := bare()
		d.Properties = []byte(cutShort)
		test.address(&d)
		addressed := string(d.Exchange) == test.exchange && string(d.Key) == test.key
		if !addressed || string(d.Properties) != cutShort || string(d.Body) != "body" {
			t.Errorf("got %+v", d)
		}
	}
}
