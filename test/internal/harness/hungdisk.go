package harness

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
)

// The system calls that a hung disk does not finish, as patterns for strace.
const (
	SyncCalls  = "/^(f(data)?sync|sync_file_range2?)$"
	WriteCalls = "/^pwrite"
)

// HangDisk has strace hold each of a node's calls of one kind, until thaw or the
// end of the test. The kernel lets them go when strace ends, however it does, and
// strace is ended after three minutes even if the test's process has died.
func HangDisk(t testing.TB, node *Broker, calls string) (thaw func()) {
	t.Helper()
	return SlowDisk(t, node, calls, "180s")
}

// SlowDisk is HangDisk with each call held only for delay.
func SlowDisk(t testing.TB, node *Broker, calls, delay string) (thaw func()) {
	t.Helper()
	var output bytes.Buffer
	strace := exec.Command("timeout", "--kill-after=5", "180",
		"strace", "-f", "-qq", "-o", os.DevNull, "-p", strconv.Itoa(node.PID()),
		"-e", "signal=none", "-e", "trace="+calls, "-e", "inject="+calls+":delay_enter="+delay)
	strace.Stderr = &output
	Check(t, strace.Start())
	thaw = sync.OnceFunc(func() {
		_ = strace.Process.Signal(os.Interrupt) // fails only if it has exited
		_ = strace.Wait()                       // it reports the signal
		if output.Len() > 0 {
			t.Logf("strace: %s", &output)
		}
	})
	t.Cleanup(thaw)
	Eventually(t, func() error { return allThreadsTraced(node.PID()) })
	return thaw
}

func allThreadsTraced(pid int) error {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
	if err != nil {
		return err
	}
	for _, path := range threads {
		status, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if bytes.Contains(status, []byte("TracerPid:\t0\n")) {
			return fmt.Errorf("strace has not attached to process %d; that may need root", pid)
		}
	}
	return nil
}
