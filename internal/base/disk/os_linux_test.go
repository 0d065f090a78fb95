package disk

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestFreeSpaceCountsFragmentsAndNotTransferBlocks(t *testing.T) {
	for name, stat := range map[string]unix.Statfs_t{
		"virtiofs":         {Bavail: 1000, Bsize: 1 << 20, Frsize: 4096},
		"no fragment size": {Bavail: 1000, Bsize: 4096},
	} {
		if got := availableBytes(&stat); got != 4096_000 {
			t.Errorf("%s: %d bytes are free", name, got)
		}
	}
}
