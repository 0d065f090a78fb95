//go:build tools

package cluster_test

import (
	"net/http"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestToolALoneNodeOnAHungDiskIsNotLive(t *testing.T) {
	t.Parallel()
	for name, busy := range map[string]bool{"Idle": false, "Busy": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := harness.Start(t, withMetrics...)
			client, admin := connect(t, node), operate(t, node)
			client.DurableQueue("q")
			awaitReadiness(t, node, "")
			thaw := hangDisk(t, node, syncCalls)
			if busy {
				offerNumbered(client, "q", 1)
			}
			for _, probe := range []string{"/livez", "/readyz"} {
				awaitAnswer(t, portOf(t, node, "metrics")+probe, http.StatusServiceUnavailable, "disk")
			}
			admin.checksGive(http.StatusServiceUnavailable, "is-in-service", "local-alarms")
			admin.ctl(69, "doctor", "is stuck: its disk does not answer")
			thaw()
			awaitReadiness(t, node, "")
		})
	}
}

func TestToolEveryNodesDoctorNamesAHungDisk(t *testing.T) {
	t.Parallel()
	for name, calls := range map[string]string{"HungSync": syncCalls, "HungWrite": writeCalls} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.StartCluster(t, 3, withMetrics...)
			hung := c.Nodes[0]
			client := connect(t, hung)
			quorumQueue(t, client, "q")
			thaw := hangDisk(t, hung, calls)
			offerNumbered(client, "q", 1)
			awaitAnswer(t, portOf(t, hung, "http")+"/livez", http.StatusServiceUnavailable, "disk")
			operate(t, hung).awaitDoctor("node_stuck")
			operate(t, c.Nodes[1]).ctl(69, "doctor", "Node n1", "disk", "stuck")
			thaw()
			awaitReadiness(t, hung, "")
		})
	}
}
