package wire

import (
	"bytes"
	"errors"
	"reflect"
	"testing"
)

func payloadOf(frame []byte) []byte { return frame[frameHead : len(frame)-1] }

func TestParseFrame(t *testing.T) {
	for _, c := range []struct {
		in   string
		size int
		err  error
	}{
		{"", 8, ErrShort},
		{"\x03\x00\x01\x00\x00\x0f\xf8", 4096, ErrShort},
		{"\x03\x00\x01\x00\x00\x0f\xf9", 4097, ErrFrameTooLarge},
		{"\x03\x00\x01\xff\xff\xff\xff", 1<<31 - 1, ErrFrameTooLarge},
		{"\x03\x00\x01\x00\x00\x00\x01ab", 9, ErrFrameEnd},
		{"\x00\x00\x01\x00\x00\x00\x00\xce", 0, ErrFrameType},
		{"\x04\x00\x01\x00\x00\x00\x00\xce", 0, ErrFrameType},
		{"\x03\x00\x01\x00\x00\x00\x01a\xcemore", 9, nil},
		{string(AppendHeartbeat(nil)), 8, nil},
	} {
		if _, size, err := ParseFrame([]byte(c.in), 4096); size != c.size || !errors.Is(err, c.err) {
			t.Errorf("%q: %d, %v; want %d, %v", c.in, size, err, c.size, c.err)
		}
	}
}

func TestBodySplitsAtFrameMax(t *testing.T) {
	for size, want := range map[int]int{0: 0, 1: 1, 4088: 1, 4089: 2, 3 * 4088: 3} {
		body := bytes.Repeat([]byte("1234567"), size)[:size]
		var got []byte
		frames := 0
		for buf := AppendBody(nil, 7, body, 4096); len(buf) > 0; frames++ {
			f, n, err := ParseFrame(buf, 4096)
			if err != nil || f.Type != FrameBody || f.Channel != 7 {
				t.Fatalf("size %d: %+v, %v", size, f, err)
			}
			got, buf = append(got, f.Payload...), buf[n:]
		}
		if frames != want || !bytes.Equal(got, body) {
			t.Errorf("size %d: %d frames with %d bytes", size, frames, len(got))
		}
	}
}

var everyProperty = Properties{
	Flags: knownFlags, DeliveryMode: Persistent, Priority: 3, Timestamp: 17e8, Headers: fieldsOf(Table{"h": "v"}),
	ContentType: []byte("type"), ContentEncoding: []byte("encoding"), CorrelationID: []byte("correlation"),
	ReplyTo: []byte("reply"), Expiration: []byte("1000"), MessageID: []byte("message"), Type: []byte("kind"),
	UserID: []byte("user"), AppID: []byte("app"), ClusterID: []byte("cluster"),
}

func TestProperties(t *testing.T) {
	raw := everyProperty.Append(nil)
	var p Properties
	if err := p.Parse(raw); err != nil || !reflect.DeepEqual(p, everyProperty) {
		t.Errorf("got %+v, %v", p, err)
	}
	if err := p.Parse([]byte{0x10, 0, 1}); err != nil || !reflect.DeepEqual(p, Properties{Flags: FlagDeliveryMode, DeliveryMode: 1}) {
		t.Errorf("after reuse: %+v, %v", p, err)
	}
	bad := [][]byte{{0, 1}, {0, 0, 0}, []byte("\x20\x00\x00\x00\x00\x03\x01a?")}
	for n := range raw {
		bad = append(bad, raw[:n])
	}
	for _, raw := range bad {
		if p.Parse(raw) == nil {
			t.Errorf("%q was accepted", raw)
		}
	}
}

func TestMessagePathDoesNotAllocate(t *testing.T) {
	buf, name := make([]byte, 0, 4096), []byte("name")
	raw := everyProperty.Append(nil)
	allocs := testing.AllocsPerRun(10, func() {
		_, _, _, _, publish := ParsePublish(payloadOf(AppendPublish(buf, 1, name, name, true)))
		_, _, _, _, _, deliver := ParseDeliver(payloadOf(AppendDeliver(buf, 1, "c", 1, true, name, name)))
		_, _, ack := ParseAck(payloadOf(AppendAck(buf, 1, 1, true)))
		_, _, _, nack := ParseNack(payloadOf(AppendNack(buf, 1, 1, true, true)))
		_, _, err := ParseFrame(AppendBody(buf, 1, name, 4096), 4096)
		size, properties, header := ParseContentHeader(payloadOf(AppendContentHeader(buf, 1, 9, raw)))
		var p Properties
		if !publish || !deliver || !ack || !nack || !header || err != nil || size != 9 || p.Parse(properties) != nil {
			t.Error("a frame did not come back")
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func FuzzFrame(f *testing.F) {
	f.Add(AppendAck(AppendHeartbeat(nil), 1, 1, false))
	f.Add(AppendContentHeader(nil, 1, 5, nil))
	f.Fuzz(func(t *testing.T, buf []byte) {
		frame, size, err := ParseFrame(buf, 4096)
		if errors.Is(err, ErrShort) && (size <= len(buf) || size > 4096) {
			t.Fatalf("asks for %d bytes, given %d", size, len(buf))
		}
		if err != nil {
			return
		}
		again := append(appendHead(nil, frame.Type, frame.Channel, len(frame.Payload)), frame.Payload...)
		if !bytes.Equal(append(again, frameEnd), buf[:size]) {
			t.Fatalf("%+v is not what was sent", frame)
		}
		if _, properties, ok := ParseContentHeader(frame.Payload); ok && len(properties) < 2 {
			t.Fatal("a content header without flags was accepted")
		}
	})
}

func FuzzProperties(f *testing.F) {
	f.Add(everyProperty.Append(nil))
	f.Add([]byte{0x10, 0, 2})
	f.Fuzz(func(t *testing.T, raw []byte) {
		var p Properties
		if p.Parse(raw) == nil && !bytes.Equal(p.Append(nil), raw) {
			t.Fatalf("%q came back as %q", raw, p.Append(nil))
		}
	})
}
