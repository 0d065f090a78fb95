package compat_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestConsistentHashExchange(t *testing.T) {
	s := begin(t)
	q := s.queue()
	hash := func(arguments wire.Table) *wire.ExchangeDeclare {
		return &wire.ExchangeDeclare{Exchange: s.exchangeName(), Type: "x-consistent-hash", Durable: true, Arguments: arguments}
	}
	weighted := func(key string) script {
		x := hash(nil)
		return script{x, &wire.QueueBind{Queue: q, Exchange: x.Exchange, RoutingKey: key}}
	}
	try(t, s.url, []trial{
		{"binding key 1", accepted, weighted("1")},
		{"binding key abc", failed + "50/20", weighted("abc")},
		{"binding key 0", failed + "50/20", weighted("0")},
		{"empty binding key", failed + "50/20", weighted("")},
		{"header and property", failed + "40/10", script{hash(wire.Table{"hash-header": "h", "hash-property": "message_id"})}},
		{"hash-property app_id", failed + "40/10", script{hash(wire.Table{"hash-property": "app_id"})}},
	})
}

func TestConsistentHashKeepsAKeyInOneQueue(t *testing.T) {
	s := begin(t)
	x := s.exchange("x-consistent-hash")
	queues := []string{s.bound(x, "1", nil), s.bound(x, "1", nil), s.bound(x, "2", nil)}
	for _, key := range numbers(60) {
		s.SendText(x, key, key, key)
	}
	total := 0
	for _, q := range queues {
		got := s.Drain(q)
		if total += len(got); len(got) == 0 {
			t.Errorf("%s got none of 60 keys", q)
		}
		for pair := range slices.Chunk(got, 2) {
			equal(t, "the second message of a key", pair[len(pair)-1], pair[0])
		}
	}
	equal(t, "messages", total, 120)
}

func TestStreamsAreRefusedByName(t *testing.T) {
	s := begin(t)
	r := harness.OpenRaw(t, s.url)
	r.Send(1, declare(s.queueName(), wire.Table{"x-queue-type": "stream"}), &wire.BasicReject{DeliveryTag: 99})
	_, text := r.Closure()
	if want := differ(s, "unsupported queue type 'stream'", "unknown delivery tag 99"); !strings.HasSuffix(text, want) {
		t.Errorf("got %q, want it to end in %q", text, want)
	}
}

// The types that pick one destination whatever the bindings say.
var pickers = []string{"x-modulus-hash", "x-random", "x-local-random"}

func TestPickingExchangeBindings(t *testing.T) {
	s := begin(t)
	classic, quorum, other := s.queue(), s.quorumQueue(nil), s.exchange("fanout")
	var trials []trial
	for _, kind := range pickers {
		x := s.exchange(kind)
		keyed, notClassic, notQueue := accepted, accepted, accepted
		if kind == "x-local-random" {
			keyed, notClassic, notQueue = failed+"50/20", differ(s, accepted, failed+"50/20"), differ(s, accepted, failed+"40/30")
		}
		trials = append(trials,
			trial{kind + ", unknown argument", accepted, script{&wire.ExchangeDeclare{Exchange: s.exchangeName(), Type: kind, Arguments: wire.Table{"hash-header": true}}}},
			trial{kind + ", empty key", accepted, script{&wire.QueueBind{Queue: classic, Exchange: x}}},
			trial{kind + ", key abc", keyed, script{&wire.QueueBind{Queue: classic, Exchange: x, RoutingKey: "abc"}}},
			trial{kind + ", quorum queue", notClassic, script{&wire.QueueBind{Queue: quorum, Exchange: x}}},
			trial{kind + ", exchange", notQueue, script{&wire.ExchangeBind{Destination: other, Source: x}}})
	}
	try(t, s.url, trials)
}

func TestPickingExchangesSendEachMessageToOneQueue(t *testing.T) {
	for _, kind := range pickers {
		t.Run(kind, func(t *testing.T) {
			s := begin(t)
			x := s.exchange(kind)
			equal(t, "returned with no binding", s.returned(x, "k", text("lost")), true)
			key := "ignored"
			if kind == "x-local-random" {
				key = ""
			}
			queues := []string{s.bound(x, key, nil), s.bound(x, key, nil), s.bound(x, key, nil)}
			spread := func(want int) (reached int) {
				total := 0
				for _, q := range queues {
					got := len(s.Drain(q))
					total, reached = total+got, reached+min(got, 1)
				}
				equal(t, "messages", total, want)
				return reached
			}
			for _, key := range numbers(60) {
				s.SendText(x, key, key)
			}
			equal(t, "queues that 60 keys reach", spread(60), 3)
			s.SendText(x, "same", numbers(60)...)
			equal(t, "one key stays in one queue", spread(60) == 1, kind == "x-modulus-hash")
		})
	}
}

func TestPickingExchangesAndCC(t *testing.T) {
	for kind, key := range map[string]string{"x-consistent-hash": "1", "x-modulus-hash": "", "x-random": "", "x-local-random": ""} {
		t.Run(kind, func(t *testing.T) {
			s := begin(t)
			x := s.exchange(kind)
			a, b := s.bound(x, key, nil), s.bound(x, key, nil)
			var copies []any
			for _, cc := range numbers(60) {
				copies = append(copies, cc)
			}
			m := text("m")
			m.Headers = map[string]any{"CC": copies}
			s.Send(x, "k", m)
			equal(t, "copies", len(s.Drain(a))+len(s.Drain(b)), 1)
		})
	}
}
