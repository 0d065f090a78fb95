package links_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// sizeLimit is the largest body that the destination of a retryRig takes.
const sizeLimit = 10_000

// declareStrict declares a quorum queue that drops a message the first time it comes back.
func declareStrict(t *testing.T, c *harness.Client, queue string) {
	t.Helper()
	_, err := c.QueueDeclare(queue, true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 0})
	check(t, err)
}

func numbered(n int) (bodies []string) {
	for i := range n {
		bodies = append(bodies, fmt.Sprintf("m%03d", i))
	}
	return bodies
}

// awaitAbove waits until a count in a shovel's status has passed least.
func (h *shovelHost) awaitAbove(name, field string, least int) {
	h.t.Helper()
	harness.Eventually(h.t, func() error {
		status := h.status(name)
		if count, _ := status[field].(float64); int(count) <= least {
			return fmt.Errorf("want %s above %d in %v", field, least, status)
		}
		return nil
	})
}

// retryRig is one shovel from a strict queue. The shovel, its queue at each end
// and its user at the destination all have one name.
type retryRig struct {
	t          *testing.T
	name       string
	runner, to *shovelHost
	source     *harness.Client
	sourceURI  string
	path       *proxy // to the destination
}

func (r *retryRig) define(changes harness.Object) {
	value := harness.Object{
		"src-uri": r.sourceURI, "src-queue": r.name, "dest-uri": "amqp://" + r.name + ":p@" + r.path.Address, "dest-queue": r.name,
	}
	maps.Copy(value, changes)
	r.runner.define(r.name, value)
}

func (r *retryRig) await(want harness.Object) { r.t.Helper(); r.runner.await(r.name, want) }

func (r *retryRig) allowWriting(pattern string) { r.to.api.Permit("/", r.name, ".*", pattern, ".*") }

// retriesSpendNothing runs each kind of refusal against one source.
func retriesSpendNothing(t *testing.T, runner *shovelHost, sourceURL, sourceURI string) {
	to := newShovelHost(t, "--max-message-size", fmt.Sprint(sizeLimit))
	for name, scenario := range map[string]func(*retryRig){
		"no permission": withoutPermission, "permission revoked": withPermissionRevoked, "oversized": withOversizedMessages,
		"full queue": withFullQueue, "unroutable": withoutRoute, "flapping": withFlappingDestination,
	} {
		t.Run(name, func(t *testing.T) {
			r := &retryRig{
				t: t, name: harness.Name(), runner: runner.in(t), to: to.in(t),
				source: harness.Connect(t, sourceURL), sourceURI: sourceURI, path: newProxy(t, to.Address),
			}
			declareStrict(t, r.source, r.name)
			r.to.api.Put(harness.Object{"password": "p", "tags": ""}, "users", r.name)
			r.allowWriting(".*")
			t.Cleanup(func() {
				r.runner.api.Do(http.MethodDelete, nil, "parameters", "shovel", "/", r.name)
				_, err := r.source.QueueDelete(r.name, false, false, false)
				check(t, err)
			})
			scenario(r)
		})
	}
}

// in returns the same host for a subtest.
func (h *shovelHost) in(t *testing.T) *shovelHost {
	return &shovelHost{Broker: h.Broker, Client: harness.Connect(t, h.URL), api: harness.NewAdmin(t, h.HTTPURL), t: t}
}

func withoutPermission(r *retryRig) {
	bodies := numbered(200)
	r.allowWriting("")
	r.source.SendText("", r.name, bodies...)
	r.define(nil)
	r.await(harness.Object{"state": "error", "error": "ACCESS_REFUSED"})
	r.source.AwaitCounts(r.name, len(bodies), 0)
	r.allowWriting(".*")
	r.to.DurableQueue(r.name)
	r.to.awaitQueue(r.name, bodies...)
}

func withPermissionRevoked(r *retryRig) {
	bodies := numbered(200)
	r.define(nil)
	r.await(harness.Object{"state": "running"})
	r.allowWriting("")
	r.source.SendText("", r.name, bodies...)
	r.await(harness.Object{"state": "error", "error": "ACCESS_REFUSED"})
	r.allowWriting(".*")
	r.to.awaitQueue(r.name, bodies...)
}

