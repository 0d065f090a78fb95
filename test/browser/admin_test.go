//go:build tools

package browser

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// console is a broker with its API, a client, and a browser that is logged in.
type console struct {
	*tab
	broker *harness.Broker
	api    *harness.Admin
	client *harness.Client
}

func newConsole(t *testing.T, failedRequests ...string) *console {
	t.Helper()
	b := harness.Start(t)
	return &console{tab: openLaptop(t, b, failedRequests...), broker: b, api: harness.NewAdmin(t, b.HTTPURL), client: harness.Connect(t, b.URL)}
}

// step runs one case in the console. The cases share it, and so stop at the first failure.
func (p *console) step(name string, run func(*console)) {
	if !p.t.Run(name, func(t *testing.T) {
		inner := *p
		inner.tab = &tab{t: t, ctx: p.ctx}
		inner.api = harness.NewAdmin(t, p.broker.HTTPURL)
		inner.client = harness.Connect(t, p.broker.URL)
		run(&inner)
	}) {
		p.t.FailNow()
	}
}

func (p *console) stored(want string, path ...string) {
	p.t.Helper()
	wantStored(p.t, p.api, want, path...)
}

func TestToolUIAdminDestroysNothingUnannounced(t *testing.T) {
	t.Parallel()
	p := newConsole(t, "400", "401", "404", "412")
	p.step("adding replaces nothing", addingReplacesNothing)
	p.step("a stale form revives nothing", staleFormRevivesNothing)
	p.step("the last administrator", lastAdministratorIsNamed)
	p.step("unknown tags", unknownTagsAreNamed)
	p.step("new permissions", newPermissionsGrantNothing)
	p.step("policies", policiesNameTheirQueues)
	p.step("deletions", deletionsNameTheirCounts)
	p.step("connections", connectionsAreFoundAndCounted)
	p.step("one vhost's export", oneVHostIsImported)
	p.step("an import that logs out", importKeepsItsReport)
}

func addingReplacesNothing(p *console) {
	policy := harness.Object{"pattern": "^kept", "apply-to": "queues", "definition": harness.Object{"max-length": 7}}
	p.api.Put(policy, "policies", "/", "p")
	p.api.Put(policy, "operator-policies", "/", "p")
	p.api.Put(harness.Object{"description": "kept"}, "vhosts", "v")
	p.api.Put(harness.Object{"value": 70}, "vhost-limits", "v", "max-queues")
	for _, add := range []struct {
		page, button string
		fields       []string
	}{
		{"Users", "Add user", []string{"name", "guest"}},
		{"Virtual hosts", "Add virtual host", []string{"name", "v"}},
		{"Policies", "Add policy", []string{"name", "p", "pattern", "^new", "max-length", "1"}},
		{"Operator policies", "Add operator policy", []string{"name", "p", "pattern", "^new", "max-length", "1"}},
		{"Limits", "Set virtual host limit", []string{"vhost", "v", "limit", "max-queues", "value", "1"}},
	} {
		p.visit(add.page)
		p.press(add.button)
		p.refuses("Save", "exists already", add.fields...)
	}
	p.stored("administrator", "users", "guest")
	p.stored("kept", "vhosts", "v")
	p.stored("^kept", "policies", "/", "p")
	p.stored("^kept", "operator-policies", "/", "p")
	p.stored("70", "vhost-limits", "v")
}

func staleFormRevivesNothing(p *console) {
	p.api.Put(harness.Object{"password": "x", "tags": "monitoring"}, "users", "gone")
	for _, edit := range []struct {
		page, row string
		path      []string
	}{
		{"Limits", "v", []string{"vhost-limits", "v", "max-queues"}},
		{"Policies", "p", []string{"policies", "/", "p"}},
		{"Virtual hosts", "v", []string{"vhosts", "v"}},
	} {
		p.visit(edit.page)
		p.pressInRow(edit.row, "Edit")
		p.answer("Save")
		p.pressInRow(edit.row, "Edit")
		p.api.Delete(edit.path...)
		p.refuses("Save", "does not exist any more")
	}
	wantAbsent(p.t, p.api, "vhosts", "v")
	wantAbsent(p.t, p.api, "policies", "/", "p")

	p.visit("Users")
	p.visit("gone")
	p.press("Edit user")
	p.api.Put(harness.Object{"tags": ""}, "users", "gone")
	p.press("Save")
	p.sees("dialog [role=alert]", "Someone has changed its tags")
	p.api.Delete("users", "gone")
	p.refuses("Save", "does not exist any more")
	wantAbsent(p.t, p.api, "users", "gone")
}

func lastAdministratorIsNamed(p *console) {
	p.visit("Users")
	p.visit("guest")
	p.press("Edit user")
	p.fill("tags", "management")
	p.press("Save")
	p.warns("guest is the last administrator")
	p.dismiss()
	p.dismiss()
	p.press("Delete")
	p.warns("guest is the last administrator", "you will be logged out")
	p.dismiss()
	p.stored("administrator", "users", "guest")
}

func unknownTagsAreNamed(p *console) {
	p.visit("Users")
	p.press("Add user")
	p.fill("name", "ann", "password", "secret", "tags", "management, admin")
	p.press("Save")
	p.warns("Unknown tags give no rights: admin.")
	wantAbsent(p.t, p.api, "users", "ann")
	p.press("Save anyway")
	p.sees(".toasts", "Added user ann, with no permissions")
	p.sees(".badge", "admin (no effect)")
}

