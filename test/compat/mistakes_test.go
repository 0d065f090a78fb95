package compat_test

import (
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

// The starts of the summaries of a channel's closure.
const (
	refused  = "channel 403 ACCESS_REFUSED "
	notFound = "channel 404 NOT_FOUND "
	locked   = "channel 405 RESOURCE_LOCKED "
	failed   = "channel 406 PRECONDITION_FAILED "
	// accepted is the outcome of a script that closes nothing.
	accepted = "accepted"
)

// A script is methods to send on channel 1. A plain publish gets an empty message.
type script []wire.Method

// message is a publish with content.
type message struct {
	*wire.BasicPublish
	properties wire.Properties
	size       int
}

func publish(properties wire.Properties) message {
	return message{BasicPublish: &wire.BasicPublish{Exchange: "amq.direct", RoutingKey: harness.Name()}, properties: properties}
}

func declare(name string, arguments wire.Table) *wire.QueueDeclare {
	return &wire.QueueDeclare{Queue: name, Durable: true, Arguments: arguments}
}

// outcome plays the script on a new connection, and returns the summary of the
// closure that it causes, or accepted.
func (steps script) outcome(t *testing.T, url string) string {
	t.Helper()
	r := harness.OpenRaw(t, url)
	defer r.Close()
	// A mistake that no script makes shows that the channel lasted.
	append(steps, &wire.BasicReject{DeliveryTag: 99}).play(r)
	summary, text := r.Closure()
	if summary == failed+"60/90" {
		return accepted
	}
	t.Log(text)
	return summary
}

// A trial is a script and its outcome.
type trial struct {
	name, want string
	steps      script
}

func try(t *testing.T, url string, trials []trial) {
	for _, c := range trials {
		t.Run(c.name, func(t *testing.T) { equal(t, "outcome", c.steps.outcome(t, url), c.want) })
	}
}

func (steps script) play(r *harness.Raw) {
	for _, m := range steps {
		if m, ok := m.(message); ok {
			r.Send(1, m.BasicPublish)
			r.Put(wire.AppendBody(wire.AppendContentHeader(nil, 1, m.size, m.properties.Append(nil)), 1, make([]byte, m.size), harness.FrameMax))
			continue
		}
		r.Send(1, m)
		if m.ID() == wire.IDBasicPublish {
			r.Put(wire.AppendContentHeader(nil, 1, 0, nil))
		}
	}
}

// props are what the scripts act on.
type props struct {
	queue    string // durable, with one message, bound to exchange
	exchange string // durable and direct
	busy     string // a queue that has a consumer
	private  string // exclusive to another connection
	missing  string
}

func (s *scene) props() props {
	p := props{queue: s.queue("one"), exchange: s.exchange("direct"), busy: s.queue(), missing: s.queueName()}
	check(s.t, s.QueueBind(p.queue, "key", p.exchange, false, nil))
	s.Subscribe(p.busy, 0)
	private, err := s.QueueDeclare("", false, false, true, false, nil)
	check(s.t, err)
	p.private = private.Name
	return p
}

func TestMistakes(t *testing.T) {
	s := begin(t)
	p := s.props()
	get := &wire.BasicGet{Queue: p.queue}
	consume := &wire.BasicConsume{Queue: p.busy, ConsumerTag: "tag"}
	for _, c := range []trial{
		{"declare queue amq.foo", refused + "50/10", script{&wire.QueueDeclare{Queue: "amq.foo", Durable: true}}},
		{"declare exchange amq.foo", refused + "40/10", script{&wire.ExchangeDeclare{Exchange: "amq.foo", Type: "direct"}}},
		{"declare the default exchange", refused + "40/10", script{&wire.ExchangeDeclare{Type: "direct", Durable: true}}},
		{"delete amq.direct", refused + "40/20", script{&wire.ExchangeDelete{Exchange: "amq.direct"}}},
		{"delete the default exchange", refused + "40/20", script{&wire.ExchangeDelete{}}},
		{"bind to the default exchange", refused + "50/20", script{&wire.QueueBind{Queue: p.queue, RoutingKey: "key"}}},

		{"passive declare of a missing queue", notFound + "50/10", script{&wire.QueueDeclare{Queue: p.missing, Passive: true}}},
		{"passive declare of a missing exchange", notFound + "40/10", script{&wire.ExchangeDeclare{Exchange: p.missing, Type: "direct", Passive: true}}},
		{"bind to a missing exchange", notFound + "50/20", script{&wire.QueueBind{Queue: p.queue, Exchange: p.missing}}},
		{"bind a missing queue", notFound + "50/20", script{&wire.QueueBind{Queue: p.missing, Exchange: p.exchange}}},
		{"purge a missing queue", notFound + "50/30", script{&wire.QueuePurge{Queue: p.missing}}},
		{"empty queue name with nothing declared", notFound + "50/30", script{&wire.QueuePurge{}}},
		{"publish to a missing exchange", notFound + "60/40", script{&wire.BasicPublish{Exchange: p.missing}}},
		{"consume a missing queue", notFound + "60/20", script{&wire.BasicConsume{Queue: p.missing}}},
		{"get from a missing queue", notFound + "60/70", script{&wire.BasicGet{Queue: p.missing}}},

		{"consume another's exclusive queue", locked + "60/20", script{&wire.BasicConsume{Queue: p.private}}},
		{"get from another's exclusive queue", locked + "60/70", script{&wire.BasicGet{Queue: p.private}}},
		{"passive declare of another's exclusive queue", locked + "50/10", script{&wire.QueueDeclare{Queue: p.private, Passive: true}}},
		{"bind another's exclusive queue", locked + "50/20", script{&wire.QueueBind{Queue: p.private, Exchange: p.exchange}}},
		{"purge another's exclusive queue", locked + "50/30", script{&wire.QueuePurge{Queue: p.private}}},
		{"delete another's exclusive queue", locked + "50/40", script{&wire.QueueDelete{Queue: p.private}}},

		{"redeclare queue, durable differs", failed + "50/10", script{&wire.QueueDeclare{Queue: p.queue}}},
		{"redeclare queue, auto-delete differs", failed + "50/10", script{&wire.QueueDeclare{Queue: p.queue, Durable: true, AutoDelete: true}}},
		{"x-queue-type bogus", failed + "50/10", script{&wire.QueueDeclare{Queue: p.missing, Durable: true, Arguments: wire.Table{"x-queue-type": "bogus"}}}},
		{"redeclare exchange, type differs", failed + "40/10", script{&wire.ExchangeDeclare{Exchange: p.exchange, Type: "topic", Durable: true}}},
		{"redeclare exchange, durable differs", failed + "40/10", script{&wire.ExchangeDeclare{Exchange: p.exchange, Type: "direct"}}},
		{"unknown exchange type", failed + "40/10", script{&wire.ExchangeDeclare{Exchange: p.missing, Type: "bogus"}}},
		{"delete if-empty with a message", failed + "50/40", script{&wire.QueueDelete{Queue: p.queue, IfEmpty: true}}},
		{"delete if-unused with a consumer", failed + "50/40", script{&wire.QueueDelete{Queue: p.busy, IfUnused: true}}},
		{"delete if-unused with a binding", failed + "40/20", script{&wire.ExchangeDelete{Exchange: p.exchange, IfUnused: true}}},
		{"x-match some", failed + "50/20", script{&wire.QueueBind{Queue: p.queue, Exchange: "amq.headers", Arguments: wire.Table{"x-match": "some"}}}},
		{"ack an unknown tag", failed + "60/80", script{&wire.BasicAck{DeliveryTag: 7}}},
		{"nack an unknown tag", failed + "60/120", script{&wire.BasicNack{DeliveryTag: 7}}},
		{"reject an unknown tag", failed + "60/90", script{&wire.BasicReject{DeliveryTag: 7}}},
		{"ack tag 0, not multiple", failed + "60/80", script{&wire.BasicAck{}}},
		{"ack multiple beyond the last tag", failed + "60/80", script{get, &wire.BasicAck{DeliveryTag: 2, Multiple: true}}},
		{"double ack", failed + "60/80", script{&wire.BasicGet{Queue: s.queue("one")}, &wire.BasicAck{DeliveryTag: 1}, &wire.BasicAck{DeliveryTag: 1}}},
		{"ack an auto-ack delivery", failed + "60/80", script{&wire.BasicGet{Queue: s.queue("one"), NoAck: true}, &wire.BasicAck{DeliveryTag: 1}}},

		{"reuse a consumer tag", "connection 530 NOT_ALLOWED 60/20", script{consume, consume}},
		{"publish immediate", "connection 540 NOT_IMPLEMENTED 60/40", script{&wire.BasicPublish{Immediate: true}}},
		{"prefetch size", "connection 540 NOT_IMPLEMENTED 60/10", script{&wire.BasicQos{PrefetchSize: 1}}},
		{"channel.flow off", "connection 540 NOT_IMPLEMENTED 20/20", script{&wire.ChannelFlow{}}},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := harness.OpenRaw(t, s.url)
			c.steps.play(r)
			r.WantClosure(c.want)
			if strings.HasPrefix(c.want, "connection") {
				r.Send(0, &wire.ConnectionCloseOk{})
				r.WantClosure(harness.HangUp)
				return
			}
			// What comes before close-ok is ignored, and then the number is free.
			script{&wire.BasicPublish{RoutingKey: p.queue}, &wire.ChannelCloseOk{}, &wire.ChannelOpen{}}.play(r)
			harness.Expect[*wire.ChannelOpenOk](r)
		})
	}
	s.AwaitCounts(p.queue, 1, 0)
}

