package cluster_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

type origin struct {
	Arrived          string `json:"arrived_at"`
	User, Connection string
}

func originsOf(t *testing.T, node *harness.Broker, queue string) []origin {
	var page struct{ Messages []origin }
	status, answer := harness.NewAdmin(t, node.HTTPURL).Do(http.MethodGet, nil, "queues", "/", queue, "messages")
	if status == http.StatusOK {
		check(t, json.Unmarshal([]byte(answer), &page))
	}
	return page.Messages
}

func TestAMessagesOriginCrossesNodesAndOutlivesItsLeader(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	leader, entry := c.Nodes[0], c.Nodes[1]
	home, publisher := connect(t, leader), connect(t, entry)
	for _, kind := range []string{"classic", "quorum"} {
		_, err := home.QueueDeclare(kind, true, false, false, false, amqp.Table{"x-queue-type": kind})
		check(t, err)
		publisher.SendText("", kind, "a", "b")
		origins := originsOf(t, c.Nodes[2], kind)
		address, err := url.Parse(entry.URL)
		check(t, err)
		if len(origins) != 2 || origins[1].User != "guest" || origins[1].Arrived == "" || !strings.HasSuffix(origins[1].Connection, address.Host) {
			t.Fatalf("the %s queue has %+v", kind, origins)
		}
	}
	want := originsOf(t, entry, "quorum")
	leader.Kill()
	harness.Eventually(t, func() error {
		if got := originsOf(t, entry, "quorum"); !slices.Equal(got, want) {
			return fmt.Errorf("the new leader has %+v, want %+v", got, want)
		}
		return nil
	})
}
