// Package invariant switches on, in test builds, the checks of what the packages'
// doc comments promise. They are on under the build tag "invariants", which the
// Makefile's test targets and the test harness set, and under the race detector.
//
// A check is written so that a release build drops it whole:
//
//	if invariant.Enabled && g.refs < 0 {
//		invariant.Failf("segment %d has %d references", g.first, g.refs)
//	}
package invariant

import "fmt"

// Failf panics with a description of what was found.
func Failf(format string, args ...any) {
	panic("broken invariant: " + fmt.Sprintf(format, args...))
}
