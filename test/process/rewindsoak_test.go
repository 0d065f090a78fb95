//go:build soak && !race

package process_test

import (
	"fmt"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// This reports the times and asserts no speed. A late time has the longest search before its first message.
func TestSoakRewindAMillionAfterAKill(t *testing.T) {
	const count = 1_000_000
	for _, kind := range []string{"classic", "quorum"} {
		for _, c := range []struct{ since, size int }{{1, 16}, {990_000, 16}, {990_000, 1024}} {
			t.Run(fmt.Sprintf("%s/%d bytes from %d", kind, c.size, c.since), func(t *testing.T) {
				s := startCtl(t)
				d := desk{s, harness.Connect(t, s.broker.URL), harness.NewAdmin(t, s.broker.HTTPURL), kind}
				first, last := rewindAfterKill(t, d, count, c.since, c.size)
				t.Logf("the first arrived after %v, and the last of %d after %v", first, count-c.since, last)
			})
		}
	}
}