func TestAccepted(t *testing.T) {
	s := begin(t)
	p := s.props()
	for name, steps := range map[string]script{
		"redeclare, unknown argument differs":  {declare(p.queue, wire.Table{"colour": "red"})},
		"redeclare with x-queue-type classic":  {declare(p.queue, wire.Table{"x-queue-type": "classic"})},
		"x-queue-mode lazy":                    {declare(s.queueName(), wire.Table{"x-queue-mode": "lazy"})},
		"x-queue-version 1":                    {declare(s.queueName(), wire.Table{"x-queue-version": int32(1)})},
		"x-queue-version 2":                    {declare(s.queueName(), wire.Table{"x-queue-version": int8(2)})},
		"transient non-exclusive queue":        {&wire.QueueDeclare{Queue: s.queueName()}},
		"redeclare amq.direct identically":     {&wire.ExchangeDeclare{Exchange: "amq.direct", Type: "direct", Durable: true}},
		"unbind what is not bound":             {&wire.QueueUnbind{Queue: p.queue, Exchange: p.exchange, RoutingKey: "other"}},
		"delete a missing queue":               {&wire.QueueDelete{Queue: p.missing}},
		"delete a missing exchange":            {&wire.ExchangeDelete{Exchange: p.missing}},
		"ack everything with nothing to ack":   {&wire.BasicAck{Multiple: true}},
		"cancel an unknown tag":                {&wire.BasicCancel{ConsumerTag: "tag"}},
		"confirm.select twice":                 {&wire.ConfirmSelect{}, &wire.ConfirmSelect{}},
		"channel.flow on":                      {&wire.ChannelFlow{Active: true}},
		"publish to a queue that is not there": {&wire.BasicPublish{RoutingKey: p.missing}},
		"reuse a cancelled tag": {
			&wire.BasicConsume{Queue: p.busy, ConsumerTag: "tag", NoWait: true},
			&wire.BasicCancel{ConsumerTag: "tag", NoWait: true},
			&wire.BasicConsume{Queue: p.busy, ConsumerTag: "tag", NoWait: true},
		},
	} {
		t.Run(name, func(t *testing.T) { equal(t, "outcome", steps.outcome(t, s.url), accepted) })
	}
}

func TestReplyTextNamesTheObject(t *testing.T) {
	r := harness.OpenRaw(t, begin(t).url)
	name := harness.Name()
	r.Send(1, &wire.QueueDeclare{Queue: name, Passive: true})
	_, text := r.Closure()
	equal(t, "text", text, "NOT_FOUND - no queue '"+name+"' in vhost '"+r.URI.Vhost+"'")
}
