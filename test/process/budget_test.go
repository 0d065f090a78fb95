//go:build linux && !race

// The race detector's shadow memory would swamp these figures.

package process_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

// withMemory starts a broker that is told that it has so many mebibytes.
func withMemory(t *testing.T, mebibytes int, flags ...string) *harness.Broker {
	return harness.Start(t, append(flags, "--sync", "never", "--total-memory", fmt.Sprint(mebibytes, "MiB"))...)
}

// wantPeakUnder also counts the mapped segments that have been read, and the program.
func wantPeakUnder(t *testing.T, b *harness.Broker, mebibytes int64) {
	t.Helper()
	peak := b.Memory("VmHWM") >> 20
	if t.Logf("the broker has used at most %d MiB", peak); peak > mebibytes {
		t.Errorf("that is more than %d MiB", mebibytes)
	}
}

// wideFanout binds count queues, named q0 and so on, to the exchange "wide". Each
// keeps only its last keep messages, so that what the queues hold takes no memory to speak of.
func wideFanout(t *testing.T, b *harness.Broker, count, keep int) {
	var queues, bindings []harness.Object
	for i := range count {
		name := fmt.Sprint("q", i)
		queues = append(queues, harness.Object{"vhost": "/", "name": name, "durable": true, "arguments": harness.Object{"x-max-length": keep}})
		bindings = append(bindings, harness.Object{"vhost": "/", "source": "wide", "destination": name, "destination_type": "queue", "routing_key": ""})
	}
	exchanges := []harness.Object{{"vhost": "/", "name": "wide", "type": "fanout", "durable": true}}
	status, answer := harness.NewAdmin(t, b.HTTPURL).Do(http.MethodPost, harness.Object{"queues": queues, "exchanges": exchanges, "bindings": bindings}, "definitions")
	if status/100 != 2 {
		t.Fatalf("import: %d %s", status, answer)
	}
}

func openTransaction(t *testing.T, b *harness.Broker) *harness.Raw {
	r := harness.OpenRaw(t, b.URL)
	r.Send(1, &wire.TxSelect{})
	harness.Expect[*wire.TxSelectOk](r)
	return r
}

// commitFourTogether fills four transactions in step, and commits them at once.
func commitFourTogether(t *testing.T, b *harness.Broker, count, size int) {
	c := harness.Connect(t, b.URL)
	var publishers []*harness.Raw
	for i := range 4 {
		c.DurableQueue(fmt.Sprint(i))
		publishers = append(publishers, openTransaction(t, b))
	}
	for n := range uint64(count) {
		body := harness.Body(n, size)
		for i, r := range publishers {
			r.Put(harness.Message("", fmt.Sprint(i), body))
		}
	}
	for _, r := range publishers {
		r.Send(1, &wire.TxCommit{})
	}
	for _, r := range publishers {
		harness.Expect[*wire.TxCommitOk](r)
	}
	t.Logf("the broker has used at most %d MiB", b.Memory("VmHWM")>>20)
	for i := range publishers {
		consume(t, b.URL, fmt.Sprint(i), count, size)
	}
}

func TestTransactionsThatTogetherExceedMemoryAllCommit(t *testing.T) {
	t.Parallel()
	commitFourTogether(t, withMemory(t, 64), 15<<4, 64<<10)
}

