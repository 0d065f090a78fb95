package cluster_test

import (
	"testing"
	"time"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// rig is a cluster under load. Each of its faults ends with all nodes at work again.
type rig struct {
	*harness.Cluster
	*load
	network *network
}

func startRig(t *testing.T) *rig {
	t.Helper()
	c, n := startOnNetwork(t, 3)
	return &rig{c, startLoad(t, c, c.Nodes[0]), n}
}

// goOnWithout waits for the other nodes, and logs how long their confirms took.
func (r *rig) goOnWithout(victim *harness.Broker, fault string, since time.Time) {
	r.t.Helper()
	resumed := r.awaitProgress(r.Others(victim)...)
	r.t.Logf("confirms resumed %v after %s of %s", resumed.Sub(since).Round(time.Millisecond), fault, victim.Name)
}

func (r *rig) restart(victim *harness.Broker, fault string, end func()) {
	r.t.Helper()
	r.doom(victim)
	since := time.Now()
	end()
	r.goOnWithout(victim, fault, since)
	victim.Start()
	r.addWorker(victim)
	r.awaitProgress(r.Nodes...)
}

func (r *rig) kill(victim *harness.Broker) { r.restart(victim, "kill -9", victim.Kill) }
func (r *rig) stop(victim *harness.Broker) { r.restart(victim, "SIGTERM", victim.Stop) }

func (r *rig) pause(victim *harness.Broker) {
	victim.Pause()
	r.goOnWithout(victim, "SIGSTOP", time.Now())
	victim.Resume()
	r.awaitProgress(r.Nodes...)
}

func (r *rig) partition(victim *harness.Broker) {
	w := r.workersOn(victim)[0]
	r.network.isolate(victim)
	before := w.confirmed.Load()
	r.goOnWithout(victim, "a silent partition", time.Now())
	// The burst that was under way may have been committed before the cut.
	if more := w.confirmed.Load() - before; more > burst {
		r.t.Fatalf("%s confirmed %d messages while it was cut off", victim.Name, more)
	}
	r.network.heal()
	r.awaitProgress(r.Nodes...)
}

func TestEachNodeIsKilledUnderLoad(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	for _, node := range r.Nodes {
		r.kill(node)
	}
	r.finish(r.Nodes[0])
}

func TestRollingRestartUnderLoad(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	for _, node := range r.Nodes {
		r.stop(node)
	}
	r.finish(r.Nodes[0])
}

func TestLeaderIsPausedUnderLoad(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	r.pause(r.Nodes[0])
	r.finish(r.Nodes[0])
}

func TestLeaderIsCutOffUnderLoad(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	r.partition(r.Nodes[0])
	r.finish(r.Nodes[0])
}

func TestAllNodesAreKilledUnderLoad(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	for _, node := range r.Nodes {
		r.doom(node)
		node.Kill()
	}
	r.Start()
	r.addWorker(r.Nodes[1])
	r.awaitProgress(r.Nodes[1])
	r.finish(r.Nodes[2])
}

func TestMinorityConfirmsOnlyOnceItIsAMajority(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	client := connect(t, c.Nodes[0])
	quorumQueue(t, client, "q")
	client.SendText("", "q", "before")
	c.Nodes[1].Kill()
	c.Nodes[2].Kill()
	confirm, err := client.PublishWithDeferredConfirm("", "q", false, false, harness.Persistent([]byte("alone")))
	check(t, err)
	select {
	case <-confirm.Done():
		t.Fatalf("one node of three answered a publish (confirmed: %t)", confirm.Acked())
	case <-time.After(500 * time.Millisecond):
	}
	c.Nodes[2].Start()
	client.SendText("", "q", "after")
	if !confirm.Acked() {
		t.Fatal("the publish that waited for a majority was not confirmed")
	}
	deliveries := connect(t, c.Nodes[2]).Subscribe("q", 0)
	for _, want := range []string{"before", "alone", "after"} {
		if got := string(harness.Receive(t, deliveries).Body); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}
