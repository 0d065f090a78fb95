package compat_test

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestQueueArguments(t *testing.T) {
	s := begin(t)
	const bad = failed + "50/10"
	with := func(name string, value any) script { return script{declare(s.queueName(), wire.Table{name: value})} }
	again := func(first, second wire.Table) script {
		name := s.queueName()
		return script{declare(name, first), declare(name, second)}
	}
	ttl := func(value any) wire.Table { return wire.Table{"x-message-ttl": value} }
	try(t, s.url, []trial{
		{"x-message-ttl is a string", bad, with("x-message-ttl", "1000")},
		{"x-message-ttl is a double", bad, with("x-message-ttl", 1000.0)},
		{"x-message-ttl -1", bad, with("x-message-ttl", int32(-1))},
		{"x-message-ttl of a century", bad, with("x-message-ttl", int64(3e12))},
		{"x-message-ttl unsigned", accepted, with("x-message-ttl", uint32(4e9))},
		{"x-expires 0", bad, with("x-expires", int32(0))},
		{"x-max-length -1", bad, with("x-max-length", int32(-1))},
		{"x-max-length-bytes -1", bad, with("x-max-length-bytes", int32(-1))},
		{"x-max-priority 256", bad, with("x-max-priority", int32(256))},
		{"x-max-priority -1", bad, with("x-max-priority", int32(-1))},
		{"x-max-priority 0", accepted, with("x-max-priority", int32(0))},
		{"x-overflow bogus", bad, with("x-overflow", "bogus")},
		{"x-dead-letter-exchange is an integer", bad, with("x-dead-letter-exchange", int32(1))},
		{"x-dead-letter-exchange is missing", accepted, with("x-dead-letter-exchange", harness.Name())},
		{"dead-letter key without exchange", bad, with("x-dead-letter-routing-key", "key")},
		{"x-single-active-consumer is a string", bad, with("x-single-active-consumer", "true")},
		{"x-queue-mode bogus", bad, with("x-queue-mode", "bogus")},
		{"classic with x-delivery-limit", bad, with("x-delivery-limit", int32(3))},
		{"classic with x-max-age", bad, with("x-max-age", "1D")},
		{"x-ha-policy of old clients", accepted, with("x-ha-policy", "all")},
		{"x-queue-master-locator of old clients", accepted, with("x-queue-master-locator", "min-masters")},

		{"redeclare, TTL differs", bad, again(ttl(int32(1000)), ttl(int32(2000)))},
		{"redeclare, TTL omitted", bad, again(ttl(int32(1000)), nil)},
		{"redeclare, TTL added", bad, again(nil, ttl(int32(1000)))},
		{"redeclare, TTL as int16 then int64", accepted, again(ttl(int16(1000)), ttl(int64(1000)))},
		{"redeclare, priority differs", bad, again(wire.Table{"x-max-priority": int8(1)}, wire.Table{"x-max-priority": int8(2)})},
		{"redeclare, dead-letter exchange omitted", bad, again(wire.Table{"x-dead-letter-exchange": ""}, nil)},
		{"redeclare, classic omitted", accepted, again(wire.Table{"x-queue-type": "classic"}, nil)},
		{"redeclare classic as quorum", bad, again(nil, wire.Table{"x-queue-type": "quorum"})},
	})
}

func TestMessageMistakes(t *testing.T) {
	s := begin(t)
	const bad = failed + "60/40"
	expiring := func(after string) script {
		return script{publish(wire.Properties{Flags: wire.FlagExpiration, Expiration: []byte(after)})}
	}
	from := func(user string) script {
		return script{publish(wire.Properties{Flags: wire.FlagUserID, UserID: []byte(user)})}
	}
	header := func(name string, value any) script {
		return script{publish(wire.Properties{Flags: wire.FlagHeaders, Headers: wire.AppendField(nil, name, value)})}
	}
	sized := func(size int) script {
		m := publish(wire.Properties{})
		m.size = size
		return script{m}
	}
	uri, err := amqp.ParseURI(s.url)
	check(t, err)
	try(t, s.url, []trial{
		{"body of 16 MiB + 1", bad, sized(16<<20 + 1)},
		{"body of 16 MiB", accepted, sized(16 << 20)},
		{"expiration abc", bad, expiring("abc")},
		{"expiration empty", bad, expiring("")},
		{"expiration -1", bad, expiring("-1")},
		{"expiration 1000.5", bad, expiring("1000.5")},
		{"expiration 999999999999999", bad, expiring("999999999999999")},
		{"expiration +5", accepted, expiring("+5")},
		{"user_id of another user", bad, from("somebody")},
		{"user_id of one's own", accepted, from(uri.Username)},
		{"CC is a string", bad, header("CC", "key")},
		{"BCC is a string", bad, header("BCC", "key")},
		{"CC holds a number", accepted, header("CC", []any{int32(1)})},
		{"delivery_mode 3", accepted, script{publish(wire.Properties{Flags: wire.FlagDeliveryMode, DeliveryMode: 3})}},
		{"headers larger than frame_max", "connection 501 FRAME_ERROR 0/0", header("big", strings.Repeat("x", 2*harness.FrameMax))},
	})
}