func withOversizedMessages(r *retryRig) {
	healthy := numbered(200)
	large := amqp.Publishing{MessageId: "large", Body: make([]byte, sizeLimit+1)}
	for part := range slices.Chunk(healthy, 50) {
		r.source.Send("", r.name, large)
		r.source.SendText("", r.name, part...)
	}
	r.define(nil)
	r.await(harness.Object{"state": "blocked", "error": "larger than configured max size", "forwarded": 200, "pending": 4})
	r.await(harness.Object{"error": `(message_id "large", routing key "` + r.name + `" and 10001 bytes), and 3 more`})
	r.runner.awaitAbove(r.name, "refused", 5)
	r.source.SendText("", r.name, "later")
	r.to.awaitQueue(r.name, append(healthy, "later")...)

	// The same address now leads to a broker that takes them.
	roomy := newShovelHost(r.t)
	roomy.api.Put(harness.Object{"password": "p", "tags": ""}, "users", r.name)
	roomy.api.Permit("/", r.name, ".*", ".*", ".*")
	r.path.Point(roomy.Address)
	r.path.Cut()
	r.await(harness.Object{"state": "running", "forwarded": 205, "pending": 0})
	roomy.AwaitCounts(r.name, 4, 0)
}

func withFullQueue(r *retryRig) {
	bodies := numbered(20)
	_, err := r.to.QueueDeclare(r.name, true, false, false, false, amqp.Table{"x-max-length": 5, "x-overflow": "reject-publish"})
	check(r.t, err)
	r.source.SendText("", r.name, bodies...)
	r.define(nil)
	r.await(harness.Object{"state": "blocked", "error": "full", "forwarded": 5})
	r.runner.awaitAbove(r.name, "refused", 30)
	wantInAnyOrder(r.t, r.to.Subscribe(r.name, 0), bodies)
	r.await(harness.Object{"state": "running", "forwarded": len(bodies), "pending": 0})
}

