//go:build tools

package browser

import (
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestToolUIBringsMessagesBack(t *testing.T) {
	t.Parallel()
	p := newConsole(t, "400", "404")
	p.step("undoing a purge", undoingAPurge)
	p.step("purging for good", purgingForGood)
	p.step("browsing the past", browsingThePast)
	p.step("rewinding", rewinding)
	p.step("ending a window", endingAWindow)
}

func undoingAPurge(p *console) {
	const name = "q" + hostile
	p.client.DurableQueue(name)
	p.client.SendText("", name, "1", "2", "3")
	p.openObject("queues", name)
	p.lacksButton("Rewind")
	p.press("Purge")
	p.warns("3 ready messages will be purged", "For ten minutes that can be undone", "Free the space now")
	p.answer("Purge")
	p.sees(".toasts", "Purged 3 messages")
	p.client.AwaitCounts(name, 0, 0)
	p.reload()
	p.until(`/A purge removed 3 messages on .* Time left to undo it: (9 min \d+|10 min 0) s/.test($('.undoable')?.textContent)`)
	p.fitsTheWindow()
	p.press("Undo")
	p.sees(".toasts", "Brought back 3 purged messages.")
	p.until(`!$('.undoable, main img')`)
	p.sees(".moves td", "Undo a purge")
	p.client.WantDrained(name, "1*", "2*", "3*")
}

func purgingForGood(p *console) {
	p.client.DurableQueue("final")
	p.client.SendText("", "final", "1")
	p.openObject("queues", "final")
	p.press("Purge")
	p.warns("Free the space now")
	p.until(`(scope.querySelector('[name=free_now]').click(), true)`)
	p.warns("1 ready message will be lost")
	p.answer("Purge")
	p.sees(".toasts", "Purged 1 message")
	p.fill("past", "all")
	p.press("Browse")
	p.sees(".browse .notice", "no policy gives it a rewind-window")

	p.api.Put(harness.Object{"type": "x-delayed-message", "arguments": harness.Object{"x-delayed-type": "fanout"}}, "exchanges", "/", "later")
	p.openObject("queues", "amq.delayed.later")
	p.press("Purge")
	p.warns("will be lost", "This cannot be undone, since it belongs to an exchange.")
	p.until(`!scope.querySelector('[name=free_now]')`)
	p.answer("Purge")
}

func browsingThePast(p *console) {
	p.client.DurableQueue("orders")
	p.visit("Policies")
	p.press("Add policy")
	p.until(`$('dialog[open]')`)
	p.fitsTheWindow()
	p.dismiss()
	p.submit("Add policy", "Save", "name", "keep", "pattern", "^orders$", "rewind-window", "3600000", "rewind-max-bytes", "1048576")
	p.client.SendText("", "orders", "paid"+hostile, "bad", "also paid", "waiting")
	check(p.t, p.client.Take("orders").Ack(false))
	check(p.t, p.client.Take("orders").Reject(false))
	check(p.t, p.client.Take("orders").Ack(false))
	p.openObject("queues", "orders")
	p.sees(".facts", "1 h 0 min, up to 1 MiB")
	p.until(`$$('.tiles > div').some(e => e.children[0].textContent === 'Kept' && e.children[1].textContent === '3')`)

	p.fill("since", "1h")
	p.press("Browse")
	p.sees(".browse .notice", "only among the messages that have left")
	p.fill("past", "acknowledged")
	p.press("Browse")
	const shown = `$$('.browse pre').map(e => e.textContent).join() === a && $$('.browse .facts').every(e => /Left.*, acknowledged/.test(e.textContent))`
	p.until(shown, "paid"+hostile+",also paid")
	p.reload()
	p.until(shown, "paid"+hostile+",also paid")
	p.until(`location.hash.includes('past=acknowledged&since=1h') && !$('main img')`)
}

func rewinding(p *console) {
	p.press("Rewind")
	p.until(`scope.querySelector('[name=to]')?.value === '1h' && scope.querySelector('[name=left_as]').value === 'acknowledged'`)
	p.fitsTheWindow()
	p.refuses("Dry run", "is neither a time", "to", "yesterday")
	p.press("Rewind")
	p.refuses("Dry run", "No kept message matches", "filter_body", "nowhere")

	p.press("Rewind")
	p.press("Dry run")
	p.warns("2 of 3 kept messages will be queued again", "Messages are kept from")
	p.dismiss()
	p.client.AwaitCounts("orders", 1, 0)
	p.press("Dry run")
	p.warns("2 of 3 kept messages")
	p.answer("Rewind")
	p.sees(".toasts", "Rewound 2 messages.")
	p.client.WantDrained("orders", "waiting", "paid"+hostile+"*", "also paid*")

	p.api.Put(harness.Object{"arguments": harness.Object{"x-max-length": 1}}, "queues", "/", "small")
	p.press("Rewind")
	p.until(`$('dialog[open]')`)
	p.fill("left_as", "", "destination", "small")
	p.press("Dry run")
	p.warns("4 of 4 kept messages will be copied to small", "small holds at most 1 message")
	p.dismiss()
	p.dismiss()
}

func endingAWindow(p *console) {
	p.visit("Storage")
	p.until(`$$('.tiles > div').some(e => /^Kept.*4 messages, for a rewind/.test(e.textContent))`)
	p.sees("th", "Kept besides")
	p.fitsTheWindow()
	p.visit("Policies")
	p.pressInRow("keep", "Delete")
	p.warns("ends the rewind window of 1 queue with 4 messages (orders) kept")
	p.dismiss()
}
