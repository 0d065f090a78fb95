package links_test

import (
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// asPolicymaker is the site as seen by "maker", who may do all in its vhost and nothing in others.
func (s *site) asPolicymaker() *site {
	s.admin.Put(harness.Object{"password": "secret", "tags": "policymaker"}, "users", "maker")
	s.admin.Permit(s.vhost, "maker", ".*", ".*", ".*")
	maker := *s
	maker.admin = harness.NewAdmin(s.t, strings.Replace(s.broker.HTTPURL, "guest:guest", "maker:secret", 1))
	return &maker
}

func TestLinksLendAPolicymakerNoIdentity(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	maker := s.asPolicymaker()
	withKey := strings.Replace(s.url, "amqp:", "amqps:", 1) + "?certfile=" + t.TempDir() + "/node.pem"
	for _, c := range []struct {
		component, cause string
		value            any
	}{
		{"shovel", "certfile", harness.Object{"src-uri": "amqp://", "src-queue": "q", "dest-uri": withKey}},
		{"federation-upstream", "certfile", harness.Object{"uri": withKey}},
		{"federation-upstream", "trust-user-id", harness.Object{"uri": s.url, "trust-user-id": true}},
		{"federation-upstream-set", "trust-user-id", []harness.Object{{"upstream": "p", "trust-user-id": true}}},
	} {
		body := harness.Object{"value": c.value}
		if status, answer := maker.admin.Do(http.MethodPut, body, "parameters", c.component, "/", "p"); status != http.StatusBadRequest || !strings.Contains(answer, c.cause) {
			t.Errorf("%s %v: %d %s", c.component, c.value, status, answer)
		}
		s.admin.Put(body, "parameters", c.component, "/", "p")
	}
}

func TestFederationSetCannotRedirectAnotherUsersUpstream(t *testing.T) {
	t.Parallel()
	down := newSite(t)
	up := siteIn(t, down.admin, down.url)
	check(t, up.ExchangeDeclare("private", "topic", true, false, false, false, nil))
	down.bind("q", "#")
	down.setUpstream("up", "amqp:///"+up.vhost, harness.Object{"exchange": "events"})
	setMember := func(by *site, member harness.Object) {
		by.admin.Put(harness.Object{"value": []harness.Object{member}}, "parameters", "federation-upstream-set", "/", "set")
	}
	maker := down.asPolicymaker()
	setMember(maker, harness.Object{"upstream": "up", "prefetch-count": 5})
	maker.setPolicy("federation-upstream-set", "set")
	down.awaitLinks("up exchange running")

	setMember(maker, harness.Object{"upstream": "up", "exchange": "private"})
	down.awaitLinkError(`a set by "maker" cannot choose its exchange`)
	up.awaitNoBuffer()

	setMember(down, harness.Object{"upstream": "up", "exchange": "private"})
	down.awaitLinks("up exchange running")
	up.SendText("private", "key", "allowed")
	down.expect("q", "allowed")
}

// The node's end of such a link could write to any queue.
func TestFederationLeavesOutTheDefaultExchange(t *testing.T) {
	t.Parallel()
	down := newSite(t)
	down.setUpstream("up", "amqp:///"+siteIn(t, down.admin, down.url).vhost, harness.Object{"exchange": "events"})
	down.admin.Put(harness.Object{"pattern": "^(events)?$", "apply-to": "exchanges", "definition": harness.Object{"federation-upstream": "up"}}, "policies", "/", "federate")
	down.awaitLinks("up exchange running")
}

func TestFederatedExchangeNeedsItsAuthorsPermission(t *testing.T) {
	for name, internal := range map[string]bool{"plain": false, "internal": true} {
		t.Run(name, func(t *testing.T) {
			up, down := twoSites(t)
			check(t, down.ExchangeDelete("events", false, false))
			check(t, down.ExchangeDeclare("events", "topic", true, false, internal, false, nil))
			down.bind("q", "#")
			down.asPolicymaker().federateFrom(up.url, nil)
			down.awaitLinks("up exchange running")

			down.admin.Permit("/", "maker", ".*", "^other$", ".*")
			down.awaitLinkError("write access to exchange 'events' in vhost '/' refused for user 'maker'")
			up.SendText("events", "key", "waits")
			up.AwaitCounts(up.federationObjects("queues")[0]["name"].(string), 1, 0)
			down.WantDrained("q")
			down.admin.Permit("/", "maker", "", "^events$", "")
			down.expect("q", "waits")

			down.admin.Delete("users", "maker")
			down.awaitLinkError("access to vhost '/' refused for user 'maker'")
			up.SendText("events", "key", "adopted")
			down.setUpstream("up", up.url, nil)
			down.expect("q", "adopted")
		})
	}
}

func TestFederatedQueueNeedsItsAuthorsPermission(t *testing.T) {
	up, down := twoSites(t)
	check(t, down.ExchangeDelete("events", false, false))
	up.DurableQueue("work")
	up.SendText("", "work", "job")
	down.DurableQueue("work")
	deliveries := down.Subscribe("work", 1)
	maker := down.asPolicymaker()
	down.admin.Permit("/", "maker", ".*", "", ".*")
	maker.federateFrom(up.url, nil)
	down.awaitLinkError("write access to exchange 'amq.default' in vhost '/' refused for user 'maker'")
	up.AwaitCounts("work", 1, 0)
	down.admin.Permit("/", "maker", "", `^amq\.default$`, "")
	if d := harness.Receive(t, deliveries); string(d.Body) != "job" {
		t.Errorf("got %q, want the job", d.Body)
	}
}

func TestFederationKeepsToItsAuthorsTopics(t *testing.T) {
	up, down := twoSites(t)
	down.bind("q", "#")
	maker := down.asPolicymaker()
	allow := func(keys string) {
		down.admin.Put(harness.Object{"exchange": "events", "write": keys, "read": ""}, "topic-permissions", "/", "maker")
	}
	allow("^{username}$")
	maker.federateFrom(up.url, nil)
	down.awaitLinks("up exchange running")
	up.SendText("events", "maker", "own")
	up.SendText("events", "other", "by key")
	up.Send("events", "maker", amqp.Publishing{Body: []byte("by copy"), Headers: amqp.Table{"CC": []any{"maker", "copy"}}})
	up.SendText("events", "maker", "overtakes")
	down.expect("q", "own", "overtakes")
	down.awaitLinkState("blocked", `write access to topic "other"`)
	down.WantDrained("q")
	allow("^(maker|other)$")
	down.awaitLinkState("blocked", `write access to topic "copy"`)
	down.expect("q", "by key")
	down.WantDrained("q")
	down.admin.Delete("topic-permissions", "/", "maker")
	down.expect("q", "by copy")
}
