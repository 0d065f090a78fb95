package compat_test

import (
	"encoding/binary"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestWrongProtocolHeaderGetsTheRightOne(t *testing.T) {
	for name, greeting := range map[string]string{
		"http":          "GET / HTTP/1.1\r\n\r\n",
		"garbage":       string(harness.Body(1<<60, 8)),
		"other version": "AMQP\x00\x00\x09\x07",
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			r := harness.DialRaw(t, s.url)
			r.Put([]byte(greeting))
			check(t, r.SetReadDeadline(time.Now().Add(harness.Patience)))
			answer := make([]byte, 8)
			_, err := io.ReadFull(r, answer)
			check(t, err)
			want := wire.ProtocolHeader
			if !strings.HasPrefix(greeting, "AMQP") {
				// RabbitMQ offers strangers AMQP 1.0, which SiltMQ does not speak.
				want = differ(s, want, "AMQP\x03\x01\x00\x00")
			}
			equal(t, "answer", string(answer), want)
			r.WantClosure(harness.HangUp)
		})
	}
}

// Before the login a broker may give a reason or not, but must hang up.
func TestBadHandshake(t *testing.T) {
	for name, input := range map[string][]byte{
		"garbage":           harness.Body(0x4142434445464748, 100),
		"oversized frame":   frameHead(wire.FrameMethod, 0, 1<<31),
		"open before login": wire.AppendMethod(nil, 0, &wire.ConnectionOpen{VirtualHost: "/"}),
		"channel first":     wire.AppendMethod(nil, 1, &wire.ChannelOpen{}),
		"unknown mechanism": wire.AppendMethod(nil, 0, &wire.ConnectionStartOk{Mechanism: "NONE", Locale: "en_US"}),
	} {
		t.Run(name, func(t *testing.T) {
			r := harness.DialRaw(t, begin(t).url)
			r.Greet()
			r.Put(input)
			for f, open := r.Next(); open; f, open = r.Next() {
				m, err := wire.DecodeMethod(f.Payload)
				check(t, err)
				equal(t, "method", m.ID(), wire.IDConnectionClose)
				r.Send(0, &wire.ConnectionCloseOk{})
			}
		})
	}
}

// frameHead announces a payload and does not send it.
func frameHead(kind byte, channel uint16, size uint32) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16([]byte{kind}, channel), size)
}

func payload(m wire.Method) []byte {
	frame := wire.AppendMethod(nil, 0, m)
	return frame[7 : len(frame)-1]
}

