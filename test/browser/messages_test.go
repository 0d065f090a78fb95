//go:build tools

package browser

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// set fills in one field of one of the page's forms.
func (p *tab) set(form, name, value string) {
	p.t.Helper()
	p.until(`$(a) && ($(a).value = b) === b`, form+` [name="`+name+`"]`, value)
}

// addRow adds a typed row to the table whose rows have that noun.
func (p *tab) addRow(noun, name, kind, value string) {
	p.t.Helper()
	p.press("Add " + noun)
	for i, text := range []string{name, kind, value} {
		p.until(`(document.activeElement.closest('.row').children[a].value = b) === b`, strconv.Itoa(i), text)
	}
}

// openObject builds the page of a queue or an exchange in the vhost "/" anew, and waits until it has loaded.
func (p *tab) openObject(kind, name string) {
	p.t.Helper()
	p.until(`($('h1').textContent = '', history.pushState(null, '', '#/' + a + '/%2F/' + encodeURIComponent(b)), dispatchEvent(new Event('hashchange')))`, kind, name)
	p.until(`$('h1').textContent === a && $('.facts')`, name)
}

// warns waits for the dialog on top to have all the texts, none of them split between paragraphs.
func (p *tab) warns(texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		p.until(`scope.matches('dialog') && [...scope.querySelectorAll('h2, p, li, .about:not(:has(p))')].some(e => e.textContent.includes(a))`, text)
	}
}

// answer presses a dialog's button, and waits for it to close.
func (p *tab) answer(label string) {
	p.t.Helper()
	p.press(label)
	p.until(`!$('dialog')`)
}

func (p *tab) lacksButton(label string) {
	p.t.Helper()
	p.until(`!$$('main button').some(e => e.textContent === a)`, label)
}

// fitsTheWindow checks that nothing needs scrolling sideways, and that a dialog needs none at all.
func (p *tab) fitsTheWindow() {
	p.t.Helper()
	p.until(`innerWidth === 1280 && innerHeight === 800 && $$('html, .scroll').every(e => e.scrollWidth <= e.clientWidth)`)
	p.until(`$$('dialog').every(e => e.scrollHeight <= e.clientHeight)`)
}

// openLaptop logs in with a window of 1280×800.
func openLaptop(t *testing.T, b *harness.Broker, failedRequests ...string) *tab {
	t.Helper()
	p := open(t, b, failedRequests...)
	p.do(chromedp.EmulateViewport(1280, 800))
	p.logIn("guest", "guest")
	return p
}

func declareQueue(t *testing.T, c *harness.Client, name string, arguments amqp.Table, bodies ...string) {
	t.Helper()
	_, err := c.QueueDeclare(name, true, false, false, false, arguments)
	check(t, err)
	c.SendText("", name, bodies...)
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
	p.until(`(history.back(), true)`)
	shows("50 55 60")
	p.reload()
	shows("50 55 60")
	p.until(`$$('[name=filter_header]').map(e => e.value).join() === 'fifth=0,fifth=0'`)
	p.press("Start of queue")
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
	// Until the table is read again, it may show the move before as running, with a Cancel of its own.
	p.until(`!$('dialog') && /^Delete/.test($('.moves .meter')?.closest('tr').textContent)`)
	p.pressInRow("Delete", "Cancel")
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
