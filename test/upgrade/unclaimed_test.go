//go:build upgrade

package upgrade_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// The release's file does not say whether it ever knew a queue that is newer than all of its own.
func TestMessagesThatTheReleaseMayNotHaveDeletedAreKept(t *testing.T) {
	t.Parallel()
	b := harness.New(t)
	run := func(binary string) *harness.Client {
		b.Binary = binary
		b.Start()
		return harness.Connect(t, b.URL)
	}
	run(thisBuild)
	b.Stop()

	c := run(releaseBinary(t))
	c.DurableQueue("old")
	path := filepath.Join(b.DataDir, "definitions.db")
	older, err := os.ReadFile(path)
	check(t, err)
	c.DurableQueue("new")
	c.SendText("", "new", "a")
	b.Stop()
	check(t, os.WriteFile(path, older, 0o600))

	for range 2 {
		run(thisBuild).DurableQueue(harness.Name())
		b.Stop()
	}
	if warnings := strings.Count(b.Log(), "1 stored message of 1 queue"); warnings != 2 {
		t.Fatalf("two starts warned %d times", warnings)
	}
	if code, output := harness.Run(t, "inspect", "repair", b.DataDir, "--yes"); code != 0 || !strings.Contains(output, "recovered-2 ") {
		t.Fatalf("repair ended with %d:\n%s", code, output)
	}
	run(thisBuild)
	harness.Connect(t, harness.As(t, b.URL, "guest", "guest", "recovered")).WantDrained("recovered-2", "a")
}
