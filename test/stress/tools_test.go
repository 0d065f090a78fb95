//go:build linux && tools

package stress

import "testing"

// Between them, these short seeds have every kind of flow and of event. Choose anew when the draw changes.
func TestToolStressUnderCaps(t *testing.T) {
	stress(t, []uint64{126, 130, 136, 143, 145, 154, 155, 159, 182}, diskAlarm, descriptorLimit, killedNode)
}
