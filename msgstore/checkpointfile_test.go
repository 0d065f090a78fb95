package msgstore

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

func TestTheOnlyGoodCopyOfACheckpointIsWrittenOverLast(t *testing.T) {
	harms := map[string]func(*fakedisk.Disk, string) error{
		"removed": (*fakedisk.Disk).Remove,
		"damaged": func(d *fakedisk.Disk, path string) error { return d.FlipBit(path, 500, 1) },
	}
	for how, harm := range harms {
		for _, name := range checkpointNames {
			t.Run(name+" "+how, func(t *testing.T) {
				f := fakeFixture(t)
				records := f.fill(3, 1, noise)
				noError(t, f.Checkpoint())
				noError(t, harm(f.fake(), filepath.Join(f.dir, name)))
				noError(t, f.fake().SyncDir(f.dir))
				f.drop(records[0][0])
				var images []*fakedisk.Disk
				f.fake().SetHook(func(op fakedisk.Op) error {
					for i := 0; i < 8 && strings.Contains(op.Path, "checkpoint."); i++ {
						images = append(images, f.fake().PowerLoss())
					}
					return nil
				})
				noError(t, f.Checkpoint())
				f.fake().SetHook(nil)
				for _, image := range images {
					if held := len(f.successor(manualOn(image)).refs.held); held < len(f.refs.held) {
						t.Fatalf("%d of %d references are left", held, len(f.refs.held))
					}
				}
			})
		}
	}
}
