package process_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// inspect runs an inspector command, which must end with code and print the words.
func inspect(t *testing.T, code int, args []string, words ...string) string {
	t.Helper()
	got, output := harness.Run(t, append([]string{"inspect"}, args...)...)
	if got != code {
		t.Fatalf("inspect %v exited with %d:\n%s", args, got, output)
	}
	for _, word := range words {
		if !strings.Contains(output, word) {
			t.Fatalf("inspect %v does not say %q:\n%s", args, word, output)
		}
	}
	return output
}

// inspectJSON decodes the lines of JSON that a command prints.
func inspectJSON[T any](t *testing.T, code int, args ...string) (values []T) {
	t.Helper()
	for line := range strings.Lines(inspect(t, code, append(args, "--json"))) {
		if !strings.HasPrefix(line, "note: ") && !strings.HasPrefix(line, "siltmq: ") {
			var value T
			check(t, json.Unmarshal([]byte(line), &value))
			values = append(values, value)
		}
	}
	return values
}

// fingerprints maps each name under dir to a hash of its bytes.
func fingerprints(t *testing.T, dir string) map[string][sha256.Size]byte {
	t.Helper()
	sums := map[string][sha256.Size]byte{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, e fs.DirEntry, err error) error {
		var data []byte
		if err == nil && e.Type().IsRegular() {
			data, err = os.ReadFile(filepath.Join(dir, name))
		}
		sums[name] = sha256.Sum256(data)
		return err
	}))
	return sums
}

type dumpLine struct {
	Segment, Offset, Size int64
	Kind, Body            string
	References            int
	Properties            map[string]any
	Queues                []struct {
		Name, Expires string
		Priority      int
		Held          bool
	}
}

func TestInspectShowsAKilledStoreAndChangesNoByte(t *testing.T) {
	t.Parallel()
	const hostile = "\x1b[2J\u009b\u202e\x7f"
	b := harness.Start(t)
	c := harness.Connect(t, b.URL)
	fanout(t, c, "all", "orders", "audit"+hostile)
	c.DurableQueue("empty")
	c.SendText("all", "", "one", "two")
	odd := harness.Persistent([]byte("three" + hostile))
	odd.ContentType, odd.Headers = hostile, amqp.Table{hostile: []any{hostile, math.NaN(), []byte{0xff}}}
	c.Send("all", hostile, odd)
	check(t, c.Take("orders").Ack(false))
	c.AwaitCounts("orders", 2, 0) // in one read, the publish would be stored before the acknowledgement
	c.SendText("", "orders", "four")
	b.Kill()
	dir, before := b.DataDir, fingerprints(t, b.DataDir)

	for _, command := range []string{"segments", "queues", "dump", "verify", "repair"} {
		for _, format := range []string{"--json=false", "--json"} {
			output := inspect(t, 0, []string{command, dir, format})
			if strings.ContainsFunc(output, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
				t.Errorf("%s %s printed %q", command, format, output)
			}
		}
	}
	inspect(t, 0, []string{"segments", dir}, "orders ×3", `audit\x1b[2J\u009b\u202e\x7f ×3`, "6 references")
	inspect(t, 0, []string{"queues", dir}, "empty", "3 queues, 6 messages")
	inspect(t, 0, []string{"dump", dir, "--segment", "1"}, "orders: seq 0, gone", "orders: 1 message from seq 0")
	var got []string
	for _, line := range inspectJSON[dumpLine](t, 0, "dump", dir, "--queue", "audit"+hostile) {
		got = append(got, fmt.Sprint(line.Body, " ", line.References, " ", line.Properties["content_type"]))
	}
	if want := "one 1 <nil>|two 2 <nil>|three" + hostile + " 2 " + hostile; strings.Join(got, "|") != want {
		t.Errorf("dumped %q", got)
	}
	// A batch's origin may come before the first message.
	lines := inspectJSON[dumpLine](t, 0, "dump", dir, "--limit", "2", "--body-bytes", "2")
	if first := slices.IndexFunc(lines, func(l dumpLine) bool { return l.Kind != "origin" }); len(lines) != 2 || first < 0 || lines[first].Body != "on" {
		t.Errorf("dumped %+v", lines)
	}
	inspect(t, 1, []string{"dump", dir, "--queue", "nowhere"}, `no durable queue "nowhere"`)
	inspect(t, 1, []string{"dump", dir, "--segment", "9"}, "no segment 9")
	if !maps.Equal(before, fingerprints(t, dir)) {
		t.Error("the directory has changed")
	}
}

func TestInspectBesideARunningBroker(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	c := harness.Connect(t, b.URL)
	c.DurableQueue("orders")
	c.SendText("", "orders", "one")
	inspect(t, 0, []string{"queues", b.DataDir}, "a broker is running", "orders", "1 message")
	inspect(t, 0, []string{"segments", b.DataDir}, "orders ×1")
	inspect(t, 0, []string{"dump", b.DataDir, "--queue", "#1"}, `"one"`)
	inspect(t, 0, []string{"verify", b.DataDir}, "No faults")
	inspect(t, 1, []string{"repair", "--yes", b.DataDir}, "stop the broker")
	c.WantDrained("orders", "one")
}

func TestInspectRefusesBadDirectoriesInOneLine(t *testing.T) {
	t.Parallel()
	empty, newer := t.TempDir(), t.TempDir()
	check(t, os.WriteFile(filepath.Join(newer, "FORMAT"), []byte("siltmq data format 99\n"), 0o600))
	for dir, reason := range map[string]string{filepath.Join(empty, "x"): "no directory", empty: "not a SiltMQ data directory", newer: "newer"} {
		for _, command := range []string{"segments", "queues", "dump", "verify", "repair"} {
			if output := inspect(t, 1, []string{command, dir}, reason); strings.Count(output, "\n") != 1 {
				t.Errorf("%s printed %q", command, output)
			}
		}
	}
	if len(fingerprints(t, empty))+len(fingerprints(t, newer)) != 3 {
		t.Error("a refused directory has changed")
	}
}
