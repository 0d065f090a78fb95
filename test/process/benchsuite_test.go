package process_test

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/bench"
	"github.com/siltmq/siltmq/test/internal/harness"
)

func benchListing(t *testing.T, b *harness.Broker, path string) string {
	t.Helper()
	response, err := http.Get(strings.TrimSuffix(b.HTTPURL, "/") + "/api/" + path)
	harness.Check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	harness.Check(t, err)
	return strings.TrimSpace(string(body))
}

func TestBenchRunsEveryScenarioAndLeavesNothing(t *testing.T) {
	t.Parallel()
	b, saved := harness.Start(t), filepath.Join(t.TempDir(), "r.json")
	scenarios, err := bench.Scenarios("")
	harness.Check(t, err)
	var results bench.Results
	var measurements []bench.Measurement
	for some := range slices.Chunk(scenarios, 6) { // all at once could outlast a command's time limit
		args := []string{"bench", "run", "--url", b.URL, "--http-url", b.HTTPURL, "--json", saved, "--messages", "100", "--repeats", "1", "--warmup", "0"}
		for _, s := range some {
			args = append(args, s.Name)
		}
		if code, output := harness.Run(t, args...); code != 0 {
			t.Fatal(output)
		}
		results, err = bench.ReadResults(saved)
		harness.Check(t, err)
		measurements = append(measurements, results.Measurements...)
	}
	if len(measurements) != len(scenarios)+1 {
		t.Errorf("got\n%v", measurements)
	}
	for _, m := range measurements {
		driver := "codec"
		if strings.HasPrefix(m.Workload, "operations: ") {
			driver = "amqp091"
		}
		if r := m.Repeats[0]; m.Durability != "sync always" || m.Driver != driver || max(r.Confirmed, r.Delivered) < 100 || len(r.Series) == 0 {
			t.Errorf("got %+v", m)
		}
	}
	if left := benchListing(t, b, "queues") + benchListing(t, b, "parameters"); left != "[][]" {
		t.Errorf("left %s", left)
	}
	if code, output := harness.Run(t, "bench", "compare", saved, saved); code != 0 {
		t.Error(output)
	}
	results.Measurements[0].Rate.Median /= 2
	harness.Check(t, bench.Outputs{JSON: saved + "2"}.Save(results))
	if code, output := harness.Run(t, "bench", "compare", saved, saved+"2"); code == 0 || !strings.Contains(output, "REGRESSION") {
		t.Error(output)
	}
}

func TestBenchSavesPartialResultsAndNoPassword(t *testing.T) {
	t.Parallel()
	b, dir := harness.Start(t, "--default-pass", "s3cret", "--sync", "never"), t.TempDir()
	url := "amqp://guest:s3cret@" + b.Address
	code, output := harness.Run(t, "bench", "compare", "1kib", "--broker", url, "--broker", "gone=amqp://guest:s3cret@"+harness.FreeAddress(t),
		"--driver", "amqp091", "--messages", "200", "--json", dir+"/json", "--csv", dir+"/csv", "--markdown", dir+"/md", "--html", dir+"/html")
	texts := []string{output}
	for _, name := range []string{"json", "csv", "md", "html"} {
		text, err := os.ReadFile(filepath.Join(dir, name))
		harness.Check(t, err)
		texts = append(texts, string(text))
	}
	for _, text := range texts {
		if code == 0 || strings.Contains(text, "s3cret") || !strings.Contains(text, "cannot reach the broker") || !strings.Contains(text, "sync never") {
			t.Errorf("exit %d and:\n%s", code, text)
		}
	}
	for _, args := range [][]string{
		{url}, {"run", url}, {"compare", url, url}, {"compare", "1kib", "--broker", "guest:s3cret=x@" + b.Address},
		{"run", "shovel", "--url", url, "--http-url", "http://guest:s3cret/@" + b.Address},
	} {
		if code, output := harness.Run(t, append([]string{"bench"}, args...)...); code == 0 || strings.Contains(output, "s3cret") {
			t.Errorf("%v: exit %d and %s", args, code, output)
		}
	}
}

func TestBenchOutlivesAKilledBroker(t *testing.T) {
	t.Parallel()
	for _, driver := range []string{"codec", "amqp091"} {
		b := harness.Start(t)
		s := bench.Scenario{Name: "s", Config: bench.Defaults()}
		s.Config.Driver, s.Config.Rate, s.Config.Consumers, s.Config.Duration = driver, 2000, 0, harness.Patience
		s.Config.Queue, s.Config.ConfirmWindow = "q", 1
		done := make(chan bench.Results, 1)
		go func() {
			results, _ := bench.Measure(t.Context(), []bench.Scenario{s}, []bench.Broker{{URL: b.URL}}, io.Discard)
			done <- results
		}()
		// With a window of 1, a third message follows the count of the first.
		harness.Eventually(t, func() error {
			var queue struct{ Messages int }
			if err := json.Unmarshal([]byte(benchListing(t, b, "queues/%2F/q")), &queue); err != nil || queue.Messages < 3 {
				return errors.Join(err, errors.New("too few messages"))
			}
			return nil
		})
		b.Kill()
		m := harness.Receive(t, done).Measurements[0]
		if !strings.Contains(m.Error, "connection lost") || !strings.Contains(m.Error, `could not remove queue "q"`) || m.Rate.Median == 0 || len(m.Confirm) == 0 {
			t.Errorf("%s: got %+v", driver, m)
		}
	}
}
