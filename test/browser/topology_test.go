//go:build tools

package browser

import (
	"reflect"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestToolUIDeclaresPublishesAndShowsTruly(t *testing.T) {
	t.Parallel()
	p := newConsole(t, "400", "404") // refusals, and looking for what is not there
	p.step("a queue's arguments", addingAQueue)
	p.step("an exchange's arguments", addingAnExchange)
	p.step("a binding", addingABinding)
	p.step("publishing", publishing)
	p.step("finding and showing", findingMessages)
	p.step("storage", showingStorage)
	p.step("long names", fittingLongNames)
}

func (p *tab) tick(name string) {
	p.t.Helper()
	p.until(`scope.querySelector('[name="' + a + '"]').checked = true`, name)
}

func addingAQueue(p *console) {
	p.api.Put(nil, "vhosts", "shop")
	p.api.Permit("shop", "guest", ".*", ".*", ".*")
	p.visit("Queues")
	p.choose(".toolbar select", "shop")
	p.press("Add queue")
	p.fill("name", "full", "type", "classic", "x-message-ttl", "0", "x-expires", "600000", "x-max-length", "3", "x-max-length-bytes", "4",
		"x-overflow", "reject-publish", "x-dead-letter-exchange", "dead", "x-dead-letter-routing-key", "7", "x-max-priority", "5")
	p.tick("x-single-active-consumer")
	p.addRow("argument", "consumer-timeout", "number", "60000")
	p.press("Add")
	p.warns("consumer-timeout would have no effect: did you mean x-consumer-timeout?")
	p.fitsTheWindow()
	p.tick("keep_idle")
	p.answer("Add")
	p.sees(".toasts", "Added queue full to shop. Kept with no effect: consumer-timeout.")
	p.stored(`"arguments":{"consumer-timeout":60000,"x-dead-letter-exchange":"dead","x-dead-letter-routing-key":"7","x-expires":600000,`+
		`"x-max-length":3,"x-max-length-bytes":4,"x-max-priority":5,"x-message-ttl":0,"x-overflow":"reject-publish",`+
		`"x-queue-type":"classic","x-single-active-consumer":true}`, "queues", "shop", "full")

	for _, outcome := range []string{"Added queue twice to shop.", "Queue twice already existed in shop. Nothing was changed."} {
		p.submit("Add queue", "Add", "name", "twice", "type", "quorum", "x-delivery-limit", "2", "x-dead-letter-exchange", "amq.default")
		p.sees(".toasts", outcome)
	}
	p.stored(`"arguments":{"x-dead-letter-exchange":"","x-delivery-limit":2,"x-queue-type":"quorum"}`, "queues", "shop", "twice")
	p.visit("full")
	p.sees(".facts", "Arguments with no effectconsumer-timeout")
	p.visit("Queues")
	p.choose(".toolbar select", "")
}

func addingAnExchange(p *console) {
	p.visit("Exchanges")
	p.press("Add exchange")
	p.fill("name", "events", "alternate-exchange", "rest")
	p.addRow("argument", "x-alternate-exchange", "string", "rest")
	p.press("Add")
	p.warns("did you mean alternate-exchange?")
	p.dismiss()
	for _, outcome := range []string{"Added exchange events", "Exchange events already existed"} {
		p.submit("Add exchange", "Add", "name", "events", "alternate-exchange", "rest")
		p.sees(".toasts", outcome)
	}
	p.stored(`"arguments":{"alternate-exchange":"rest"}`, "exchanges", "/", "events")
}

func addingABinding(p *console) {
	p.client.DurableQueue("bound")
	p.openObject("queues", "bound")
	for _, outcome := range []string{"Bound bound to amq.headers", "already existed"} {
		p.press("Add binding")
		p.fill("source", "amq.direct", "x-match", "any")
		p.addRow("header", "urgent", "boolean", "true")
		p.press("Bind")
		p.warns("urgent would have no effect")
		p.fill("source", "amq.headers")
		p.answer("Bind")
		p.sees(".toasts", outcome)
	}
	p.stored(`"arguments":{"urgent":true,"x-match":"any"}`, "bindings", "/", "e", "amq.headers", "q", "bound")
	p.submit("Unbind", "Unbind")
	p.sees(".toasts", "Unbound bound from amq.headers")
}

func publishing(p *console) {
	p.client.DurableQueue("inbox")
	p.openObject("exchanges", "amq.default")
	p.addRow("header", "text", "string", "7")
	p.addRow("header", "list", "json", `[1.5, "a"]`)
	p.addRow("header", "number", "number", "seven")
	p.press("Publish")
	p.sees("form .notice", "The value of number is not a number")
	p.until(`$$('[data-name=headers] input').at(-1).value = '7'`)
	p.addRow("property", "priority", "string", "3")
	p.addRow("property", "content-type", "string", "text/plain")
	p.fill("routing_key", "inbox")
	p.press("Publish")
	p.sees("form .notice", "Nothing was published. Not a property: content-type")
	p.until(`$$('[data-name=properties] input').at(-2).value = 'content_type'`)
	p.press("Publish")
	p.sees(".toasts", "routed to at least one queue")
	p.client.AwaitCounts("inbox", 1, 0)
	got := p.client.Take("inbox")
	want := amqp.Table{"text": "7", "number": int64(7), "list": []any{1.5, "a"}}
	if !reflect.DeepEqual(got.Headers, want) || got.ContentType != "text/plain" || got.Priority != 3 {
		p.t.Errorf("got %+v", got)
	}
	p.fill("routing_key", "nobody")
	p.press("Publish")
	p.sees("form .notice", "was not routed")
}

func findingMessages(p *console) {
	p.client.DurableQueue("found")
	p.client.Send("", "found",
		amqp.Publishing{Body: []byte(strings.Repeat("€", 20_000))}, // which is cut at 50,000 bytes
		amqp.Publishing{Body: []byte("double"), Headers: amqp.Table{"n": 1234567.0}},
		amqp.Publishing{Body: []byte("spaced"), Headers: amqp.Table{"a": "b"}})
	p.openObject("queues", "found")
	p.until(`$$('.tiles div').some(tile => /^Oldest message\d+ s$/.test(tile.textContent))`)
	p.press("Get")
	p.press("Browse")
	p.until(`$$('.message pre').filter(e => e.textContent === '€'.repeat(16_666)).length === 2`)
	p.sees(".browse .pair", `"n":1234567`)
	for filter, body := range map[string]string{"n=1234567": "double", "a = b": "spaced"} {
		p.set(".browse", "filter_header", filter)
		p.press("Browse")
		p.until(`$$('.browse pre').map(e => e.textContent).join() === a`, body)
	}
}

func showingStorage(p *console) {
	declareQueue(p.t, p.client, "held", nil, strings.Repeat("x", 200<<10))
	declareQueue(p.t, p.client, "waiting", nil, strings.Repeat("x", 100<<10))
	harness.Receive(p.t, p.client.Sibling().Subscribe("held", 1))
	p.visit("Storage")
	p.until(`$$('tbody tr:first-child td').slice(0, 4).map(e => e.textContent).join() === 'held,200 KiB,,200 KiB'`)
	p.until(`/^Node \S+\. /.test($('.page-head p').textContent) && /^Free space[1-9]/.test($('.tiles').textContent)`)
	p.sees(".card", "No pass has ended yet")
	p.api.Do("POST", nil, "store", "scrub")
	p.sees(".card", "Newly damaged messages: 0")
	p.press("segment 1")
	p.until(`location.hash.includes('segment=1')`)

	p.api.Put(harness.Object{"password": "secret", "tags": "monitoring"}, "users", "watcher")
	p.press("Log out")
	p.logIn("watcher", "secret")
	p.sees(".card", "In virtual hosts where you have no permissions")
	p.until(`!/No queue holds|held/.test($('main').textContent)`)
	p.press("Log out")
	p.logIn("guest", "guest")
}

func fittingLongNames(p *console) {
	long := strings.Repeat("com.example.billing.", 6)
	check(p.t, p.client.ExchangeDeclare(long, "topic", true, true, false, false, amqp.Table{"alternate-exchange": long + "x"}))
	declareQueue(p.t, p.client, long, amqp.Table{"x-queue-type": "quorum", "x-dead-letter-exchange": long}, long)
	check(p.t, p.client.QueueBind(long, long, long, false, nil))
	p.client.DurableQueue(long + "2")
	p.client.Sibling().Subscribe(long+"2", 1)
	p.api.Put(harness.Object{"description": long}, "vhosts", long)
	p.api.Permit(long, "guest", ".*", ".*", ".*")
	p.api.Put(harness.Object{}, "queues", long, "a")
	p.api.Put(harness.Object{"pattern": long, "definition": harness.Object{"dead-letter-exchange": long}}, "policies", long, long)
	for _, page := range []string{"Queues", "Exchanges", "Storage", "Consumers", "Virtual hosts", "Policies"} {
		p.visit(page)
		p.sees("td", long)
		p.fitsTheWindow()
	}
	p.openObject("exchanges", long)
	p.sees("td", "Unbind")
	p.fitsTheWindow()
	p.openObject("queues", long)
	p.set(".moves", "filter_body", long)
	p.fill("destination", long+"2")
	p.press("Start")
	p.sees(".moves td", long)
	p.fitsTheWindow()
}
