//go:build tools

package monitoring_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// n3 is cut off, and last knew of 5 messages. n1 serves the queue, which has 7 by now, until it is lost too.
func TestToolTheDashboardCountsAQueueOnceWhileANodeIsCutOff(t *testing.T) {
	t.Parallel()
	var inputs, checks []harness.Object
	input := func(name, node, values string) {
		inputs = append(inputs, harness.Object{"series": name + `{job="siltmq", instance="` + node + `"}`, "values": values})
	}
	input("siltmq_cluster_has_majority", "n1", "1 stale")
	input("siltmq_cluster_has_majority", "n3", "0 0")
	queries := dashboardQueries(t)
	for _, name := range []string{"rabbitmq_queue_messages_ready", "rabbitmq_queue_messages_unacked"} {
		input(name, "n1", "7 stale")
		input(name, "n3", "5 5")
		query := queries[slices.IndexFunc(queries, func(q string) bool { return strings.Contains(q, name) })]
		for at, want := range map[string]int{"0m": 7, "1m": 5} {
			checks = append(checks, harness.Object{"expr": query, "eval_time": at, "exp_samples": []harness.Object{{"labels": "{}", "value": want}}})
		}
	}
	// JSON is YAML too.
	tests, err := json.Marshal(harness.Object{"tests": []harness.Object{{"interval": "1m", "input_series": inputs, "promql_expr_test": checks}}})
	harness.Check(t, err)
	file := filepath.Join(t.TempDir(), "tests.yml")
	harness.Check(t, os.WriteFile(file, tests, 0o600))
	if output, err := exec.Command("promtool", "test", "rules", file).CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, output)
	}
}
