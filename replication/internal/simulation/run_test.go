package simulation

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/seeds"
)

const (
	// watchdog is how much real time a seed gets before it dumps its goroutines. Simulated
	// time has limits of its own, so only a loop that never sleeps gets this far.
	watchdog = 3 * time.Minute
	// totalsPrefix starts the line in which a seed that passed reports its counts.
	totalsPrefix = "totals: "
	// violationPrefix starts the line that says what the audit found.
	violationPrefix = "VIOLATION: "
)

// quickSeeds are those of "make test".
var quickSeeds = []uint64{1, 2, 3, 4, 5, 6}

// outcome is that of one seed.
type outcome struct {
	seed   uint64
	output string
	err    error
	cpu    time.Duration
}

// line returns the rest of the first line of output that starts with prefix.
func (o *outcome) line(prefix string) string {
	for line := range strings.Lines(o.output) {
		if rest, found := strings.CutPrefix(line, prefix); found {
			return strings.TrimSpace(rest)
		}
	}
	return ""
}

// runSeed gives a seed a process of its own, so that its heap can be measured and a panic costs no other.
func runSeed(binary string, seed uint64) outcome {
	command := exec.Command(binary, "-test.run=^TestSeed$", fmt.Sprint("-test.timeout=", watchdog), fmt.Sprint("-seed=", seed),
		"-only="+os.Getenv("SIMULATION_ONLY"), fmt.Sprint("-log=", os.Getenv("SIMULATION_LOG") != ""))
	command.Env = append(os.Environ(), "GOMAXPROCS=1", "GOGC=300", "GODEBUG=tracebacklabels=1")
	var output bytes.Buffer
	command.Stdout, command.Stderr = &output, &output
	o := outcome{seed: seed, err: command.Run()}
	o.output = output.String()
	if state := command.ProcessState; state != nil {
		o.cpu = state.UserTime() + state.SystemTime()
	}
	return o
}

// runSeeds uses every core. It calls report with one outcome at a time, and starts no more seeds once that returns false.
func runSeeds(binary string, seeds []uint64, report func(outcome) bool) {
	var mu sync.Mutex
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			mu.Lock()
			defer mu.Unlock()
			for len(seeds) > 0 {
				seed := seeds[0]
				seeds = seeds[1:]
				mu.Unlock()
				o := runSeed(binary, seed)
				mu.Lock()
				if !report(o) {
					seeds = nil
				}
			}
		})
	}
	workers.Wait()
}

func chosenSeeds(t *testing.T, usual []uint64) []uint64 {
	return seeds.Chosen(t, "SIMULATION_SEEDS", usual)
}

// simulate requires all seeds to pass, and logs what they did in all.
func simulate(t *testing.T, seeds []uint64) {
	totals := map[string]int{}
	var failures []string
	var cpu time.Duration
	runSeeds(build(t), seeds, func(o outcome) bool {
		cpu += o.cpu
		var counts map[string]int
		if o.err != nil || json.Unmarshal([]byte(o.line(totalsPrefix)), &counts) != nil {
			t.Errorf("seed %d failed (%v). To run it again, with the nodes' logs:\n"+
				"SIMULATION_SEEDS=%[1]d SIMULATION_LOG=1 go test -count=1 -v -run 'TestSimulation$' ./replication/internal/simulation\n%[3]s", o.seed, o.err, o.output)
			failures = append(failures, fmt.Sprintf("seed %d: %.200s%s", o.seed, o.line(violationPrefix), o.line("panic: ")))
		} else if os.Getenv("SIMULATION_LOG") != "" {
			t.Log(o.output)
		}
		for what, n := range counts {
			totals[what] += n
		}
		return true
	})
	summary := fmt.Sprintf("%d of %d seeds passed, with %v of CPU for each\n", len(seeds)-len(failures), len(seeds), (cpu / time.Duration(len(seeds))).Round(time.Millisecond))
	for _, what := range slices.Sorted(maps.Keys(totals)) {
		summary += fmt.Sprintf("%9d %s\n", totals[what], what)
	}
	t.Log(summary + strings.Join(failures, "\n"))
}

func TestSimulation(t *testing.T) { simulate(t, chosenSeeds(t, quickSeeds)) }
