package release_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

var newArchive = flag.String("write", "", "write this release's archive to a new `file`")

const tenYears = 10 * 365 * 24 * time.Hour

var smallFiles = []string{"--spare-segments", "0", "--cluster-name", "fixture", "--segment-size"}

func TestWriteArchive(t *testing.T) {
	if *newArchive == "" {
		t.Skip("only with -write")
	}
	w := &writer{t: t, root: t.TempDir(), manifest: manifest{}}
	w.writeAlone()
	w.writeCluster()
	check(t, os.WriteFile(filepath.Join(w.root, manifestName), []byte(encode(t, w.manifest)), 0o600))
	pack(t, w.root, *newArchive)
}

// writer drives a broker, and notes in now what that should then hold.
type writer struct {
	*harness.Client
	t        *testing.T
	root     string
	broker   *harness.Broker
	now      contents
	manifest manifest
	sent     int
}

func (w *writer) use(b *harness.Broker) { w.broker, w.Client = b, harness.Connect(w.t, b.URL) }

func (w *writer) ctl(args ...string) {
	run(w.t, append([]string{"ctl", "--url", w.broker.HTTPURL}, args...)...)
}

func (w *writer) noteDefinitions() {
	definitions := get[map[string]any](w.t, w.broker, "definitions")
	for _, name := range []string{"product_version", "rabbit_version", "rabbitmq_version"} {
		delete(definitions, name)
	}
	w.now.Definitions = definitions
}

// note copies now into the manifest.
func (w *writer) note(name string) {
	var c contents
	check(w.t, json.Unmarshal([]byte(encode(w.t, w.now)), &c))
	w.manifest[name] = c
}

func (w *writer) backUp(name string) {
	w.noteDefinitions()
	w.ctl("backup", filepath.Join(w.root, name))
	w.note(name)
}

func (w *writer) declare(queue string, arguments amqp.Table) {
	_, err := w.QueueDeclare(queue, true, false, false, false, arguments)
	check(w.t, err)
}

func (w *writer) next(exchange, key, text string) message {
	w.sent++
	return message{exchange, key, harness.Persistent(fmt.Appendf(nil, "%d %s", w.sent, text))}
}

func (w *writer) send(m message, queues ...string) {
	w.Send(m.Exchange, m.Key, m.Publishing)
	for _, queue := range queues {
		w.now.Queues[queue] = append(w.now.Queues[queue], m)
	}
}

func (w *writer) fill(queue string, count int, text string) {
	for range count {
		w.send(w.next("", queue, text), queue)
	}
}

func (w *writer) acknowledge(queue string, count int) {
	for range count {
		check(w.t, w.Take(queue).Ack(false))
	}
	w.now.Queues[queue] = w.now.Queues[queue][count:]
}

func (w *writer) purge(queue string) {
	_, err := w.QueuePurge(queue, false)
	check(w.t, err)
	w.now.Queues[queue] = nil
}

// thin adds messages, and takes two in three of them ahead.
func (w *writer) thin(queue string, count int, text string) {
	for range count {
		w.fill(queue, 1, text)
		w.fill(queue, 2, "unwanted "+text)
	}
	w.ctl("delete_messages", queue, "--body", "unwanted")
	w.now.Queues[queue] = slices.DeleteFunc(w.now.Queues[queue], func(m message) bool { return strings.Contains(string(m.Body), "unwanted") })
}

