package cluster_test

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// droppedByAll sums a reason over the nodes' metrics.
func droppedByAll(t *testing.T, c *harness.Cluster, reason string) (sum int) {
	t.Helper()
	for _, node := range c.Nodes {
		response, err := http.Get(node.HTTPURL + "/metrics")
		harness.Check(t, err)
		scrape, err := io.ReadAll(response.Body)
		harness.Check(t, err)
		harness.Check(t, response.Body.Close())
		found := regexp.MustCompile(`siltmq_messages_dropped_total{reason="` + reason + `"} (\d+)`).FindSubmatch(scrape)
		if found == nil {
			t.Fatalf("%s has no count of %s", node.Name, reason)
		}
		count, _ := strconv.Atoi(string(found[1]))
		sum += count
	}
	return sum
}

func TestDropsCountOnceInAClusterAndShowOnEveryNode(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	home, other := connect(t, c.Nodes[0]), harness.NewAdmin(t, c.Nodes[1].HTTPURL)
	for _, kind := range []string{"classic", "quorum"} {
		_, err := home.QueueDeclare(kind, true, false, false, false, amqp.Table{"x-queue-type": kind, "x-max-length": 3})
		harness.Check(t, err)
		connect(t, c.Nodes[2]).SendText("", kind, "a", "b", "c", "d", "e")
		other.Do(http.MethodPost, harness.Object{"action": "delete", "limit": 1}, "queues", "/", kind, "moves")
		for _, node := range c.Nodes {
			harness.Eventually(t, func() error {
				_, answer := harness.NewAdmin(t, node.HTTPURL).Do(http.MethodGet, nil, "queues", "/", kind)
				if !strings.Contains(answer, `"messages_dropped":{"discarded":1,"maxlen":2}`) {
					return fmt.Errorf("%s shows %s", node.Name, answer)
				}
				return nil
			})
		}
		other.Delete("queues", "/", kind)
	}
	for reason, want := range map[string]int{"maxlen": 4, "discarded": 2, "queue_deleted": 4} {
		harness.Eventually(t, func() error {
			if got := droppedByAll(t, c, reason); got != want {
				return fmt.Errorf("the nodes dropped %d as %s, want %d", got, reason, want)
			}
			return nil
		})
	}
}
