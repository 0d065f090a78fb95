//go:build soak

package cluster_test

import (
	"testing"
	"time"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestSoakReplacedSingleActiveConsumerIsCancelled(t *testing.T) {
	t.Parallel()
	c, network := startOnNetwork(t, 3)
	p := startActivePair(t, c)
	network.isolate(c.Nodes[1])
	check(t, p.hundredth.Ack(true)) // which reaches the leader too late
	first := wantNumber(t, p.standby, 0)
	network.heal()
	select {
	case <-p.activeCancelled: // or closed, if the node was away for so long that it sheds its clients
	case <-time.After(harness.Patience):
		t.Fatal("the old consumer has not been told")
	}
	check(t, first.Ack(false))
	for want := uint64(1); want < 300; want++ {
		check(t, wantNumber(t, p.standby, want).Ack(false))
	}
}
