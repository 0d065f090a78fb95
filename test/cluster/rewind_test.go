package cluster_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// keeper is a queue with a rewind window. It lives on home, and its user works through another node if there is one.
type keeper struct {
	operator
	client      *harness.Client
	home, entry *harness.Broker
	kind, name  string
}

// keepAll gives a window to the queues whose names begin with "kept".
func keepAll(o operator, definition harness.Object) {
	o.Put(harness.Object{"pattern": "^kept", "definition": definition}, "policies", "/", "keep")
}

func declareOn(t *testing.T, node *harness.Broker, name, kind string, arguments amqp.Table) {
	t.Helper()
	if arguments == nil {
		arguments = amqp.Table{}
	}
	arguments["x-queue-type"] = kind
	_, err := connect(t, node).QueueDeclare(name, true, false, false, false, arguments)
	check(t, err)
}

func (k *keeper) declare(arguments amqp.Table) {
	k.t.Helper()
	declareOn(k.t, k.home, k.name, k.kind, arguments)
	k.sees("true", "purge_undoable", "queues", "/", k.name) // in a cluster, once the features are in force
}

func (k *keeper) keeps(count int) {
	k.t.Helper()
	k.sees(fmt.Sprint(count), "messages_kept", "queues", "/", k.name)
}

// pass sends messages, each with its body as the header "name", and acknowledges them.
func (k *keeper) pass(bodies ...string) {
	k.t.Helper()
	for _, body := range bodies {
		m := harness.Persistent([]byte(body))
		m.Headers = amqp.Table{"name": body}
		k.client.Send("", k.name, m)
		check(k.t, k.client.Take(k.name).Ack(false))
	}
}

type browsed struct {
	Payload string
	LeftAs  string    `json:"left_as"`
	LeftAt  time.Time `json:"left_at"`
	Arrived time.Time `json:"arrived_at"`
	Expires time.Time `json:"expires_at"`
}

func (k *keeper) browse(options ...string) (messages []browsed) {
	k.t.Helper()
	code, output := harness.Run(k.t, append([]string{"ctl", "--url", k.url, "--formatter=json", "browse", k.name}, options...)...)
	if code != 0 || json.Unmarshal([]byte(output), &messages) != nil {
		k.t.Fatalf("browse %q: exit code %d: %s", options, code, output)
	}
	return messages
}

func TestRewindOnALoneNode(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	testRewind(t, node, node)
}

func TestRewindThroughANodeThatDoesNotServeTheQueue(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	testRewind(t, c.Nodes[0], c.Nodes[1])

	o := operate(t, c.Nodes[2])
	o.Put(harness.Object{"shards": 2}, "sharded-queues", "/", "kept-wide")
	for _, line := range []string{"rewind kept-wide --to 1h", "browse kept-wide --past", "purge_queue kept-wide --undoable"} {
		o.ctl(70, line, "is a sharded queue", "kept-wide.0, kept-wide.1")
	}
	connect(t, c.Nodes[2]).SendText("", "kept-wide.1", "one")
	o.ctl(0, "purge_queue kept-wide.1")
	o.ctl(0, "export_messages kept-wide --past", `"left_as":"purged"`, `"body":"one"`)
	o.ctl(0, "rewind kept-wide.1 --to 1h", "Done: 1 rewound")
}

func testRewind(t *testing.T, home, entry *harness.Broker) {
	keepAll(operate(t, entry), harness.Object{"rewind-window": 3_600_000})
	cases := map[string]func(*keeper){
		"causes": everyCauseIsKeptWithItsTime, "selection": aRewindSelects, "copies": aRewindCopiesToAnotherQueue,
		"priorities": rewoundMessagesKeepTheirPriority, "ttl": aRewindRestartsTheTTL, "limit": aRewindPushesNothingOut,
	}
	for _, kind := range undoneTypes {
		for name, run := range cases {
			if name == "priorities" && kind == "quorum" {
				continue
			}
			t.Run(kind+" "+name, func(t *testing.T) {
				run(&keeper{operator: operate(t, entry), client: connect(t, entry), home: home, entry: entry, kind: kind, name: "kept-" + kind + "-" + name})
			})
		}
	}
}

