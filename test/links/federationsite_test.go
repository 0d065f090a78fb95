package links_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// site is a vhost of some broker, with the topic exchange "events".
type site struct {
	*harness.Client
	t          *testing.T
	broker     *harness.Broker // nil if it is not the test's own
	admin      *harness.Admin
	url, vhost string
}

func newSite(t *testing.T) *site {
	s := &site{t: t, broker: harness.New(t), vhost: "/"}
	s.start()
	return s
}

func (s *site) start() {
	s.broker.Start()
	s.admin = harness.NewAdmin(s.t, s.broker.HTTPURL)
	s.connect(s.broker.URL)
}

func (s *site) connect(broker string) {
	s.url = harness.As(s.t, broker, "guest", "guest", s.vhost)
	s.Client = harness.Connect(s.t, s.url)
	check(s.t, s.ExchangeDeclare("events", "topic", true, false, false, false, nil))
}

// siteIn makes a vhost that lasts as long as the test.
func siteIn(t *testing.T, admin *harness.Admin, broker string) *site {
	s := &site{t: t, admin: admin, vhost: harness.Name()}
	admin.Put(harness.Object{}, "vhosts", s.vhost)
	t.Cleanup(func() { admin.Delete("vhosts", s.vhost) })
	admin.Permit(s.vhost, "guest", ".*", ".*", ".*")
	s.connect(broker)
	return s
}

func (s *site) setUpstream(name, uri string, settings harness.Object) {
	s.t.Helper()
	value := harness.Object{"uri": uri, "reconnect-delay": 0}
	maps.Copy(value, settings)
	s.admin.Put(harness.Object{"value": value}, "parameters", "federation-upstream", s.vhost, name)
}

// setPolicy federates the exchange "events" and the queue "work".
func (s *site) setPolicy(key, value string) {
	s.t.Helper()
	s.admin.Put(harness.Object{"pattern": "^(events|work)$", "apply-to": "all", "definition": harness.Object{key: value}}, "policies", s.vhost, "federate")
}

func (s *site) federateFrom(uri string, settings harness.Object) {
	s.t.Helper()
	s.setUpstream("up", uri, settings)
	s.setPolicy("federation-upstream", "up")
}

func (s *site) bind(queue string, keys ...string) {
	s.t.Helper()
	s.DurableQueue(queue)
	for _, key := range keys {
		check(s.t, s.QueueBind(queue, key, "events", false, nil))
	}
}

func (s *site) list(path ...string) (items []harness.Object) {
	s.t.Helper()
	status, answer := s.admin.Do(http.MethodGet, nil, path...)
	if status != http.StatusOK {
		s.t.Fatalf("GET %q: %d %s", path, status, answer)
	}
	check(s.t, json.Unmarshal([]byte(answer), &items))
	return items
}

// awaitLinks waits for just these links, each as "upstream type status".
func (s *site) awaitLinks(want ...string) (links []harness.Object) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		var got []string
		links = s.list("federation-links", s.vhost)
		for _, l := range links {
			got = append(got, fmt.Sprint(l["upstream"], " ", l["type"], " ", l["status"]))
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("the links are %v, want %q", links, want)
		}
		return nil
	})
	return links
}

func (s *site) awaitLinkError(cause string) {
	s.t.Helper()
	s.awaitLinkState("error", cause)
}

func (s *site) awaitLinkState(state, cause string) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		links := s.list("federation-links", s.vhost)
		if len(links) != 1 || links[0]["status"] != state || !strings.Contains(fmt.Sprint(links[0]["error"]), cause) {
			return fmt.Errorf("the links are %v, want one in the state %s for %q", links, state, cause)
		}
		return nil
	})
}

// awaitMirrored waits until downstreams have bound just these keys to "events".
func (s *site) awaitMirrored(want ...string) {
	s.t.Helper()
	slices.Sort(want)
	harness.Eventually(s.t, func() error {
		var got []string
		for _, b := range s.list("exchanges", s.vhost, "events", "bindings", "source") {
			if b["destination_type"] == "exchange" {
				got = append(got, b["routing_key"].(string))
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("%d keys are mirrored, want %d: %.300s", len(got), len(want), fmt.Sprint(got))
		}
		return nil
	})
}

// federationObjects lists the queues or exchanges that downstreams have made.
func (s *site) federationObjects(kind string) []harness.Object {
	s.t.Helper()
	return slices.DeleteFunc(s.list(kind, s.vhost), func(o harness.Object) bool { return !strings.HasPrefix(o["name"].(string), "federation: ") })
}

func (s *site) awaitNoBuffer() {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		if left := append(s.federationObjects("queues"), s.federationObjects("exchanges")...); len(left) > 0 {
			return fmt.Errorf("left at the upstream: %v", left)
		}
		return nil
	})
}

// expect takes the queue's next messages, which must have these bodies, and returns the last.
func (s *site) expect(queue string, bodies ...string) (d amqp.Delivery) {
	s.t.Helper()
	for _, body := range bodies {
		harness.Eventually(s.t, func() (err error) {
			var found bool
			if d, found, err = s.Get(queue, true); err == nil && !found {
				err = fmt.Errorf("%q has not reached queue %s", body, queue)
			}
			return err
		})
		if string(d.Body) != body {
			s.t.Fatalf("queue %s gave %q, want %q", queue, d.Body, body)
		}
	}
	return d
}

