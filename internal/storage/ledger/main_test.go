package ledger

import (
	"runtime/debug"
	"testing"
)

// Each simulated crash leaves a disk's worth of garbage on a tiny heap, so at
// its default pace the collector takes a third of the time.
func TestMain(m *testing.M) {
	debug.SetGCPercent(800)
	m.Run()
}
