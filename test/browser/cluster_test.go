//go:build tools

package browser

import (
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestToolUICluster(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	p := openLaptop(t, c.Nodes[0])
	shovel := harness.Object{"src-uri": "amqp://", "src-queue": "orders", "src-predeclared": true, "dest-uri": "amqp://", "dest-exchange": "amq.fanout"}
	p.visit("Queues")
	p.submit("Add queue", "Add", "name", "orders", "type", "quorum")
	p.sees("td", "3 of 3 online")
	p.visit("Cluster")
	p.sees(".empty", "Nothing is wrong or at risk")
	p.until(`$$('.badge').filter(e => e.textContent === 'ready').length === 3 && $$('.badge').filter(e => e.textContent === 'connected').length === 6`)
	p.until(`!$('.banner .notice') && !$('main').textContent.includes('unknown')`)
	admin := harness.NewAdmin(t, c.Nodes[0].HTTPURL)
	admin.Put(harness.Object{"value": shovel}, "parameters", "shovel", "/", "onward")
	admin.Put(harness.Object{"value": harness.Object{"uri": c.Nodes[0].URL}}, "parameters", "federation-upstream", "/", "up")
	p.visit("Queues")

	c.Nodes[2].Kill()
	p.sees(".banner", "Node n3 is down")
	p.sees("td", "2 of 3 online")
	p.visit("orders")
	p.sees("dt", "Leader")
	p.sees("dd", "n3 offline")
	p.sees("[data-key=Consumers] .notice", "No answer from n3")
	p.visit("Overview")
	p.sees("main .notice", "No answer from n3. The connections, channels and traffic there are left out")
	p.sees("td", "not running")
	p.press("See what to do")
	p.sees("[data-key=Findings] td", "Start it, and read its log")
	p.sees("[data-key='Queues at risk'] td", "has 2 of its 3 replicas in service")
	p.until(`$$('.badge').filter(e => e.textContent === 'down').length === 2`)
	p.fitsTheWindow()

	c.Nodes[1].Kill()
	p.sees(".banner", "Node n1 has lost its majority")
	p.sees(".badge", "not ready")
	p.sees(".badge", "cut off from the majority")
	p.visit("Shovels")
	p.until(`$$('tbody tr').some(e => e.textContent.includes('onward') && e.textContent.includes('not running'))`)
	for _, page := range []string{"Shovels", "Federation", "Connections", "Channels", "Consumers", "Audit"} {
		p.visit(page)
		p.sees("main .notice", "No answer from n2, n3")
		p.until(`$$('.empty').every(e => e.textContent === 'Nothing on the nodes that answered.')`)
	}
	p.visit("Federation")
	p.pressInRow("up", "Delete")
	p.warns("No answer from n2, n3, where more may run")
}