func wantFields(t *testing.T, got, want map[string]any) {
	t.Helper()
	for name, value := range want {
		if fmt.Sprint(got[name]) != fmt.Sprint(value) {
			t.Errorf("%s is %v, want %v, in %v", name, got[name], value, got)
		}
	}
}

func onlyHop(t *testing.T, d amqp.Delivery) amqp.Table {
	t.Helper()
	hops, _ := d.Headers["x-received-from"].([]any)
	if len(hops) != 1 {
		t.Fatalf("want one hop in %v", d.Headers)
	}
	return hops[0].(amqp.Table)
}

// The scenarios below hold whichever broker is on each side.

func federatesExchange(t *testing.T, up, down *site) {
	down.bind("first", "a", "shared")
	down.bind("second", "shared")
	down.federateFrom(up.url, harness.Object{"expires": 600000, "message-ttl": 500000, "reconnect-delay": 1})
	down.awaitLinks("up exchange running")
	up.awaitMirrored("a", "shared")
	wantFields(t, up.federationObjects("queues")[0]["arguments"].(harness.Object),
		harness.Object{"x-expires": 600000, "x-message-ttl": 500000, "x-internal-purpose": "federation"})
	wantFields(t, up.federationObjects("exchanges")[0], harness.Object{"type": "x-federation-upstream"})

	up.SendText("events", "unwanted", "stays")
	up.Send("events", "a", amqp.Publishing{Body: []byte("one"), UserId: "guest", MessageId: "id", Headers: amqp.Table{"own": int16(7)}})
	d := down.expect("first", "one")
	if d.UserId != "" || d.MessageId != "id" || d.Headers["own"] != int16(7) || d.RoutingKey != "a" || d.Exchange != "events" {
		t.Errorf("the message came as %+v", d)
	}
	hop := onlyHop(t, d)
	wantFields(t, hop, harness.Object{
		"uri": strings.Replace(up.url, "guest:guest@", "", 1), "exchange": "events", "redelivered": false,
		"vhost": up.vhost, "cluster-name": up.Conn.Properties["cluster_name"],
	})

	check(t, down.QueueUnbind("first", "shared", "events", nil))
	check(t, down.QueueUnbind("first", "a", "events", nil))
	down.bind("first", "later")
	up.awaitMirrored("later", "shared")
	up.SendText("events", "shared", "two")
	down.expect("second", "two")
	_, err := down.QueueDelete("second", false, false, false)
	check(t, err)
	up.awaitMirrored("later")

	down.admin.Delete("policies", down.vhost, "federate")
	down.awaitLinks()
	up.awaitNoBuffer()
}

func federatesQueue(t *testing.T, up, down *site) {
	down.DurableQueue("work")
	down.DurableQueue("bystander")
	down.federateFrom(up.url, harness.Object{"reconnect-delay": 1})
	down.awaitLinks("up exchange running", "up queue running")
	up.bind("work", "job")
	up.Send("events", "job", amqp.Publishing{Body: []byte("one"), Headers: amqp.Table{"CC": []any{"bystander"}}})
	up.AwaitCounts("work", 1, 0)

	deliveries := down.Subscribe("work", 1)
	d := harness.Receive(t, deliveries)
	wantFields(t, d.Headers, harness.Object{"x-original-exchange": "events", "x-original-routing-key": "job", "x-original-cc": []any{"bystander"}})
	wantFields(t, onlyHop(t, d), harness.Object{"queue": "work", "visit-count": 1, "redelivered": false})
	down.WantDrained("bystander")

	// While the consumer is busy, nothing is pulled. RabbitMQ notices that only once a message waits.
	down.SendText("", "work", "local")
	up.AwaitCounts("work", 0, 0)
	up.SendText("", "work", "two")
	up.AwaitCounts("work", 1, 0)
	for _, want := range []string{"local", "two"} {
		check(t, d.Ack(false))
		if d = harness.Receive(t, deliveries); string(d.Body) != want {
			t.Fatalf("got %q, want %q", d.Body, want)
		}
	}
}

// deliversOnceInRing makes each site the upstream of the next, with hops to spare.
func deliversOnceInRing(t *testing.T, sites ...*site) {
	for i, s := range sites {
		s.bind("all", "#")
		s.federateFrom(sites[(i+1)%len(sites)].url, harness.Object{"max-hops": 5, "reconnect-delay": 1})
	}
	for _, s := range sites {
		s.awaitLinks("up exchange running")
		s.awaitMirrored(slices.Repeat([]string{"#"}, len(sites)-1)...)
	}
	// A message that looped would come before one of the second round.
	for round := range 2 {
		for i, from := range sites {
			body := fmt.Sprint(round, " from ", i)
			from.SendText("events", "key", body)
			for _, s := range sites {
				s.expect("all", body)
			}
		}
	}
	for _, s := range sites {
		s.WantDrained("all")
	}
}
