//go:build tools

package browser

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestToolUIShovels(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	c, p := harness.Connect(t, b.URL), open(t, b)
	c.DurableQueue("in")
	c.DurableQueue("out")
	c.SendText("", "in", "a", "b")
	p.logIn("guest", "guest")
	p.visit("Shovels")
	p.submit("Add a shovel", "Add", "name", hostile, "src-name", "in", "dest-kind", "exchange", "dest-name", "late", "dest-key", "k",
		"reconnect-delay", "0")
	p.sees("td", "no exchange 'late'")
	p.until(`!$('main img')`)

	check(t, c.ExchangeDeclare("late", "direct", true, false, false, false, nil))
	check(t, c.QueueBind("out", "k", "late", false, nil))
	p.submit("Restart", "Restart")
	p.sees(".badge", "running")
	c.AwaitCounts("out", 2, 0)
	p.submit("Delete", "Delete")
	p.sees(".empty", "No shovels")
	c.AwaitCounts("in", 0, 0)
}

func TestToolUILinksSayWhatIsSo(t *testing.T) {
	t.Parallel()
	p := newConsole(t, "404", "412")
	p.step("a mistyped queue", mistypedQueueIsNotCreated)
	p.step("a failed shovel", failedShovelShowsItsBacklog)
	p.step("editing a shovel", shovelIsEditedWithItsPassword)
	p.step("a small window", buttonsAreInViewOfASmallWindow)
	p.step("editing an upstream", upstreamIsEditedWithItsPassword)
	p.step("a policymaker", policymakerSeesLinks)
}

func mistypedQueueIsNotCreated(p *console) {
	p.client.DurableQueue("in")
	p.client.DurableQueue("out")
	p.visit("Shovels")
	p.press("Add a shovel")
	p.refuses("Add", "Source: there is no queue inn", "name", "typo", "src-name", "inn", "dest-name", "out")
	p.press("Add a shovel")
	p.refuses("Add", "Destination: there is no queue uot", "name", "typo", "src-name", "in", "dest-name", "uot")
	// Another broker's queue shows only once the shovel connects.
	p.submit("Add a shovel", "Add", "name", "typo", "src-uri", p.broker.URL, "src-name", "inn", "dest-name", "out", "reconnect-delay", "0")
	p.sees("td", "no queue 'inn'")
	p.sees("td.number", "unknown")
	if p.client.HasQueue("inn") || p.client.HasQueue("uot") {
		p.t.Error("a mistyped queue was created")
	}
}

func failedShovelShowsItsBacklog(p *console) {
	p.client.SendText("", "in", "a", "b", "c")
	p.submit("Add a shovel", "Add", "name", "failed", "src-name", "in", "dest-kind", "exchange", "dest-name", strings.Repeat("missing", 20))
	p.until(`$$('tbody tr').some(e => e.textContent.includes('no exchange') && [...e.querySelectorAll('.number')].at(-1).textContent === '3')`)
	p.pressInRow("failed", "Delete")
	p.warns("Queue in keeps what has not been moved: 3 messages")
	p.dismiss()
	p.press("Add a shovel")
	p.refuses("Add", "exists already", "name", "failed", "src-name", "out", "dest-name", "in")
}

// linkPassword is hard to carry through a URI and a replacement.
const linkPassword = "hunter2$&%40"

// secretURI is that of a user who has linkPassword.
func (p *console) secretURI() string {
	p.api.Put(harness.Object{"password": "hunter2$&@", "tags": ""}, "users", "link")
	p.api.Permit("/", "link", ".*", ".*", ".*")
	return "amqp://link:" + linkPassword + "@" + p.broker.Address + "/%2F"
}

func (p *console) showsNoPassword() {
	p.t.Helper()
	p.until(`$('dialog input') && !document.body.outerHTML.includes('hunter2') && $$('input').every(e => !e.value.includes('hunter2'))`)
}

func shovelIsEditedWithItsPassword(p *console) {
	value := harness.Object{
		"src-uri": p.secretURI(), "src-queue": "inn", "src-predeclared": true, "dest-uri": "amqp://", "dest-queue": "out",
		"dest-publish-properties": harness.Object{"app_id": "kept"}, "src-delete-after": 1000,
	}
	p.api.Put(harness.Object{"value": value}, "parameters", "shovel", "/", "typo")
	p.pressInRow("typo", "Edit")
	p.showsNoPassword()
	p.fill("src-name", "in")
	p.press("Save")
	p.client.AwaitCounts("out", 3, 0)
	p.stored(`"dest-publish-properties":{"app_id":"kept"}`, "parameters", "shovel", "/", "typo")
	p.stored(`"src-delete-after":1000`, "parameters", "shovel", "/", "typo")

	p.until(`!$('dialog')`)
	p.pressInRow("typo", "Edit")
	p.warns("Queue in keeps")
	p.api.Delete("parameters", "shovel", "/", "typo")
	p.refuses("Save", "does not exist any more")
	wantAbsent(p.t, p.api, "parameters", "shovel", "/", "typo")
}

func buttonsAreInViewOfASmallWindow(p *console) {
	// A browser's own bars leave about this much of a screen of 1280×800.
	p.do(chromedp.EmulateViewport(1280, 680))
	p.sees("td", "no exchange")
	for _, label := range []string{"Log out", "Edit", "Restart", "Delete"} {
		p.until(`$$('button').filter(e => e.textContent === a).some(e => {
			const box = e.getBoundingClientRect();
			return document.elementFromPoint(box.right - 4, box.bottom - 4) === e;
		})`, label)
	}
	p.until(`$('.scroll').scrollWidth <= $('.scroll').clientWidth`)
}
