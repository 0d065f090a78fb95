//go:build tools

package browser

import (
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestToolUIShardedQueues(t *testing.T) {
	t.Parallel()
	const name = "s" + hostile
	b := harness.StartCluster(t, 3).Nodes[0]
	c, p := harness.Connect(t, b.URL), openLaptop(t, b, "400", "404") // a refusal, and a refresh that crosses the delete
	p.visit("Sharded queues")
	p.sees(".empty", "No sharded queues")
	p.press("Add sharded queue")
	p.until(`$('dialog[open]')`)
	p.fill("name", name, "shards", "3", "replicas", "0")
	p.press("Add")
	p.sees("dialog .notice", "replicas must be at least 1")
	p.fill("replicas", "")
	p.press("Add")
	p.until(`!$('dialog')`)

	p.visit(name)
	p.until(`$$('td .badge.good').length === 3 * 4`) // each is active, and has three replicas online
	p.until(`$$('.meter i').length === 3 && Math.round($$('.meter i').reduce((sum, bar) => sum + parseFloat(bar.style.width), 0)) === 100`)
	publish := func() {
		for key := range 40 {
			c.SendText(name, strconv.Itoa(key), "body")
		}
	}
	publish()
	p.submit("Start a resize", "Resize", "shards", "4")
	p.sees(".badge", "joining")
	publish()
	p.sees(".waits li", name+".0")
	p.until(`$$('.tiles div').some(tile => /^Held[1-9]/.test(tile.textContent))`)
	p.until(`!$('main img')`)

	for shard := range 3 {
		_, err := c.QueuePurge(name+"."+strconv.Itoa(shard), false)
		check(t, err)
	}
	p.until(`!$('.waits') && $$('td .badge').filter(badge => badge.textContent === 'active').length === 4`)

	p.openObject("queues", name+".3")
	p.sees(".facts", "Shard of"+name)
	p.lacksButton("Delete")
	p.openObject("exchanges", name)
	p.sees(".facts", "Part of sharded queue")
	p.lacksButton("Delete")
	p.visit("Sharded queues")
	p.submit("Add sharded queue", "Add", "name", name, "shards", "4")
	p.sees(".toasts", "already existed")
	p.visit(name)
	p.sees("td", name+".3")
	p.fitsTheWindow()
	p.press("Delete")
	p.warns("4 shards will be lost", " ready message", "0 unacknowledged", "0 consumers")
	p.answer("Delete")
	p.sees(".toasts", "which had 4 shards")
	p.sees(".empty", "No sharded queues")
	if c.HasExchange(name) || c.HasQueue(name+".3") {
		t.Error("the delete left the exchange or a shard")
	}
}

func TestToolUIShowsQueuesAtRiskAndWhereTheyAreStored(t *testing.T) {
	t.Parallel()
	nodes := harness.StartCluster(t, 3).Nodes
	near, far := harness.Connect(t, nodes[0].URL), harness.Connect(t, nodes[2].URL)
	declareQueue(t, near, "near", nil, "1")
	declareQueue(t, far, "far", nil, "22")
	declareQueue(t, far, "far alone", amqp.Table{"x-queue-type": "quorum", "x-quorum-initial-group-size": 1}, "333")
	declareQueue(t, far, "everywhere", amqp.Table{"x-queue-type": "quorum"}, "4444")
	harness.NewAdmin(t, nodes[0].HTTPURL).Put(harness.Object{"shards": 1}, "sharded-queues", "/", "sharded")
	check(t, near.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "direct"}))
	p := openLaptop(t, nodes[0], "404", "503")
	p.visit("Queues")
	p.until(`$$('td.number').filter(e => /^[1-4] B$/.test(e.textContent)).length === 4 && !$('tbody .bad')`)
	p.visit("Storage")
	p.sees(".page-head", "Node n1")
	p.until(`$$('tbody a').map(e => e.text).join() === 'everywhere,near'`)
	p.openObject("queues", "far alone")
	p.submit("Purge", "Purge")
	p.sees(".toasts", "Purged 1 message from far alone")
	p.sees(".tiles", "Ready0")
	p.submit("Delete", "Delete")
	p.sees(".toasts", "Deleted queue far alone, with 0 ready messages")
	p.openObject("exchanges", "later")
	p.press("0")
	p.sees(".facts", "Delays messages for")
	p.lacksButton("Delete")

	marked := func(queue, mark string) {
		t.Helper()
		p.visit("Queues")
		p.until(`$$('td:first-child p').some(e => e.textContent === a + ' ' + b && e.querySelector('.bad'))`, queue, mark)
		p.visit(queue)
	}
	nodes[2].Kill()
	marked("far", "down")
	p.sees("main .notice", "its node n3 cannot be reached")
	p.press("Delete")
	p.warns("1 ready message", "counts are the last known")
	p.dismiss()
	marked("everywhere", "at risk")
	p.sees("main .notice", "served by 2 of its 3 replicas. Offline: n3")
	p.visit("Sharded queues")
	p.sees("td .bad", "at risk")
	p.visit("sharded")
	p.sees("main .notice", "1 of 1 shard")
	nodes[1].Kill()
	marked("everywhere", "minority")
	p.sees("main .notice", "Too few of this queue’s replicas are online")
	p.visit("Storage")
	p.sees(".card .notice", "Queues with no leader")
}
