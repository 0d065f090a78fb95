// Package harness builds the siltmq binary, runs it, and talks to it.
//
// A test package calls Main from TestMain. Under the race detector the broker
// is built with it too, and a race report or a panic in its log fails the test.
// Every wait is for a condition and ends after Patience. The broker asserts its
// invariants, unless benchmarks are asked for: their figures must be a release's.
//
// SILTMQ_TEST_BINARY names a binary to test in place of the one built from this
// tree, to show that a test fails on a release. Broker.Binary does so for one node.
//
// Each process has one goroutine that waits for it. Whatever takes a test
// fails that test on an error, must be called from its goroutine, and is
// stopped by its cleanup.
package harness

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/siltmq/siltmq/internal/base/race"
)

// MeasuresMemory is false where /proc is missing, or the race detector's shadow memory swamps the figures.
var MeasuresMemory = runtime.GOOS == "linux" && !race.Enabled()

var workDir string

// Main runs the tests, stops the shared broker, removes the binary and exits.
func Main(m *testing.M) {
	var err error
	workDir, err = os.MkdirTemp("", "siltmq-test-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	for _, err := range []error{stopShared(code != 0), os.RemoveAll(workDir)} {
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

// testedBinary returns the path of the siltmq that runs unless a test names another.
func testedBinary() (string, error) {
	path := os.Getenv("SILTMQ_TEST_BINARY")
	if path == "" {
		return buildBinary()
	}
	// Tests run in their package's folder, and brokers in a temporary one.
	if !filepath.IsAbs(path) {
		return "", fmt.Errorf("SILTMQ_TEST_BINARY must be an absolute path, not %q", path)
	}
	return path, nil
}

var buildBinary = sync.OnceValues(func() (string, error) {
	path := filepath.Join(workDir, "siltmq")
	// Stack traces need no debug information, and it takes a third of the link's time.
	args := []string{"build", "-buildvcs=false", "-ldflags=-w", "-o", path}
	cgo := "CGO_ENABLED=0"
	if race.Enabled() {
		args = append(args, "-race")
		cgo = "CGO_ENABLED=1"
	}
	if flag.Lookup("test.bench").Value.String() == "" {
		args = append(args, "-tags", "invariants")
	}
	cmd := exec.Command("go", append(args, "github.com/siltmq/siltmq/cmd/siltmq")...)
	cmd.Env = append(os.Environ(), cgo)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building siltmq: %w\n%s", err, out)
	}
	return path, nil
})
