//go:build tools

package browser

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// hostile breaks a page that takes it for markup, or a path that does not encode it.
const hostile = `<img src=x onerror=alert(1)>"'/%2F?#&é`

func TestToolUIMessagesUnderHostileNames(t *testing.T) {
	t.Parallel()
	const queue, exchange, body = "q" + hostile, "x" + hostile, "</pre><script>alert(1)</script>" + hostile
	b := harness.Start(t)
	c, p := harness.Connect(t, b.URL), open(t, b, "404") // a refresh may cross a deletion
	noMarkup := func() { p.until(`!$('main img, main script, dialog img, .toasts img')`) }
	p.logIn("guest", "guest")
	p.visit("Queues")
	p.submit("Add queue", "Add", "name", queue, "x-max-length", "7")
	p.visit("Exchanges")
	p.submit("Add exchange", "Add", "name", exchange, "type", "topic")
	p.visit(exchange)
	p.submit("Add binding", "Bind", "destination", queue, "routing_key", hostile)
	p.fill("routing_key", hostile, "payload", body)
	p.addRow("header", "<img src=x>", "string", "<img src=y>")
	p.press("Publish")
	c.AwaitCounts(queue, 1, 0)
	noMarkup()

	p.visit(queue)
	p.sees(".pair", "x-max-length: 7")
	p.press("Get")
	p.until(`$('.message pre').textContent === a`, body)
	p.sees(".message", "<img src=y>")
	noMarkup()
	c.AwaitCounts(queue, 1, 0)
	p.submit("Purge", "Cancel")
	c.AwaitCounts(queue, 1, 0)
	p.submit("Purge", "Purge")
	c.AwaitCounts(queue, 0, 0)
	p.submit("Unbind", "Unbind")
	p.until(`$$('.list tbody a').map(e => e.text).join() === '(default)'`)

	properties := amqp.Table{"connection_name": hostile}
	conn, err := amqp.DialConfig(b.URL, amqp.Config{Properties: properties})
	check(t, err)
	closed := conn.NotifyClose(make(chan *amqp.Error, 1))
	ch, err := conn.Channel()
	check(t, err)
	_, err = ch.Consume(queue, "c"+hostile, false, false, false, false, nil)
	check(t, err)
	name := fmt.Sprintf("%v -> %v", conn.LocalAddr(), conn.RemoteAddr())
	p.visit("Consumers")
	p.sees("td", "c"+hostile)
	p.visit("Channels")
	p.visit(name + " (1)")
	p.visit(name)
	p.sees(".facts", hostile)
	noMarkup()
	p.submit("Close", "Close")
	if reason := harness.Receive(t, closed); reason.Code != amqp.ConnectionForced {
		t.Errorf("the connection ended with %v", reason)
	}

	p.visit("Queues")
	p.visit(queue)
	p.submit("Delete", "Delete")
	p.sees(".empty", "No queues")
	if c.HasQueue(queue) {
		t.Error("the queue is still there")
	}
}

func TestToolUIAdminAndTags(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	admin, p := harness.NewAdmin(t, b.HTTPURL), open(t, b, "400", "401")
	p.fill("username", "guest", "password", "wrong")
	p.press("Log in")
	p.sees("[role=alert]", "Login failed")
	p.logIn("guest", "guest")

	p.visit("Virtual hosts")
	p.submit("Add virtual host", "Save", "name", hostile)
	p.visit("Limits")
	p.submit("Set virtual host limit", "Save", "vhost", hostile, "limit", "max-queues", "value", "12")
	p.sees("td", "max-queues")
	wantStored(t, admin, `"max-queues":12`, "vhost-limits", hostile)
	p.visit("Users")
	p.submit("Add user", "Save", "name", "ann", "password", "secret", "tags", "management")
	p.visit("ann")
	p.submit("Set topic permission", "Save", "vhost", "/", "exchange", "")
	p.sees("td", "Clear")
	p.submit("Set topic permission", "Save", "vhost", "/", "exchange", "kept")
	p.sees("td", "kept")
	p.submit("Clear", "Clear") // the row of the exchange with no name
	wantStored(t, admin, `[{"user":"ann","vhost":"/","exchange":"kept"`, "users", "ann", "topic-permissions")
	p.submit("Set permission", "Save", "vhost", hostile, "configure", "^ann")
	wantStored(t, admin, `"configure":"^ann"`, "permissions", hostile, "ann")
	p.visit("Operator policies")
	p.submit("Add operator policy", "Save", "name", "cap", "pattern", ".", "max-length", "9")
	wantStored(t, admin, `"max-length":9`, "operator-policies", "/", "cap")

	p.visit("Policies")
	p.press("Add policy")
	p.fill("name", "short", "pattern", "^a", "max-length", "-5")
	p.press("Save")
	p.sees("dialog [role=alert]", "max-length")
	p.fill("max-length", "5")
	p.press("Save")
	p.sees("td", "max-length: 5")

	file := filepath.Join(t.TempDir(), "definitions.json")
	check(t, os.WriteFile(file, []byte(`{"exchanges": [
		{"vhost": "/", "name": "fine", "type": "direct", "durable": true},
		{"vhost": "/", "name": "odd", "type": "x-unheard-of", "durable": true}]}`), 0o600))
	p.visit("Definitions")
	p.do(chromedp.SetUploadFiles(chromedp.CSS("[name=file]"), []string{file}))
	p.press("Import")
	p.sees("h2", "Imported 1, skipped 1")
	p.sees("td", "x-unheard-of")
	wantStored(t, admin, "direct", "exchanges", "/", "fine")

	p.focus(".theme")
	p.until(`window.before = getComputedStyle(document.body).backgroundColor`)
	p.do(chromedp.KeyEvent(kb.Enter))
	p.until(`getComputedStyle(document.body).backgroundColor !== window.before`)

	p.press("Log out")
	p.logIn("ann", "secret")
	p.sees("[role=alert]", "needs the administrator tag")
	p.until(`$$('nav a').map(e => e.text).join() === a`, "Overview,Cluster,Audit,Queues,Sharded queues,Exchanges,Connections,Channels,Consumers")
	p.visit("Overview")
	p.until(`$('.chart') && !$('.gauge') && !$('[role=alert]')`)
	p.visit("Connections")
	p.sees(".empty", "You have no connection")
	p.visit("Channels")
	p.sees(".empty", "You have no channel")
	admin.Delete("users", "ann")
	p.until(`$('.login')`)
}

