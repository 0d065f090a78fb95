//go:build tools

package browser

import (
	"maps"
	"net/http"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// stage is a broker and a browser that several cases use in turn, each with names of its own.
type stage struct {
	*harness.Client
	admin *harness.Admin
}

func runCases(t *testing.T, cases map[string]func(*testing.T, *tab, *stage)) {
	t.Helper()
	b := harness.Start(t)
	shared := openLaptop(t, b, "400", "404") // refusals, and looking for what is not there
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		t.Run(name, func(t *testing.T) {
			p := *shared
			p.t = t
			p.until(`location.hash = '#/overview'`) // which also ends the choice of a vhost
			p.until(`$('h1').textContent === 'Overview'`)
			cases[name](t, &p, &stage{Client: harness.Connect(t, b.URL), admin: harness.NewAdmin(t, b.HTTPURL)})
		})
	}
}

func TestToolUINamesWhatItDestroys(t *testing.T) {
	t.Parallel()
	runCases(t, map[string]func(*testing.T, *tab, *stage){
		"purging and deleting a queue":      purgingAndDeleting,
		"a queue that was empty when shown": deletingWhatWasEmpty,
		"exchanges and bindings":            deletingExchanges,
		"deleting during a replay":          deletingDuringAReplay,
		"moving into a queue with limits":   movingIntoLimits,
		"the filter of Browse":              movingWhatWasBrowsed,
		"a Get that removes":                gettingForGood,
		"a Get that rejects":                gettingAndRejecting,
	})
}

func purgingAndDeleting(t *testing.T, p *tab, c *stage) {
	c.DurableQueue("orders", "amq.fanout", "amq.topic")
	c.SendText("", "orders", "1", "2", "3", "4", "5")
	harness.Receive(t, c.Sibling().Subscribe("orders", 2))
	c.AwaitCounts("orders", 3, 1)
	p.openObject("queues", "orders")
	p.press("Purge")
	p.warns("3 ready messages will be lost", "The 2 unacknowledged will stay")
	c.SendText("", "orders", "late")
	p.answer("Purge")
	p.sees(".toasts", "Purged 4 messages from orders")
	c.SendText("", "orders", "6")
	p.press("Delete")
	p.warns("1 ready message and 2 unacknowledged", "1 consumer", "2 bindings")
	p.answer("Delete")
	p.sees(".toasts", "Deleted queue orders, with 1 ready message and 2 unacknowledged")
}

func deletingWhatWasEmpty(_ *testing.T, p *tab, c *stage) {
	c.DurableQueue("empty")
	p.openObject("queues", "empty")
	p.press("Delete")
	p.warns("0 ready messages")
	c.SendText("", "empty", "late")
	p.press("Delete")
	p.warns("not empty")
	p.answer("Cancel")
	c.AwaitCounts("empty", 1, 0)
}

