package compat_test

import (
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

// entry makes a handshake, and returns the summary of its refusal or accepted.
func entry(t *testing.T, url string) string {
	t.Helper()
	r := harness.DialRaw(t, url)
	defer r.Close()
	r.Greet()
	r.Send(0, harness.Plain(r.URI.Username, r.URI.Password))
	if f, _ := r.Next(); f.Type == wire.FrameMethod {
		if m, _ := wire.DecodeMethod(f.Payload); m != nil && m.ID() == wire.IDConnectionClose {
			return fmt.Sprint("login ", m.(*wire.ConnectionClose).ReplyCode)
		}
	}
	r.Send(0, &wire.ConnectionTuneOk{ChannelMax: 1, FrameMax: harness.FrameMax}, &wire.ConnectionOpen{VirtualHost: r.URI.Vhost})
	f, _ := r.Next()
	m, err := wire.DecodeMethod(f.Payload)
	check(t, err)
	if refusal, ok := m.(*wire.ConnectionClose); ok {
		return fmt.Sprint("open ", refusal.ReplyCode)
	}
	return accepted
}

func awaitEntry(t *testing.T, url, want string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if got := entry(t, url); got != want {
			return fmt.Errorf("got %s, want %s", got, want)
		}
		return nil
	})
}

func TestPermissions(t *testing.T) {
	s := beginTenant(t)
	// A name has a letter for each right that the user has on it.
	for _, name := range []string{"C", "W", "R", "WR", "CW", "CR", "none"} {
		check(t, s.ExchangeDeclare(name, "direct", true, false, false, false, nil))
		s.DurableQueue(name)
	}
	_, url := s.newUser("C", "W", "R")
	_, nothing := s.newUser("", "", "")
	_, generous := s.newUser(`^amq\.gen`, `^amq\.default$`, "")
	deadLetters := func(name, to string) script { return script{declare(name, wire.Table{"x-dead-letter-exchange": to})} }
	alternate := func(name, to string) script {
		return script{&wire.ExchangeDeclare{Exchange: name, Type: "direct", Arguments: wire.Table{"alternate-exchange": to}}}
	}
	try(t, url, []trial{
		{"declare queue", accepted, script{declare("C1", nil), &wire.QueueDelete{Queue: "C1"}}},
		{"declare queue without configure", refused + "50/10", script{declare("WR1", nil)}},
		{"redeclare queue without configure", refused + "50/10", script{declare("WR", nil)}},
		{"delete queue without configure", refused + "50/40", script{&wire.QueueDelete{Queue: "WR"}}},
		{"delete a missing queue without configure", refused + "50/40", script{&wire.QueueDelete{Queue: "missing"}}},
		{"declare exchange without configure", refused + "40/10", script{&wire.ExchangeDeclare{Exchange: "WR1", Type: "direct"}}},
		{"delete exchange without configure", refused + "40/20", script{&wire.ExchangeDelete{Exchange: "WR"}}},
		{"passive declares", accepted, script{&wire.QueueDeclare{Queue: "none", Passive: true}, &wire.ExchangeDeclare{Exchange: "none", Passive: true}}},

		{"dead letters", accepted, deadLetters("CR1", "W")},
		{"dead letters without read", refused + "50/10", deadLetters("CW2", "W")},
		{"dead letters without write", refused + "50/10", deadLetters("CR3", "CR")},
		{"alternate", accepted, alternate("CR1", "W")},
		{"alternate without read", refused + "40/10", alternate("CW2", "W")},
		{"alternate without write", refused + "40/10", alternate("CR3", "CR")},

		{"bind", accepted, script{&wire.QueueBind{Queue: "W", Exchange: "R"}, &wire.ExchangeBind{Destination: "W", Source: "R"}}},
		{"bind without write", refused + "50/20", script{&wire.QueueBind{Queue: "CR", Exchange: "R"}}},
		{"bind without read", refused + "50/20", script{&wire.QueueBind{Queue: "W", Exchange: "CW"}}},
		{"unbind without read", refused + "50/50", script{&wire.QueueUnbind{Queue: "W", Exchange: "CW"}}},
		{"bind exchange without write", refused + "40/30", script{&wire.ExchangeBind{Destination: "CR", Source: "R"}}},
		{"bind exchange without read", refused + "40/30", script{&wire.ExchangeBind{Destination: "W", Source: "CW"}}},

		{"publish", accepted, script{&wire.BasicPublish{Exchange: "W"}}},
		{"publish without write", refused + "60/40", script{&wire.BasicPublish{Exchange: "CR"}}},
		{"publish to a missing exchange without write", refused + "60/40", script{&wire.BasicPublish{Exchange: "missing"}}},
		{"publish to the default exchange without write", refused + "60/40", script{&wire.BasicPublish{RoutingKey: "W"}}},
		{"read", accepted, script{&wire.BasicGet{Queue: "R"}, &wire.QueuePurge{Queue: "R"}, &wire.BasicConsume{Queue: "R"}}},
		{"get without read", refused + "60/70", script{&wire.BasicGet{Queue: "CW"}}},
		{"consume without read", refused + "60/20", script{&wire.BasicConsume{Queue: "CW"}}},
		{"purge without read", refused + "50/30", script{&wire.QueuePurge{Queue: "CW"}}},
	})
	try(t, nothing, []trial{
		{"empty patterns and a server-named queue", refused + "50/10", script{&wire.QueueDeclare{Exclusive: true}}},
		{"empty patterns and the default exchange", refused + "60/40", script{&wire.BasicPublish{}}},
		{"empty patterns and a queue", refused + "60/70", script{&wire.BasicGet{Queue: "R"}}},
		{"empty patterns and direct replies", accepted, script{&wire.BasicConsume{Queue: replyTo, NoAck: true}}},
	})
	try(t, generous, []trial{{"amq.gen and amq.default", accepted, script{&wire.QueueDeclare{Exclusive: true}, &wire.BasicPublish{}}}})
}

