package harness

import (
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/race"
)

// Patience bounds every wait. It only turns a hang into a failure, so it is far
// longer than a busy machine needs.
var Patience = patience()

// patience allows for the race detector, under which the same work takes several times the CPU.
func patience() time.Duration {
	if race.Enabled() {
		return 2 * time.Minute
	}
	return 30 * time.Second
}

// Check fails the test at once if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func poll(done func() bool) bool {
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// Eventually polls until condition returns nil.
func Eventually(t testing.TB, condition func() error) {
	t.Helper()
	var err error
	if !poll(func() bool {
		err = condition()
		return err == nil
	}) {
		t.Fatalf("after %v: %v", Patience, err)
	}
}

// Receive returns the next value from c, which must stay open.
func Receive[T any](t testing.TB, c <-chan T) (value T) {
	t.Helper()
	select {
	case v, open := <-c:
		if !open {
			t.Fatalf("closed while waiting for a %T", value)
		}
		return v
	case <-time.After(Patience):
		t.Fatalf("no %T within %v", value, Patience)
		return value
	}
}
