//go:build tools

package monitoring_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// site is three nodes, and a Prometheus that watches them.
type site struct {
	prometheus
	n1, n2, n3 *harness.Broker
	// instance has each node's label of that name.
	instance map[*harness.Broker]string
}

const totals, perObject = "/metrics", "/metrics/per-object"

func startSite(t *testing.T, path string) *site { return watch(t, harness.NewCluster(t, 3), path) }

// watch starts a cluster. Prometheus takes five seconds to find its targets, which leaves time to prepare a fault.
func watch(t *testing.T, c *harness.Cluster, path string) *site {
	s := &site{n1: c.Nodes[0], n2: c.Nodes[1], n3: c.Nodes[2], instance: map[*harness.Broker]string{}}
	var targets []string
	for _, node := range c.Nodes {
		s.instance[node] = harness.FreeAddress(t)
		node.Flags = append(node.Flags, "--metrics-listen", s.instance[node])
		targets = append(targets, s.instance[node])
	}
	c.Start()
	s.prometheus = startPrometheus(t, path, targets)
	return s
}

// on returns the selector of a node's series.
func (s *site) on(node *harness.Broker) string { return fmt.Sprintf("{instance=%q}", s.instance[node]) }

// quorumQueue declares one that the client's node leads.
func (s *site) quorumQueue(client *harness.Client, name string) {
	s.t.Helper()
	_, err := client.QueueDeclare(name, true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-queue-leader-locator": "client-local"})
	harness.Check(s.t, err)
}

func (s *site) shovel(name, from, toURI string) {
	s.t.Helper()
	value := harness.Object{"src-uri": "amqp://", "src-queue": from, "dest-uri": toURI, "dest-queue": "shovelled"}
	harness.NewAdmin(s.t, s.n1.HTTPURL).Put(harness.Object{"value": value}, "parameters", "shovel", "/", name)
}

func (s *site) doctor(node *harness.Broker) (code int, output string) {
	s.t.Helper()
	return harness.Run(s.t, "ctl", "--url", node.HTTPURL, "doctor", "--unconsumed-after", unconsumedAfter+"s")
}

// awaitDiagnosis waits until a node's doctor fails, and says all these things.
func (s *site) awaitDiagnosis(node *harness.Broker, phrases ...string) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		code, output := s.doctor(node)
		if code == 0 || slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(output, phrase) }) {
			return fmt.Errorf("doctor ended with %d, and should fail and say %q:\n%s", code, phrases, output)
		}
		return nil
	})
}

// awaitDepth waits until a node's API has heard how many messages a queue holds, and when the oldest came.
func (s *site) awaitDepth(node *harness.Broker, queue string, want int) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		var got struct {
			Messages int
			Age      *float64 `json:"oldest_message_age"`
		}
		_, answer := harness.NewAdmin(s.t, node.HTTPURL).Do(http.MethodGet, nil, "queues", "/", queue)
		if err := json.Unmarshal([]byte(answer), &got); err != nil || got.Messages != want || got.Age == nil {
			return fmt.Errorf("want %d messages and their age: %s", want, answer)
		}
		return nil
	})
}