func TestTopicPermissions(t *testing.T) {
	s := beginTenant(t)
	q, free := s.queue(), s.exchange("topic")
	for _, x := range []string{"amq.topic", "amq.direct"} {
		s.admin.Put(object{"exchange": x, "write": `^{username}\.`, "read": `^{vhost}\.`}, "topic-permissions", s.vhost, s.user)
	}
	send := func(x, key string) script { return script{&wire.BasicPublish{Exchange: x, RoutingKey: key}} }
	copied := func(header string) script {
		return script{message{
			BasicPublish: &wire.BasicPublish{Exchange: "amq.topic", RoutingKey: s.user + ".a"},
			properties:   wire.Properties{Flags: wire.FlagHeaders, Headers: wire.AppendField(nil, header, []any{"other"})},
		}}
	}
	try(t, s.url, []trial{
		{"publish", accepted, send("amq.topic", s.user+".a")},
		{"publish another key", refused + "60/40", append(send("amq.topic", s.user+".a"), send("amq.topic", "other.a")...)},
		{"publish to another exchange", accepted, send(free, "other.a")},
		{"publish to a direct exchange", accepted, send("amq.direct", "other.a")},
		{"CC another key", refused + "60/40", copied("CC")},
		{"BCC another key", refused + "60/40", copied("BCC")},
		{"bind", accepted, script{&wire.QueueBind{Queue: q, Exchange: "amq.topic", RoutingKey: s.vhost + ".#"}}},
		{"bind another key", refused + "50/20", script{&wire.QueueBind{Queue: q, Exchange: "amq.topic", RoutingKey: "#"}}},
		{"unbind another key", refused + "50/50", script{&wire.QueueUnbind{Queue: q, Exchange: "amq.topic", RoutingKey: "#"}}},
		{"bind an exchange with another key", refused + "40/30", script{&wire.ExchangeBind{Destination: free, Source: "amq.topic", RoutingKey: "#"}}},
	})
	s.admin.Delete("topic-permissions", s.vhost, s.user)
	equal(t, "after their removal", send("amq.topic", "other.a").outcome(t, s.url), accepted)
}

