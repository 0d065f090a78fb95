package shard

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// want lets the handover go as far as it can. It must then be at a stage, wait for
// something, and have shards such as "q.0=2 q.1=0", which says what epoch each has begun.
func (n *node) want(stage broker.Stage, epochs, waitsFor string) {
	n.t.Helper()
	time.Sleep(time.Minute)
	synctest.Wait()
	var begun []string
	for i := range 4 {
		if name := shardName("q", i); n.broker.Queue("/", name) != nil {
			begun = append(begun, fmt.Sprintf("%s=%d", name, n.shard(name).epoch.Load()))
		}
	}
	gotStage := n.read("/", "q").handover.Stage
	status, err := n.Status("/", "q")
	must(n.t, err)
	waits := ""
	if status.Resize != nil {
		waits = strings.Join(status.Resize.WaitsFor, "; ")
	}
	if gotStage != stage || strings.Join(begun, " ") != epochs || !strings.HasPrefix(waits, waitsFor) {
		n.t.Fatalf("it is %q with %v, and waits for %q; want %q with [%s], and %q", gotStage, begun, waits, stage, epochs, waitsFor)
	}
}

func TestHandoverStages(t *testing.T) {
	for _, test := range []struct {
		name   string
		shards int
		script func(*node)
	}{
		{"takers begin the epoch only after the givers have drained", 1, func(n *node) {
			n.shard("q.0").earlier.Store(3)
			n.resize(2)
			n.want(broker.Draining, "q.0=3 q.1=0", "q.0 to settle its messages from before the resize (3 left, and it has no consumer)")
			n.shard("q.0").earlier.Store(0)
			n.want(broker.Steady, "q.0=3 q.1=3", "")
		}},
		{"givers begin it only after every running node has switched", 1, func(n *node) {
			n.cluster.peerIsMute.Store(true)
			n.resize(2)
			n.want(broker.Switching, "q.0=0 q.1=0", "node b to switch")
			n.cluster.peerIsMute.Store(false)
			n.want(broker.Steady, "q.0=3 q.1=3", "")
		}},
		{"a node that is down is not waited for", 1, func(n *node) {
			n.cluster.peerIsMute.Store(true)
			n.cluster.peerIsDown.Store(true)
			n.resize(2)
			n.want(broker.Steady, "q.0=3 q.1=3", "")
		}},
		{"a shard without a leader holds up its own stage", 2, func(n *node) {
			n.shard("q.0").leaderless.Store(true)
			n.shard("q.1").leaderless.Store(true)
			n.resize(1)
			n.want(broker.Switching, "q.0=0 q.1=0", "its next step")
			n.shard("q.1").leaderless.Store(false)
			n.want(broker.Draining, "q.0=0 q.1=3", "its next step")
			n.shard("q.0").leaderless.Store(false)
			n.want(broker.Steady, "q.0=3", "")
		}},
		{"a leaver is deleted only once it is empty", 2, func(n *node) {
			n.shard("q.1").ready.Store(1)
			n.resize(1)
			n.want(broker.Draining, "q.0=3 q.1=3", "q.1 to be empty")
			n.shard("q.1").ready.Store(0)
			n.want(broker.Steady, "q.0=3", "")
		}},
		{"a second resize is refused until the first has ended", 1, func(n *node) {
			n.shard("q.0").earlier.Store(1)
			n.resize(2)
			wantRefusal(n.t, n.Resize(n.session, "q", 3, 0), "still being resized from 1 to 2")
			n.shard("q.0").earlier.Store(0)
			n.want(broker.Steady, "q.0=3 q.1=3", "")
			n.resize(3)
			n.want(broker.Steady, "q.0=4 q.1=4 q.2=4", "")
		}},
		{"another node's handover is left alone, unpolled, until it moves here", 1, func(n *node) {
			n.cluster.setRuns(false)
			n.resize(2)
			synctest.Wait()
			asked := n.cluster.asked.Load()
			n.want(broker.Switching, "q.0=0 q.1=0", "its next step")
			if more := n.cluster.asked.Load() - asked; more > 0 {
				n.t.Errorf("the cluster was asked %d times, though nothing had changed", more)
			}
			n.cluster.setRuns(true)
			n.want(broker.Steady, "q.0=3 q.1=3", "")
		}},
		{"the next run takes up a handover that is under way", 1, func(n *node) {
			n.shard("q.0").earlier.Store(1)
			n.resize(2)
			n.want(broker.Draining, "q.0=3 q.1=0", "q.0 to settle")
			n.Close()
			n.shard("q.0").earlier.Store(0)
			n.Shards = New(n.broker, n.cluster, slog.New(slog.DiscardHandler))
			n.want(broker.Steady, "q.0=3 q.1=3", "")
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test.script(startNode(t, test.shards)) })
		})
	}
}

func TestDeletionEndsTheGoroutineOfAnotherNodesHandover(t *testing.T) {
	for name, remove := range map[string]func(*node) error{
		"of the sharded queue": func(n *node) error { return n.Delete(n.session, "q") },
		"of its vhost": func(n *node) error {
			n.session.Close()
			_, err := n.broker.Remove(meta.VHost{Name: "/"})
			return err
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			n := startNode(t, 1)
			n.cluster.setRuns(false)
			n.resize(2)
			synctest.Wait()
			must(t, remove(n))
			synctest.Wait()
			if len(n.following) > 0 {
				t.Errorf("after the deletion %s, %v are still followed", name, n.following)
			}
		})
	}
}
