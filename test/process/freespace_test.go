//go:build tools

package process_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/test/internal/harness"
)

// strace makes the disk look like virtiofs, whose f_bsize is 1 MiB while it counts in blocks of f_frsize.
func TestToolFreeSpaceIsRightWhereTransfersAreLargerThanBlocks(t *testing.T) {
	const typeAndTransferSize = "0000000000000000" + "0000100000000000"
	b := harness.New(t)
	b.Wrapper = []string{"strace", "-D", "-f", "-qq", "-o", os.DevNull, "-e", "trace=statfs", "-e", "inject=statfs:poke_exit=@arg2=" + typeAndTransferSize}
	b.Start()
	var nodes []struct {
		Free int64 `json:"disk_free"`
	}
	check(t, json.Unmarshal([]byte(httpGet(t, nil, b.HTTPURL+"/api/nodes", 200)), &nodes))
	free, err := disk.OS.Free(b.DataDir)
	check(t, err)
	if got := nodes[0].Free; got < free/2 || got > 2*free {
		t.Errorf("the broker sees %d free bytes, and there are %d", got, free)
	}
}
