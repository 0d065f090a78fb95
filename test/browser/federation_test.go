//go:build tools

package browser

import (
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestToolUIFederation(t *testing.T) {
	t.Parallel()
	up, down := harness.Start(t), harness.Start(t)
	harness.NewAdmin(t, down.HTTPURL).Put(harness.Object{
		"pattern": `^amq\.topic$`, "definition": harness.Object{"federation-upstream": hostile},
	}, "policies", "/", "federate")
	p := open(t, down, "400")
	p.logIn("guest", "guest")
	p.visit("Federation")
	p.sees("td", "there is no upstream")

	p.press("Add an upstream")
	p.fill("name", hostile, "uri", up.URL, "max-hops", "0")
	p.press("Add")
	p.sees("[role=alert]", "'max-hops' must be")
	p.fill("max-hops", "2")
	p.press("Add")
	p.sees(".badge", "running")
	p.sees(".pair", "max-hops: 2")
	p.sees("code", "amqp://"+up.Address)
	p.until(`!$('main img') && !$('main').textContent.includes('guest:guest')`)

	// Each start of a link builds its exchange at the upstream under the other suffix.
	p.submit("Restart", "Restart")
	q := open(t, up)
	q.logIn("guest", "guest")
	q.visit("Exchanges")
	q.until(`$$('td a').some(e => /^federation: .* B$/.test(e.textContent))`)

	p.submit("Delete", "Delete")
	p.sees(".empty", "No upstreams")
	p.sees("td", "there is no upstream")
}

func upstreamIsEditedWithItsPassword(p *console) {
	for _, exchange := range []string{"here", "there"} {
		check(p.t, p.client.ExchangeDeclare(exchange, "fanout", true, false, false, false, nil))
	}
	value := harness.Object{"uri": p.secretURI(), "exchange": "there", "consumer-tag": "kept"}
	p.api.Put(harness.Object{"value": value}, "parameters", "federation-upstream", "/", "up")
	p.api.Put(harness.Object{"pattern": "^here$", "definition": harness.Object{"federation-upstream": "up"}}, "policies", "/", "federate")
	p.visit("Federation")
	p.sees(".badge", "running")
	p.press("Add an upstream")
	p.refuses("Add", "exists already", "name", "up", "uri", p.broker.URL)

	p.pressInRow("up", "Edit")
	p.showsNoPassword()
	p.fill("uri", "amqp://stranger:***@"+p.broker.Address)
	p.press("Save")
	p.sees("dialog [role=alert]", "Type the password")
	p.fill("uri", "amqp://link:***@"+p.broker.Address+"/%2F?heartbeat=7", "exchange", "amq.fanout")
	p.press("Save")
	p.warns("It deletes 1 buffer at the upstream broker")
	p.dismiss()
	p.fill("exchange", "there", "max-hops", "2")
	p.press("Save")
	p.sees(".pair", "max-hops: 2")
	p.sees(".pair", `consumer-tag: "kept"`)
	p.stored(`link:hunter2$\u0026%40@`+p.broker.Address+"/%2F?heartbeat=7", "parameters", "federation-upstream", "/", "up")

	p.pressInRow("up", "Delete")
	p.warns("This stops 1 link.", "It deletes 1 buffer at the upstream broker")
	p.dismiss()
}

func policymakerSeesLinks(p *console) {
	p.api.Put(harness.Object{"password": "secret", "tags": "policymaker"}, "users", "maker")
	p.api.Permit("/", "maker", ".*", ".*", ".*")
	p.press("Log out")
	p.until(`$('.login')`)
	p.logIn("maker", "secret")
	p.visit("Federation")
	p.sees(".badge", "running")
	p.visit("Shovels")
	p.sees("td", "no exchange")
	p.until(`!$('main [role=alert]')`)
}
