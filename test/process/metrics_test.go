package process_test

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// awaitSeries waits until a scrape has a line for each pattern.
func awaitSeries(t *testing.T, url string, lines ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		scrape := httpGet(t, nil, url, 200)
		for _, line := range lines {
			if !regexp.MustCompile("(?m)^" + line + "$").MatchString(scrape) {
				return fmt.Errorf("no %s in:\n%s", line, scrape)
			}
		}
		return nil
	})
}

func TestMetricsFollowTraffic(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, "--metrics-listen", "127.0.0.1:0")
	open := "http://" + awaitLog(t, b, `msg=listening protocol=metrics address=(\S+)\s`)[0]
	admin := harness.NewAdmin(t, b.HTTPURL)
	admin.Put(nil, "vhosts", "v")
	c := harness.Connect(t, harness.As(t, b.URL, "guest", "guest", "v"))
	c.DurableQueue("q")
	c.Send("", "q", harness.Persistent([]byte("one")), harness.Persistent([]byte("two")), harness.Persistent([]byte("six")))
	harness.Receive(t, c.Subscribe("q", 1))
	const received = `rabbitmq_global_messages_received_total{protocol="amqp091"} 3`
	awaitSeries(t, open+"/metrics", received, `rabbitmq_global_messages_confirmed_total\S+ 3`, `rabbitmq_global_messages_delivered_total\S+ 1`,
		"rabbitmq_queue_messages_ready 2", "rabbitmq_queue_messages_unacked 1", "rabbitmq_queues 1", "rabbitmq_queues_created_total 1",
		"rabbitmq_connections 1", "rabbitmq_consumers 1", `rabbitmq_identity_info{rabbitmq_cluster="siltmq-.+rabbitmq_node=".+"} 1`,
		`rabbitmq_build_info{product_name="SiltMQ".+} 1`, `rabbitmq_process_open_fds [1-9]\d*`, `siltmq_store_live_bytes [1-9]\d*`,
		`siltmq_store_sync_duration_seconds_count [1-9]\d*`, `siltmq_store_sync_duration_seconds_bucket{le="0.001024"} \d+`)
	awaitSeries(t, b.HTTPURL+"/metrics/per-object", `rabbitmq_queue_messages_ready{queue="q",vhost="v"} 2`, `siltmq_queue_published_total{queue="q",vhost="v"} 3`)
	admin.Delete("vhosts", "v")
	awaitSeries(t, open+"/metrics", received, "rabbitmq_queues 0", "rabbitmq_queues_deleted_total 1", "rabbitmq_connections 0")

	for _, path := range []string{"/", "/api/overview", "/debug/pprof/heap"} {
		httpGet(t, nil, strings.Replace(open, "//", "//guest:guest@", 1)+path, 404)
		httpGet(t, nil, b.HTTPURL+path, 200)
	}
}

func TestMetricsTellTheWaysOfPublishingAndDelivering(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	c := harness.Connect(t, b.URL)
	c.DurableQueue("a", "amq.fanout")
	c.DurableQueue("b", "amq.fanout")
	c.SendText("amq.fanout", "", "1", "22", "333", "4444", "55555")
	c.Take("a")
	for range 5 { // the last finds none
		_, _, err := c.Get("a", true)
		harness.Check(t, err)
	}
	harness.Receive(t, c.Subscribe("b", 2))
	other := harness.Connect(t, b.URL)
	unacknowledged, err := other.Consume("b", "", true, false, false, false, nil)
	harness.Check(t, err)
	for range 3 {
		harness.Receive(t, unacknowledged)
	}
	tx, err := other.Conn.Channel()
	harness.Check(t, errors.Join(err, tx.Tx(), tx.Publish("", "a", false, false, harness.Persistent([]byte("666666"))), tx.TxCommit()))
	harness.Check(t, other.Conn.Close())

	lines := []string{
		`rabbitmq_global_publishers\S+ 1`, `rabbitmq_global_consumers\S+ 1`, "rabbitmq_queues_declared_total 2",
		"rabbitmq_connections_opened_total 2", "rabbitmq_connections_closed_total 1", "rabbitmq_channels_opened_total 3", "rabbitmq_channels_closed_total 2",
		`rabbitmq_message_size_bytes_sum\S+ 21`, `rabbitmq_message_size_bytes_count\S+ 6`,
	}
	for name, count := range map[string]int{
		"received": 6, "received_confirm": 5, "routed": 11, "delivered": 10, "delivered_consume_manual_ack": 2, "delivered_consume_auto_ack": 3,
		"delivered_get_manual_ack": 1, "delivered_get_auto_ack": 4, "get_empty": 1,
	} {
		lines = append(lines, fmt.Sprintf(`rabbitmq_global_messages_%s_total\S+ %d`, name, count))
	}
	awaitSeries(t, b.HTTPURL+"/metrics", lines...)
}
