package links_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

var padding = strings.Repeat("x", harness.FrameMax-100)

// fillBehindALargeHeader leaves in the strict queue "in" a message whose header
// frame dead-lettering has pushed past frame_max, and then the bodies.
func fillBehindALargeHeader(h *shovelHost, bodies []string) {
	declareStrict(h.t, h.Client, "in")
	_, err := h.QueueDeclare("dying", true, false, false, false, amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "in"})
	check(h.t, err)
	h.Send("", "dying", amqp.Publishing{Body: []byte("large"), Headers: amqp.Table{"padding": padding}})
	h.AwaitCounts("in", 1, 0)
	h.SendText("", "in", bodies...)
}

func TestShovelBringsInAHeaderThatOutgrewFrameMax(t *testing.T) {
	t.Parallel()
	h := newShovelHost(t)
	bodies := numbered(100)
	fillBehindALargeHeader(h, bodies)
	h.define("s", harness.Object{"src-uri": h.URL})
	h.await("s", harness.Object{"state": "running", "forwarded": 101})
	// Over HTTP, since the tests' AMQP library refuses such a frame.
	_, first := h.api.Do(http.MethodPost, harness.Object{"count": 1, "ackmode": "ack_requeue_false", "encoding": "auto"}, "queues", "/", "out", "get")
	for _, want := range []string{`"payload":"large"`, `"x-death"`, padding} {
		if !strings.Contains(first, want) {
			t.Errorf("the first message lacks %.30s: %.300s", want, first)
		}
	}
	h.WantDrained("out", bodies...)
}

func TestShovelHoldsAHeaderUntilTheDestinationsFrameMaxFitsIt(t *testing.T) {
	t.Parallel()
	h, roomy := newShovelHost(t), newShovelHost(t, "--frame-max", "1MiB")
	p := newProxy(t, h.Address)
	bodies := numbered(100)
	fillBehindALargeHeader(h, bodies)
	h.define("s", harness.Object{"dest-uri": p.URL})
	h.await("s", harness.Object{"state": "blocked", "error": "frame_max of 131072", "forwarded": 100, "pending": 1})
	h.WantDrained("out", bodies...)
	p.Point(roomy.Address)
	p.Cut()
	h.await("s", harness.Object{"state": "running", "forwarded": 101})
	roomy.AwaitCounts("out", 1, 0)
}

func TestShovelPassesMoreOversizedMessagesThanItCanKeep(t *testing.T) {
	t.Parallel()
	from, to := newShovelHost(t), newShovelHost(t, "--max-message-size", "1MiB")
	from.DurableQueue("in")
	from.Send("", "in", slices.Repeat([]amqp.Publishing{{Body: make([]byte, 15<<20)}}, 3)...)
	from.SendText("", "in", "healthy")
	from.define("s", harness.Object{"dest-uri": to.URL})
	from.await("s", harness.Object{"state": "blocked", "error": "restart the link", "forwarded": 1, "pending": 3})
	from.api.Delete("shovels", "vhost", "/", "s")
	from.AwaitCounts("in", 3, 0)
}

func TestShovelBoundsItsCopiesOfRefusedMessages(t *testing.T) {
	t.Parallel()
	const count, fitting = 40, 32
	h := newShovelHost(t)
	h.DurableQueue("in")
	// They differ, since the return of one message has all its twins sent again.
	sendNumbered(h.Client, "", "in", 0, count, 1<<20)
	h.define("s", harness.Object{"dest-queue": nil, "dest-exchange": "amq.direct"})
	h.awaitAbove("s", "refused", count)
	h.await("s", harness.Object{"state": "blocked", "pending": fitting})
	h.DurableQueue("out")
	check(t, h.QueueBind("out", "in", "amq.direct", false, nil))
	h.await("s", harness.Object{"state": "running", "forwarded": count})
	h.AwaitCounts("out", count, 0)
}
