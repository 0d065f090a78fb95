package process_test

import (
	"encoding/csv"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/bench"
	"github.com/siltmq/siltmq/internal/storage/storebench"
	"github.com/siltmq/siltmq/test/internal/harness"
)

// scratchDir holds a file of the user's, which must be all that it holds in the end.
func scratchDir(t *testing.T) string {
	dir := t.TempDir()
	harness.Check(t, os.WriteFile(filepath.Join(dir, "mine"), nil, 0o600))
	t.Cleanup(func() {
		if left, err := os.ReadDir(dir); err != nil || len(left) != 1 || left[0].Name() != "mine" {
			t.Errorf("the directory holds %v (%v)", left, err)
		}
	})
	return dir
}

func benchIn(t *testing.T, dir string, wantCode int, flags string, more ...string) string {
	t.Helper()
	code, output := harness.Run(t, slices.Concat([]string{"bench"}, strings.Fields(flags), []string{"--dir", dir}, more)...)
	if code != wantCode {
		t.Fatalf("bench %s: exit %d and:\n%s", flags, code, output)
	}
	return output
}

func TestSweepWeighsWhatCompressionSaves(t *testing.T) {
	t.Parallel()
	saved := filepath.Join(t.TempDir(), "r")
	output := benchIn(t, scratchDir(t), 0, "sweep backlog --messages 8000 --warmup 0 --repeats 1 --body json --segment-size 256KiB --compression zstd --cold-after 1ms",
		"--json", saved+".json", "--csv", saved+".csv", "--html", saved+".html")
	if !strings.Contains(output, "codec, sync always") || !strings.Contains(output, "Space amp.") {
		t.Errorf("the table is missing from:\n%s", output)
	}
	results, err := bench.ReadResults(saved + ".json")
	harness.Check(t, err)
	s := results.Measurements[0].Storage
	if s.PayloadBytes != 8000*1024 || s.LiveBytes != s.PayloadBytes || s.Unsettled || s.HeldBytes == 0 || s.SpaceAmplification >= 0.9 {
		t.Errorf("a compressed backlog: %+v", s)
	}
	file, err := os.Open(saved + ".csv")
	harness.Check(t, err)
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	if err != nil || len(rows) != 3 || rows[1][slices.Index(rows[0], "live_bytes")] != "8192000" {
		t.Errorf("CSV: %q, %v", rows, err)
	}
	page, err := os.ReadFile(saved + ".html")
	harness.Check(t, err)
	if code, again := harness.Run(t, "bench", "report", saved+".json"); code != 0 || again != string(page) {
		t.Errorf("report exits with %d, and its page differs from that of --html:\n%s", code, again)
	}
}

func TestSweepGoesOnAfterAFailedCell(t *testing.T) {
	t.Parallel()
	scenarios, saved := filepath.Join(t.TempDir(), "s.conf"), filepath.Join(t.TempDir(), "r.json")
	harness.Check(t, os.WriteFile(scenarios, []byte("[reserved]\nqueue = amq.mine\n[few]\nkind = stragglers\nrate = 5000\n"), 0o600))
	output := benchIn(t, scratchDir(t), 1, "sweep --messages 500 --warmup 0 --repeats 1 --settle 0 --sync always,never", "--file", scenarios, "--json", saved)
	results, err := bench.ReadResults(saved)
	if err != nil || len(results.Measurements) != 4 || !strings.Contains(output, "2 of 4 cells failed") {
		t.Fatalf("%v, and:\n%s", err, output)
	}
	for i, m := range results.Measurements {
		s, mode := m.Storage, []string{"always", "never"}[i%2]
		if refused := strings.Contains(m.Error, "ACCESS_REFUSED"); refused != (i < 2) || m.Durability != "sync "+mode || s.Sync != mode {
			t.Errorf("cell %d: %s, %q", i+1, m.Durability, m.Error)
		}
		// Ten stragglers stay of 510 messages, and no time was given to GC.
		if i >= 2 && (s.LiveBytes != 10*1024 || s.PayloadBytes != 510*1024 || !s.Unsettled) {
			t.Errorf("cell %d: %+v", i+1, s)
		}
	}
}

func TestSweepAndStoreRefuseBadInput(t *testing.T) {
	t.Parallel()
	dir, many := scratchDir(t), strings.Repeat("0.5,", 300)+"0.5"
	for flags, want := range map[string]string{
		"sweep --segment-size 1MiB,1":        "--segment-size",
		"sweep --segment-size 1MiB,1024KiB":  "twice",
		"sweep --sync always,often":          `--sync: "often"`,
		"sweep --compression=":               "--compression needs a value",
		"sweep --gc-threshold NaN":           "--gc-threshold",
		"sweep --gc-threshold " + many:       "301 cells",
		"sweep --body xml":                   "--body",
		"sweep --settle -1s":                 "--settle",
		"sweep --json /no/such/dir/out.json": "cannot save",
		"sweep nonesuch":                     "no scenario",
		"store --sizes 0":                    "--sizes",
		"store --sizes big":                  "--sizes",
		"store --duration 0":                 "--duration",
		"store --max-bytes 900PB":            "lower --max-bytes",
	} {
		if output := benchIn(t, dir, 1, flags); !strings.Contains(output, want) || strings.Count(output, "\n") != 1 {
			t.Errorf("%.50s: want one line with %q, got:\n%s", flags, want, output)
		}
	}
	for _, command := range []string{"sweep", "store"} {
		if output := benchIn(t, filepath.Join(dir, "absent"), 1, command); !strings.Contains(output, "--dir") {
			t.Errorf("%s in a missing directory: %s", command, output)
		}
	}
}

func TestStoreMeasuresEachWorkload(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "store.json")
	output := benchIn(t, scratchDir(t), 0, "store --sizes 4KiB --duration 20ms --max-bytes 32MiB", "--json", file)
	text, err := os.ReadFile(file)
	harness.Check(t, err)
	var saved struct {
		Complete     bool
		Measurements []storebench.Measurement
	}
	harness.Check(t, json.Unmarshal(text, &saved))
	byName := map[string]storebench.Measurement{}
	for _, m := range saved.Measurements {
		if byName[m.Layer+" "+m.Workload] = m; m.Records == 0 || m.RecordSize != 4096 || !strings.Contains(output, m.String()) {
			t.Errorf("%+v, in:\n%s", m, output)
		}
	}
	each := byName["msgstore sync each record"]
	if !saved.Complete || len(byName) != 7 || each.Syncs < each.Records || byName["msgstore compact, a tenth live"].FreedBytes == 0 ||
		byName["msgstore read back"].Records != byName["msgstore group commit"].Records {
		t.Errorf("saved:\n%s", text)
	}
}
