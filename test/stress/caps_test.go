//go:build linux && (tools || soak)

package stress

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/siltmq/siltmq/test/internal/harness"
)

const (
	memoryCap     = 256 << 20
	diskCap       = 300 << 20
	descriptorCap = 256
	// profileAbove is past the memory alarm, and leaves time to ask for a profile.
	profileAbove = 170 << 20
)

// newBroker makes the broker, its disk and its cgroup.
func (r *run) newBroker() {
	groupLimit := int64(memoryCap)
	if !r.shape.Tmpfs {
		var err error
		r.disk, err = harness.MountExt4(r.t, diskCap)
		if err != nil {
			r.logf("using tmpfs, for lack of ext4: %v", err)
		}
	}
	if r.disk == "" {
		r.disk = harness.MountTmpfs(r.t, strconv.Itoa(diskCap))
		groupLimit += diskCap // its files count as the broker's memory
	}
	inGroup, err := harness.MemoryCap(r.t, groupLimit)
	if err != nil {
		r.logf("memory is only sampled, for lack of a cgroup: %v", err)
	} else if groupLimit == memoryCap {
		r.note(enforcedMemory)
	}
	r.broker = harness.New(r.t, "--total-memory", strconv.Itoa(memoryCap), "--segment-size", strconv.Itoa(r.shape.SegmentSize))
	r.broker.DataDir = filepath.Join(r.disk, "data")
	r.broker.Wrapper = slices.Concat(inGroup, harness.DescriptorCap(descriptorCap))
}

// startBroker starts it, and samples its memory for as long as it runs.
func (r *run) startBroker() {
	r.broker.Start()
	l := &life{url: r.broker.URL, httpURL: r.broker.HTTPURL}
	r.life.Store(l)
	pid, exited := r.broker.PID(), r.broker.Exited()
	r.clients.Go(func() {
		for r.ctx.Err() == nil && !l.killed.Load() {
			if used, err := harness.MemoryOf(pid, "RssAnon"); err == nil {
				r.sampleMemory(used)
			}
			select {
			case <-exited:
				if !l.killed.Load() {
					r.failf("the broker exited, or was killed for lack of memory")
				}
			case <-time.After(5 * time.Millisecond):
			}
		}
	})
}

func (r *run) sampleMemory(used int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if used > profileAbove && r.peakMemory <= profileAbove {
		r.clients.Go(r.saveHeap)
	}
	r.peakMemory = max(r.peakMemory, used)
	if used > memoryCap {
		r.failf("the broker holds %d MiB of anonymous memory", used>>20)
	}
}

// noteAlarms reads from the log which alarms were raised.
func (r *run) noteAlarms() {
	for resource, reached := range map[string]milestone{"disk": diskAlarm, "memory": memoryAlarm} {
		if strings.Contains(r.broker.Log(), fmt.Sprint("low_on=", resource)) {
			r.note(reached)
		}
	}
}

var budgetSeries = regexp.MustCompile(`(?m)^siltmq_memory_budget_(used|limit)_bytes\{use="(\w+)"\} (\S+)$`)

// watchBudgets scrapes the metrics until it sees a part of the memory budget nearly used up.
func (r *run) watchBudgets() {
	for r.ending.Err() == nil {
		began := time.Now()
		metrics, _ := r.get("/metrics") // the node may be down, or out of descriptors
		figures := map[string]map[string]float64{"used": {}, "limit": {}}
		for _, s := range budgetSeries.FindAllStringSubmatch(string(metrics), -1) {
			figures[s[1]][s[2]], _ = strconv.ParseFloat(s[3], 64)
		}
		for use, limit := range figures["limit"] {
			if figures["used"][use] >= 0.9*limit {
				r.logf("the memory budget for %s is used up", use)
				r.note(memoryBudget)
				return
			}
		}
		r.sleep(50*time.Millisecond + 10*min(time.Since(began), 50*time.Millisecond))
	}
}
