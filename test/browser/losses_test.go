//go:build tools

package browser

import (
	"net/http"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestToolUINamesWhatItDestroys(t *testing.T) {
	t.Parallel()
	p := newConsole(t, "400", "404") // refusals, and looking for what is not there
	p.step("purging and deleting a queue", purgingAndDeleting)
	p.step("a queue that was empty when shown", deletingWhatWasEmpty)
	p.step("undoing a deletion", undoingADeletion)
	p.step("deleting for good", deletingForGood)
	p.step("exchanges and bindings", deletingExchanges)
	p.step("deleting during a replay", deletingDuringAReplay)
	p.step("moving into a queue with limits", movingIntoLimits)
	p.step("the filter of Browse", movingWhatWasBrowsed)
	p.step("a Get that removes", gettingForGood)
	p.step("a Get that rejects", gettingAndRejecting)
	p.step("logging out with removed messages", loggingOutDiscardsRemovedMessages)
}

func purgingAndDeleting(p *console) {
	p.client.DurableQueue("orders", "amq.fanout", "amq.topic")
	p.client.SendText("", "orders", "1", "2", "3", "4", "5")
	harness.Receive(p.t, p.client.Sibling().Subscribe("orders", 2))
	p.client.AwaitCounts("orders", 3, 1)
	p.openObject("queues", "orders")
	p.press("Purge")
	p.warns("3 ready messages will be purged", "The 2 unacknowledged will stay")
	p.client.SendText("", "orders", "late")
	p.answer("Purge")
	p.sees(".toasts", "Purged 4 messages from orders")
	p.client.SendText("", "orders", "6")
	p.press("Delete")
	p.warns("1 ready message and 2 unacknowledged", "1 consumer", "2 bindings")
	p.answer("Delete")
	p.sees(".toasts", "Deleted queue orders, with 1 ready message and 2 unacknowledged")
}

func deletingWhatWasEmpty(p *console) {
	p.client.DurableQueue("empty")
	p.openObject("queues", "empty")
	p.press("Delete")
	p.warns("0 ready messages")
	p.client.SendText("", "empty", "late")
	p.press("Delete")
	p.warns("not empty")
	p.dismiss()
	p.client.AwaitCounts("empty", 1, 0)
}

func deletingExchanges(p *console) {
	check(p.t, p.client.ExchangeDeclare("later", "x-delayed-message", true, true, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	check(p.t, p.client.ExchangeDeclare("first", "direct", true, false, false, false, amqp.Table{"alternate-exchange": "later"}))
	p.client.DurableQueue("due", "later")
	declareQueue(p.t, p.client, "retried", amqp.Table{"x-dead-letter-exchange": "later"})
	p.client.Send("later", "", slices.Repeat([]amqp.Publishing{{Headers: amqp.Table{"x-delay": 3_600_000}}}, 3)...)
	const cascade = "later is auto-delete and has no other binding, so it will be deleted too, with 3 delayed messages"
	p.openObject("queues", "due")
	for _, verb := range []string{"Unbind", "Delete"} {
		p.press(verb)
		p.warns("1 binding", cascade)
		p.dismiss()
	}
	p.openObject("queues", "amq.delayed.later")
	p.lacksButton("Delete")
	p.press("Purge")
	p.warns("3 ready messages", "delayed messages of exchange later")
	p.dismiss()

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
func (p *console) killInto(grave, origin string, arguments amqp.Table, keys ...string) {
	p.t.Helper()
	p.client.DurableQueue(grave)
	arguments["x-dead-letter-exchange"] = ""
	arguments["x-dead-letter-routing-key"] = grave
	declareQueue(p.t, p.client, origin, arguments)
	for _, key := range keys {
		p.client.Send("", origin, amqp.Publishing{Body: []byte(key), Headers: amqp.Table{"key": key}})
		check(p.t, p.client.Take(origin).Reject(false))
	}
	p.client.AwaitCounts(grave, len(keys), 0)
}

// startForReal submits the form of moves, with no dry run.
func (p *tab) startForReal(fields ...string) {
	p.t.Helper()
	p.fill(fields...)
	p.until(`!($('.moves [name=dry_run]').checked = false)`)
	p.press("Start")
}

func deletingDuringAReplay(p *console) {
	p.killInto("grave", "origin", amqp.Table{}, slices.Repeat([]string{"k"}, 100)...)
	if status, answer := p.api.Do(http.MethodPost, harness.Object{"action": "replay", "rate": 1}, "queues", "/", "grave", "moves"); status != http.StatusAccepted {
		p.t.Fatal(status, answer)
	}
	p.openObject("queues", "origin")
	p.until(`/^Ready[1-9]/.test($('.tiles').textContent)`)
	p.press("Delete")
	p.warns("A replay from grave into this queue is running", "of at most 100 messages", "have left grave, and will be lost")
	p.dismiss()
	p.openObject("queues", "grave")
	for _, verb := range []string{"Purge", "Delete"} {
		p.press(verb)
		p.warns("A replay from this queue is running", "Those that it has not reached will be lost")
		p.dismiss()
	}
}

func movingIntoLimits(p *console) {
	declareQueue(p.t, p.client, "five", nil, "1", "2", "3", "4", "5")
	declareQueue(p.t, p.client, "short", amqp.Table{"x-max-length": 9}, "old")
	p.api.Put(harness.Object{"pattern": "^short$", "definition": harness.Object{"max-length": 2}}, "policies", "/", "short")
	declareQueue(p.t, p.client, "small", amqp.Table{"x-max-length-bytes": 3})
	declareQueue(p.t, p.client, "brief", amqp.Table{"x-message-ttl": 500, "x-dead-letter-exchange": "nowhere"})
	p.openObject("queues", "five")
	for destination, warning := range map[string]string{
		"short": "its oldest 4 will be lost, since the queue has no dead-letter exchange",
		"small": "Up to 2 B of its oldest messages will be lost",
		"brief": "after 500 ms. Any of the 5 that are not consumed by then will be lost, since the dead-letter exchange nowhere does not exist",
	} {
		p.startForReal("destination", destination)
		p.warns("5 of 5 ready messages will be moved", warning)
		p.dismiss()
	}
	p.client.AwaitCounts("five", 5, 0)
	p.startForReal("destination", "short")
	p.warns("its oldest 4")
	p.answer("Move")
	p.client.AwaitCounts("five", 0, 0)
	p.client.WantDrained("short", "4", "5")

	p.killInto("overflow", "narrow", amqp.Table{"x-max-length": 1}, "a", "b", "c")
	p.openObject("queues", "overflow")
	p.startForReal("action", "replay")
	p.warns("3 of 3 ready messages will be replayed", "its oldest 2 will be dead-lettered to queue overflow")
	p.dismiss()
}

func movingWhatWasBrowsed(p *console) {
	p.killInto("letters", "work", amqp.Table{}, "a", "b", "a", "c", "b", "b")
	browse := func(header string) {
		p.set(".browse", "filter_header", header)
		p.press("Browse")
	}
	p.openObject("queues", "letters")
	browse("key=a")
	p.startForReal("action", "replay")
	p.client.AwaitCounts("work", 2, 0)
	browse("key=b")
	p.startForReal("action", "delete")
	p.warns("3 of 4 ready messages will be lost", `header: "key=b"`)
	p.client.Send("", "letters", amqp.Publishing{Body: []byte("late"), Headers: amqp.Table{"key": "b"}})
	p.answer("Delete")
	p.until(`/^Delete.*done/.test($('.moves tbody tr').textContent) && !$('.moves tbody tr').textContent.includes('dry run')`)
	p.client.WantDrained("letters", "c", "late")
	p.client.WantDrained("work", "a", "a")
}

func gettingForGood(p *console) {
	declareQueue(p.t, p.client, "taken", nil, "1", "2", "3", "4")
	kept := func(bodies string) {
		p.t.Helper()
		p.until(`$$('.taken pre').map(e => e.textContent).join() === a`, bodies)
	}
	doubleClick := func(label string) {
		p.t.Helper()
		p.until(`[...scope.querySelectorAll('button')].some(e => e.textContent === a && e.ariaDisabled !== 'true' && !e.form?.ariaBusy && (e.click(), e.click(), true))`, label)
	}
	p.openObject("queues", "taken")
	p.fill("ackmode", "ack_requeue_false")
	doubleClick("Get")
	p.warns("Up to 1 message will leave taken, which has 4 ready", "No consumer will get them")
	doubleClick("Remove")
	kept("1")
	p.sees(".toasts", "Removed 1 message from taken")
	p.client.AwaitCounts("taken", 3, 0)
	p.submit("Get", "Remove")
	kept("2,1")
	p.fill("ackmode", "ack_requeue_true")
	p.press("Get")
	p.sees(".card > .messages pre", "3")
	kept("2,1")
	p.reload()
	kept("2,1")
	p.until(`Storage.prototype.setItem = () => { throw new DOMException('', 'QuotaExceededError') }`)
	p.fill("ackmode", "ack_requeue_false")
	p.submit("Get", "Remove")
	kept("3,2,1")
	p.sees(".taken .notice", "Save them as a file")
	p.until(`!dispatchEvent(new Event('beforeunload', {cancelable: true}))`)
	p.press("Discard")
	p.warns("3 removed messages will be lost")
	p.answer("Discard")
	kept("")
	p.client.AwaitCounts("taken", 1, 0)
}

func gettingAndRejecting(p *console) {
	check(p.t, p.client.ExchangeDeclare("unbound", "fanout", true, false, false, false, nil))
	declareQueue(p.t, p.client, "no way out", nil, "1")
	declareQueue(p.t, p.client, "dead end", amqp.Table{"x-dead-letter-exchange": "unbound"}, "1")
	for queue, fate := range map[string]string{
		"no way out": "lost, since the queue has no dead-letter exchange",
		"dead end":   "lost, since the dead-letter exchange unbound has no bindings",
	} {
		p.openObject("queues", queue)
		p.fill("ackmode", "reject_requeue_false")
		p.press("Get")
		p.warns(fate)
		p.dismiss()
		p.client.AwaitCounts(queue, 1, 0)
		p.submit("Get", "Reject")
		p.sees(".taken pre", "1")
		p.client.AwaitCounts(queue, 0, 0)
	}
}

func loggingOutDiscardsRemovedMessages(p *console) {
	p.press("Log out")
	p.warns("will be lost", "1 message from no way out", "1 message from dead end")
	p.until(`!scope.textContent.includes('from taken')`)
	p.dismiss()
	p.until(`$('.taken pre') && sessionStorage.length === 1`)
	p.press("Log out")
	p.warns("will be lost")
	p.press("Discard and log out")
	p.until(`$('.login') && sessionStorage.length === 0`)
}
