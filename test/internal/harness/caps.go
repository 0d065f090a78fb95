package harness

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// DescriptorCap returns a Wrapper that sets the hard limit on open files.
func DescriptorCap(n int) []string {
	return []string{"sh", "-c", `ulimit -n "$0" && exec "$@"`, strconv.Itoa(n)}
}

// MemoryCap returns a Wrapper that runs the broker alone in a new cgroup, where
// the kernel kills it if it needs more than so many bytes. What it writes to a
// tmpfs counts. The group lies within the test's own, whose limits still hold.
// Call it before New. The error says that the machine allows no such group.
func MemoryCap(t testing.TB, bytes int64) (wrapper []string, err error) {
	parent, limitFile, err := ownMemoryGroup()
	if err != nil {
		return nil, err
	}
	group, err := os.MkdirTemp(parent, "siltmq-test-")
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { Eventually(t, func() error { return os.Remove(group) }) })
	limit, err := os.OpenFile(filepath.Join(group, limitFile), os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	defer limit.Close()
	if _, err := fmt.Fprint(limit, bytes); err != nil {
		return nil, err
	}
	return []string{"sh", "-c", `echo $$ > "$0" && exec "$@"`, filepath.Join(group, "cgroup.procs")}, nil
}

// ownMemoryGroup knows both versions of the hierarchy. A machine that has both
// gives the memory controller to the first.
func ownMemoryGroup() (dir, limitFile string, err error) {
	groups, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", "", err
	}
	for line := range strings.Lines(string(groups)) {
		if _, group, found := strings.Cut(strings.TrimSpace(line), ":memory:"); found {
			return filepath.Join("/sys/fs/cgroup/memory", group), "memory.limit_in_bytes", nil
		}
	}
	if group, found := strings.CutPrefix(strings.TrimSpace(string(groups)), "0::"); found {
		return filepath.Join("/sys/fs/cgroup", group), "memory.max", nil
	}
	return "", "", errors.New("no cgroup hierarchy has the memory controller")
}