func everyCauseIsKeptWithItsTime(k *keeper) {
	t, c, grave := k.t, k.client, "grave-"+k.kind
	c.DurableQueue(grave)
	arguments := amqp.Table{"x-max-length": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": grave}
	// Each message's body is the cause for which it leaves.
	steps := []func(){
		func() { k.pass("acknowledged") },
		func() {
			c.SendText("", k.name, "rejected")
			check(t, c.Take(k.name).Reject(false))
		},
		func() {
			c.Send("", k.name, amqp.Publishing{Body: []byte("expired"), Expiration: "1", DeliveryMode: amqp.Persistent})
		},
		func() {
			c.SendText("", k.name, "maxlen")
			c.SendText("", k.name, "purged")
		},
		func() { k.ctl(0, "purge_queue "+k.name) },
	}
	if k.kind == "quorum" {
		arguments["x-delivery-limit"] = 0
		steps = append(steps, func() {
			c.SendText("", k.name, "delivery_limit")
			check(t, c.Take(k.name).Reject(true))
		})
	}
	k.declare(arguments)
	var times []time.Time
	for i, step := range steps {
		times = append(times, time.Now())
		step()
		k.keeps(i + 1)
	}
	times = append(times, time.Now())

	past := k.browse("--past")
	if len(past) != len(steps) {
		t.Fatalf("the past is %+v", past)
	}
	const rounding = 10 * time.Millisecond
	for i, m := range past {
		if m.LeftAs != m.Payload || m.LeftAt.Before(times[i].Add(-rounding)) || m.LeftAt.After(times[i+1].Add(rounding)) {
			t.Errorf("%q left as %s at %v, want between %v and %v", m.Payload, m.LeftAs, m.LeftAt, times[i], times[i+1])
		}
	}
	k.ctl(0, "browse "+k.name+" --past --left-as expired", "left_at\tleft_as", "Z\texpired\t")
	k.ctl(0, "rewind "+k.name+" --to 1h --left-as rejected", "Done: 1 rewound")
	c.WantDrained(k.name, "rejected*")
	c.AwaitCounts(grave, len(steps)-2, 0) // a rewind takes no dead letter back
}

func aRewindSelects(k *keeper) {
	k.declare(nil)
	k.pass("early")
	k.keeps(1)
	to := k.browse("--past")[0].Arrived.Add(time.Millisecond).Format(time.RFC3339Nano)
	k.pass("red1", "blue", "red2", "red3", "green")
	k.client.SendText("", k.name, "waiting")
	k.keeps(6)
	rewind := "rewind " + k.name + " --to " + to

	k.ctl(0, "rewind "+k.name+" --to 1h --dry-run", "6 would be rewound", "Messages are kept from 20")
	k.ctl(0, rewind+" --dry-run", "5 would be rewound")
	k.ctl(0, "export_messages "+k.name+" --past --since "+to+" --limit 1", `"left_as":"acknowledged"`, `"body":"red1"`)
	k.ctl(0, rewind+" --routing-key other", "Done: 0 rewound")
	k.ctl(0, rewind+" --header name=green", "Done: 1 rewound")
	k.ctl(0, rewind+" --body red --limit 2", "Done: 2 rewound")
	k.ctl(0, rewind+" --rate 1000", "Done: 2 rewound")
	k.ctl(0, rewind, "Done: 0 rewound")
	k.keeps(1)
	k.ctl(0, "list_queues name messages_kept rewind_window", k.name+"\t1\t3600000")
	k.ctl(0, "audit --type messages.rewound --name "+k.name, "\t2\t", `state="done"`)
	k.client.WantDrained(k.name, "waiting", "green*", "red1*", "red2*", "blue*", "red3*")
}

func aRewindCopiesToAnotherQueue(k *keeper) {
	k.declare(nil)
	k.pass("1", "2", "3")
	k.keeps(3)
	for _, kind := range undoneTypes {
		for place, node := range []*harness.Broker{k.home, k.entry} {
			target := fmt.Sprint("copy-of-", k.kind, "-", kind, place)
			declareOn(k.t, node, target, kind, nil)
			k.ctl(0, "rewind "+k.name+" --to 1h --destination "+target, "Done: 3 rewound")
			k.client.WantDrained(target, "1*", "2*", "3*")
		}
	}
	k.ctl(65, "rewind "+k.name+" --to 1h --destination missing", "missing")
	if past := k.browse("--past"); len(past) != 3 {
		k.t.Errorf("copying left a past of %+v", past)
	}
	k.client.WantDrained(k.name)
}

func rewoundMessagesKeepTheirPriority(k *keeper) {
	k.declare(amqp.Table{"x-max-priority": 5})
	send := func(body string, priority uint8) {
		k.client.Send("", k.name, amqp.Publishing{Body: []byte(body), Priority: priority, DeliveryMode: amqp.Persistent})
	}
	send("low1", 0)
	send("high1", 5)
	send("low2", 0)
	send("high2", 5)
	k.client.WantDrained(k.name, "high1", "high2", "low1", "low2")
	k.keeps(4)
	send("middle", 3)
	k.ctl(0, "rewind "+k.name+" --to 1h", "Done: 4 rewound")
	k.client.WantDrained(k.name, "high1*", "high2*", "middle", "low1*", "low2*")
}

func aRewindRestartsTheTTL(k *keeper) {
	k.declare(amqp.Table{"x-message-ttl": 600_000})
	k.client.SendText("", k.name, "queue's")
	k.client.Send("", k.name, amqp.Publishing{Body: []byte("own"), Expiration: "300000", DeliveryMode: amqp.Persistent})
	before := k.browse()
	k.ctl(0, "purge_queue "+k.name)
	k.ctl(0, "rewind "+k.name+" --to 1h", "Done: 2 rewound")
	for i, m := range k.browse() {
		gained := m.Expires.Sub(before[i].Expires)
		if !m.Arrived.Equal(before[i].Arrived) || gained <= 0 || gained > time.Since(m.Arrived)+time.Second {
			k.t.Errorf("%+v has become %+v", before[i], m)
		}
	}
}

func aRewindPushesNothingOut(k *keeper) {
	k.declare(amqp.Table{"x-max-length": 2})
	k.pass("1", "2", "3", "4")
	k.keeps(4)
	k.client.SendText("", k.name, "waiting")
	if status, answer := k.Do(http.MethodPost, harness.Object{"action": "rewind", "to": "1h"}, "queues", "/", k.name, "moves"); status != http.StatusAccepted {
		k.t.Fatalf("%d %s", status, answer)
	}
	k.sees("2 3", "messages_ready messages_kept", "queues", "/", k.name)
	deliveries := k.client.Subscribe(k.name, 1)
	var got []string
	for range 5 {
		d := harness.Receive(k.t, deliveries)
		got = append(got, harness.Label(d))
		check(k.t, d.Ack(false))
	}
	if strings.Join(got, " ") != "waiting 1* 2* 3* 4*" {
		k.t.Errorf("the consumer got %q", got)
	}
}

func TestAPurgeIsUndoneAfterAKill(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	testUndoAfterAKill(t, node, node)
}

func TestAPurgeIsUndoneAfterItsQueuesNodeWasKilled(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	testUndoAfterAKill(t, c.Nodes[0], c.Nodes[1])
}

// The queues have no window. Message 0 is with a consumer at the purge, and 1 has come back from one.
func testUndoAfterAKill(t *testing.T, home, entry *harness.Broker) {
	const count = 3000
	o, c := operate(t, entry), connect(t, entry)
	for _, kind := range undoneTypes {
		k := keeper{operator: o, client: c, home: home, kind: kind, name: kind}
		k.declare(nil)
		sendNumbered(k.client, kind, 0, count, 100)
		k.client.Take(kind)
		check(t, k.client.Take(kind).Nack(false, true))
		k.client.AwaitCounts(kind, count-1, 0)
		o.ctl(0, "purge_queue "+kind+" --undoable", "Purged 2999 messages; undo_purge brings them back until 20")
	}
	home.Kill()
	home.Start()
	_ = c.Conn.Close() // on a lone node it has ended already

	o = operate(t, entry)
	for _, kind := range undoneTypes {
		o.sees("running 1 2999 2999", "state messages_ready undoable_purge.messages undoable_purge.messages_kept", "queues", "/", kind)
		o.ctl(0, "undo_purge "+kind, "Done: 2999 of the 2999 purged messages came back")
		o.ctl(70, "undo_purge "+kind, "has no purge that can still be undone")
	}
	home.Kill()
	home.Start()
	for _, kind := range undoneTypes {
		operate(t, home).sees("running 3000 <nil>", "state messages_ready messages_kept", "queues", "/", kind)
		wantNumbered(t, connect(t, home), kind, 0, count)
	}
}
