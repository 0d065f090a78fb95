package compat_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestBodySizes(t *testing.T) {
	s := begin(t)
	x := s.exchange("fanout")
	got, consumed := s.bound(x, "", nil), s.bound(x, "", nil)
	deliveries := s.Subscribe(consumed, 0)
	const frame = harness.FrameMax - wire.FrameOverhead
	for i, size := range []int{0, 1, 4096, frame - 1, frame, frame + 1, 2 * frame, 1 << 20, 16 << 20, 2} {
		body := harness.Body(uint64(i), size)
		s.Send(x, "", harness.Persistent(body))
		for _, d := range []amqp.Delivery{s.Take(got), harness.Receive(t, deliveries)} {
			if !bytes.Equal(d.Body, body) {
				t.Fatalf("a body of %d bytes came back altered, with %d", size, len(d.Body))
			}
			check(t, d.Ack(false))
		}
	}
}

func TestBodyIsCutToTheConsumersFrameMax(t *testing.T) {
	s := begin(t)
	q, body := s.queue(), harness.Body(1, 300_000)
	s.Send("", q, harness.Persistent(body))
	r := harness.DialRaw(t, s.url)
	r.Open(wire.ConnectionTuneOk{ChannelMax: 1, FrameMax: 8192})
	r.Send(1, &wire.BasicConsume{Queue: q, NoWait: true, ConsumerTag: "tag"})
	harness.Expect[*wire.BasicDeliver](r)
	if _, got, largest := r.Content(); !bytes.Equal(got, body) || largest > 8192 {
		t.Fatalf("got %d bytes in frames of up to %d", len(got), largest)
	}
}

func TestEveryPropertyAndFieldType(t *testing.T) {
	s := begin(t)
	uri, err := amqp.ParseURI(s.url)
	check(t, err)
	when := time.Unix(1_700_000_000, 0)
	sent := amqp.Publishing{
		ContentType: "text/plain", ContentEncoding: "identity", DeliveryMode: amqp.Persistent, Priority: 7,
		CorrelationId: "correlation", ReplyTo: "reply", Expiration: "3600000", MessageId: "id",
		Timestamp: when, Type: "type", UserId: uri.Username, AppId: "app", Body: []byte("body"),
		Headers: amqp.Table{
			"bool": true, "int8": int8(-8), "uint8": uint8(200), "int16": int16(-16), "uint16": uint16(60_000),
			"int32": int32(-32), "uint32": uint32(math.MaxUint32), "int64": int64(math.MinInt64),
			"float32": float32(1.5), "float64": math.Pi, "decimal": amqp.Decimal{Scale: 2, Value: 314},
			"string": "snow ☃", "bytes": []byte{0, 0xCE, 0xFF}, "time": when, "void": nil,
			"array": []any{int32(1), "two", []any{true}}, "table": amqp.Table{"inner": amqp.Table{"n": int64(1)}},
		},
	}
	q := s.queue()
	s.Send("", q, sent)
	d := s.Take(q)
	got := amqp.Publishing{
		ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode, Priority: d.Priority,
		CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId,
		Timestamp: d.Timestamp, Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body, Headers: d.Headers,
	}
	if !reflect.DeepEqual(got, sent) {
		t.Fatalf("\n got %+v\nsent %+v", got, sent)
	}
}

func TestPropertiesKeepTheClientsBytes(t *testing.T) {
	s := begin(t)
	q := s.queue()
	headers := wire.AppendField(wire.AppendField(wire.AppendField(nil, "z", int8(1)), "a", "text"), "z", int64(2))
	properties := wire.Properties{
		Flags:   wire.FlagContentType | wire.FlagHeaders | wire.FlagDeliveryMode | wire.FlagPriority | wire.FlagClusterID,
		Headers: headers, DeliveryMode: 3, ClusterID: []byte("reserved"),
	}
	sent := properties.Append(nil)
	// RabbitMQ sorts the headers and drops duplicates.
	properties.Headers = wire.AppendField(wire.AppendField(nil, "a", "text"), "z", int8(1))
	want := differ(s, sent, properties.Append(nil))
	r := harness.OpenRaw(t, s.url)
	r.Put(wire.AppendPublish(nil, 1, nil, []byte(q), false), wire.AppendContentHeader(nil, 1, 0, sent))
	r.Send(1, &wire.BasicConsume{Queue: q, NoWait: true, ConsumerTag: "tag"})
	harness.Expect[*wire.BasicDeliver](r)
	got, _, _ := r.Content()
	equal(t, "properties", string(got), string(want))
}

