package node

import (
	"io/fs"
	"math"
	"os"
	"path"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"strings"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/budget"
)

const (
	// collectPeriod is the least time between collections while the alarm is on.
	collectPeriod = time.Second
	// Memory is trimmed after a trimPeriod without a collection, if it has grown
	// by trimGrowth since the last time.
	trimPeriod = 5 * time.Second
	trimGrowth = 32 << 20
	// leastBudget keeps a node working for its consumers under a watermark that is meant to block all publishers.
	leastBudget = 32 << 20
)

// memoryUsed is what the Go runtime holds from the system. Mapped segments are
// not part of it: the kernel can drop their pages at any time.
func (n *node) memoryUsed() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}

// memoryLimit is the use over which publishers are blocked.
func (n *node) memoryLimit() int64 { return n.config.MemoryLimit.Of(n.totalMemory) }

// memoryHeadroom leaves out what blocked publishers hold, which only the end of an alarm can free.
func (n *node) memoryHeadroom() int64 {
	return n.memoryLimit() - n.memoryUsed() + n.memory.Blocked.Used()
}

// budgetMemory shares the watermark out among clients' work, and tells the garbage collector of it.
func (n *node) budgetMemory() {
	watermark := max(n.memoryLimit(), leastBudget)
	n.memory = budget.NewMemory(watermark)
	n.softLimit = newSoftLimit(watermark)
	n.onClose(n.softLimit.lift)
}

func (n *node) memoryGauge() gauge {
	var short bool
	var nextCollection time.Time
	return gauge{resource: broker.Memory, limit: n.memoryLimit(), headroom: func() (int64, error) {
		n.softLimit.follow()
		headroom := n.memoryHeadroom()
		// Garbage must not raise the alarm. Nor would it be collected during
		// one, since blocked publishers allocate nothing.
		if headroom < 0 && (!short || time.Now().After(nextCollection)) {
			began := time.Now()
			debug.FreeOSMemory()
			nextCollection = time.Now().Add(max(collectPeriod, 4*time.Since(began)))
			headroom = n.memoryHeadroom()
		}
		short = headroom < 0
		return headroom, nil
	}}
}

// trimMemory gives back what a burst left behind. Left alone, a runtime that
// has stopped allocating takes minutes to do so.
func (n *node) trimMemory() {
	var lastCycles uint64
	floor := n.memoryUsed()
	cycles := []metrics.Sample{{Name: "/gc/cycles/total:gc-cycles"}}
	n.repeat(func() time.Duration {
		metrics.Read(cycles)
		used := n.memoryUsed()
		floor = min(floor, used)
		if used > floor+trimGrowth && cycles[0].Value.Uint64() == lastCycles {
			runtime.GC() // pooled buffers survive one collection
			debug.FreeOSMemory()
			floor = n.memoryUsed()
		}
		lastCycles = cycles[0].Value.Uint64()
		return trimPeriod
	})
}

func (n *node) findTotalMemory() (err error) {
	n.totalMemory = int64(n.config.TotalMemory)
	if n.totalMemory == 0 {
		n.totalMemory, err = physicalMemory()
		n.totalMemory = min(n.totalMemory, cgroupMemory(os.DirFS("/")))
	}
	return err
}

// cgroupMemory returns the lowest limit on this process's control group and
// those above it, in either version of the hierarchy.
func cgroupMemory(root fs.FS) int64 {
	lowest := int64(math.MaxInt64)
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // without it there is no limit
	for line := range strings.Lines(string(groups)) {
		_, line, _ = strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(line, ":")
		mount := "sys/fs/cgroup"
		file := "memory.max"
		if strings.Contains(controllers, "memory") {
			mount = "sys/fs/cgroup/memory"
			file = "memory.limit_in_bytes"
		} else if controllers != "" {
			continue
		}
		for group = path.Join("/", group); ; group = path.Dir(group) {
			text, _ := fs.ReadFile(root, path.Join(mount, group, file))
			if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
				lowest = min(lowest, limit)
			}
			if group == "/" {
				break
			}
		}
	}
	return lowest
}
