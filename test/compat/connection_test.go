package compat_test

import (
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestGreeting(t *testing.T) {
	s := begin(t)
	start := harness.DialRaw(t, s.url).Greet()
	equal(t, "version", [2]uint8{start.VersionMajor, start.VersionMinor}, [2]uint8{0, 9})
	for _, mechanism := range []string{"PLAIN", "AMQPLAIN"} {
		equal(t, mechanism, slices.Contains(strings.Fields(start.Mechanisms), mechanism), true)
	}
	for _, name := range []string{"product", "version", "cluster_name"} {
		if text, _ := start.ServerProperties[name].(string); text == "" {
			t.Errorf("no %s in %v", name, start.ServerProperties)
		}
	}
	capabilities, _ := start.ServerProperties["capabilities"].(wire.Table)
	for _, name := range []string{"publisher_confirms", "basic.nack", "authentication_failure_close", "per_consumer_qos"} {
		equal[any](t, name, capabilities[name], true)
	}
	equal(t, "tune", *harness.DialRaw(t, s.url).Login(), wire.ConnectionTune{ChannelMax: 2047, FrameMax: 131072, Heartbeat: 60})
}

func TestAMQPlainLogin(t *testing.T) {
	s := begin(t)
	uri, err := amqp.ParseURI(s.url)
	check(t, err)
	r := harness.DialRaw(t, s.url)
	r.Greet()
	fields := wire.AppendField(wire.AppendField(nil, "LOGIN", uri.Username), "PASSWORD", uri.Password)
	r.Send(0, &wire.ConnectionStartOk{Mechanism: "AMQPLAIN", Response: string(fields), Locale: "en_US"})
	harness.Expect[*wire.ConnectionTune](r)
}

func TestWrongPassword(t *testing.T) {
	r := harness.DialRaw(t, begin(t).url)
	r.Greet()
	r.Send(0, harness.Plain(r.URI.Username, "not "+r.URI.Password))
	r.WantClosure("connection 403 ACCESS_REFUSED 0/0")
}

func TestUnknownUser(t *testing.T) {
	r := harness.DialRaw(t, begin(t).url)
	r.Greet()
	r.Send(0, harness.Plain(harness.Name(), r.URI.Password))
	r.WantClosure("connection 403 ACCESS_REFUSED 0/0")
}

func TestUnknownVhost(t *testing.T) {
	r := harness.DialRaw(t, begin(t).url)
	r.Login()
	r.Send(0, &wire.ConnectionTuneOk{ChannelMax: 1, FrameMax: harness.FrameMax}, &wire.ConnectionOpen{VirtualHost: harness.Name()})
	r.WantClosure("connection 530 NOT_ALLOWED 10/40")
}

// Older Node clients ask for the smallest frames that the specification allows.
func TestFrameMax4096(t *testing.T) {
	s := begin(t)
	r := harness.DialRaw(t, s.url)
	r.Login()
	r.Send(0, &wire.ConnectionTuneOk{ChannelMax: 1, FrameMax: 4096}, &wire.ConnectionOpen{VirtualHost: r.URI.Vhost})
	f, open := r.Next()
	m, _ := wire.DecodeMethod(f.Payload)
	_, opened := m.(*wire.ConnectionOpenOk)
	equal(t, "accepted", open && opened, differ(s, true, false))
}

func TestClientClosesCleanly(t *testing.T) {
	r := harness.OpenRaw(t, begin(t).url)
	r.Send(1, &wire.ChannelClose{ReplyCode: 200})
	harness.Expect[*wire.ChannelCloseOk](r)
	r.Send(1, &wire.ChannelOpen{})
	harness.Expect[*wire.ChannelOpenOk](r)
	r.Send(0, &wire.ConnectionClose{ReplyCode: 200})
	harness.Expect[*wire.ConnectionCloseOk](r)
}

func TestHeartbeatsKeepAnIdleConnection(t *testing.T) {
	r := harness.DialRaw(t, begin(t).url)
	r.Open(wire.ConnectionTuneOk{ChannelMax: 1, FrameMax: harness.FrameMax, Heartbeat: 1})
	// At two a second or fewer, six outlast the two seconds a silent client gets.
	for range 6 {
		f, _ := r.Next()
		equal(t, "frame type", f.Type, wire.FrameHeartbeat)
		r.Put(wire.AppendHeartbeat(nil))
	}
	r.Send(1, &wire.BasicQos{})
	harness.Expect[*wire.BasicQosOk](r)
}

func TestSilentClientIsDroppedAndItsMessageRequeued(t *testing.T) {
	s := begin(t)
	q := s.queue("held")
	r := harness.DialRaw(t, s.url)
	r.Open(wire.ConnectionTuneOk{ChannelMax: 1, FrameMax: harness.FrameMax, Heartbeat: 1})
	r.Send(1, &wire.BasicConsume{Queue: q})
	harness.Expect[*wire.BasicConsumeOk](r)
	harness.Expect[*wire.BasicDeliver](r)
	s.AwaitCounts(q, 1, 0)
	s.WantDrained(q, "held*")
	r.WantClosure(harness.HangUp)
}

func TestChannelsAreIndependent(t *testing.T) {
	s := begin(t)
	q := s.queue()
	var channels []*harness.Client
	for range 50 {
		channels = append(channels, s.Sibling())
	}
	_, err := s.Sibling().QueuePurge(harness.Name(), false)
	equal(t, "code", harness.Code(err), amqp.NotFound)
	for _, ch := range channels {
		ch.Send("", q, amqp.Publishing{})
		equal(t, "delivery tag", ch.Take(q).DeliveryTag, 1)
	}
}

func TestFramesOfTwoChannelsInterleave(t *testing.T) {
	s := begin(t)
	q1, q2 := s.queue(), s.queue()
	r := harness.OpenRaw(t, s.url)
	r.Send(2, &wire.ChannelOpen{})
	r.Put(
		wire.AppendPublish(nil, 1, nil, []byte(q1), false), wire.AppendPublish(nil, 2, nil, []byte(q2), false),
		wire.AppendContentHeader(nil, 2, 4, nil), wire.AppendContentHeader(nil, 1, 4, nil),
		harness.Frame(wire.FrameBody, 1, []byte("ab")), harness.Frame(wire.FrameBody, 2, []byte("w")),
		wire.AppendHeartbeat(nil),
		harness.Frame(wire.FrameBody, 2, []byte("xyz")), harness.Frame(wire.FrameBody, 1, []byte("cd")),
	)
	s.AwaitCounts(q1, 1, 0)
	s.AwaitCounts(q2, 1, 0)
	s.WantDrained(q1, "abcd")
	s.WantDrained(q2, "wxyz")
}

func TestFramesArriveAByteAtATime(t *testing.T) {
	s := begin(t)
	q := s.queue()
	r := harness.OpenRaw(t, s.url)
	for b := range slices.Chunk(harness.Message("", q, []byte("slowly")), 1) {
		r.Put(b)
	}
	s.AwaitCounts(q, 1, 0)
	s.WantDrained(q, "slowly")
}

func TestClosingAConnectionReportsNoFailure(t *testing.T) {
	for range 50 {
		conn := harness.Connect(t, harness.SharedURL(t)).Conn
		closed := conn.NotifyClose(make(chan *amqp.Error, 1))
		if err, failure := conn.Close(), <-closed; err != nil || failure != nil {
			t.Fatalf("closing gave %v, and the listener heard %v", err, failure)
		}
	}
}