func TestBadFrames(t *testing.T) {
	var (
		join    = slices.Concat[[]byte]
		frame   = harness.Frame
		on      = func(channel uint16, m wire.Method) []byte { return wire.AppendMethod(nil, channel, m) }
		publish = on(1, &wire.BasicPublish{RoutingKey: harness.Name()})
		header  = wire.AppendContentHeader(nil, 1, 4, nil)
		body    = frame(wire.FrameBody, 1, []byte("body"))
		qos     = on(1, &wire.BasicQos{})
		declare = payload(&wire.QueueDeclare{Exclusive: true, Arguments: wire.Table{"k": true}})
	)
	for _, c := range []struct {
		name  string
		input []byte
		want  string
	}{
		{"garbage", []byte("this is not a frame, nor anything like one"), "connection 501 FRAME_ERROR 0/0"},
		{"unknown frame type", frame(9, 1, nil), "connection 501 FRAME_ERROR 0/0"},
		{"wrong end marker", join(qos[:len(qos)-1], []byte{0}), "connection 501 FRAME_ERROR 0/0"},
		{"frame of 4 GiB announced", frameHead(wire.FrameMethod, 1, 1<<32-1), "connection 501 FRAME_ERROR 0/0"},
		{"body over frame_max", join(publish, wire.AppendContentHeader(nil, 1, 1<<20, nil), frameHead(wire.FrameBody, 1, harness.FrameMax+1)), "connection 501 FRAME_ERROR 0/0"},
		{"header over frame_max", join(publish, frameHead(wire.FrameHeader, 1, harness.FrameMax+1)), "connection 501 FRAME_ERROR 0/0"},
		{"heartbeat on a channel", frame(wire.FrameHeartbeat, 1, nil), "connection 505 UNEXPECTED_FRAME 0/0"},
		{"empty method frame", frame(wire.FrameMethod, 1, nil), "connection 501 FRAME_ERROR 0/0"},
		{"truncated method", frame(wire.FrameMethod, 1, declare[:6]), "connection 501 FRAME_ERROR 50/10"},
		{"truncated table", frame(wire.FrameMethod, 1, declare[:len(declare)-1]), "connection 501 FRAME_ERROR 50/10"},
		{"truncated content header", join(publish, frame(wire.FrameHeader, 1, []byte{0, 60, 0})), "connection 501 FRAME_ERROR 0/0"},
		{"header without publish", header, "connection 505 UNEXPECTED_FRAME 0/0"},
		{"body without publish", body, "connection 505 UNEXPECTED_FRAME 0/0"},
		{"body before header", join(publish, body), "connection 505 UNEXPECTED_FRAME 60/40"},
		{"method before header", join(publish, qos), "connection 505 UNEXPECTED_FRAME 60/40"},
		{"method before body", join(publish, header, qos), "connection 505 UNEXPECTED_FRAME 60/40"},
		{"two headers", join(publish, header, header), "connection 505 UNEXPECTED_FRAME 60/40"},
		{"content on channel 0", frame(wire.FrameBody, 0, []byte("body")), "connection 505 UNEXPECTED_FRAME 0/0"},
		{"channel never opened", on(2, &wire.BasicQos{}), "connection 504 CHANNEL_ERROR 60/10"},
		{"channel opened twice", on(1, &wire.ChannelOpen{}), "connection 504 CHANNEL_ERROR 20/10"},
		{"channel method on channel 0", on(0, &wire.BasicQos{}), "connection 504 CHANNEL_ERROR 60/10"},
		{"a server's method", on(1, &wire.BasicQosOk{}), "connection 503 COMMAND_INVALID 60/11"},
		{"body of 16 MiB + 1", harness.Message("", "nowhere", make([]byte, 16<<20+1)), "channel 406 PRECONDITION_FAILED 60/40"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := begin(t)
			q := s.queue("before")
			r := harness.OpenRaw(t, s.url)
			r.Put(c.input)
			r.WantClosure(c.want)
			s.SendText("", q, "after")
			s.WantDrained(q, "before", "after")
		})
	}
}

func TestChannelMax(t *testing.T) {
	r := harness.DialRaw(t, begin(t).url)
	r.Open(wire.ConnectionTuneOk{ChannelMax: 1, FrameMax: harness.FrameMax})
	r.Send(2, &wire.ChannelOpen{})
	r.WantClosure("connection 530 NOT_ALLOWED 0/0")
}

// RabbitMQ hangs up on these without a word, and SiltMQ gives a reason.
func TestNonsenseClosesTheConnection(t *testing.T) {
	declare := payload(&wire.QueueDeclare{Exclusive: true, Arguments: wire.Table{"k": true}})
	declare[len(declare)-2] = '?'
	for name, method := range map[string][]byte{
		"unknown method":     {0, 60, 0, 99},
		"unknown class":      {0, 99, 0, 10},
		"unknown field type": declare,
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			r := harness.OpenRaw(t, s.url)
			r.Put(harness.Frame(wire.FrameMethod, 1, method))
			if got, text := r.Closure(); !strings.HasPrefix(got, differ(s, "connection 5", harness.HangUp)) {
				t.Fatalf("got %s (%q)", got, text)
			}
		})
	}
}

func TestHalfSentMessageIsNeverDelivered(t *testing.T) {
	s := begin(t)
	q := s.queue()
	message := harness.Message("", q, []byte("half"))
	for size := range len(message) {
		r := harness.OpenRaw(t, s.url)
		r.Put(message[:size])
		check(t, r.Conn.(*net.TCPConn).CloseWrite())
		r.Closure()
		check(t, r.Close())
	}
	s.SendText("", q, "whole")
	s.WantDrained(q, "whole")
}
