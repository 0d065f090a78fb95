//go:build tools

package monitoring_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestToolPromtoolAcceptsAndTestsEveryRule(t *testing.T) {
	t.Parallel()
	for _, arguments := range []string{"check rules --lint-fatal alerts.yml", "test rules alerts_test.yml"} {
		promtool := exec.Command("promtool", strings.Fields(arguments)...)
		promtool.Dir = shipped
		if output, err := promtool.CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", arguments, err, output)
		}
	}
	tests := readShipped(t, "alerts_test.yml")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(readShipped(t, "alerts.yml"), -1) {
		if !strings.Contains(tests, `"`+alert[1]+`"`) {
			t.Errorf("%s has no test", alert[1])
		}
	}
}

func readShipped(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join(shipped, name))
	harness.Check(t, err)
	return string(text)
}

func TestToolAHealthyClusterFillsTheDashboardAndRaisesNothing(t *testing.T) {
	t.Parallel()
	certificate, key := harness.SelfSigned(t)
	s := watch(t, harness.NewCluster(t, 3, "--amqps-listen", "127.0.0.1:0", "--tls-cert", certificate, "--tls-key", key), perObject)
	s.startTraffic()

	s.await(dashboardQueries(t)...)
	// A misspelt series would keep its alert from ever firing. Of those left out, one needs a fault and two are parts of recorded names.
	for _, name := range regexp.MustCompile(`\b(siltmq|rabbitmq)_\w+`).FindAllString(readShipped(t, "alerts.yml"), -1) {
		if name != "siltmq_queue_unconsumed_seconds" && name != "siltmq_store_damage" && name != "siltmq_cluster" {
			s.await(name)
		}
	}
	// By now any alert would have had the time to fire.
	s.await(`min(count_over_time(siltmq_node_live[1h])) >= 7`, `siltmq_queue_oldest_message_age_seconds{queue="retry"} > 2 * `+unconsumedAfter)
	fired, err := s.query(`max_over_time(ALERTS{alertstate="firing"}[1h])`)
	if err != nil || len(fired) > 0 {
		t.Errorf("alerts fired: %v (%v)", fired, err)
	}
	for node := range s.instance {
		if code, output := s.doctor(node); code != 0 {
			t.Errorf("the doctor of %s ended with %d:\n%s", node.Name, code, output)
		}
	}
}

// startTraffic keeps messages flowing through both types of queue and a shovel, and leaves one to wait for a retry.
func (s *site) startTraffic() {
	publisher := harness.Connect(s.t, s.n1.URL)
	consumer := harness.Connect(s.t, s.n2.URL)
	s.quorumQueue(publisher, "quorum")
	harness.Check(s.t, publisher.QueueBind("quorum", "", "amq.fanout", false, nil))
	publisher.DurableQueue("source", "amq.fanout")
	consumer.DurableQueue("shovelled")
	s.shovel("shovel", "source", "amqp://")
	_, err := publisher.QueueDeclare("retry", true, false, false, false, amqp.Table{"x-message-ttl": 3_600_000, "x-dead-letter-exchange": "amq.fanout"})
	harness.Check(s.t, err)
	publisher.SendText("", "retry", "later")

	quorum := consumer.Subscribe("quorum", 10)
	shovelled := consumer.Subscribe("shovelled", 10)
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	s.t.Cleanup(func() {
		stop()
		running.Wait()
	})
	running.Go(func() {
		ticks := time.Tick(20 * time.Millisecond)
		var err error
		for err == nil {
			select {
			case <-ticks:
				err = publisher.Publish("amq.fanout", "", false, false, harness.Persistent([]byte("order")))
			case d := <-quorum:
				err = d.Ack(false)
			case d := <-shovelled:
				err = d.Ack(false)
			case <-ctx.Done():
				return
			}
		}
		s.t.Errorf("the traffic stopped: %v", err)
	})
}

// dashboardQueries returns them as Grafana would send them.
func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr string }
		}
	}
	harness.Check(t, json.Unmarshal([]byte(readShipped(t, "dashboard.json")), &dashboard))
	variables := strings.NewReplacer("$job", "siltmq", "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		if panel.Type != "row" && len(panel.Targets) == 0 {
			t.Errorf("panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return queries
}
