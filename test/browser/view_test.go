//go:build tools

package browser

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestToolUIFrame(t *testing.T) {
	t.Parallel()
	p := newConsole(t)
	p.step("a view lives in its address", viewLivesInItsAddress)
	p.step("a working dialog stays", workingDialogCannotBeCancelled)
	p.step("a slow answer", slowBrokerIsNotCalledUnreachable)
	p.step("brokers on one host", brokersKeepTheirOwnLogins)
}

func viewLivesInItsAddress(p *console) {
	p.api.Put(harness.Object{}, "vhosts", hostile)
	for i := range 60 {
		p.api.Put(harness.Object{"durable": false}, "queues", hostile, fmt.Sprintf("q%02d", i))
	}
	p.api.Put(harness.Object{}, "queues", hostile, "other")
	p.client.DurableQueue("q-elsewhere")
	shows := func(first, pager string) {
		p.t.Helper()
		p.until(`$('tbody a')?.text === a && $('.pager').textContent.startsWith(b)`, first, pager)
	}
	p.visit("Queues")
	p.choose(".toolbar select", hostile)
	shows("other", "1–50 of 61")
	p.focus("[type=search]")
	p.do(chromedp.KeyEvent("q"))
	shows("q00", "1–50 of 60")
	p.press("Name")
	p.until(`$('[aria-sort=ascending]')`)
	p.press("Name")
	shows("q59", "1–50 of 60")
	p.press("Next")
	shows("q09", "51–60 of 60")

	p.reload()
	shows("q09", "51–60 of 60")
	p.until(`$('[type=search]').value === 'q' && $('.toolbar select').value === a`, hostile)
	p.until(`(history.back(), true)`)
	shows("q59", "1–50 of 60")
	p.until(`(history.forward(), true)`)
	shows("q09", "51–60 of 60")

	// The vhost goes along to other pages, and into their dialogs.
	p.visit("q09")
	for page, button := range map[string]string{"Policies": "Add policy", "Shovels": "Add a shovel", "Federation": "Add an upstream", "Queues": "Add queue"} {
		p.visit(page)
		p.press(button)
		p.until(`$('dialog [name=vhost]')?.value === a`, hostile)
		p.dismiss()
	}
}

func workingDialogCannotBeCancelled(p *console) {
	p.visit("Virtual hosts")
	// The request is held in the page until the test lets it go.
	p.until(`window.fetch = (real => (url, request) => request.method !== 'PUT' ? real(url, request)
		: new Promise(go => { window.release = go; window.puts = (window.puts ?? 0) + 1; }).then(() => real(url, request)))(window.fetch)`)
	p.press("Add virtual host")
	p.fill("name", "slow")
	p.press("Save")
	p.until(`window.release`)
	p.do(chromedp.KeyEvent(kb.Enter), chromedp.KeyEvent(kb.Escape), chromedp.KeyEvent(kb.Escape))
	p.until(`($$('dialog button').find(e => e.textContent === 'Cancel').click(), true)`)
	p.until(`$('dialog[open]') && window.puts === 1 && (window.release(), true)`)
	p.sees(".toasts", "Add virtual host: done")
	p.until(`!$('dialog')`)
	p.stored("slow", "vhosts", "slow")
}

func slowBrokerIsNotCalledUnreachable(p *console) {
	p.until(`AbortSignal.timeout = () => AbortSignal.abort(new DOMException('', 'TimeoutError'))`)
	p.sees(".banner", "The broker did not answer within 10 s")
}

func brokersKeepTheirOwnLogins(p *console) {
	other := harness.Start(p.t)
	p.do(chromedp.Navigate(other.HTTPURL))
	p.logIn("guest", "guest")
	p.do(chromedp.Navigate(p.broker.HTTPURL))
	p.sees(".account", "guest")
	p.press("Log out")
	p.until(`$('.login')`)
	p.do(chromedp.Navigate(other.HTTPURL))
	p.sees(".account", "guest")
	p.do(chromedp.Navigate("about:blank")) // or it would complain when the other broker stops
}
