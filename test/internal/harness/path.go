package harness

import "testing"

// Binary returns the path of the tested siltmq, for a test that must start it in its own way.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := testedBinary()
	Check(t, err)
	return path
}
