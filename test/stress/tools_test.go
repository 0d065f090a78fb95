//go:build linux && tools

package stress

import "testing"

func TestToolStressUnderCaps(t *testing.T) {
	stress(t, []uint64{2, 4, 5, 7, 14, 15, 17}, descriptorLimit)
}
