package node

import (
	"math"
	"runtime"
	"runtime/debug"
	"testing"
	"testing/fstest"
	"time"

	"github.com/siltmq/siltmq/cmd/siltmq/internal/config"
)

func TestCgroupMemory(t *testing.T) {
	for want, files := range map[int64]map[string]string{
		math.MaxInt64: {"proc/self/cgroup": "0::/a\n", "sys/fs/cgroup/a/memory.max": "max\n"},
		1:             {"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "1\n"},
		2:             {"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max": "9\n", "sys/fs/cgroup/a/memory.max": "2\n"},
		3:             {"proc/self/cgroup": "5:cpu:/x\n4:memory:/docker/a\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "3\n"},
	} {
		root := fstest.MapFS{}
		for name, text := range files {
			root[name] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := cgroupMemory(root); got != want {
			t.Errorf("%v: got %d, want %d", files, got, want)
		}
	}
}

func TestMemoryGaugeCountsOnlyLiveMemory(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	const room = 64 << 20
	debug.FreeOSMemory()
	n := &node{}
	n.config.MemoryLimit.Bytes = config.Size(n.memoryUsed() + room)
	g := n.memoryGauge()
	short := func() bool {
		headroom, _ := g.headroom()
		return headroom < 0
	}

	runtime.KeepAlive(make([]byte, 2*room))
	if n.memoryUsed() < n.memoryLimit() || short() {
		t.Fatalf("with garbage, %d of %d are used", n.memoryUsed(), n.memoryLimit())
	}
	live := make([]byte, 2*room)
	if !short() {
		t.Fatal("live memory raised no alarm")
	}
	runtime.KeepAlive(live)
	for deadline := time.Now().Add(30 * time.Second); short(); time.Sleep(alarmedPeriod) {
		if time.Now().After(deadline) {
			t.Fatal("the alarm never cleared")
		}
	}
}

func TestSoftLimitStaysAheadOfLiveMemoryAndYieldsToTheUser(t *testing.T) {
	const watermark = 40 << 20
	t.Setenv("GOMEMLIMIT", "1GiB")
	if newSoftLimit(watermark) != nil {
		t.Fatal("the user's limit was replaced")
	}
	t.Setenv("GOMEMLIMIT", "")
	s := newSoftLimit(watermark)
	defer s.lift()
	if limit := debug.SetMemoryLimit(-1); limit != 36<<20 {
		t.Fatalf("the limit is %d", limit)
	}
	live := make([]byte, 2*watermark)
	runtime.GC()
	s.follow()
	if limit := debug.SetMemoryLimit(-1); limit <= int64(len(live)) || limit > 2*int64(len(live)) {
		t.Errorf("the limit is %d with %d live", limit, len(live))
	}
	runtime.KeepAlive(live)
}
