//go:build tools

package browser

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestToolUIAudit(t *testing.T) {
	t.Parallel()
	p := newConsole(t)
	p.step("who purged", auditShowsWhoPurged)
	p.step("older events", auditShowsOlderEvents)
	p.step("a finished shovel", finishedShovelLeavesARecord)
}

// listsEvents waits for the card of that title to have just these types, joined by commas.
func (p *tab) listsEvents(card, types string) {
	p.t.Helper()
	p.until(`$$('[data-key="' + a + '"] tbody tr').map(e => e.cells[1].textContent).join() === b`, card, types)
}

func auditShowsWhoPurged(p *console) {
	p.client.DurableQueue(hostile)
	p.client.SendText("", hostile, "a", "b", "c")
	_, err := p.client.QueuePurge(hostile, false)
	check(p.t, err)
	p.api.Put(harness.Object{"type": "direct"}, "exchanges", "/", hostile)
	p.visit("Queues")
	p.visit(hostile)
	p.listsEvents("Recent events", "queue.purged,queue.created")
	p.press("Search the audit")
	p.listsEvents("Events", "exchange.created,queue.purged,queue.created")

	p.fill("type", "queue.purged", "user", "guest", "since", "2020-02-03T04:05")
	p.press("Search")
	p.listsEvents("Events", "queue.purged")
	p.reload()
	p.listsEvents("Events", "queue.purged")
	p.until(`$('[name=name]').value === a && $('[name=type]').value === 'queue.purged' && $('[name=since]').value === '2020-02-03T04:05'`, hostile)
	p.until(`/^guest127\.0\.0\.1:\d+, amqp$/.test($('tbody tr').cells[3].textContent) && $('td.number').textContent === '3' && !$('main img')`)
	p.fitsTheWindow()

	p.fill("until", "2020-02-03T04:06")
	p.press("Search")
	p.sees(".empty", "No event")
	p.until(`(history.back(), true)`)
	p.listsEvents("Events", "queue.purged")
}

func auditShowsOlderEvents(p *console) {
	queues := make([]harness.Object, 130)
	for i := range queues {
		queues[i] = harness.Object{"vhost": "/", "name": fmt.Sprint("many", i)}
	}
	if status, answer := p.api.Do(http.MethodPost, harness.Object{"queues": queues}, "definitions"); status != http.StatusOK {
		p.t.Fatalf("import: %d %s", status, answer)
	}
	p.press("Audit")
	p.until(`$('[name=name]').value === ''`)
	p.fill("text", "MANY")
	p.press("Search")
	p.sees(".pager", "The newest 100")
	p.press("Show older events")
	p.until(`$$('tbody tr').length === 130 && !$('.pager')`)
}

func finishedShovelLeavesARecord(p *console) {
	p.api.Put(harness.Object{"password": "secret", "tags": "policymaker"}, "users", "maker")
	p.api.Permit("/", "maker", ".*", ".*", ".*")
	p.client.SendText("", "many1", "a", "b")
	p.press("Log out")
	p.until(`$('.login')`)
	p.logIn("maker", "secret")
	p.visit("Shovels")
	p.submit("Add a shovel", "Add", "name", "once", "src-name", "many1", "dest-name", "many2", "src-delete-after", "queue-length")
	p.sees(".toasts", "It deletes itself once it has finished")
	p.sees(".empty", "No shovels")
	p.listsEvents("Finished shovels", "shovel.finished")
	p.until(`$('tbody tr').cells[2].textContent.startsWith('once') && $('td.number').textContent === '2'`)
}