func TestPermissionChangesReachOpenConnections(t *testing.T) {
	s := beginTenant(t)
	q := s.queue()
	user, url := s.newUser("", "", "")
	c := harness.Connect(t, url)
	get := func() int {
		_, _, err := c.Sibling().Get(q, true)
		return harness.Code(err)
	}
	equal(t, "before", get(), amqp.AccessRefused)
	s.admin.Permit(s.vhost, user, "", "", q)
	equal(t, "granted", get(), 0)
	s.admin.Delete("permissions", s.vhost, user)
	equal(t, "removed", get(), amqp.AccessRefused)
	equal(t, "a new connection", entry(t, url), "open 530")
}

func TestLosingReadPermissionCancelsAConsumer(t *testing.T) {
	s := beginTenant(t)
	lost, kept := s.queue("held"), s.queue()
	user, url := s.newUser("", "", ".*")
	c := harness.Connect(t, url)
	cancelled := c.NotifyCancel(make(chan string, 1))
	fromLost, fromKept := c.Subscribe(lost, 0), c.Subscribe(kept, 0)
	held := s.next(fromLost, "held")
	s.admin.Permit(s.vhost, user, "", "", kept)
	// RabbitMQ checks only when a consumer starts.
	if differ(s.scene, true, false) {
		equal(t, "cancelled", harness.Receive(t, cancelled), held.ConsumerTag)
	}
	s.SendText("", lost, "secret")
	s.SendText("", kept, "open")
	check(t, errors.Join(held.Ack(false), s.next(fromKept, "open").Ack(false)))
	s.AwaitCounts(lost, differ(s.scene, 1, 0), differ(s.scene, 0, 1))
}

func TestPasswords(t *testing.T) {
	s := beginTenant(t)
	with := func(password string) string { return entry(t, harness.As(t, s.url, s.user, password, s.vhost)) }
	for name, h := range map[string]hash.Hash{"sha256": sha256.New(), "sha512": sha512.New(), "md5": md5.New()} {
		h.Write([]byte("salt" + name))
		s.admin.Put(object{
			"password_hash": base64.StdEncoding.EncodeToString(h.Sum([]byte("salt"))), "hashing_algorithm": "rabbit_password_hashing_" + name, "tags": "",
		}, "users", s.user)
		equal(t, name, with(name), accepted)
	}
	equal(t, "the old password", with(password), "login 403")
	s.admin.Put(object{"password_hash": "", "tags": ""}, "users", s.user)
	equal(t, "no password", with(""), "login 403")
	s.holds(s.queue("the open connection stays"), "the open connection stays")
}

func TestImpersonator(t *testing.T) {
	s := beginTenant(t)
	s.admin.Put(object{"password": password, "tags": "impersonator"}, "users", s.user)
	q := s.queue()
	s.connect().Send("", q, amqp.Publishing{UserId: "somebody"})
	equal(t, "user_id", s.Take(q).UserId, "somebody")
}

func TestDeletingAUserClosesItsConnections(t *testing.T) {
	s := beginTenant(t)
	q := s.queue("held")
	user, url := s.newUser(".*", ".*", ".*")
	r := harness.OpenRaw(t, url)
	r.Send(1, &wire.BasicGet{Queue: q})
	harness.Expect[*wire.BasicGetOk](r)
	s.admin.Delete("users", user)
	r.WantClosure("connection 320 CONNECTION_FORCED 0/0")
	r.Send(0, &wire.ConnectionCloseOk{})
	s.holds(q, "held*")
	equal(t, "login", entry(t, url), "login 403")
	s.admin.Put(object{"password": password, "tags": ""}, "users", user)
	equal(t, "a new user of that name", entry(t, url), "open 530")
}