func TestToolUIRefreshesTenThousandQueuesWithoutDisturbing(t *testing.T) {
	t.Parallel()
	queues := make([]harness.Object, 10_000)
	for i := range queues {
		queues[i] = harness.Object{"vhost": "/", "name": fmt.Sprintf("q%05d", i), "durable": true}
	}
	b := harness.Start(t)
	if status, answer := harness.NewAdmin(t, b.HTTPURL).Do(http.MethodPost, harness.Object{"queues": queues}, "definitions"); status != http.StatusOK {
		t.Fatalf("import: %d %s", status, answer)
	}
	c, p := harness.Connect(t, b.URL), open(t, b, "net::ERR_")
	p.logIn("guest", "guest")
	p.visit("Queues")
	p.sees(".pager", "1–50 of 10,000")
	p.press("Last")
	p.until(`$$('tbody tr').length === 50 && $$('tbody a').at(-1).text === 'q09999'`)

	p.focus("[type=search]")
	p.do(chromedp.KeyEvent("q0777"))
	p.sees(".pager", "1–10 of 10")
	c.SendText("", "q07773", "a")
	p.press("Ready")
	p.until(`$('tbody a').text === 'q07773'`)

	// The focused and selected row moves to the top as its queue grows.
	p.focus(`a[href$="q07775"]`)
	p.until(`(getSelection().selectAllChildren(document.activeElement), true)`)
	c.SendText("", "q07775", "a", "b")
	p.until(`$('tbody a').text === 'q07775'`)
	p.until(`document.activeElement === $('tbody a') && String(getSelection()) === 'q07775' && $('[type=search]').value === 'q0777'`)

	// Headless tabs are never hidden, so the page is told that it is.
	p.until(`(window.requests = 0, window.fetch = (real => (...args) => (window.requests++, real(...args)))(window.fetch),
		Object.defineProperty(document, 'hidden', {value: true, configurable: true}), setTimeout(() => window.waited = true, 2500))`)
	p.until(`window.waited && window.requests === 0`)
	p.until(`delete document.hidden && window.requests > 0`)

	b.Kill()
	p.sees(".banner", "cannot be reached")
	p.until(`$('.stale tbody')`)
}

func TestToolUIStorage(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, "--segment-size", "64KiB", "--compression", "s2", "--cold-after", "100ms")
	c, p := harness.Connect(t, b.URL), open(t, b)
	c.DurableQueue("left", "amq.fanout")
	c.DurableQueue("right", "amq.fanout")
	for range 8 {
		c.SendText("amq.fanout", "", strings.Repeat("silt", 10_000))
	}
	p.logIn("guest", "guest")
	p.sees(".gauge", "Memory")
	p.sees(".badge", "no alarms")
	p.visit("Storage")
	p.until(`$('.segment.compressed') && $('.segment.active') && $('.histogram i')`)
	p.sees(".tiles", "50% less than a copy per queue")
	p.sees("td", "right")

	p.focus(`.segment[tabindex="0"]`)
	p.sees(".inspector", "Being written")
	p.do(chromedp.KeyEvent(kb.Home))
	p.until(`document.activeElement === $('.segment') && document.activeElement.ariaLabel.includes('100% live')`)
	p.sees(".inspector", "left, right")

	for _, queue := range []string{"left", "right"} {
		_, err := c.QueuePurge(queue, false)
		check(t, err)
	}
	p.sees(".empty", "No queue holds a message")
	p.sees(".events", "deleted")
	p.until(`document.activeElement.matches('.segment')`)
}

func TestToolUIShowsAnAlarm(t *testing.T) {
	t.Parallel()
	p := open(t, harness.Start(t, "--memory-high-watermark", "1MiB"))
	p.logIn("guest", "guest")
	p.sees(".banner", "Publishers are blocked")
	p.sees(".badge", "memory alarm")
}
