//go:build tools

package browser

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// A node that starts while a queue is down has never heard how many messages it holds.
func TestToolAnUnknownDepthNeverReadsAsZero(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	n1, n2, n3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	client := harness.Connect(t, n3.URL)
	declareQueue(t, client, "classic", nil, "1", "2", "3")
	declareQueue(t, client, "kept", nil)
	declareQueue(t, client, "quorum", amqp.Table{"x-queue-type": "quorum"})
	admin := harness.NewAdmin(t, n3.HTTPURL)
	admin.Put(harness.Object{"shards": 1}, "sharded-queues", "/", "sharded")
	admin.Put(harness.Object{"type": "x-delayed-message", "arguments": harness.Object{"x-delayed-type": "fanout"}}, "exchanges", "/", "later")
	declareQueue(t, harness.Connect(t, n1.URL), "own", nil)
	n1.Kill()
	client.SendText("", "quorum", "which n1's empty replica misses")
	n2.Kill()
	n3.Kill()
	n1.Start()

	wantNoCounts(t, n1)
	p := openLaptop(t, n1, "404") // the page of a queue may poll while that is being deleted
	p.sees("main", "unknown unacked")
	p.visit("Queues")
	p.until(`$$('tbody tr').some(row => row.textContent.startsWith('classic') && row.cells[3].textContent === 'unknown')`)
	p.visit("classic")
	p.sees("main .notice", "its counts are unknown")
	p.sees(".legend", "unknown")
	p.startForReal("destination", "own")
	p.sees(".moves .notice", "what it holds is unknown. Nothing was started")
	p.press("Purge")
	p.warns("An unknown number of ready messages will be purged")
	p.dismiss()
	p.press("Delete")
	p.warns("with an unknown number of messages")

	// With a majority the quorum queue is back, and the classic one can be deleted.
	n2.Start()
	admin = harness.NewAdmin(t, n1.HTTPURL)
	awaitAnswer(t, admin, `"queue_totals":{"messages":1,"messages_ready":1,"uncounted_queues":`, "overview")
	wantUnknownToShovelAndPreview(t, admin, "kept")
	p.answer("Delete")
	p.sees(".toasts", "Deleted queue classic, with an unknown number of messages")
	p.visit("Overview")
	p.sees("main", "at least 1")
	p.sees("main", "Queue deleted (classic) by guest")
	p.until(`!$('main').textContent.includes('0 messages')`)
	awaitAnswer(t, admin, `"uncounted_queues":1`, "audit")
}

func wantNoCounts(t *testing.T, node *harness.Broker) {
	admin := harness.NewAdmin(t, node.HTTPURL)
	for _, path := range [][]string{
		{"queues", "/", "classic"}, {"queues", "/", "quorum"}, {"sharded-queues", "/", "sharded"}, {"exchanges", "/", "later"}, {"vhosts", "/"},
	} {
		var fields map[string]any
		_, answer := admin.Do(http.MethodGet, nil, path...)
		check(t, json.Unmarshal([]byte(answer), &fields))
		for _, name := range strings.Fields("messages messages_ready messages_unacknowledged message_bytes_ready messages_delayed consumers") {
			if _, has := fields[name]; has || fields["uncounted_queues"] == nil {
				t.Fatalf("%v has %s, or no uncounted_queues: %s", path, name, answer)
			}
		}
	}
	for path, field := range map[string]string{"queues/%2F/quorum": "messages", "overview": "queue_totals.messages"} {
		// The present would be at no multiple of the sampling period.
		for _, s := range admin.History(path, field).Samples {
			if s.Timestamp%5000 != 0 {
				t.Errorf("the history of %s has the present as %v", path, s)
			}
		}
	}
	_, listed := harness.Run(t, "ctl", "--url", node.HTTPURL, "list_queues")
	for _, row := range []string{"classic\tunknown\n", "quorum\tunknown\n", "own\t0\n"} {
		if !strings.Contains(listed, row) {
			t.Errorf("ctl lacks the row %q:\n%s", row, listed)
		}
	}
	for path, series := range map[string]string{"/metrics": "rabbitmq_queue_messages ", "/metrics/per-object": `rabbitmq_queue_messages{queue="quorum"`} {
		if scrape := scrapeOf(t, node, path); strings.Contains(scrape, "\n"+series) || !strings.Contains(scrape, "\nsiltmq_queue_up") {
			t.Errorf("%s has %s, or no siltmq_queue_up", path, series)
		}
	}
}

func wantUnknownToShovelAndPreview(t *testing.T, admin *harness.Admin, queue string) {
	policy := harness.Object{"pattern": "^" + queue + "$", "apply-to": "queues", "definition": harness.Object{"max-length": 1}}
	if _, answer := admin.Do(http.MethodPost, policy, "policies", "/", "short", "preview"); !strings.Contains(answer, `"uncounted_queues":1`) {
		t.Errorf("the preview takes %s for empty: %s", queue, answer)
	}
	shovel := harness.Object{"src-uri": "amqp://", "src-queue": queue, "dest-uri": "amqp://", "dest-queue": "own"}
	admin.Put(harness.Object{"value": shovel}, "parameters", "shovel", "/", "drain")
	awaitAnswer(t, admin, `"backlog_known":false`, "shovels")
}

func scrapeOf(t *testing.T, node *harness.Broker, path string) string {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, node.HTTPURL+path, nil)
	check(t, err)
	request.SetBasicAuth("guest", "guest")
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(t, err)
	return string(body)
}

func awaitAnswer(t *testing.T, admin *harness.Admin, want string, path ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if _, answer := admin.Do(http.MethodGet, nil, path...); !strings.Contains(answer, want) {
			return fmt.Errorf("%v lacks %s: %s", path, want, answer)
		}
		return nil
	})
}
