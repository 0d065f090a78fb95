package process_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

const (
	victimMessages = 400
	// victimAcked of them were acknowledged in queue "a", and none in "b".
	victimAcked = 10
)

func victimBody(n int) string { return fmt.Sprintf("%04d%s", n, strings.Repeat(" silt", 100)) }

// victim is a stopped store that a test damages.
type victim struct {
	*testing.T
	dir string
}

func (v victim) path(name string) string { return filepath.Join(v.dir, "messages", name) }

func (v victim) segment(n int) string { return v.path(fmt.Sprintf("segments/%012d.seg", n)) }

func (v victim) first(pattern string) string {
	found, err := filepath.Glob(v.path(pattern))
	if len(found) == 0 {
		v.Fatalf("nothing matches %s: %v", pattern, err)
	}
	return found[0]
}

func (v victim) edit(path string, change func([]byte) []byte) {
	data, err := os.ReadFile(path)
	check(v.T, err)
	check(v.T, os.WriteFile(path, change(data), 0o600))
}

// flip inverts a bit, counting from the end if at is negative.
func (v victim) flip(path string, at int) {
	v.edit(path, func(b []byte) []byte { b[(at+len(b))%len(b)] ^= 4; return b })
}

func (v victim) zero(path string, at, length int) {
	v.edit(path, func(b []byte) []byte { clear(b[(at+len(b))%len(b):][:length]); return b })
}

func (v victim) loseCheckpoints() {
	v.zero(v.path("checkpoint.0"), 0, 32)
	check(v.T, os.Remove(v.path("checkpoint.1")))
}

// rewind puts back the checkpoints of the empty store, which makes the whole log its tail.
func (v victim) rewind() {
	for _, name := range []string{"checkpoint.0", "checkpoint.1"} {
		check(v.T, os.Rename(filepath.Join(v.dir, "early."+name), v.path(name)))
	}
}

func buildVictim(t *testing.T, compression string) (dir string) {
	b := harness.Start(t, "--segment-size", "64KiB", "--compression", compression, "--cold-after", "1ms")
	b.Stop()
	for _, name := range []string{"checkpoint.0", "checkpoint.1"} {
		data, err := os.ReadFile(filepath.Join(b.DataDir, "messages", name))
		check(t, err)
		check(t, os.WriteFile(filepath.Join(b.DataDir, "early."+name), data, 0o600))
	}
	b.Start()
	c := harness.Connect(t, b.URL)
	fanout(t, c, "all", "a", "b", "deleted")
	var bodies []string
	for n := range victimMessages {
		bodies = append(bodies, victimBody(n))
	}
	c.SendText("all", "", bodies...)
	for range victimAcked {
		check(t, c.Take("a").Ack(false))
	}
	_, err := c.QueueDelete("deleted", false, false, false)
	check(t, err)
	harness.Eventually(t, func() error {
		if _, err := os.Stat(victim{t, b.DataDir}.segment(1)); err == nil && compression != "none" {
			return fmt.Errorf("segment 1 is not packed")
		}
		return nil
	})
	b.Stop()
	return b.DataDir
}

type damageCase struct {
	name   string
	damage func(victim)
	// says may have a %d, for the offset of the first record that is lost.
	says string
	// stops means that the broker does not start, and names repair.
	stops bool
	// loses reports whether the damage hits a record.
	loses func(dumpLine) bool
}

func overlaps(segment, from, to int64) func(dumpLine) bool {
	return func(r dumpLine) bool { return r.Segment == segment && r.Offset < to && r.Offset+r.Size > from }
}

