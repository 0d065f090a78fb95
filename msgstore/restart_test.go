package msgstore

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

func TestAnOpenStoreKeepsOtherWritersOut(t *testing.T) {
	for name, files := range map[string]disk.FS{"real": disk.OS, "fake": fakedisk.New(1)} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			f := openFixture(t, dir, manualOn(files))
			f.put(noise(0, 100), 1)
			if _, err := tryFixture(t, dir, manualOn(files)); !errors.Is(err, ErrLocked) || !strings.Contains(err.Error(), dir) {
				t.Fatalf("a second Open gave %v", err)
			}
			f.successor(Options{FS: files, ReadOnly: true}).audit(1)
			f.reopen().audit(1)
		})
	}
}

func TestAFailedOpenLeavesNoLock(t *testing.T) {
	f := fakeFixture(t)
	f.put(noise(0, 100), 1)
	noError(t, errors.Join(f.Close(), f.fs.Remove(f.segmentPath(1))))
	for range 2 {
		if _, err := tryFixture(t, f.dir, f.options); !errors.Is(err, ErrDamaged) {
			t.Fatalf("Open gave %v", err)
		}
	}
}

// The next process finds in the page cache what the failed sync never wrote.
func TestARestartAfterAFailedSyncDoesNotTrustTheCache(t *testing.T) {
	for name, c := range map[string]struct {
		file    string
		records int
	}{
		"within a segment": {".seg", 3},
		"across segments":  {".seg", 100},
		"checkpoint":       {"checkpoint", 10},
	} {
		t.Run(name, func(t *testing.T) {
			f := fakeFixture(t)
			f.put(noise(0, 1000), 1)
			noError(t, f.Sync())
			for i := range c.records {
				f.put(noise(i, 1000), 30)
			}
			f.fake().SetHook(func(op fakedisk.Op) error {
				if op.Kind == fakedisk.Sync && strings.Contains(op.Path, c.file) {
					return syscall.EIO
				}
				return nil
			})
			if err := f.Checkpoint(); !errors.Is(err, syscall.EIO) {
				t.Fatalf("the checkpoint gave %v", err)
			}

			next := f.successor(manualOn(f.fake().Kill()))
			next.put(noise(1, 1000), 1)
			noError(t, next.Sync())
			wantAll := func() { next.successor(manualOn(next.fake().PowerLoss())).audit(2 + 30*c.records) }
			next.fake().SetHook(func(fakedisk.Op) error {
				for range 10 {
					wantAll()
				}
				return nil
			})
			noError(t, next.Checkpoint())
			next.fake().SetHook(nil)
			wantAll()
		})
	}
}