func TestMandatoryReturnPrecedesItsConfirm(t *testing.T) {
	s := begin(t)
	x := s.exchange("direct")
	q := s.bound(x, "bound", nil)
	returns := s.NotifyReturn(make(chan amqp.Return, 3))
	body := harness.Body(1, 200_000)
	for _, m := range []struct {
		key       string
		mandatory bool
	}{{"bound", true}, {"dropped", false}, {"returned", true}} {
		confirm, err := s.PublishWithDeferredConfirm(x, m.key, m.mandatory, false, amqp.Publishing{MessageId: m.key, Body: body})
		check(t, err)
		equal(t, "confirmed", confirm.Wait(), true)
	}
	equal(t, "returns", len(returns), 1)
	r := <-returns
	equal(t, "return", fmt.Sprintln(r.ReplyCode, r.ReplyText, r.Exchange, r.RoutingKey, r.MessageId, bytes.Equal(r.Body, body)),
		fmt.Sprintln(312, "NO_ROUTE", x, "returned", "returned", true))
	s.AwaitCounts(q, 1, 0)
}

// Persistent, transient and unroutable messages finish at different times.
func TestEveryPublishIsConfirmedOnce(t *testing.T) {
	s := begin(t)
	q := s.queue()
	r := harness.OpenRaw(t, s.url)
	r.Put(harness.Message("", q, nil)) // before confirm.select, so not counted
	r.Send(1, &wire.ConfirmSelect{})
	harness.Expect[*wire.ConfirmSelectOk](r)
	const count = 900
	var out []byte
	var open []uint64
	for i := range count {
		key := []string{q, q, "nowhere " + q}[i%3]
		properties := wire.Properties{Flags: wire.FlagDeliveryMode, DeliveryMode: uint8(1 + i%2)}
		out = wire.AppendContentHeader(wire.AppendPublish(out, 1, nil, []byte(key), false), 1, 0, properties.Append(nil))
		open = append(open, uint64(i+1))
	}
	r.Put(out)
	for len(open) > 0 {
		ack := harness.Expect[*wire.BasicAck](r)
		i, found := slices.BinarySearch(open, ack.DeliveryTag)
		if !found {
			t.Fatalf("tag %d is not awaiting a confirm", ack.DeliveryTag)
		}
		if ack.Multiple {
			open = open[i+1:]
		} else {
			open = slices.Delete(open, i, i+1)
		}
	}
	s.AwaitCounts(q, 1+count/3*2, 0)
}

func TestPublishesBeforeACloseArrive(t *testing.T) {
	s := begin(t)
	q, publisher := s.queue(), s.connect()
	ch, err := publisher.Conn.Channel()
	check(t, err)
	for _, body := range numbers(200) {
		check(t, ch.Publish("", q, false, false, harness.Persistent([]byte(body))))
	}
	check(t, errors.Join(ch.Close(), publisher.Conn.Close()))
	s.next(s.Subscribe(q, 0), numbers(200)...)
}

func TestEachPublishersOrderIsKept(t *testing.T) {
	s := begin(t)
	q := s.queue()
	const publishers, each = 4, 1500
	deliveries := s.Subscribe(q, 100)
	done := make(chan error, publishers)
	for p := range publishers {
		c := s.connect()
		go func() {
			var err error
			for i := 0; i < each && err == nil; i++ {
				err = c.Publish("", q, false, false, amqp.Publishing{DeliveryMode: uint8(1 + i%2), Body: harness.Body(uint64(i*publishers+p), 100)})
			}
			done <- err
		}()
	}
	var next [publishers]uint64
	for i := range uint64(publishers * each) {
		d := harness.Receive(t, deliveries)
		n, intact := harness.Number(d.Body)
		if !intact || n/publishers != next[n%publishers] || d.DeliveryTag != i+1 || d.Redelivered {
			t.Fatalf("delivery %d: tag %d, message %d, intact %t, redelivered %t; next due %v", i+1, d.DeliveryTag, n, intact, d.Redelivered, next)
		}
		next[n%publishers]++
		check(t, d.Ack(false))
	}
	for range publishers {
		check(t, harness.Receive(t, done))
	}
}
