//go:build soak

package cluster_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestSoakAnsweredBindingRoutesBehindASlowLink(t *testing.T) {
	t.Parallel()
	c, n := startOnNetwork(t, 3)
	filler, publisher, binder := connect(t, c.Nodes[0]), connect(t, c.Nodes[1]), connect(t, c.Nodes[2])
	binder.DurableQueue("q")
	backlogs := []string{"a", "b", "c", "d"}
	for _, name := range backlogs {
		quorumQueue(t, filler, name)
		sendNumbered(filler, name, 0, 1, bodySize)
	}
	// These 32 MiB keep the link busy for half a minute.
	n.throttle(c.Nodes[0], c.Nodes[1], 1<<20)
	for _, name := range backlogs {
		sendNumbered(filler, name, 1, 129, 64<<10)
	}
	wantBindingToRoute(t, binder, publisher, "q")
}

// linksRunBy lists the exchanges whose federation links these nodes say that they run themselves.
func linksRunBy(t *testing.T, nodes []*harness.Broker) (exchanges []string) {
	t.Helper()
	for _, node := range nodes {
		for _, row := range operate(t, node).rows("node status exchange", "federation-links") {
			if exchange, own := strings.CutPrefix(row, node.Name+" running "); own {
				exchanges = append(exchanges, exchange)
			}
		}
	}
	slices.Sort(exchanges)
	return exchanges
}

func TestSoakEachLinkHasOneCurrentRunnerInAPartialPartition(t *testing.T) {
	t.Parallel()
	c, n := startOnNetwork(t, 3)
	upstream := harness.Start(t)
	admin, up, down := operate(t, c.Nodes[2]), connect(t, upstream), connect(t, c.Nodes[2])
	// So many that each node has some.
	var exchanges []string
	for i := range 12 {
		name := fmt.Sprintf("federated-%02d", i)
		exchanges = append(exchanges, name)
		check(t, down.ExchangeDeclare(name, "direct", true, false, false, false, nil))
		down.DurableQueue(name)
	}
	admin.Put(harness.Object{"value": harness.Object{"uri": upstream.URL}}, "parameters", "federation-upstream", "/", "up")
	admin.Put(harness.Object{"pattern": "^federated-", "apply-to": "exchanges", "definition": harness.Object{"federation-upstream": "up"}}, "policies", "/", "f")
	oneRunnerEach := func() error {
		if running := linksRunBy(t, c.Nodes); !slices.Equal(running, exchanges) {
			return fmt.Errorf("the %d exchanges have %d links running: %q", len(exchanges), len(running), running)
		}
		return nil
	}
	harness.Eventually(t, oneRunnerEach)

	n.partialPartition()
	for _, name := range exchanges {
		check(t, down.QueueBind(name, "key", name, false, nil))
	}
	// A link passes a binding upstream in its own time.
	uncrossed := slices.Clone(exchanges)
	harness.Eventually(t, func() error {
		uncrossed = slices.DeleteFunc(uncrossed, func(name string) bool {
			up.SendText(name, "key", "probe")
			return len(down.Drain(name)) > 0
		})
		if len(uncrossed) > 0 {
			return fmt.Errorf("nothing crosses for %q; as to the runners: %v", uncrossed, oneRunnerEach()) //nolint:errorlint // it may be nil
		}
		return nil
	})
	harness.Eventually(t, oneRunnerEach)
}

func TestSoakTransientQueuesOutlastAPartialPartition(t *testing.T) {
	t.Parallel()
	c, n := startOnNetwork(t, 3)
	owner, other := connect(t, c.Nodes[1]), connect(t, c.Nodes[2])
	queues := declareTransient(t, owner)
	n.partialPartition()
	time.Sleep(15 * time.Second) // those of an absent node go in half of that
	for _, name := range queues {
		if !other.HasQueue(name) {
			t.Fatalf("queue %s was deleted (its client is still connected: %t)", name, !owner.Conn.IsClosed())
		}
		other.SendText("", name, "hello")
		owner.WantDrained(name, "hello")
	}
}

func TestSoakRedeclaredExchangeIsOnEveryNode(t *testing.T) {
	t.Parallel()
	c, n := startOnNetwork(t, 3)
	first, second, publisher := connect(t, c.Nodes[0]), connect(t, c.Nodes[0]), connect(t, c.Nodes[2])
	n.isolate(c.Nodes[2])
	declared := make(chan error, 1)
	go func() { declared <- first.ExchangeDeclare("x", "fanout", true, false, false, false, nil) }()
	harness.Eventually(t, func() error {
		if !second.HasExchange("x") {
			return errors.New("the first declaration has not been applied")
		}
		return nil
	})
	check(t, second.ExchangeDeclare("x", "fanout", true, false, false, false, nil))

	healing := time.AfterFunc(500*time.Millisecond, n.heal)
	defer healing.Stop()
	publisher.SendText("x", "", "not refused with 404")
	check(t, harness.Receive(t, declared))
}