func wantInAnyOrder(t *testing.T, deliveries <-chan amqp.Delivery, want []string) {
	t.Helper()
	var got []string
	for range want {
		got = append(got, string(harness.Receive(t, deliveries).Body))
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func withoutRoute(r *retryRig) {
	r.source.SendText("", r.name, "a", "b")
	r.define(harness.Object{"dest-queue": nil, "dest-exchange": "amq.direct"})
	r.await(harness.Object{"state": "blocked", "error": "cannot route"})
	r.runner.awaitAbove(r.name, "refused", 4)
	r.to.DurableQueue(r.name)
	check(r.t, r.to.QueueBind(r.name, r.name, "amq.direct", false, nil))
	r.await(harness.Object{"state": "running", "forwarded": 2})
	wantInAnyOrder(r.t, r.to.Subscribe(r.name, 0), []string{"a", "b"})
}

func withFlappingDestination(r *retryRig) {
	r.define(nil)
	for round, down := range []bool{false, true, false} {
		r.await(harness.Object{"state": "running", "forwarded": 10 * round})
		r.path.Stall()
		r.source.SendText("", r.name, numbered(10)...)
		r.await(harness.Object{"pending": 10})
		if down {
			r.path.Point("")
		}
		r.path.Cut()
		r.path.Resume()
		if down {
			r.await(harness.Object{"state": "error", "error": "connecting to"})
			r.path.Point(r.to.Address)
		}
	}
	r.to.awaitQueue(r.name, slices.Repeat(numbered(10), 3)...)
}

func TestRetriesSpendNoDeliveryLimitOfALocalSource(t *testing.T) {
	t.Parallel()
	h := newShovelHost(t)
	retriesSpendNothing(t, h, h.URL, "amqp://")
}

// Without the capability, the source counts as RabbitMQ and release 0.1 do.
func TestRetriesSpendNoDeliveryLimitOfASourceThatCountsEveryReturn(t *testing.T) {
	t.Parallel()
	h := newShovelHost(t)
	p := newProxy(t, h.Address)
	p.Hide("siltmq.uncounted_requeue")
	retriesSpendNothing(t, h, h.URL, p.URL)
}

func TestHeldMessageOutlastsTheConsumerTimeout(t *testing.T) {
	t.Parallel()
	h := newShovelHost(t, "--consumer-timeout", "50ms")
	h.fill("in", "a")
	h.define("s", harness.Object{"dest-queue": nil, "dest-exchange": "amq.direct"})
	h.awaitAbove("s", "refused", 3)
	if strings.Contains(h.Log(), "timed out") {
		t.Error("the source took the message back")
	}
}

func TestStoppingAShovelSpendsNoDeliveryLimit(t *testing.T) {
	t.Parallel()
	h := newShovelHost(t)
	p := newProxy(t, h.Address)
	declareStrict(t, h.Client, "in")
	h.SendText("", "in", "a", "b")
	holding := func(source string) {
		t.Helper()
		h.define("s", harness.Object{"src-uri": source, "dest-queue": nil, "dest-exchange": "amq.direct"})
		h.await("s", harness.Object{"state": "blocked", "pending": 2})
	}
	holding("amqp://")
	holding(p.URL)
	p.Point("")
	p.Cut()
	h.AwaitCounts("in", 2, 0)
	holding("amqp://")
	h.Stop()
	h.boot()
	holding("amqp://")
	h.api.Delete("shovels", "vhost", "/", "s")
	h.AwaitCounts("in", 2, 0)

	// Other clients' returns still count.
	other := h.Sibling()
	other.Take("in")
	check(t, other.Close())
	h.AwaitCounts("in", 1, 0)
}

func TestShovelThatChangesNodeSpendsNoDeliveryLimit(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3)
	first := (&shovelHost{Broker: cluster.Nodes[0]}).in(t)
	first.define("s", harness.Object{"src-predeclared": true, "dest-queue": nil, "dest-exchange": "amq.direct"})
	name := first.await("s", harness.Object{"state": "error"})["node"].(string)
	runner := cluster.Node(name)
	leader := (&shovelHost{Broker: cluster.Others(runner)[0]}).in(t)
	declareStrict(t, leader.Client, "in")
	leader.SendText("", "in", "a", "b")
	for _, end := range []func(){runner.Stop, runner.Kill} {
		leader.await("s", harness.Object{"state": "blocked", "pending": 2, "node": name})
		end()
		leader.await("s", harness.Object{"state": "blocked", "pending": 2})
		runner.Start()
	}
	leader.DurableQueue("out")
	check(t, leader.QueueBind("out", "in", "amq.direct", false, nil))
	wantInAnyOrder(t, leader.Subscribe("out", 0), []string{"a", "b"})
}

func TestFederationIntoAFullQueueSpendsNoDeliveryLimit(t *testing.T) {
	up, down := twoSites(t)
	up.admin.Put(harness.Object{"pattern": "^federation: ", "apply-to": "queues", "definition": harness.Object{"delivery-limit": 0}}, "policies", "/", "strict")
	_, err := down.QueueDeclare("q", true, false, false, false, amqp.Table{"x-max-length": 5, "x-overflow": "reject-publish"})
	check(t, err)
	check(t, down.QueueBind("q", "#", "events", false, nil))
	p := newProxy(t, up.broker.Address)
	p.Hide("siltmq.uncounted_requeue")
	down.federateFrom(p.URL, harness.Object{"queue-type": "quorum"})
	down.awaitLinks("up exchange running")
	bodies := numbered(20)
	up.SendText("events", "key", bodies...)
	down.awaitLinkState("blocked", "full")
	wantInAnyOrder(t, down.Subscribe("q", 0), bodies)
	down.awaitLinks("up exchange running")
}

func TestShovelWithoutPermissionForOneExchangeServesTheOthers(t *testing.T) {
	t.Parallel()
	h := newShovelHost(t)
	h.api.Put(harness.Object{}, "vhosts", "v")
	h.api.Permit("v", "guest", ".*", ".*", ".*")
	to := harness.Connect(t, harness.As(t, h.URL, "guest", "guest", "v"))
	to.DurableQueue("out", "amq.direct", "amq.fanout")
	h.api.Permit("v", "guest", ".*", "direct", ".*")
	h.DurableQueue("in", "amq.direct", "amq.fanout")
	forbidden := numbered(30)
	h.SendText("amq.fanout", "", forbidden...)
	h.SendText("amq.direct", "", "allowed")
	h.define("s", harness.Object{"dest-uri": "amqp:///v", "dest-queue": nil})
	h.await("s", harness.Object{"state": "blocked", "error": "amq.fanout", "forwarded": 1, "pending": 30})
	h.api.Permit("v", "guest", ".*", ".*", ".*")
	h.await("s", harness.Object{"state": "running", "forwarded": 31})
	to.WantDrained("out", append([]string{"allowed"}, forbidden...)...)
}