// define makes every kind of definition. Its links name only the broker itself.
func (w *writer) define() {
	w.now = contents{Queues: map[string][]message{}}
	type o = harness.Object
	a := harness.NewAdmin(w.t, w.broker.HTTPURL)
	a.Put(o{"description": "a second one", "tags": "one,two", "default_queue_type": "quorum"}, "vhosts", "other")
	a.Put(o{"password": "secret", "tags": "monitoring"}, "users", "app")
	a.Permit("other", "app", "^app", ".*", "^$")
	a.Put(o{"exchange": "amq.topic", "write": "^a", "read": "^b"}, "topic-permissions", "other", "app")
	a.Put(o{"value": 9}, "user-limits", "app", "max-connections")
	a.Put(o{"value": 99}, "vhost-limits", "other", "max-queues")
	a.Put(o{"pattern": "^deep$", "priority": -2, "apply-to": "queues", "definition": o{"max-length": 5000}}, "policies", "/", "long")
	a.Put(o{"pattern": ".*", "definition": o{"max-length-bytes": 1 << 20}}, "operator-policies", "other", "cap")
	a.Put(o{"value": o{"any": []any{1, "two"}}}, "global-parameters", "note")
	a.Put(o{"value": o{"uri": "amqp:///other"}}, "parameters", "federation-upstream", "/", "self")
	a.Put(o{"value": []o{{"upstream": "self"}}}, "parameters", "federation-upstream-set", "/", "set")
	w.declare("from", nil)
	w.declare("to", nil)
	a.Put(o{"value": o{"src-uri": "amqp://", "src-queue": "from", "dest-uri": "amqp://", "dest-queue": "to"}}, "parameters", "shovel", "/", "local")
	for _, kind := range []string{"direct", "fanout", "topic", "headers", "x-consistent-hash", "x-modulus-hash", "x-random", "x-local-random"} {
		check(w.t, w.ExchangeDeclare(kind, kind, true, kind == "topic", kind == "headers", false, nil))
	}
	check(w.t, w.ExchangeBind("headers", "a.#", "topic", false, nil))
	check(w.t, w.QueueBind("to", "", "headers", false, amqp.Table{"x-match": "any", "n": int32(1), "yes": true}))
	check(w.t, w.QueueBind("to", "3", "x-consistent-hash", false, nil))
}