var logDamage = []damageCase{
	{name: "both checkpoints", damage: victim.loseCheckpoints, says: "checkpoint.1", stops: true},
	{name: "one checkpoint", damage: func(v victim) { v.flip(v.path("checkpoint.1"), 700) }, says: "checkpoint.1"},
	{name: "index block", damage: func(v victim) { v.flip(v.first("index/512-*"), 5000) }, says: "512-0.idx, queue b"},
	{name: "segment header", damage: func(v victim) { v.flip(v.segment(2), 20) }, says: "segment 2, offset 0"},
	{name: "record header", damage: func(v victim) { v.flip(v.segment(2), 45) }, says: "segment 2, offset 40"},
	{name: "body", damage: func(v victim) { v.flip(v.segment(2), 300) }, says: "offset %d, queue a, queue b", loses: overlaps(2, 300, 301)},
	{
		name: "missing segment", damage: func(v victim) { check(v.T, os.Remove(v.segment(2))) },
		says: "02.seg", stops: true, loses: overlaps(2, 0, 1<<20),
	},
	{
		name: "truncated segment", damage: func(v victim) { check(v.T, os.Truncate(v.segment(2), 9000)) },
		says: "the file ends before the record", loses: overlaps(2, 9000, 1<<20),
	},
	{
		name: "zeroed sector in the tail", damage: func(v victim) { v.rewind(); v.zero(v.segment(2), 4096, 4096) },
		says: "no record can be read", stops: true, loses: overlaps(2, 4096, 8192),
	},
	{
		name: "zeroed first sector in the tail", damage: func(v victim) { v.rewind(); v.zero(v.segment(2), 0, 512) },
		says: "header is wrong", stops: true, loses: overlaps(2, 0, 512),
	},
	{
		name: "truncated segment in the tail", damage: func(v victim) { v.rewind(); check(v.T, os.Truncate(v.segment(2), 9000)) },
		says: "no record can be read", stops: true, loses: overlaps(2, 9000, 1<<20),
	},
}

var packDamage = []damageCase{
	{name: "table", damage: func(v victim) { v.zero(v.first("segments/*.pack"), -60, 60) }, says: "offset table is wrong"},
	{name: "block", damage: func(v victim) { v.flip(v.first("segments/*.pack"), 100) }, says: "block at byte 0"},
	{name: "checkpoints", damage: victim.loseCheckpoints, says: "checkpoint.0", stops: true},
}

func TestInspectFindsAndRepairsDamage(t *testing.T) {
	t.Parallel()
	for compression, cases := range map[string][]damageCase{"none": logDamage, "s2": packDamage[:1], "zstd": packDamage} {
		t.Run(compression, func(t *testing.T) {
			t.Parallel()
			original := buildVictim(t, compression)
			inspect(t, 0, []string{"verify", original}, "No faults")
			records := inspectJSON[dumpLine](t, 0, "dump", original, "--queue", "b")
			for _, c := range cases {
				t.Run(c.name, func(t *testing.T) {
					t.Parallel()
					c.run(t, original, records)
				})
			}
		})
	}
}

func (c damageCase) run(t *testing.T, original string, records []dumpLine) {
	b := harness.New(t)
	dir := b.DataDir
	check(t, os.CopyFS(dir, os.DirFS(original)))
	c.damage(victim{t, dir})
	before := fingerprints(t, filepath.Join(dir, "messages"))
	if c.stops {
		code, output := harness.Run(t, "serve", "--data-dir", dir, "--amqp-listen", "127.0.0.1:0")
		if code != 1 || !strings.Contains(output, "siltmq inspect repair") {
			t.Errorf("the broker exited with %d:\n%s", code, output)
		}
	}
	says := c.says
	if strings.Contains(says, "%d") {
		says = fmt.Sprintf(says, records[slices.IndexFunc(records, c.loses)].Offset)
	}
	inspect(t, 1, []string{"verify", dir}, says)
	inspect(t, 1, []string{"repair", dir}, "nothing was changed")

	want := map[string][]string{}
	for n, record := range records {
		if c.loses == nil || !c.loses(record) {
			want["b"] = append(want["b"], victimBody(n)+"*")
			if n >= victimAcked {
				want["a"] = append(want["a"], victimBody(n)+"*")
			}
		}
	}
	steps := inspectJSON[struct {
		Originals string
		Queues    []struct {
			Name       string
			Kept, Lost int
		}
	}](t, 0, "repair", dir, "--yes")
	lost := victimMessages - len(want["b"])
	if got, plan := fmt.Sprint(steps[0].Queues), fmt.Sprintf("[{a %d %d} {b %d %d}]", len(want["a"]), lost, len(want["b"]), lost); got != plan {
		t.Errorf("planned %s, want %s", got, plan)
	}
	c.readOriginals(t, steps[1].Originals, want["b"])
	if !maps.Equal(before, fingerprints(t, steps[1].Originals)) {
		t.Error("the originals were not kept as they were")
	}
	inspect(t, 0, []string{"verify", dir})
	inspect(t, 0, []string{"dump", dir, "--queue", "a", "--limit", "1"}, "2 references")
	b.Start()
	client := harness.Connect(t, b.URL)
	for q, labels := range want {
		client.AwaitCounts(q, len(labels), 0)
		deliveries := client.Subscribe(q, 0)
		for i, label := range labels {
			if got := harness.Label(harness.Receive(t, deliveries)); got != label {
				t.Fatalf("message %d of %s is %q, want %q", i, q, got, label)
			}
		}
	}
}

