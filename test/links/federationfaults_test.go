package links_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestFederationKeepsItsBuffer(t *testing.T) {
	up, down := twoSites(t)
	down.bind("q", "#")
	down.federateFrom(up.url, nil)
	down.awaitLinks("up exchange running")
	down.broker.Stop()
	up.SendText("events", "key", "while stopped")
	down.start()
	down.expect("q", "while stopped")

	down.setUpstream("up", newProxy(t, "").URL, nil)
	down.awaitLinks("up exchange error")
	up.SendText("events", "key", "while changed")
	down.setUpstream("up", up.url, harness.Object{"message-ttl": 600000})
	down.expect("q", "while changed")
	if link := down.awaitLinks("up exchange running")[0]; link["warning"] == nil {
		t.Errorf("nothing says that the buffer lacks the new TTL: %v", link)
	}

	down.admin.Delete("parameters", "federation-upstream", "/", "up")
	up.awaitNoBuffer()
}

func TestFederationCatchesUpWithBindings(t *testing.T) {
	up, down := twoSites(t)
	p := newProxy(t, up.broker.Address)
	down.bind("q", "kept", "dropped")
	down.federateFrom(p.URL, nil)
	down.awaitLinks("up exchange running")
	p.Point("")
	p.Cut()
	down.awaitLinks("up exchange error")
	check(t, down.QueueUnbind("q", "dropped", "events", nil))
	down.bind("q", "added")

	// This is what a start that was cut short leaves.
	buffer := up.federationObjects("queues")[0]["name"].(string)
	check(t, up.ExchangeDeclare(buffer+" B", "fanout", true, true, true, false, nil))
	check(t, up.ExchangeBind(buffer+" B", "stale", "events", false, nil))
	p.Point(up.broker.Address)
	link := down.awaitLinks("up exchange running")[0]
	up.awaitMirrored("added", "kept")

	if status, answer := down.admin.Do(http.MethodDelete, nil, "federation-links", "vhost", "/", link["id"].(string), link["node"].(string), "restart"); status/100 != 2 {
		t.Fatal(status, answer)
	}
	harness.Eventually(t, func() error {
		if inlets := up.federationObjects("exchanges"); len(inlets) != 1 || inlets[0]["name"] != buffer+" B" {
			return fmt.Errorf("after a restart the inlets are %v", inlets)
		}
		return nil
	})
	up.awaitMirrored("added", "kept")
}

func TestFederationRemakesADeletedUpstreamExchange(t *testing.T) {
	up, down := twoSites(t)
	down.bind("q", "key")
	down.federateFrom(up.url, nil)
	down.awaitLinks("up exchange running")
	check(t, up.ExchangeDelete("events", false, false))
	harness.Eventually(t, func() error {
		if !up.HasExchange("events") {
			return fmt.Errorf("the exchange is still missing")
		}
		return nil
	})
	up.awaitMirrored("key")
}

func TestFederationLosesNothing(t *testing.T) { federateThroughFaults(t, 18_000, 1) }

func federateThroughFaults(t *testing.T, total, rounds int) {
	t.Run("exchange", func(t *testing.T) { federateOneThroughFaults(t, "events", total, rounds) })
	t.Run("queue", func(t *testing.T) { federateOneThroughFaults(t, "", total, rounds) })
}

// federateOneThroughFaults publishes to an exchange of the upstream, and counts
// at a consumer of the downstream, whose own redeliveries are duplicates too.
func federateOneThroughFaults(t *testing.T, exchange string, total, rounds int) {
	up, down := twoSites(t)
	p := newProxy(t, up.broker.Address)
	p.Delay(time.Millisecond)
	down.bind("work", "work")
	down.federateFrom(p.URL, harness.Object{"prefetch-count": 100})
	down.awaitLinks("up exchange running", "up queue running")

	seen, distinct, duplicates := make([]bool, total+1), 0, 0
	deliveries := down.Subscribe("work", 200)
	receive := func(want int) {
		for distinct < want {
			select {
			case d, open := <-deliveries:
				n, intact := harness.Number(d.Body)
				if !open || !intact || n >= uint64(len(seen)) {
					t.Fatalf("message %d was altered or invented (consumer open: %t)", n, open)
				}
				if seen[n] {
					duplicates++
				} else {
					seen[n], distinct = true, distinct+1
				}
				check(t, d.Ack(false))
			case <-time.After(harness.Patience):
				t.Fatalf("%d of %d messages are lost or stuck: %v", want-distinct, want, down.list("federation-links"))
			}
		}
	}
	restartUp := func(end func()) {
		p.Point("") // another test may be given the port
		end()
		up.start()
		p.Point(up.broker.Address)
	}
	restartDown := func(end func()) {
		end()
		down.start()
		deliveries = down.Subscribe("work", 200)
	}
	faults := []func(){
		p.Cut, p.StallAndCut,
		func() { restartUp(up.broker.Kill) }, func() { restartDown(down.broker.Kill) },
		func() { restartUp(up.broker.Stop) }, func() { restartDown(down.broker.Stop) },
	}
	steps := rounds * len(faults)
	for step := range steps {
		first, end := total*step/steps, total*(step+1)/steps
		// The stall builds a backlog, so that the fault meets messages in flight.
		p.Stall()
		sendNumbered(up.Client, exchange, "work", first, end, 64)
		p.Resume()
		receive(first + (end-first)/10)
		faults[step%len(faults)]()
		receive(end)
	}
	// One more message comes behind the last duplicates.
	sendNumbered(up.Client, exchange, "work", total, total+1, 64)
	receive(total + 1)
	t.Logf("%d messages, %d faults, none lost, %d duplicates", total, steps, duplicates)
}

// A buffer's name says nothing of the upstream's, so two upstreams in one cluster share it.
func TestFederationKeepsABufferThatAnotherUpstreamUses(t *testing.T) {
	up, down := twoSites(t)
	down.bind("q", "#")
	maker := down.asPolicymaker()
	maker.federateFrom(up.url, nil)
	down.awaitLinks("up exchange running")
	down.admin.Permit("/", "maker", ".*", "", ".*")
	down.awaitLinkError("write access")
	up.SendText("events", "key", "waits")
	up.AwaitCounts(up.federationObjects("queues")[0]["name"].(string), 1, 0)

	down.setUpstream("renamed", newProxy(t, up.broker.Address).URL, nil)
	down.setPolicy("federation-upstream", "renamed")
	down.expect("q", "waits")

	// Any other cluster will do.
	down.setUpstream("elsewhere", down.url, nil)
	down.setPolicy("federation-upstream", "elsewhere")
	up.awaitNoBuffer()
}