func TestChannelMistakes(t *testing.T) {
	s := begin(t)
	p := s.props()
	internal, taken := s.exchangeName(), s.queue()
	check(t, s.ExchangeDeclare(internal, "fanout", true, false, true, false, nil))
	_, err := s.Consume(taken, "", false, true, false, false, nil)
	check(t, err)
	single := s.queueWith(amqp.Table{"x-single-active-consumer": true})
	alternate := func(name string, value any) *wire.ExchangeDeclare {
		return &wire.ExchangeDeclare{Exchange: name, Type: "direct", Durable: true, Arguments: wire.Table{"alternate-exchange": value}}
	}
	x := s.exchangeName()
	replies := &wire.BasicConsume{Queue: replyTo, NoAck: true}
	request := publish(wire.Properties{Flags: wire.FlagReplyTo, ReplyTo: []byte(replyTo)})
	try(t, s.url, []trial{
		{"publish to an internal exchange", refused + "60/40", script{&wire.BasicPublish{Exchange: internal}}},
		{"redeclare exchange, internal differs", failed + "40/10", script{&wire.ExchangeDeclare{Exchange: internal, Type: "fanout", Durable: true}}},
		{"redeclare exchange, alternate differs", failed + "40/10", script{alternate(x, "a"), alternate(x, "b")}},
		{"alternate exchange is an integer", failed + "40/10", script{alternate(s.exchangeName(), int32(1))}},
		{"bind an exchange to a missing one", notFound + "40/30", script{&wire.ExchangeBind{Source: p.missing, Destination: p.exchange}}},
		{"bind a missing exchange", notFound + "40/30", script{&wire.ExchangeBind{Source: p.exchange, Destination: p.missing}}},
		{"bind the default exchange", refused + "40/30", script{&wire.ExchangeBind{Source: p.exchange}}},
		{"bind an exchange to the default one", refused + "40/30", script{&wire.ExchangeBind{Destination: p.exchange}}},
		{"unbind exchanges that are not bound", accepted, script{&wire.ExchangeUnbind{Source: p.exchange, Destination: internal}}},

		{"consume beside an exclusive consumer", refused + "60/20", script{&wire.BasicConsume{Queue: taken}}},
		{"get beside an exclusive consumer", accepted, script{&wire.BasicGet{Queue: taken}}},
		{"exclusive consume beside a consumer", refused + "60/20", script{&wire.BasicConsume{Queue: p.busy, Exclusive: true}}},
		{"exclusive consume with single active consumer", refused + "60/20", script{&wire.BasicConsume{Queue: single, Exclusive: true}}},
		{"get with single active consumer", accepted, script{&wire.BasicGet{Queue: single}}},
		{"x-priority is a string", failed + "60/20", script{&wire.BasicConsume{Queue: p.busy, Arguments: wire.Table{"x-priority": "1"}}}},

		{"confirm.select then tx.select", failed + "90/10", script{&wire.ConfirmSelect{}, &wire.TxSelect{}}},
		{"tx.select then confirm.select", failed + "85/10", script{&wire.TxSelect{}, &wire.ConfirmSelect{}}},
		{"tx.commit without tx.select", failed + "90/20", script{&wire.TxCommit{}}},
		{"tx.rollback without tx.select", failed + "90/30", script{&wire.TxRollback{}}},
		{"tx.select twice, empty commit and rollback", accepted, script{&wire.TxSelect{}, &wire.TxSelect{}, &wire.TxCommit{}, &wire.TxRollback{}}},
		{"publish to a missing exchange in a transaction", notFound + "60/40", script{&wire.TxSelect{}, &wire.BasicPublish{Exchange: p.missing}}},
		{"recover without requeue", "connection 540 NOT_IMPLEMENTED 60/110", script{&wire.BasicRecover{}}},

		{"reply consumer with manual ack", failed + "60/20", script{&wire.BasicConsume{Queue: replyTo}}},
		{"two reply consumers", failed + "60/20", script{replies, replies}},
		{"request without a reply consumer", failed + "60/40", script{request}},
		{"request after cancelling the reply consumer", failed + "60/40", script{
			&wire.BasicConsume{Queue: replyTo, NoAck: true, ConsumerTag: "tag"}, &wire.BasicCancel{ConsumerTag: "tag"}, request,
		}},
		{"declare the reply queue", accepted, script{&wire.QueueDeclare{Queue: replyTo}}},
	})
}
