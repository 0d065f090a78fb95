package msgstore

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

func TestTheLastMarkIsSyncedWhileCheckpointsAreSpacedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		device := fakedisk.New(1)
		f := openFixture(t, "/store", Options{FS: device, SegmentSize: 16 << 10})
		f.put(noise(0, 100), 1)
		device.SetHook(func(op fakedisk.Op) error {
			if strings.Contains(op.Path, "checkpoint") {
				time.Sleep(500 * time.Millisecond)
			}
			return nil
		})
		for checkpoints := f.Stats().Checkpoints; f.Stats().Checkpoints == checkpoints; {
			time.Sleep(100 * time.Millisecond)
		}
		time.Sleep(checkpointInterval)

		last := f.put(noise(1, 2000), 1)
		f.AfterSync(last.Addr+Address(last.Size), func(error) {})
		time.Sleep(checkpointInterval + time.Millisecond)
		noError(t, device.FlipBit(f.segmentPath(1), last.Addr.Offset()+100, 0))
		for range 10 { // each keeps another choice of what was not synced
			after := openFixture(t, f.dir, manualOn(device.PowerLoss()))
			if len(after.refs.replayed) != 1 {
				t.Fatalf("replay found %v, want the damaged record", after.refs.replayed)
			}
		}
		device.SetHook(nil)
	})
}