func TestRepairKeepsPrioritiesExpiryAndPurges(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	c := harness.Connect(t, b.URL)
	_, err := c.QueueDeclare("q", true, false, false, false, amqp.Table{"x-max-priority": 5, "x-message-ttl": 3_600_000})
	check(t, err)
	c.SendText("", "q", "purged")
	_, err = c.QueuePurge("q", false)
	check(t, err)
	urgent := harness.Persistent([]byte("urgent"))
	urgent.Priority = 4
	c.Send("", "q", harness.Persistent([]byte("plain")), amqp.Publishing{Body: []byte("transient")}, urgent)
	b.Kill()
	places := func() (all []string) {
		for _, line := range inspectJSON[dumpLine](t, 0, "dump", b.DataDir, "--queue", "q") {
			if line.Queues[0].Expires == "" {
				t.Errorf("%q does not expire", line.Body)
			}
			all = append(all, fmt.Sprint(line.Body, line.Queues))
		}
		return all
	}
	before := places()
	victim{t, b.DataDir}.loseCheckpoints()
	inspect(t, 0, []string{"repair", b.DataDir, "--yes"}, "keeps 2 messages", "More may be lost", "messages.damaged-")
	if after := places(); !slices.Equal(before, after) {
		t.Errorf("%v became %v", before, after)
	}
	b.Start()
	harness.Connect(t, b.URL).WantDrained("q", "urgent*", "plain*")
}

func TestDamagedDefinitionsAreAFaultAndRepairKeepsTheFile(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	b.Stop()
	check(t, os.Truncate(filepath.Join(b.DataDir, "definitions.db"), 100))
	inspect(t, 1, []string{"verify", b.DataDir}, "FAULT  definitions.db", "records checked")
	inspect(t, 0, []string{"repair", b.DataDir, "--yes"}, "definitions.db.replaced-")
	kept, err := filepath.Glob(filepath.Join(b.DataDir, "definitions.db.replaced-*"))
	if len(kept) != 1 {
		t.Fatalf("kept %q: %v", kept, err)
	}
	b.Start()
	harness.Connect(t, b.URL)
}

// readOriginals requires that what a repair set aside gives all that the repair kept of queue b.
func (c damageCase) readOriginals(t *testing.T, dir string, kept []string) {
	code := 0
	if c.stops || c.loses != nil {
		code = 1
	}
	var got []string
	for _, line := range inspectJSON[dumpLine](t, code, "dump", dir, "--queue", "b") {
		if line.Body != "" {
			got = append(got, line.Body+"*")
		}
	}
	if !slices.Equal(got, kept) {
		t.Errorf("the originals give %d messages, and the repair kept %d", len(got), len(kept))
	}
	if c.stops {
		inspect(t, 1, []string{"segments", dir}, "b ×")
		inspect(t, 1, []string{"queues", dir, "--json"}, fmt.Sprintf(`"name":"b","type":"classic","messages":%d`, len(kept)))
		inspect(t, 1, []string{"verify", dir}, "prints what is intact")
	}
}
