package msgstore

import (
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

func TestABackupWaitsForTheCompactionThatIsUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := fakeFixture(t)
		f.thin(f.fill(1, 1, noise)[0], 10)
		noError(t, f.Checkpoint())
		resume := make(chan struct{})
		f.fake().SetHook(func(op fakedisk.Op) error {
			if op.Kind == fakedisk.Rename && strings.HasSuffix(op.Path, ".pack") {
				<-resume
			}
			return nil
		})
		done := make(chan error, 2)
		go func() { done <- f.Collect() }()
		synctest.Wait()

		listed := make(chan []BackupFile, 1)
		begun := func(files []BackupFile) error {
			listed <- files
			return nil
		}
		go func() { done <- f.Backup(begun, func(BackupFile, io.ReaderAt) error { return nil }) }()
		synctest.Wait()
		if len(listed) > 0 {
			t.Error("the backup listed its files while GC was replacing one")
		}

		close(resume)
		noError(t, receive(t, done))
		noError(t, receive(t, done))
		files := receive(t, listed)
		if !slices.ContainsFunc(files, func(file BackupFile) bool { return strings.HasSuffix(file.Name, ".pack") }) {
			t.Errorf("the backup lacks the pack: %v", files)
		}
	})
}
