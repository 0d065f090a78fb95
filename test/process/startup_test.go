package process_test

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

// wantRefusal checks that serve fails with one line that has all the words.
func wantRefusal(t *testing.T, flags []string, words ...string) {
	t.Helper()
	code, output := harness.Run(t, append([]string{"serve", "--amqp-listen", "127.0.0.1:0"}, flags...)...)
	if code <= 0 || strings.Count(output, "\n") != 1 {
		t.Errorf("want one line and a failure, got exit %d and:\n%s", code, output)
	}
	for _, word := range words {
		if !strings.Contains(output, word) {
			t.Errorf("%q is missing from: %s", word, output)
		}
	}
}

func TestTakenPort(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer taken.Close()
	wantRefusal(t, []string{"--amqp-listen", taken.Addr().String()}, taken.Addr().String(), "in use")
}

func TestLockedDataDirectory(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	c := harness.Connect(t, b.URL)
	c.DurableQueue("q")
	c.SendText("", "q", "before")
	wantRefusal(t, []string{"--data-dir", b.DataDir}, b.DataDir, "another")
	c.SendText("", "q", "after")
	c.WantDrained("q", "before", "after")
}

// Modes do not stop root, but a file in the way stops everyone.
func TestUnwritableDataDirectory(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(file, nil, 0o600))
	wantRefusal(t, []string{"--data-dir", filepath.Join(file, "data")}, file, "not a directory")
}

func TestNewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	c := harness.Connect(t, b.URL)
	c.DurableQueue("q")
	c.SendText("", "q", "kept")
	b.Stop()

	path := filepath.Join(b.DataDir, "FORMAT")
	wantFormat := func(want string) {
		t.Helper()
		if got, err := os.ReadFile(path); err != nil || string(got) != want {
			t.Fatalf("FORMAT holds %q (%v), want %q", got, err, want)
		}
	}
	const current, newer = "siltmq data format 2\n", "siltmq data format 3\n"
	wantFormat(current)
	check(t, os.WriteFile(path, []byte(newer), 0o600))
	wantRefusal(t, []string{"--data-dir", b.DataDir}, b.DataDir, "format 3", "newer")
	wantFormat(newer)

	check(t, os.WriteFile(path, []byte(current), 0o600))
	b.Start()
	harness.Connect(t, b.URL).WantDrained("q", "kept")
}

func TestBadFlags(t *testing.T) {
	t.Parallel()
	wantRefusal(t, []string{"--sync", "sometimes"}, "sometimes", "always", "never")
	wantRefusal(t, []string{"--segment-size", "large"}, "segment-size", "large")
	wantRefusal(t, []string{"--amqp-listen", "127.0.0.1:99999"}, "99999")
	wantRefusal(t, []string{"--colour"}, "--colour")
}

func TestHelpGivesTheDefaults(t *testing.T) {
	t.Parallel()
	code, output := harness.Run(t, "serve", "--help")
	for _, word := range []string{"--data-dir", "./data", "--amqp-listen", "127.0.0.1:5672", "--sync", "always"} {
		if code != 0 || !strings.Contains(output, word) {
			t.Fatalf("want exit 0 and %q, got %d and:\n%s", word, code, output)
		}
	}
}

func TestMissingDataDirectoryIsCreated(t *testing.T) {
	t.Parallel()
	b := harness.New(t)
	b.DataDir = filepath.Join(t.TempDir(), "two", "levels")
	b.Start()
	for _, name := range []string{"FORMAT", "definitions.db", "messages/segments"} {
		info, err := os.Stat(filepath.Join(b.DataDir, name))
		check(t, err)
		if info.Mode()&0o077 != 0 {
			t.Errorf("%s is open to others: %v", name, info.Mode())
		}
	}
}

func TestSignalClosesClientsWith320(t *testing.T) {
	for _, sig := range []os.Signal{syscall.SIGTERM, syscall.SIGINT} {
		t.Run(sig.String(), func(t *testing.T) {
			t.Parallel()
			b := harness.Start(t)
			// Neither of these will answer, and neither may keep the broker alive.
			harness.DialRaw(t, b.URL)
			r := harness.OpenRaw(t, b.URL)
			b.Signal(sig)
			r.WantClosure("connection 320 CONNECTION_FORCED 0/0")
		})
	}
}

func TestSignalEndsABrokerStuckOnAConsumer(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	c := harness.Connect(t, b.URL)
	c.DurableQueue("q")
	r := harness.OpenRaw(t, b.URL)
	r.Send(1, &wire.BasicConsume{Queue: "q"})
	harness.Expect[*wire.BasicConsumeOk](r)
	const count = 20
	for i := range uint64(count) {
		c.Send("", "q", harness.Persistent(harness.Body(i, 1<<20)))
	}
	b.Stop()
	b.Start()
	harness.Connect(t, b.URL).AwaitCounts("q", count, 0)
}
