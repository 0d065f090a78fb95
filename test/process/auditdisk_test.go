//go:build tools

package process_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestToolAPurgeAndADeletionOnAFullDiskAreInTheAuditAfterAKill(t *testing.T) {
	t.Parallel()
	b, mount := onTmpfs(t, "16m", "--segment-size", "256KiB", "--disk-free-limit", "1MiB")
	b.Start()
	fillQueue(t, b, "purged", "m")
	fillQueue(t, b, "deleted", "m")
	admin := harness.NewAdmin(t, b.HTTPURL)
	if err := os.WriteFile(filepath.Join(mount, "filler"), make([]byte, 16<<20), 0o600); !disk.IsFull(err) {
		t.Fatalf("filling the disk gave %v", err)
	}
	admin.Delete("queues", "/", "purged", "contents")
	admin.Delete("queues", "/", "deleted")
	b.Kill()
	b.Start()
	_, table := harness.Run(t, "ctl", "--data-dir", b.DataDir, "audit")
	for _, kind := range []string{"queue.purged", "queue.deleted"} {
		if !strings.Contains(table, kind) {
			t.Errorf("the audit lacks %s:\n%s", kind, table)
		}
	}
}

func TestToolTheAuditAndTheChartsAreSavedDuringADiskAlarm(t *testing.T) {
	t.Parallel()
	b, _ := onTmpfs(t, "16m", "--segment-size", "256KiB", "--disk-free-limit", "1GiB")
	b.Start()
	awaitLine(t, b, "publishers are blocked")
	harness.Connect(t, b.URL).DurableQueue("q")
	harness.Eventually(t, func() error { return auditFilesHold(b, "topology", "queue.created") })
	harness.Eventually(t, func() error {
		if content, err := os.ReadFile(filepath.Join(b.DataDir, "history", "totals")); len(content) == 0 {
			return fmt.Errorf("the history is not saved (%w)", err)
		}
		return nil
	})
}
