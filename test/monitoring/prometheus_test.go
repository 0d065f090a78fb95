//go:build tools

package monitoring_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

const shipped = "../../docs/monitoring"

// unconsumedAfter stands for the ten minutes of the rule, in seconds. The doctor is given the same.
const unconsumedAfter = "5"

// hastenedRules returns the shipped rules with only their times shortened.
func hastenedRules(t *testing.T) string {
	hastened := regexp.MustCompile(`(?m)for: \w+$`).ReplaceAllString(readShipped(t, "alerts.yml"), "for: 4s")
	return strings.NewReplacer(") > 600\n", ") > "+unconsumedAfter+"\n", "[5m]", "[10s]").Replace(hastened)
}

type prometheus struct {
	t   *testing.T
	url string
}

// startPrometheus scrapes a path of the targets. It ends with the test, and after five minutes in any case.
func startPrometheus(t *testing.T, path string, targets []string) prometheus {
	dir := t.TempDir()
	config := fmt.Sprintf(`
global: {scrape_interval: 2s, evaluation_interval: 1s}
rule_files: [alerts.yml]
scrape_configs:
  - {job_name: siltmq, metrics_path: %s, static_configs: [{targets: ['%s']}]}
`, path, strings.Join(targets, "', '"))
	harness.Check(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))
	harness.Check(t, os.WriteFile(filepath.Join(dir, "alerts.yml"), []byte(hastenedRules(t)), 0o600))

	address := harness.FreeAddress(t)
	var output bytes.Buffer
	server := exec.Command("timeout", "--kill-after=5", "300", "prometheus",
		"--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+address, "--log.level=warn")
	server.Dir = dir
	server.Stderr = &output
	harness.Check(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Signal(os.Interrupt) // fails only if it has exited
		_ = server.Wait()                       // its output says more
		if t.Failed() {
			t.Logf("prometheus: %s", &output)
		}
	})
	return prometheus{t: t, url: "http://" + address}
}

type sample struct {
	Metric map[string]string
	// Value is a time and a number in a string.
	Value [2]any
}

func (p prometheus) query(expression string) ([]sample, error) {
	client := http.Client{Timeout: harness.Patience}
	response, err := client.PostForm(p.url+"/api/v1/query", url.Values{"query": {expression}})
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct{ Result []sample }
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return nil, fmt.Errorf("%s: %s: %w", expression, response.Status, err)
	}
	if answer.Error != "" {
		return nil, fmt.Errorf("%s: %s", expression, answer.Error)
	}
	return answer.Data.Result, nil
}

// await waits until each expression in turn has a sample that is a number.
func (p prometheus) await(expressions ...string) {
	p.t.Helper()
	for _, expression := range expressions {
		harness.Eventually(p.t, func() error {
			samples, err := p.query(expression)
			if err != nil {
				return err
			}
			for _, s := range samples {
				if s.Value[1] != "NaN" {
					return nil
				}
			}
			alerts, _ := p.query("ALERTS")
			return fmt.Errorf("no data for %s; the alerts are %v", expression, alerts)
		})
	}
}

// awaitAlert waits until an alert fires with these labels, given as names and values in turn.
func (p prometheus) awaitAlert(name string, labels ...string) {
	p.t.Helper()
	selector := fmt.Sprintf(`alertstate="firing",alertname=%q`, name)
	for i := 0; i < len(labels); i += 2 {
		selector += "," + labels[i] + "=" + strconv.Quote(labels[i+1])
	}
	p.await("ALERTS{" + selector + "}")
}
