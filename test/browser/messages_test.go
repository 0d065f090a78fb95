//go:build tools

package browser

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// set fills in one field of one of the page's forms.
func (p *tab) set(form, name, value string) {
	p.t.Helper()
	p.until(`$(a) && ($(a).value = b) === b`, form+` [name="`+name+`"]`, value)
}

func TestToolUIBrowseAndMove(t *testing.T) {
	t.Parallel()
	const queue, destination = "q" + hostile, "to" + hostile
	b := harness.Start(t)
	c, p := harness.Connect(t, b.URL), open(t, b, "404")
	c.DurableQueue(queue)
	c.DurableQueue(destination)
	for n := range 65 {
		c.Send("", queue, amqp.Publishing{Body: fmt.Append(nil, n, hostile), Headers: amqp.Table{"fifth": int32(n % 5)}})
	}
	shows := func(numbers string) {
		t.Helper()
		p.until(`$$('.browse pre').map(e => parseInt(e.textContent)).join(' ') === a`, numbers)
	}
	p.logIn("guest", "guest")
	p.visit("Queues")
	p.visit(queue)
	p.set(".browse", "filter_header", "fifth=0")
	p.press("Browse")
	shows("0 5 10 15 20 25 30 35 40 45")
	p.until(`/Arrived.*Published by\s*guest.*Connection\s*127\.0\.0\.1:/s.test($('.browse article').textContent)`)
	p.press("Next")
	shows("50 55 60")
	p.until(`$('.browse .pager button:last-child').ariaDisabled === 'true'`)
	p.press("Previous")
	shows("0 5 10 15 20 25 30 35 40 45")
	p.set(".browse", "offset", "52")
	p.press("Browse")
	shows("55 60")
	p.sees(".browse pre", hostile)

	p.set(".moves", "destination", "none")
	p.press("Start")
	p.sees(".moves .notice", "no queue 'none'")
	p.set(".moves", "destination", destination)
	p.set(".moves", "filter_header", "fifth=0")
	p.press("Start")
	p.until(`/dry run.*done65 of 6513/.test($('.moves tbody tr')?.textContent)`)
	c.AwaitCounts(queue, 65, 0)
	p.until(`($('.moves [name=dry_run]').checked = false, true)`)
	p.press("Start")
	c.AwaitCounts(destination, 13, 0)

	p.set(".moves", "action", "delete")
	p.set(".moves", "destination", "")
	p.set(".moves", "filter_header", "")
	p.set(".moves", "rate", "1")
	p.press("Start")
	p.sees("dialog p", "There is no filter")
	p.press("Delete")
	p.until(`!$('dialog') && $('.moves .meter')`)
	p.press("Cancel")
	p.sees(".moves .badge", "cancelled")
	p.until(`!$('main img')`)
}

func TestToolUIDelayedExchange(t *testing.T) {
	t.Parallel()
	const exchange = "x" + hostile
	b := harness.Start(t)
	c, p := harness.Connect(t, b.URL), open(t, b)
	p.logIn("guest", "guest")
	p.visit("Exchanges")
	p.press("Add exchange")
	p.until(`$('dialog[open]') && ($('[name=delayed]').checked = true)`)
	p.fill("name", exchange, "type", "topic")
	p.press("Add")
	p.until(`!$('dialog')`)
	p.visit(exchange)
	p.sees(".pair", `x-delayed-type: "topic"`)
	c.Send(exchange, "key", amqp.Publishing{Body: []byte("soon"), Headers: amqp.Table{"x-delay": 3_600_000}})
	p.sees(".facts div", "Messages delayed1")
	p.press("1")
	p.until(`$('h1').textContent === a`, "amq.delayed."+exchange)
	p.press("Browse")
	p.sees(".browse pre", "soon")
	p.sees(".browse dt", "Due")
	p.until(`!$$('button').some(e => ['Delete', 'Get', 'Publish'].includes(e.textContent))`)
	c.Send(exchange, "unbound", amqp.Publishing{Headers: amqp.Table{"x-delay": 1}})
	p.sees(".pair", "delayed_unroutable: 1")
}
