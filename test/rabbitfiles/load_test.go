//go:build rabbitmq

package rabbitfiles

import (
	"fmt"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

const (
	otherVHost = "other/vhost"
	oddName    = "né 日本\x1b[2J"
	// RabbitMQ keeps bodies of 4 KiB and more in the shared store.
	smallSize, sharedSize = 100, 5000
)

// loader fills a node with backlogs.
type loader struct {
	*node
	client *harness.Client
	// serial makes every body differ.
	serial uint64
}

// connect begins each stage, because the harness gives a connection a limited life.
func (l *loader) connect() { l.client = harness.Connect(l.t, l.url("/")) }

func (l *loader) declare(name string, arguments amqp.Table) {
	_, err := l.client.QueueDeclare(name, true, false, false, false, arguments)
	check(l.t, err)
}

// messages returns persistent messages whose sizes take turns.
func (l *loader) messages(count int, sizes ...int) (messages []amqp.Publishing) {
	for i := range count {
		l.serial++
		messages = append(messages, harness.Persistent(harness.Body(l.serial, sizes[i%len(sizes)])))
	}
	return messages
}

// settle takes the first count messages and acknowledges those that pick chooses.
// The others stay unacknowledged. It returns once the queue has seen it all.
func (l *loader) settle(queue string, count int, pick func(i int) bool) {
	consumer := l.client.Sibling()
	deliveries := consumer.Subscribe(queue, count)
	taken := make([]amqp.Delivery, count)
	for i := range taken {
		taken[i] = harness.Receive(l.t, deliveries)
	}
	check(l.t, consumer.Cancel(taken[0].ConsumerTag, false))
	for i, d := range taken {
		if pick(i) {
			check(l.t, d.Ack(false))
		}
	}
	_, err := consumer.QueueDeclarePassive(queue, true, false, false, false, nil)
	check(l.t, err)
}

// beginCompaction leaves the first file of the shared store mostly dead. The
// result waits until RabbitMQ has compacted it, which it does 15 seconds after a
// removal from a full file, unless another removal follows.
func (l *loader) beginCompaction() (await func()) {
	l.connect()
	const fileLimit = 16 << 20
	sizes := []int{9000, 30_000, 70_000, sharedSize, 21_000}
	l.declare("compacted", nil)
	l.client.Send("", "compacted", l.messages(500, sizes...)...)
	l.settle("compacted", 490, func(i int) bool { return i%7 != 3 })
	l.client.Send("", "compacted", l.messages(200, sizes...)...)
	l.settle("compacted", 1, func(int) bool { return true })
	files, _ := filepath.Glob(l.dataDir() + "/msg_stores/vhosts/*/msg_store_persistent/1.rdq")
	if len(files) != 1 {
		l.t.Fatalf("the store has not begun a second file: %q", files)
	}
	return func() {
		l.await(func() error {
			info, err := os.Stat(filepath.Dir(files[0]) + "/0.rdq")
			if err == nil && info.Size() >= fileLimit {
				err = fmt.Errorf("0.rdq still has %d bytes", info.Size())
			}
			return err
		})
	}
}

// everyType returns properties with all that can be set, and headers out of order.
func everyType() []byte {
	values := []any{
		true, false, int8(-8), uint8(200), int16(-300), uint16(60000), int32(-1 << 31), uint32(math.MaxUint32), int64(math.MinInt64),
		int64(math.MaxInt64), float32(0.1), 1e-300, wire.Decimal{Scale: 2, Value: -1250}, wire.Timestamp(math.MaxUint64), "text \xff", "",
		[]byte{0, 255}, nil, []any{}, wire.Table{},
	}
	values = append(values, slices.Clone(values), wire.Table{"inner": wire.Table{"list": []any{int8(1), "two"}}})
	p := wire.Properties{
		Flags: 0xfffc, DeliveryMode: wire.Persistent, Priority: 3, Timestamp: 1 << 62, ContentType: []byte("text/plain"),
		ContentEncoding: []byte("utf-8"), CorrelationID: []byte("c\xff"), ReplyTo: []byte("replies"), Expiration: []byte("086400000"),
		MessageID: []byte("m"), Type: []byte{}, UserID: []byte("guest"), AppID: []byte("app"), ClusterID: []byte("cluster"),
	}
	for i, value := range values {
		p.Headers = wire.AppendField(p.Headers, fmt.Sprint("h", len(values)-i), value)
	}
	p.Headers = wire.AppendField(p.Headers, "h1", "a second field of that name")
	p.Headers = wire.AppendField(p.Headers, "CC", []any{"nowhere"})
	p.Headers = wire.AppendField(p.Headers, "BCC", []any{"secret"})
	return p.Append(nil)
}

// sendEveryType publishes an empty body, and one in several frames.
func (l *loader) sendEveryType(queue string) {
	raw := harness.OpenRaw(l.t, l.url("/"))
	raw.Send(1, &wire.ConfirmSelect{})
	harness.Expect[*wire.ConfirmSelectOk](raw)
	for _, body := range [][]byte{nil, l.messages(1, 3*harness.FrameMax)[0].Body} {
		frames := wire.AppendPublish(nil, 1, nil, []byte(queue), false)
		frames = wire.AppendContentHeader(frames, 1, len(body), everyType())
		raw.Put(wire.AppendBody(frames, 1, body, harness.FrameMax))
		harness.Expect[*wire.BasicAck](raw)
	}
}

// loadProperties adds to the queue "types", and to "dead" by way of a rejection and an expiry.
func (l *loader) loadProperties() {
	l.connect()
	l.declare("types", nil)
	l.declare("dead", nil)
	l.declare("waiting", amqp.Table{"x-message-ttl": 5, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	l.declare("rejected", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "waiting"})
	dead, err := l.client.QueueDeclarePassive("dead", true, false, false, false, nil)
	check(l.t, err)
	l.sendEveryType("types")
	l.client.Send("", "types", append(l.messages(1, smallSize), amqp.Publishing{DeliveryMode: amqp.Persistent, Headers: amqp.Table{"x-routed-by": "me"}})...)
	l.sendEveryType("rejected")
	for range 2 {
		check(l.t, l.client.Take("rejected").Reject(false))
	}
	l.client.AwaitCounts("dead", dead.Messages+2, 0)
	l.client.Send("", "dead", l.messages(1, smallSize)...) // its confirm takes the others to the disk
}

func (l *loader) loadBacklogs() {
	l.connect()
	l.declare("small", nil)
	l.client.Send("", "small", l.messages(10_000, smallSize, 16, 3000)...)
	l.settle("small", 6000, func(i int) bool { return i < 4500 || i%3 == 0 })

	l.declare("large", nil)
	l.client.Send("", "large", l.messages(8, sharedSize, 3_900_000, 200_000, 9<<20)...)
	l.settle("large", 4, func(i int) bool { return i != 1 })

	for _, name := range []string{"fan1", "fan2", "fan3"} {
		l.client.DurableQueue(name, "amq.fanout")
	}
	l.client.Send("amq.fanout", "to.all", l.messages(600, smallSize, sharedSize)...)
	l.settle("fan1", 600, func(int) bool { return true })
	l.settle("fan2", 400, func(i int) bool { return i%4 != 1 })

	l.declare("priorities", amqp.Table{"x-max-priority": 10})
	messages := l.messages(300, smallSize, sharedSize, smallSize)
	for i := range messages {
		messages[i].Priority = uint8(i * 5 % 13)
	}
	l.client.Send("", "priorities", messages...)
	l.settle("priorities", 100, func(i int) bool { return i%2 == 0 })

	l.admin().Put(harness.Object{}, "vhosts", otherVHost)
	l.admin().Permit(otherVHost, "guest", ".*", ".*", ".*")
	other := harness.Connect(l.t, l.url(otherVHost))
	other.DurableQueue(oddName)
	other.Send("", oddName, l.messages(10, smallSize, sharedSize)...)
}

// loadPerishables gives the queue "perishable" 4 messages that last, 4 transient ones and 2 that expire.
func (l *loader) loadPerishables() {
	// A queue that has had consumers may keep transient messages in memory alone.
	_, err := l.client.QueueDelete("perishable", false, false, false)
	check(l.t, err)
	l.declare("perishable", nil)
	messages := l.messages(10, smallSize, sharedSize)
	messages[1].Expiration = "86400000"
	for i := 2; i < 6; i++ {
		messages[i].DeliveryMode = amqp.Transient
	}
	messages[6].Expiration = "1"
	messages[7].Expiration = "1"
	l.client.Send("", "perishable", messages...)
}

// loadUnreadables makes what the inspector can only name, and returns what it should say.
func (l *loader) loadUnreadables() (notes []string) {
	l.connect()
	l.declare("replicated", amqp.Table{"x-queue-type": "quorum"})
	l.declare("replicated 日本", amqp.Table{"x-queue-type": "quorum"})
	l.declare("events", amqp.Table{"x-queue-type": "stream"})
	notes = []string{"queue replicated: a quorum queue is not read", "queue replicated 日本: a quorum queue is not read", "a stream, is not read (stream/__events_"}
	if l.old {
		l.declare("unreadable", amqp.Table{"x-queue-version": 1})
		l.client.Send("", "unreadable", l.messages(2, smallSize, sharedSize)...)
		return append(notes, "queue unreadable: a version 1 index is not read")
	}
	l.declare("unreadable", nil)
	check(l.t, l.client.QueueBind("unreadable", "t", "amq.topic", false, nil))
	conn, err := net.Dial("tcp", l.mqtt)
	check(l.t, err)
	defer conn.Close()
	const connect, publishAtLeastOnce = "\x10\x0d\x00\x04MQTT\x04\x02\x00\x00\x00\x01c", "\x32\x07\x00\x01t\x00\x01hi"
	_, err = conn.Write([]byte(connect + publishAtLeastOnce))
	check(l.t, err)
	l.client.AwaitCounts("unreadable", 1, 0)
	l.client.Send("", "unreadable", l.messages(1, smallSize)...)
	return append(notes, "queue unreadable: a message in MQTT form is not converted")
}

// killUnderLoad kills the node amid publishes to "busy", and before it can have
// written the acknowledgements of "in flight".
func (l *loader) killUnderLoad() {
	l.connect()
	l.declare("busy", nil)
	l.declare("in flight", nil)
	l.client.Send("", "in flight", l.messages(200, smallSize, sharedSize)...)
	flood := l.messages(6000, smallSize, smallSize, sharedSize)
	l.client.Send("", "busy", flood[:500]...)
	publisher := harness.Connect(l.t, l.url("/"))
	begun := make(chan struct{})
	done := make(chan struct{})
	go func() {
		defer close(done)
		for i, m := range flood[500:] {
			if i == 2500 {
				close(begun)
			}
			_ = publisher.Publish("", "busy", false, false, m) // the kill ends this
		}
	}()
	<-begun
	l.settle("in flight", 150, func(i int) bool { return i%5 != 0 })
	l.kill()
	<-done
}
