//go:build tools

package browser

import "github.com/siltmq/siltmq/test/internal/harness"

// deleteQueue deletes a queue from its page, as the dialog proposes.
func (p *console) deleteQueue(name string) {
	p.openObject("queues", name)
	p.press("Delete")
	p.warns("For ten minutes that can be undone")
	p.answer("Delete")
	p.sees(".toasts", "Deleted queue "+name)
}

func undoingADeletion(p *console) {
	const name = "<b>wrong</b>"
	p.api.Put(harness.Object{"type": "fanout"}, "exchanges", "/", "passing")
	p.client.DurableQueue(name, "amq.direct", "passing")
	p.client.SendText("", name, "1", "2")
	p.deleteQueue(name)
	p.until(`($('.toasts button').click(), true)`)
	p.sees(".toasts", "Restored queue "+name+", with 2 messages and 2 bindings.")
	p.client.AwaitCounts(name, 2, 0)

	p.deleteQueue(name)
	p.api.Delete("exchanges", "/", "passing")
	p.client.DurableQueue(name)
	p.reload()
	p.sees("main", "Recently deleted")
	p.until(`$$('tr').some(e => e.cells[0].textContent === a && /by guest(9 min \d+|10 min 0) s/.test(e.textContent))`, name)
	p.fitsTheWindow()
	p.visit("Storage")
	p.sees("main", "Deleted, and kept for an undo:")
	p.visit("Queues")
	p.pressInRow(name, "Undo")
	p.sees(".toasts", "had been declared again. Restored 1 binding to it, and started to move 2 messages into it. The binding from passing")
	p.client.AwaitCounts(name, 2, 0)
	p.until(`!$$('td button').some(e => e.closest('tr').cells[0].textContent === a)`, name)

	p.deleteQueue(name)
	p.pressInRow(name, "Free")
	p.warns("lost for good, with 2 messages")
	p.answer("Free")
	p.until(`!$$('td button').some(e => e.closest('tr').cells[0].textContent === a)`, name)
}

func deletingForGood(p *console) {
	p.client.DurableQueue("final")
	p.client.SendText("", "final", "1")
	p.openObject("queues", "final")
	p.press("Delete")
	p.warns("Free the space now (cannot be undone)")
	p.until(`(scope.querySelector('[name=free_now]').click(), true)`)
	p.warns("The queue will be lost, with 1 ready message")
	p.answer("Delete")
	p.until(`$('.toasts').textContent.startsWith('Deleted queue final') && !$('.toasts button')`)
	if status, answer := p.api.Do("POST", nil, "deleted-queues", "/", "final", "undo"); status != 404 {
		p.t.Fatalf("it was kept: %d %s", status, answer)
	}
}
