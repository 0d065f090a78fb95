//go:build soak || tools

package cluster_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// faultLasts outlasts the timers that a fault sets off: lost connections, leases and relays.
const faultLasts = 8 * time.Second

// fault is something that befalls the leader of the queues under load.
type fault struct {
	name  string
	nodes int
	// leader is its index. The first node leads the definitions too, since it founded the cluster.
	leader int
	// begin dooms the workers that are not on the healthy majority, and returns what ends the fault.
	begin func(r *rig, leader *harness.Broker) (end func())
}

// run wants confirms, deliveries and declarations on the healthy majority while
// the fault lasts, and no confirmed message lost. It returns the longest time
// for which a publisher on that majority had no confirm.
func (f fault) run(t testing.TB) (longestGap time.Duration) {
	t.Helper()
	c, n := startOnNetwork(t, f.nodes)
	leader := c.Nodes[f.leader]
	r := &rig{c, startLoad(t, c, leader), n}
	for _, w := range r.workers {
		w.longestGap.Store(0)
	}
	end := f.begin(r, leader)
	time.Sleep(faultLasts)
	r.awaitProgress(c.Nodes...)
	for _, w := range r.workersOn(c.Nodes...) {
		longestGap = max(longestGap, time.Duration(w.longestGap.Load()))
	}
	healthy := c.Others(leader)[0]
	quorumQueue(t, connect(t, healthy), "declared during the fault")

	end()
	awaitChange(t, leader)
	for _, w := range r.workers {
		if w.doomed {
			_ = w.conn.CloseDeadline(time.Now().Add(harness.Patience)) // its node may have closed it
		}
	}
	r.addWorker(leader)
	r.awaitProgress(c.Nodes...)
	r.finish(healthy)
	return longestGap
}

func testResume(t *testing.T, faults []fault) {
	for _, f := range faults {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			t.Logf("the longest gap in confirms was %v", f.run(t).Round(time.Millisecond))
		})
	}
}

// awaitChange waits until a node has made a change to the definitions. It is in
// service then, and all that it proposed earlier has been decided.
func awaitChange(t testing.TB, node *harness.Broker) {
	t.Helper()
	harness.Eventually(t, func() error { return request(http.MethodPut, node.HTTPURL+"/api/vhosts/"+harness.Name()) })
}

// request makes one that has no body, on any goroutine.
func request(method, url string) error {
	r, err := http.NewRequest(method, url, nil)
	if err != nil {
		return err
	}
	r.Close = true
	response, err := (&http.Client{Timeout: harness.Patience}).Do(r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("%s %s: %s", method, r.URL.Path, response.Status)
	}
	return nil
}
