package wire

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"
)

// sampleMethods returns every method several times, with seeded arguments.
func sampleMethods() (all []Method) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, id := range slices.Sorted(maps.Keys(methods)) {
		for range 8 {
			m := methods[id].make()
			for _, field := range reflect.ValueOf(m).Elem().Fields() {
				switch field.Kind() {
				case reflect.Bool:
					field.SetBool(rng.IntN(2) == 0)
				case reflect.String:
					field.SetString(strconv.Itoa(rng.Int()))
				case reflect.Map:
					field.Set(reflect.ValueOf(Table{"n": rng.Int64()}))
				default:
					field.SetUint(rng.Uint64())
				}
			}
			all = append(all, m)
		}
	}
	return all
}

func TestMethodsRoundTrip(t *testing.T) {
	for _, m := range sampleMethods() {
		f, _, err := ParseFrame(AppendMethod([]byte("before"), 9, m)[6:], 0)
		if err != nil || f.Type != FrameMethod || f.Channel != 9 {
			t.Fatalf("%v: %+v, %v", m.ID(), f, err)
		}
		if got, err := DecodeMethod(f.Payload); err != nil || !reflect.DeepEqual(got, m) {
			t.Errorf("%v: got %+v, %v; want %+v", m.ID(), got, err, m)
		}
		for n := range len(f.Payload) + 2 {
			if _, err := DecodeMethod(append(f.Payload, 0)[:n]); n != len(f.Payload) && !errors.Is(err, ErrMethodSyntax) {
				t.Errorf("%v in %d of %d bytes: %v", m.ID(), n, len(f.Payload), err)
			}
		}
	}
}

func TestMethodEncoding(t *testing.T) {
	for want, m := range map[string]Method{
		"\x00\x32\x00\x0a\x00\x00\x01q\x12\x00\x00\x00\x00":      &QueueDeclare{Queue: "q", Durable: true, NoWait: true},
		"\x00\x3c\x00\x14\x00\x00\x01q\x01c\x04\x00\x00\x00\x00": &BasicConsume{Queue: "q", ConsumerTag: "c", Exclusive: true},
		"\x00\x0a\x00\x28\x01/\x00\x00":                          &ConnectionOpen{VirtualHost: "/"},
		"\x00\x28\x00\x33":                                       &ExchangeUnbindOk{},
	} {
		if got := payloadOf(AppendMethod(nil, 1, m)); string(got) != want {
			t.Errorf("%v: got %q, want %q", m.ID(), got, want)
		}
	}
}

func TestUnknownMethod(t *testing.T) {
	_, err := DecodeMethod([]byte{0, 50, 0, 99})
	if !errors.Is(err, ErrUnknownMethod) || err.Error() != "unknown method 50.99" {
		t.Error(err)
	}
}

func TestHandWrittenEncodersMatchTheCodec(t *testing.T) {
	for _, m := range sampleMethods() {
		var got []byte
		switch m := m.(type) {
		case *BasicPublish:
			m.Immediate = false
			got = AppendPublish(nil, 300, []byte(m.Exchange), []byte(m.RoutingKey), m.Mandatory)
		case *BasicDeliver:
			got = AppendDeliver(nil, 300, m.ConsumerTag, m.DeliveryTag, m.Redelivered, []byte(m.Exchange), []byte(m.RoutingKey))
		case *BasicAck:
			got = AppendAck(nil, 300, m.DeliveryTag, m.Multiple)
		case *BasicNack:
			got = AppendNack(nil, 300, m.DeliveryTag, m.Multiple, m.Requeue)
		default:
			continue
		}
		if want := AppendMethod(nil, 300, m); !bytes.Equal(got, want) {
			t.Errorf("%v: got %q, want %q", m.ID(), got, want)
		}
	}
}

// parseByHand returns what the hand-written parsers make of payload, if any accepts it.
func parseByHand(payload []byte) Method {
	if exchange, key, mandatory, immediate, ok := ParsePublish(payload); ok {
		return &BasicPublish{string(exchange), string(key), mandatory, immediate}
	}
	if consumer, tag, redelivered, exchange, key, ok := ParseDeliver(payload); ok {
		return &BasicDeliver{string(consumer), tag, redelivered, string(exchange), string(key)}
	}
	if tag, multiple, ok := ParseAck(payload); ok {
		return &BasicAck{tag, multiple}
	}
	if tag, multiple, requeue, ok := ParseNack(payload); ok {
		return &BasicNack{tag, multiple, requeue}
	}
	if tag, requeue, ok := ParseReject(payload); ok {
		return &BasicReject{tag, requeue}
	}
	return nil
}

func FuzzMethod(f *testing.F) {
	for _, m := range sampleMethods() {
		f.Add(payloadOf(AppendMethod(nil, 1, m)))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		m, err := DecodeMethod(payload)
		var want Method
		switch PeekMethod(payload) {
		case IDBasicPublish, IDBasicDeliver, IDBasicAck, IDBasicNack, IDBasicReject:
			want = m
		}
		if got := parseByHand(payload); !reflect.DeepEqual(got, want) {
			t.Fatalf("by hand %+v, by the codec %+v", got, want)
		}
		if err != nil {
			return
		}
		frame := AppendMethod(nil, 1, m)
		again, err := DecodeMethod(payloadOf(frame))
		if err != nil || !bytes.Equal(AppendMethod(nil, 1, again), frame) {
			t.Fatalf("%+v came back as %+v, %v", m, again, err)
		}
	})
}