func TestDeletingAVhostTakesAllInIt(t *testing.T) {
	s := beginTenant(t)
	q, x := s.queue("old"), s.exchange("direct")
	s.policy("p", "", "queues", 0, maxLength(1))
	r := harness.OpenRaw(t, s.url)
	s.admin.Delete("vhosts", s.vhost)
	r.WantClosure("connection 320 CONNECTION_FORCED 0/0")
	equal(t, "while it is gone", entry(t, s.url), "open 530")
	s.admin.Put(object{}, "vhosts", s.vhost)
	equal(t, "without a new permission", entry(t, s.url), "open 530")
	s.admin.Permit(s.vhost, s.user, ".*", ".*", ".*")
	s.Client = s.connect()
	equal(t, "exist", [3]bool{s.HasQueue(q), s.HasExchange(x), s.HasExchange("amq.topic")}, [3]bool{false, false, true})
	s.DurableQueue(q)
	s.wantLength(q, 10)
}

func TestVhostsShareNothing(t *testing.T) {
	a := beginTenant(t)
	b := newTenant(t, a.vhost+"/../ż %2F")
	a.policy("p", "", "queues", 0, maxLength(1))
	for _, s := range []*tenant{a, b} {
		s.DurableQueue("..", "amq.fanout")
		s.SendText("amq.fanout", "", "first", s.vhost)
	}
	a.holds("..", a.vhost)
	b.holds("..", "first", b.vhost)
	equal(t, "the other's vhost", entry(t, harness.As(t, a.url, a.user, password, b.vhost)), "open 530")
}

func TestConnectionLimits(t *testing.T) {
	for _, kind := range []string{"vhost-limits", "user-limits"} {
		t.Run(kind, func(t *testing.T) {
			s := beginTenant(t)
			path := []string{kind, map[string]string{"vhost-limits": s.vhost, "user-limits": s.user}[kind], "max-connections"}
			second := s.connect()
			s.admin.Put(object{"value": 2}, path...)
			awaitEntry(t, s.url, "open 530")
			check(t, second.Conn.Close())
			awaitEntry(t, s.url, accepted)
			s.admin.Put(object{"value": 0}, path...)
			equal(t, "limit 0", entry(t, s.url), "open 530")
			s.holds(s.queue("the open connection stays"), "the open connection stays")
			s.admin.Put(object{"value": -1}, path...)
			equal(t, "limit -1", entry(t, s.url), accepted)
		})
	}
}

func TestUserChannelLimit(t *testing.T) {
	s := beginTenant(t)
	s.admin.Put(object{"value": 2}, "user-limits", s.user, "max-channels")
	openAnother := func() error {
		conn, err := amqp.Dial(s.url)
		check(t, err)
		defer conn.Close()
		_, err = conn.Channel()
		return err
	}
	r := harness.OpenRaw(t, s.url)
	// RabbitMQ counts a channel some time after it has opened it. SiltMQ must refuse at once.
	if countsLate := differ(s.scene, false, true); countsLate {
		harness.Eventually(t, func() error {
			if openAnother() == nil {
				return errors.New("a third channel was opened")
			}
			return nil
		})
	}
	r.Send(2, &wire.ChannelOpen{})
	r.WantClosure("connection 530 NOT_ALLOWED " + differ(s.scene, "20/10", "0/0"))
	r.Send(0, &wire.ConnectionCloseOk{})
	harness.Eventually(t, openAnother)
}

func TestQueueLimit(t *testing.T) {
	s := beginTenant(t)
	s.admin.Put(object{"value": 2}, "vhost-limits", s.vhost, "max-queues")
	try(t, s.url, []trial{
		{"up to it", accepted, script{declare("a", nil), declare("b", nil), declare("a", nil)}},
		{"past it", failed + "50/10", script{declare("c", nil)}},
		{"exclusive", failed + "50/10", script{&wire.QueueDeclare{Exclusive: true}}},
		{"after a deletion", accepted, script{&wire.QueueDelete{Queue: "a"}, declare("c", nil)}},
	})
	s.admin.Delete("vhost-limits", s.vhost, "max-queues")
	s.DurableQueue("d")
}