func newPermissionsGrantNothing(p *console) {
	p.visit("ann")
	p.press("Set permission")
	p.until(`$('dialog select').length > 1 && $$('dialog input, dialog select').every(e => e.value === '') && !$('dialog form').checkValidity()`)
	p.fill("vhost", "/", "read", "^ann")
	p.press("Save")
	p.sees("td", "^ann")
	p.press("Set permission")
	p.refuses("Save", "exists already", "vhost", "/")
	p.stored(`"configure":"","write":"","read":"^ann"`, "permissions", "/", "ann")
}

func policiesNameTheirQueues(p *console) {
	p.client.DurableQueue("orders")
	p.client.SendText("", "orders", "a", "b", "c")
	p.visit("Policies")
	p.press("Add policy")
	p.fill("name", "short", "apply-to", "queues", "max-length", "1", "dead-letter-exchange", "dead")
	p.press("Save")
	p.sees("dialog [role=alert]", "An empty pattern would match every name")
	p.fill("pattern", "^ord")
	p.press("Save")
	p.warns("A tighter max-length applies to 1 queue with 3 messages (orders)")
	p.dismiss()
	wantAbsent(p.t, p.api, "policies", "/", "short")
	p.fill("max-length", "5")
	p.press("Save")
	p.press("Apply")
	p.sees(".toasts", "It changed 1 queue with 3 messages")
	p.stored(`"dead-letter-exchange":"dead","max-length":5`, "queues", "/", "orders")
	p.sees("td", "max-length: 5")
	p.pressInRow("short", "Edit")
	p.fill("max-length", "6")
	p.answer("Save")
	p.stored(`"dead-letter-exchange":"dead","max-length":6`, "queues", "/", "orders")
	p.pressInRow("short", "Delete")
	p.warns("changes the settings of 1 queue with 3 messages (orders) and 0 exchanges", "takes the dead-letter exchange")
	p.press("Delete")
	p.sees(".empty", "No policies")
}

func deletionsNameTheirCounts(p *console) {
	p.api.Put(harness.Object{}, "vhosts", hostile)
	p.api.Permit(hostile, "ann", ".*", ".*", ".*")
	ann := harness.Connect(p.t, harness.As(p.t, p.broker.URL, "ann", "secret", hostile))
	ann.DurableQueue("one")
	ann.DurableQueue("two")
	ann.SendText("", "one", "a", "b", "c")
	p.visit("Users")
	p.visit("ann")
	p.press("Delete")
	p.warns("closes 1 connection,", "permissions in 2 virtual hosts")
	p.dismiss()
	p.pressInRow(hostile, "Clear")
	p.warns("has 1 connection there now")
	p.dismiss()
	p.visit("Connections")
	p.choose(".toolbar select", hostile)
	p.until(`$$('tbody tr').map(e => e.cells[2].textContent).join() === 'ann'`)
	p.choose(".toolbar select", "")
	p.visit("Virtual hosts")
	p.pressInRow(hostile, "Delete")
	p.warns("closes 1 connection,", "2 queues with 3 messages", "the permissions of 2 users")
	p.press("Delete")
	p.until(`!$('dialog')`)
	wantAbsent(p.t, p.api, "vhosts", hostile)
}

func connectionsAreFoundAndCounted(p *console) {
	conn, err := amqp.DialConfig(p.broker.URL, amqp.Config{Properties: amqp.Table{"connection_name": "billing-worker"}})
	check(p.t, err)
	ch, err := conn.Channel()
	check(p.t, err)
	_, err = ch.QueueDeclare("private", false, false, true, false, nil)
	check(p.t, err)
	_, err = ch.QueueDeclare("fleeting", false, true, false, false, nil)
	check(p.t, err)
	for _, queue := range []string{"orders", "fleeting"} {
		_, err = ch.Consume(queue, "", false, false, false, false, nil)
		check(p.t, err)
	}
	p.client.SendText("", "private", "a", "b")
	p.visit("Connections")
	p.focus("[type=search]")
	p.do(chromedp.KeyEvent("Billing"))
	p.sees(".pager", "1–1 of 1")
	p.until(`$('tbody tr').cells[$$('th').findIndex(e => e.textContent === 'Unacked')].textContent === '3'`)
	p.press("Close")
	p.warns("closes billing-worker of user guest, with 1 channel and 2 consumers", "3 unacknowledged messages", "2 exclusive or auto-delete queues with 2 messages")
	p.press("Close")
	p.sees(".empty", "Nothing matches")
}

func (p *console) upload(content string) {
	p.t.Helper()
	file := filepath.Join(p.t.TempDir(), "definitions.json")
	check(p.t, os.WriteFile(file, []byte(content), 0o600))
	p.do(chromedp.SetUploadFiles(chromedp.CSS("[name=file]"), []string{file}))
	p.press("Import")
}

func oneVHostIsImported(p *console) {
	_, export := p.api.Do(http.MethodGet, nil, "definitions", "/")
	p.api.Put(harness.Object{}, "vhosts", "copy")
	p.visit("Definitions")
	p.choose(".page-head select", "copy")
	p.sees("h2", "Import into copy")
	p.until(`$('a[download]').getAttribute('href') === 'api/definitions/copy'`)
	p.upload(export)
	p.sees("h2", "skipped 0")
	p.stored(`"vhost":"copy"`, "queues", "copy", "orders")
	p.choose(".page-head select", "")
	p.sees("p", "first choose above")
}

func importKeepsItsReport(p *console) {
	p.upload(`{"users": [{"name": "guest", "password": "other"}], "exchanges": [{"vhost": "/", "name": "odd", "type": "x-unheard-of"}]}`)
	p.warns("replaces 1:", "user guest", "you will have to log in again")
	p.press("Import anyway")
	p.sees(".banner", "Your login has ended")
	p.sees("h2", "Imported 1, skipped 1")
	p.sees("td", "x-unheard-of")
	p.press("Log in again")
	p.logIn("guest", "other")
}