// wait adds messages with a TTL and with a delay: some that last, and some that are soon due.
func (w *writer) wait(queueType string) {
	w.declare(endedQueue, nil)
	w.declare("expiring", amqp.Table{"x-queue-type": queueType, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": endedQueue})
	check(w.t, w.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	check(w.t, w.QueueBind(endedQueue, "", "later", false, nil))
	for _, life := range []time.Duration{tenYears, 20 * time.Second} {
		due, expiring, delayed := time.Now().Add(life).UTC(), w.next("", "expiring", "expires"), w.next("later", "", "is delayed")
		expiring.Expiration, delayed.Headers = fmt.Sprint(life.Milliseconds()), amqp.Table{"x-delay": life.Milliseconds()}
		w.send(expiring)
		w.send(delayed)
		w.now.Waiting = append(w.now.Waiting, timed{"expiring", string(expiring.Body), due}, timed{"amq.delayed.later", string(delayed.Body), due})
	}
}

func (w *writer) writeAlone() {
	flags := append([]string{"--node-name", "fixture"}, append(smallFiles, "16KiB")...)
	b := harness.New(w.t)
	b.DataDir = filepath.Join(w.root, "alone")
	long := strings.Repeat("compressible ", 30)
	for _, compression := range []string{"s2", "zstd", "none"} {
		b.Flags = append(flags, "--compression", compression, "--cold-after", "1s")
		b.Start()
		if w.use(b); compression == "s2" {
			w.define()
		}
		w.declare(compression, nil)
		form := compression
		if compression == "none" {
			w.thin(compression, 40, long)
			form = ""
		} else {
			w.fill(compression, 80, long)
		}
		packed := regexp.MustCompile(`pack ` + form + ` .*\n\d+ +log .*\n\n`) // just before the last file
		harness.Eventually(w.t, func() error {
			if _, output := harness.Run(w.t, "inspect", "segments", b.DataDir); !packed.MatchString(output) {
				return fmt.Errorf("there is no such pack yet:\n%s", output)
			}
			return nil
		})
		b.Stop()
	}
	b.Start()
	w.use(b)
	w.declare("deep", nil)
	w.fill("deep", 700, "deep")
	w.acknowledge("deep", 10)
	w.DurableQueue("left", "fanout")
	w.DurableQueue("right", "fanout")
	w.declare("quorum", amqp.Table{"x-queue-type": "quorum"})
	check(w.t, w.QueueBind("quorum", "", "fanout", false, nil))
	for range 5 {
		w.send(message{"fanout", "all.properties", amqp.Publishing{
			Headers:     amqp.Table{"text": "é", "number": int32(-7), "yes": true, "list": []any{1.5, nil}, "table": amqp.Table{"bytes": []byte{0xff}}},
			ContentType: "text/plain", ContentEncoding: "identity", DeliveryMode: amqp.Persistent, CorrelationId: "c", ReplyTo: "r", MessageId: "m",
			Timestamp: time.Unix(1e9, 0).UTC(), Type: "t", UserId: "guest", AppId: "a", Body: w.next("", "", "\x00\xff").Body,
		}}, "left", "right", "quorum")
	}
	w.acknowledge("left", 2)
	w.thin("quorum", 3, "quorum")
	w.declare("priorities", amqp.Table{"x-max-priority": int32(5)})
	for i := range 12 {
		m := w.next("", "priorities", "ranked")
		m.Priority = uint8(i % 3 * 2)
		w.send(m, "priorities")
	}
	slices.SortStableFunc(w.now.Queues["priorities"], func(a, b message) int { return int(b.Priority) - int(a.Priority) })
	w.declare("purged", nil)
	w.fill("purged", 5, "purged")
	w.wait("classic")
	w.backUp("alone-backup")

	// All so far goes into a checkpoint, and the rest stays beyond it.
	b.Stop()
	b.Start()
	w.use(b)
	w.purge("purged")
	w.acknowledge("right", 1)
	w.fill("purged", 2, "after the purge")
	w.fill("deep", 2, "in the tail")
	w.fill("quorum", 2, "in the tail")
	b.Kill()
	w.note("alone")
}

func (w *writer) writeCluster() {
	c := harness.NewCluster(w.t, len(members), append(smallFiles, "256KiB")...)
	for _, node := range c.Nodes {
		node.DataDir = filepath.Join(w.root, node.Name)
	}
	c.Start()
	w.use(c.Nodes[0])
	w.define()
	w.declare("homed", nil)
	w.fill("homed", 5, "on one node")
	w.declare("replicated", amqp.Table{"x-queue-type": "quorum"})
	w.fill("replicated", 20, "before")
	w.wait("quorum")
	w.backUp("cluster-backup")

	keyed := func() {
		for i := range 20 {
			m := w.next(shardedQueue, fmt.Sprint("key-", i%10), "keyed")
			w.send(m)
			w.now.Sharded = append(w.now.Sharded, m)
		}
	}
	w.ctl("shard", "create", shardedQueue, "--shards", "1")
	keyed()
	w.ctl("shard", "resize", shardedQueue, "--shards", "2")
	keyed()
	w.noteDefinitions()

	away := c.Nodes[2]
	away.Stop()
	w.acknowledge("replicated", 5)
	w.thin("replicated", 5, "while a replica was away")
	// A restart drops the applied entries, so that only a snapshot can help.
	c.Nodes[0].Stop()
	c.Nodes[1].Stop()
	c.Nodes[0].Launch()
	c.Nodes[1].Start()
	c.Nodes[0].Await()
	w.use(c.Nodes[0])
	w.fill("replicated", 1, "under a new leader")
	// The kill must beat the next checkpoint. If it does not, the other tests reject the archive.
	away.Launch()
	w.awaitStored(away, "under a new leader")
	w.fill("replicated", 1, "in the tail")
	w.awaitStored(away, "in the tail")
	for _, node := range slices.Backward(c.Nodes) {
		node.Kill()
	}
	w.note("cluster")
}

func (w *writer) awaitStored(b *harness.Broker, text string) {
	harness.Eventually(w.t, func() error {
		segments, _ := filepath.Glob(filepath.Join(b.DataDir, "messages", "segments", "*.seg")) // the pattern is valid
		for _, path := range segments {
			if data, err := os.ReadFile(path); err == nil && bytes.Contains(data, []byte(text)) {
				return nil
			}
		}
		return fmt.Errorf("%s has not stored %q", b.Name, text)
	})
}
