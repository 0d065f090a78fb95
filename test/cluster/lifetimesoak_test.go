//go:build soak

package cluster_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func countQueues(t *testing.T, admin *harness.Admin) int {
	t.Helper()
	var overview struct {
		Totals struct{ Queues int } `json:"object_totals"`
	}
	_, answer := admin.Do(http.MethodGet, nil, "overview")
	check(t, json.Unmarshal([]byte(answer), &overview))
	return overview.Totals.Queues
}

func TestSoakQueuesThatExpireTogetherAllGoAndDisturbNobody(t *testing.T) {
	const batches, batchSize = 20, 2500
	c := harness.StartCluster(t, 3)
	admin := harness.NewAdmin(t, c.Nodes[0].HTTPURL)
	for batch := range batches {
		var queues []harness.Object
		for i := range batchSize {
			queues = append(queues, harness.Object{"name": fmt.Sprintf("idle-%d-%d", batch, i), "vhost": "/", "durable": true})
		}
		if status, answer := admin.Do(http.MethodPost, harness.Object{"queues": queues}, "definitions"); status != http.StatusOK {
			t.Fatalf("the import gives %d %s", status, answer)
		}
	}
	bystander := connect(t, c.Nodes[0])
	_, err := bystander.QueueDeclare("mine", false, false, true, false, nil)
	check(t, err)

	admin.Put(harness.Object{"pattern": "^idle-", "definition": harness.Object{"expires": 5000}}, "policies", "/", "expiry")
	for left := batches*batchSize + 1; left > 1; {
		before := left
		harness.Eventually(t, func() error {
			time.Sleep(time.Second) // counting is work too
			left = countQueues(t, admin)
			if left == before {
				return fmt.Errorf("%d queues stay", left)
			}
			return nil
		})
		bystander.SendText("", "mine", "still here")
	}
}
