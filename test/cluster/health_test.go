package cluster_test

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

var withMetrics = []string{"--metrics-listen", "127.0.0.1:0"}

// portOf returns where a node, which may still be starting, last listened for a protocol.
func portOf(t *testing.T, node *harness.Broker, protocol string) string {
	t.Helper()
	line := "msg=listening protocol=" + protocol + " address="
	awaitLog(t, node, line)
	found := regexp.MustCompile(line+`(\S+)`).FindAllStringSubmatch(node.Log(), -1)
	return "http://" + found[len(found)-1][1]
}

// awaitAnswer asks with no login until it gets a status, and a body that mentions something.
func awaitAnswer(t *testing.T, url string, status int, mention string) {
	t.Helper()
	harness.Eventually(t, func() error {
		response, err := (&http.Client{Timeout: harness.Patience}).Get(url)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err == nil && (response.StatusCode != status || !strings.Contains(string(body), mention)) {
			err = fmt.Errorf("%s gives %d %s, want %d and %q", url, response.StatusCode, body, status, mention)
		}
		return err
	})
}

// awaitReadiness takes the reason for which a live node is not ready, or "".
func awaitReadiness(t *testing.T, node *harness.Broker, reason string) {
	t.Helper()
	status := http.StatusServiceUnavailable
	if reason == "" {
		status = http.StatusOK
	}
	for _, protocol := range []string{"http", "metrics"} {
		awaitAnswer(t, portOf(t, node, protocol)+"/readyz", status, reason)
		awaitAnswer(t, portOf(t, node, protocol)+"/livez", http.StatusOK, "ok")
	}
}

// awaitDoctor waits until the codes of the findings are these.
func (o operator) awaitDoctor(codes ...string) {
	o.t.Helper()
	code := regexp.MustCompile(`"code":"(\w+)"`)
	harness.Eventually(o.t, func() error {
		answer := o.gets(http.StatusOK, http.MethodGet, "doctor")
		var got []string
		for _, found := range code.FindAllStringSubmatch(answer, -1) {
			got = append(got, found[1])
		}
		if fmt.Sprint(got) != fmt.Sprint(codes) {
			return fmt.Errorf("the doctor says %s, want %v", answer, codes)
		}
		return nil
	})
}

func (o operator) checksGive(status int, checks ...string) {
	o.t.Helper()
	for _, name := range checks {
		o.gets(status, http.MethodGet, strings.Split("health/checks/"+name, "/")...)
	}
}

func wantLoggedOnce(t *testing.T, node *harness.Broker, line string) {
	t.Helper()
	awaitLog(t, node, line)
	if got := strings.Count(node.Log(), line); got != 1 {
		t.Errorf("%s logged %q %d times", node.Name, line, got)
	}
}

func TestANodeThatWaitsForItsPeersAnswersAndSaysSo(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, 3, withMetrics...)
	first := c.Nodes[0]
	first.Launch()
	awaitReadiness(t, first, "starting")
	awaitAnswer(t, portOf(t, first, "metrics")+"/metrics", http.StatusOK, `siltmq_node_not_ready{reason="starting"} 1`)
	code, output := harness.Run(t, "ctl", "--data-dir", first.DataDir, "doctor")
	if code != 69 || !strings.Contains(output, "waits for its cluster to form") {
		t.Errorf("the doctor gave %d: %s", code, output)
	}
	c.Start()
	awaitReadiness(t, first, "")
}

func TestProbesChecksDoctorAndLogAgreeThroughAnOutage(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, withMetrics...)
	n1, n2, n3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	admin := operate(t, n1)
	serviceChecks := []string{"is-in-service", "ready-to-serve-clients"}
	clusterChecks := []string{"virtual-hosts", "local-alarms", "alarms", "quorum-queues-without-elected-leaders/all-vhosts"}
	quorumQueue(t, connect(t, n3), "q")
	admin.sees("[n1 n2 n3]", "online", "queues", "/", "q")
	admin.awaitDoctor()
	admin.ctl(0, "doctor", "nothing wrong")
	admin.checksGive(http.StatusOK, append(clusterChecks, "reached-target-cluster-size", "metadata-store/initialized")...)
	admin.sees("true, true, true", "ready", "nodes")

	admin.ctl(0, "drain")
	awaitReadiness(t, n1, "drained")
	admin.checksGive(http.StatusServiceUnavailable, serviceChecks...)
	admin.ctl(0, "check_running")
	admin.ctl(69, "doctor", "Node n1 is drained", "revive")
	admin.ctl(0, "revive")
	awaitReadiness(t, n1, "")

	n3.Kill()
	admin.awaitDoctor("node_down", "queue_at_risk")
	admin.ctl(69, "doctor", "CRITICAL: Node n3 is down", "lacks n3; one more loss stops it")
	admin.checksGive(http.StatusServiceUnavailable, "reached-target-cluster-size")
	admin.checksGive(http.StatusOK, serviceChecks...)
	awaitAnswer(t, portOf(t, n1, "metrics")+"/metrics", http.StatusOK, `siltmq_cluster_peer_up{peer="n3"} 0`)
	wantLoggedOnce(t, n1, `msg="lost the leader" group="q in vhost /" leader=n3`)
	awaitLog(t, n1, `msg="there is a leader again" group="q in vhost /"`)

	n2.Kill()
	awaitReadiness(t, n1, "majority")
	admin.awaitDoctor("no_majority", "node_down", "node_down", "queue_down")
	admin.checksGive(http.StatusServiceUnavailable, append(serviceChecks, clusterChecks...)...)
	admin.ctl(69, "check_running", "majority")
	admin.ctl(0, "ping")
	awaitLog(t, n1, "out of touch with a majority")

	c.Start()
	awaitReadiness(t, n1, "")
	admin.awaitDoctor()
	for _, peer := range []string{"n2", "n3"} {
		wantLoggedOnce(t, n1, `msg="lost the connection to a peer" node=`+peer)
		wantLoggedOnce(t, n1, `msg="regained the connection to a peer" node=`+peer)
	}
	awaitLog(t, n1, "in touch with a majority again")
}