func TestASpilledTransactionReturnsRepliesAndRollsBack(t *testing.T) {
	t.Parallel()
	b := withMemory(t, 64)
	c := harness.Connect(t, b.URL)
	c.DurableQueue("q")
	replies, err := c.Consume("amq.rabbitmq.reply-to", "", true, false, false, false, nil)
	check(t, err)
	c.Send("", "q", amqp.Publishing{ReplyTo: "amq.rabbitmq.reply-to"})
	request, _, err := c.Get("q", true)
	check(t, err)

	tx, err := harness.Connect(t, b.URL).Conn.Channel()
	check(t, err)
	check(t, tx.Tx())
	returns := tx.NotifyReturn(make(chan amqp.Return, 2))
	for _, end := range []func() error{tx.TxRollback, tx.TxCommit} {
		for n, key := range []string{"q", "q", "q", "nowhere", request.ReplyTo} {
			check(t, tx.Publish("", key, true, false, harness.Persistent(harness.Body(uint64(n), 2<<20))))
		}
		check(t, end())
	}
	for n, body := range [][]byte{c.Take("q").Body, c.Take("q").Body, c.Take("q").Body, harness.Receive(t, returns).Body, harness.Receive(t, replies).Body} {
		if !bytes.Equal(body, harness.Body(uint64(n), 2<<20)) {
			t.Errorf("message %d came back changed, with %d bytes", n, len(body))
		}
	}
	c.WantDrained("q")
	if scrape := httpGet(t, nil, b.HTTPURL+"/metrics", 200); !strings.Contains(scrape, "\nsiltmq_spill_bytes 0\n") {
		t.Error("the transactions left a file behind")
	}
}

func TestATransactionToTooManyQueuesIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	for mebibytes, limit := range map[int]string{256: "three quarters of the memory watermark", 1 << 20: "248 MiB for one write"} {
		b := withMemory(t, mebibytes)
		wideFanout(t, b, 1000, 20)
		r, message := openTransaction(t, b), harness.Message("wide", "", []byte("tiny"))
		r.Put(bytes.Repeat(message, 20), wire.AppendMethod(nil, 1, &wire.TxCommit{}))
		harness.Expect[*wire.TxCommitOk](r)
		r.Put(bytes.Repeat(message, 9000), wire.AppendMethod(nil, 1, &wire.TxCommit{}))
		wantLimit(t, r, "channel 406 PRECONDITION_FAILED 60/40", limit)
		harness.Connect(t, b.URL).AwaitCounts("q999", 20, 0)
		wantPeakUnder(t, b, 96)
	}
}

// publishWithAlternatingKeys sends count tiny messages to "wide" in one write, and awaits their confirms.
func publishWithAlternatingKeys(t *testing.T, b *harness.Broker, count int) {
	r := harness.OpenRaw(t, b.URL)
	r.Send(1, &wire.ConfirmSelect{})
	harness.Expect[*wire.ConfirmSelectOk](r)
	var messages [][]byte
	for n := range count {
		messages = append(messages, harness.Message("wide", fmt.Sprint(n%2), []byte("x")))
	}
	r.Put(messages...)
	for confirmed := uint64(0); confirmed < uint64(count); {
		confirmed = harness.Expect[*wire.BasicAck](r).DeliveryTag
	}
	harness.Connect(t, b.URL).AwaitCounts("q0", 1, 0)
}

func TestAWideBatchIsWrittenInParts(t *testing.T) {
	t.Parallel()
	b := withMemory(t, 256)
	wideFanout(t, b, 500, 1)
	publishWithAlternatingKeys(t, b, 3000)
	wantPeakUnder(t, b, 80)
}

func TestConsumersThatNeverAcknowledgeLeaveRoomForOthers(t *testing.T) {
	t.Parallel()
	const count = 150_000
	b := withMemory(t, 64)
	c, hoarder := harness.Connect(t, b.URL), harness.OpenRaw(t, b.URL)
	c.DurableQueue("hoard")
	c.DurableQueue("q")
	hoarder.Put(bytes.Repeat(harness.Message("", "hoard", []byte("x")), count))
	c.AwaitCounts("hoard", count, 0)
	hoarder.Send(1, &wire.BasicConsume{Queue: "hoard", NoWait: true})
	const share = 64 << 20 * 6 / 10 / 8 / 128 // half of a quarter of the watermark
	for range share {
		harness.Expect[*wire.BasicDeliver](hoarder)
	}

	others := harness.OpenRaw(t, b.URL)
	for n := range uint64(3000) {
		others.Put(harness.Message("", "q", harness.Body(n, 16)))
	}
	consume(t, b.URL, "q", 3000, 16)
	q, err := c.QueueDeclarePassive("hoard", true, false, false, false, nil)
	if check(t, err); count-q.Messages > share+4096 {
		t.Fatalf("the consumer holds %d deliveries, and there is memory for %d", count-q.Messages, share)
	}

	for n := share; n < count; n++ { // it gets the rest as it acknowledges
		if n%1000 == 0 || n == share {
			hoarder.Send(1, &wire.BasicAck{DeliveryTag: uint64(n), Multiple: true})
		}
		harness.Expect[*wire.BasicDeliver](hoarder)
	}
}

