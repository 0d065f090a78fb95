package process_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/siltmq/siltmq/bench"
	"github.com/siltmq/siltmq/test/internal/harness"
)

// loadedBroker waits until a sweep's cell stores messages, and returns its broker's process.
func loadedBroker(t *testing.T, sweep *harness.Broker, dir string, cell int) (pid int) {
	t.Helper()
	harness.Eventually(t, func() error {
		if segments, _ := filepath.Glob(fmt.Sprintf("%s/*/%d/*/segments/[^r]*", dir, cell)); len(segments) < 5 {
			return fmt.Errorf("cell %d has %d segments:\n%s", cell, len(segments), sweep.Log())
		}
		lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", sweep.PID()))
		for _, list := range lists {
			children, _ := os.ReadFile(list)
			if pid, _ = strconv.Atoi(strings.TrimSpace(string(children))); pid > 0 {
				return nil
			}
		}
		return errors.New("the sweep has no child")
	})
	return pid
}

func TestSweepOutlivesABrokerAndCleansUpOnInterrupt(t *testing.T) {
	t.Parallel()
	dir, saved := scratchDir(t), filepath.Join(t.TempDir(), "r.json")
	sweep := harness.New(t)
	// A variable meant for the user's own broker must not reach the throwaway ones.
	sweep.Wrapper = []string{"env", "SILTMQ_CONFIG=/no/such/file", "DIR=" + dir, "SAVED=" + saved, "sh", "-c",
		`exec "$0" bench sweep 1kib --dir "$DIR" --json "$SAVED" --consumers 0 --rate 2000 --duration 1m --warmup 0 --segment-size 64KiB --gc-threshold 0.3,0.5,0.7`}
	sweep.Launch()
	harness.Check(t, syscall.Kill(loadedBroker(t, sweep, dir, 1), syscall.SIGKILL))
	second := loadedBroker(t, sweep, dir, 2)
	harness.Check(t, syscall.Kill(sweep.PID(), syscall.SIGINT))
	output := sweep.AwaitRefusal()

	if _, err := os.Stat(fmt.Sprint("/proc/", second)); err == nil {
		t.Error("the broker outlived the sweep")
	}
	results, err := bench.ReadResults(saved)
	if err != nil || len(results.Measurements) != 2 {
		t.Fatalf("%v, and:\n%s", err, output)
	}
	for i, want := range []string{"the broker ended (signal: killed)", "interrupted"} {
		if m := results.Measurements[i]; !strings.Contains(m.Error, want) || len(m.Repeats) != 1 || m.Repeats[0].Published == 0 {
			t.Errorf("cell %d: want partial results and %q, got %q and %+v", i+1, want, m.Error, m.Repeats)
		}
	}
}