func deletingExchanges(t *testing.T, p *tab, c *stage) {
	check(t, c.ExchangeDeclare("later", "x-delayed-message", true, true, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	check(t, c.ExchangeDeclare("first", "direct", true, false, false, false, amqp.Table{"alternate-exchange": "later"}))
	c.DurableQueue("due", "later")
	declareQueue(t, c.Client, "retried", amqp.Table{"x-dead-letter-exchange": "later"})
	c.Send("later", "", slices.Repeat([]amqp.Publishing{{Headers: amqp.Table{"x-delay": 3_600_000}}}, 3)...)
	const cascade = "later is auto-delete and has no other binding, so it will be deleted too, with 3 delayed messages"
	p.openObject("queues", "due")
	for _, verb := range []string{"Unbind", "Delete"} {
		p.press(verb)
		p.warns("1 binding", cascade)
		p.answer("Cancel")
	}
	p.openObject("queues", "amq.delayed.later")
	p.lacksButton("Delete")
	p.press("Purge")
	p.warns("3 ready messages", "delayed messages of exchange later")
	p.answer("Cancel")

	p.openObject("exchanges", "later")
	p.fill("payload", "soon")
	p.addRow("header", "x-delay", "number", "3600000")
	p.press("Publish")
	p.sees(".toasts", "not routed until its delay is over")
	p.press("Delete")
	p.warns("1 binding and 4 delayed messages", "dead-letter exchange of 1 queue (retried)", "alternate of 1 exchange (first)")
	p.answer("Delete")
	p.sees(".toasts", "Deleted exchange later, which had 1 binding and 4 delayed messages")
}

// killInto fills a queue with dead letters from another.
func killInto(t *testing.T, c *stage, grave, origin string, arguments amqp.Table, keys ...string) {
	t.Helper()
	c.DurableQueue(grave)
	arguments["x-dead-letter-exchange"] = ""
	arguments["x-dead-letter-routing-key"] = grave
	declareQueue(t, c.Client, origin, arguments)
	for _, key := range keys {
		c.Send("", origin, amqp.Publishing{Body: []byte(key), Headers: amqp.Table{"key": key}})
		check(t, c.Take(origin).Reject(false))
	}
	c.AwaitCounts(grave, len(keys), 0)
}

// startForReal submits the form of moves, with no dry run.
func (p *tab) startForReal(fields ...string) {
	p.t.Helper()
	p.fill(fields...)
	p.until(`!($('.moves [name=dry_run]').checked = false)`)
	p.press("Start")
}

func deletingDuringAReplay(t *testing.T, p *tab, c *stage) {
	killInto(t, c, "grave", "origin", amqp.Table{}, slices.Repeat([]string{"k"}, 100)...)
	if status, answer := c.admin.Do(http.MethodPost, harness.Object{"action": "replay", "rate": 1}, "queues", "/", "grave", "moves"); status != http.StatusAccepted {
		t.Fatal(status, answer)
	}
	p.openObject("queues", "origin")
	p.until(`/^Ready[1-9]/.test($('.tiles').textContent)`)
	p.press("Delete")
	p.warns("A replay from grave into this queue is running", "of at most 100 messages", "have left grave, and will be lost")
	p.openObject("queues", "grave")
	for _, verb := range []string{"Purge", "Delete"} {
		p.press(verb)
		p.warns("A replay from this queue is running", "Those that it has not reached will be lost")
		p.answer("Cancel")
	}
}

func movingIntoLimits(t *testing.T, p *tab, c *stage) {
	declareQueue(t, c.Client, "five", nil, "1", "2", "3", "4", "5")
	declareQueue(t, c.Client, "short", amqp.Table{"x-max-length": 9}, "old")
	c.admin.Put(harness.Object{"pattern": "^short$", "definition": harness.Object{"max-length": 2}}, "policies", "/", "short")
	declareQueue(t, c.Client, "small", amqp.Table{"x-max-length-bytes": 3})
	declareQueue(t, c.Client, "brief", amqp.Table{"x-message-ttl": 500, "x-dead-letter-exchange": "nowhere"})
	p.openObject("queues", "five")
	for destination, warning := range map[string]string{
		"short": "its oldest 4 will be lost, since the queue has no dead-letter exchange",
		"small": "Up to 2 B of its oldest messages will be lost",
		"brief": "after 500 ms. Any of the 5 that are not consumed by then will be lost, since the dead-letter exchange nowhere does not exist",
	} {
		p.startForReal("destination", destination)
		p.warns("5 of 5 ready messages will be moved", warning)
		p.answer("Cancel")
	}
	c.AwaitCounts("five", 5, 0)
	p.startForReal("destination", "short")
	p.warns("its oldest 4")
	p.answer("Move")
	c.AwaitCounts("five", 0, 0)
	c.WantDrained("short", "4", "5")

	killInto(t, c, "overflow", "narrow", amqp.Table{"x-max-length": 1}, "a", "b", "c")
	p.openObject("queues", "overflow")
	p.startForReal("action", "replay")
	p.warns("3 of 3 ready messages will be replayed", "its oldest 2 will be dead-lettered to queue overflow")
	p.answer("Cancel")
}

func movingWhatWasBrowsed(t *testing.T, p *tab, c *stage) {
	killInto(t, c, "letters", "work", amqp.Table{}, "a", "b", "a", "c", "b", "b")
	browse := func(header string) {
		p.set(".browse", "filter_header", header)
		p.press("Browse")
	}
	p.openObject("queues", "letters")
	browse("key=a")
	p.startForReal("action", "replay")
	c.AwaitCounts("work", 2, 0)
	browse("key=b")
	p.startForReal("action", "delete")
	p.warns("3 of 4 ready messages will be lost", `header: "key=b"`)
	c.Send("", "letters", amqp.Publishing{Body: []byte("late"), Headers: amqp.Table{"key": "b"}})
	p.answer("Delete")
	p.until(`/^Delete.*done/.test($('.moves tbody tr').textContent) && !$('.moves tbody tr').textContent.includes('dry run')`)
	c.WantDrained("letters", "c", "late")
	c.WantDrained("work", "a", "a")
}

func gettingForGood(t *testing.T, p *tab, c *stage) {
	declareQueue(t, c.Client, "taken", nil, "1", "2", "3", "4")
	kept := func(bodies string) {
		t.Helper()
		p.until(`$$('.taken pre').map(e => e.textContent).join() === a`, bodies)
	}
	doubleClick := func(label string) {
		t.Helper()
		p.until(`[...scope.querySelectorAll('button')].some(e => e.textContent === a && e.ariaDisabled !== 'true' && !e.form?.ariaBusy && (e.click(), e.click(), true))`, label)
	}
	p.openObject("queues", "taken")
	p.fill("ackmode", "ack_requeue_false")
	doubleClick("Get")
	p.warns("Up to 1 message will leave taken, which has 4 ready", "No consumer will get them")
	doubleClick("Remove")
	kept("1")
	p.sees(".toasts", "Removed 1 message from taken")
	c.AwaitCounts("taken", 3, 0)
	p.submit("Get", "Remove")
	kept("2,1")
	p.fill("ackmode", "ack_requeue_true")
	p.press("Get")
	p.sees(".card > .messages pre", "3")
	kept("2,1")
	p.do(chromedp.Reload())
	kept("2,1")
	p.press("Discard")
	p.warns("2 removed messages will be lost")
	p.answer("Discard")
	kept("")
	c.AwaitCounts("taken", 2, 0)
}

func gettingAndRejecting(t *testing.T, p *tab, c *stage) {
	check(t, c.ExchangeDeclare("unbound", "fanout", true, false, false, false, nil))
	declareQueue(t, c.Client, "no way out", nil, "1")
	declareQueue(t, c.Client, "dead end", amqp.Table{"x-dead-letter-exchange": "unbound"}, "1")
	for queue, fate := range map[string]string{
		"no way out": "lost, since the queue has no dead-letter exchange",
		"dead end":   "lost, since the dead-letter exchange unbound has no bindings",
	} {
		p.openObject("queues", queue)
		p.fill("ackmode", "reject_requeue_false")
		p.press("Get")
		p.warns(fate)
		p.answer("Cancel")
		c.AwaitCounts(queue, 1, 0)
		p.submit("Get", "Reject")
		p.sees(".taken pre", "1")
		c.AwaitCounts(queue, 0, 0)
	}
}
