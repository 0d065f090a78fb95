//go:build linux && (tools || soak)

package stress

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/seeds"
	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// milestone is something that a seed may come to.
type milestone string

const (
	diskAlarm          milestone = "raised the disk alarm"
	memoryAlarm        milestone = "raised the memory alarm"
	memoryBudget       milestone = "used up a part of the memory budget"
	refusedTransaction milestone = "had a transaction refused by the memory budget"
	descriptorLimit    milestone = "reached the limit on descriptors"
	killedNode         milestone = "killed the node"
	enforcedMemory     milestone = "ran in a cgroup of 256 MiB"
)

var milestones = []milestone{diskAlarm, memoryAlarm, memoryBudget, refusedTransaction, descriptorLimit, killedNode, enforcedMemory}

// stress runs the chosen seeds one at a time. The usual ones must between them come to the wanted milestones.
func stress(t *testing.T, usual []uint64, wanted ...milestone) {
	chosen := seeds.Chosen(t, "STRESS_SEEDS", usual)
	reached := map[milestone]int{}
	var failed []uint64
	var copies, peak int64
	for _, seed := range chosen {
		passed := t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := newRun(t, seed)
			t.Cleanup(func() {
				r.report(seed)
				for m := range r.reached {
					reached[m]++
				}
				copies += r.received.Load()
				peak = max(peak, r.peakMemory)
			})
			r.direct()
		})
		if !passed {
			failed = append(failed, seed)
		}
	}
	summary := fmt.Sprintf("%d seeds, %d copies received, at most %d MiB of anonymous memory; failed: %v", len(chosen), copies, peak>>20, failed)
	for _, m := range milestones {
		summary += fmt.Sprintf("\n%4d %s", reached[m], m)
	}
	t.Log(summary)
	for _, m := range wanted {
		if reached[m] == 0 && slices.Equal(chosen, usual) {
			t.Errorf("no seed %s", m)
		}
	}
}

func (r *run) note(m milestone) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reached[m] = true
}

// logf adds to the story that a failure tells.
func (r *run) logf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.story = append(r.story, fmt.Sprintf("%6.2fs ", time.Since(r.began).Seconds())+fmt.Sprintf(format, args...))
}

func (r *run) report(seed uint64) {
	if !r.t.Failed() && os.Getenv("STRESS_LOG") == "" {
		return
	}
	r.logf("ended, with at most %d MiB of anonymous memory; it %q", r.peakMemory>>20, slices.Sorted(maps.Keys(r.reached)))
	r.t.Logf("seed %d: %v%s\nRepeat it with: STRESS_SEEDS=%[1]d go test -count=1 -v -tags soak ./test/stress", seed, r.shape, strings.Join(r.story, "\n"))
}

// saveGoroutines adds to the story what a broker that hangs is waiting for.
func (r *run) saveGoroutines() {
	ctx, cancel := context.WithTimeout(r.ctx, 5*time.Second)
	defer cancel()
	_, stacks, err := r.life.Load().request(ctx, http.MethodGet, "/debug/pprof/goroutine?debug=1", nil)
	r.logf("the broker's goroutines (%v):\n%s", err, stacks)
}

// saveHeap keeps a profile in the folder that STRESS_HEAPS names, if any.
func (r *run) saveHeap() {
	dir := os.Getenv("STRESS_HEAPS")
	if dir == "" {
		return
	}
	path := filepath.Join(dir, filepath.Base(r.t.Name())+".pprof")
	profile, err := r.get("/debug/pprof/heap?gc=1")
	if err == nil {
		err = os.WriteFile(path, profile, 0o600)
	}
	r.logf("heap profile %s (%v)", path, err)
}
