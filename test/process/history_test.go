package process_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestNothingDependsOnTheHistoryFiles(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	c := harness.Connect(t, b.URL)
	c.DurableQueue("q")
	c.Send("", "q", harness.Persistent([]byte("kept")))
	history := filepath.Join(b.DataDir, "history")
	const cut = 20
	awaitWritten := func(name string) {
		harness.Eventually(t, func() error {
			if content, err := os.ReadFile(filepath.Join(history, name)); len(content) <= cut {
				return fmt.Errorf("%s has %d bytes (%w)", name, len(content), err)
			}
			return nil
		})
	}
	awaitWritten("queues")
	awaitWritten("totals")
	b.Stop()
	harness.Check(t, os.Truncate(filepath.Join(history, "queues"), cut))
	harness.Check(t, os.Remove(filepath.Join(history, "totals")))
	harness.Check(t, os.MkdirAll(filepath.Join(history, "totals", "in the way"), 0o700))
	if code, output := harness.Run(t, "inspect", "verify", b.DataDir); code != 0 {
		t.Errorf("inspect ended with %d:\n%s", code, output)
	}

	b.Start()
	harness.Eventually(t, func() error {
		if !strings.Contains(b.Log(), "history of the charts cannot be saved") {
			return errors.New("the failure to save is not logged")
		}
		return nil
	})
	awaitWritten("queues")
	backup := filepath.Join(t.TempDir(), "backup")
	if code, output := harness.Run(t, "ctl", "--data-dir", b.DataDir, "backup", backup); code != 0 {
		t.Errorf("the backup ended with %d:\n%s", code, output)
	}
	if _, err := os.Stat(filepath.Join(backup, "history")); !os.IsNotExist(err) {
		t.Errorf("the backup has a history: %v", err)
	}
	b.Stop()
	b.Start()
	harness.Connect(t, b.URL).AwaitCounts("q", 1, 0)
	if got := strings.Count(b.Log(), "history/queues"); got != 1 {
		t.Errorf("the damaged file is logged %d times:\n%s", got, b.Log())
	}
}