func TestUnreadRepliesAreBoundedInAll(t *testing.T) {
	t.Parallel()
	b := withMemory(t, 128)
	c := harness.Connect(t, b.URL)
	c.DurableQueue("requests")
	ask := (&wire.Properties{Flags: wire.FlagReplyTo, ReplyTo: []byte("amq.rabbitmq.reply-to")}).Append(nil)
	body := make([]byte, 2<<20)
	for range 6 {
		r := harness.OpenRaw(t, b.URL)
		r.Send(1, &wire.BasicConsume{Queue: "amq.rabbitmq.reply-to", NoAck: true, NoWait: true})
		r.Put(wire.AppendContentHeader(wire.AppendPublish(nil, 1, nil, []byte("requests"), false), 1, 0, ask))
		c.AwaitCounts("requests", 1, 0)
		request, _, err := c.Get("requests", true)
		check(t, err)
		for range 10 {
			c.Send("", request.ReplyTo, amqp.Publishing{Body: body})
		}
	}
	wantMemoryUnder(t, b, 56)
	c.SendText("", "requests", "not held up")
}

func TestLargeMessagesOverHTTPStayWithinMemory(t *testing.T) {
	t.Parallel()
	const size = 4 << 20
	b := withMemory(t, 128)
	c, admin := harness.Connect(t, b.URL), harness.NewAdmin(t, b.HTTPURL)
	c.DurableQueue("q")
	// Each zero takes six bytes in JSON, and some characters lie across the pieces of the answer.
	body := append(bytes.Repeat([]byte("€"), 20_000), make([]byte, size)...)
	for range 4 {
		c.Send("", "q", harness.Persistent(body))
	}
	var asking sync.WaitGroup
	answers := make([]string, 2)
	for i := range answers {
		asking.Go(func() {
			_, answers[i] = admin.Do(http.MethodPost, harness.Object{"count": 2, "ackmode": "ack_requeue_false"}, "queues", "/", "q", "get")
		})
	}
	asking.Wait()
	taken := 0
	for _, answer := range answers {
		var messages []struct{ Payload string }
		if check(t, json.Unmarshal([]byte(answer), &messages)); len(messages) == 0 || messages[0].Payload != string(body) {
			t.Fatalf("got %.200s", answer)
		}
		taken += len(messages)
	}
	c.AwaitCounts("q", 4-taken, 0)
	wantPeakUnder(t, b, 96)

	status, answer := admin.Do(http.MethodPost, harness.Object{"padding": strings.Repeat("x", 5<<20)}, "definitions")
	if status != http.StatusRequestEntityTooLarge || !strings.Contains(answer, "half of the memory watermark") {
		t.Errorf("a file that there is no memory for got %d %s", status, answer)
	}
}

// Eight copies of it would be more than the memory for writes.
func TestALargeMessageTakesMemoryOnceForAllItsQuorumQueues(t *testing.T) {
	t.Parallel()
	b := withMemory(t, 64)
	c := harness.Connect(t, b.URL)
	for i := range 8 {
		_, err := c.QueueDeclare(fmt.Sprint(i), true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
		check(t, err)
		check(t, c.QueueBind(fmt.Sprint(i), "", "amq.fanout", false, nil))
	}
	large := strings.Repeat("x", 4<<20)
	c.SendText("amq.fanout", "", large)
	for i := range 8 {
		c.WantDrained(fmt.Sprint(i), large)
	}
}
