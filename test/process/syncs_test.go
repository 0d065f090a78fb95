//go:build tools

package process_test

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// syncCall leaves out sync_file_range, which makes nothing durable.
var syncCall = regexp.MustCompile(`(?m)^\d+ +\w*sync\(`)

func TestToolSyncsUnderStrace(t *testing.T) {
	persistent := harness.Persistent(harness.Body(1, 1024))
	oneByOne := func(m amqp.Publishing) func(*harness.Client) {
		return func(c *harness.Client) {
			for range 200 {
				c.Send("all", "", m)
			}
		}
	}
	pipelined := func(c *harness.Client) { c.Send("all", "", slices.Repeat([]amqp.Publishing{persistent}, 5000)...) }
	for _, c := range []struct {
		name, sync  string
		publish     func(*harness.Client)
		least, most int
	}{
		{"one sync for each confirm, over all queues", "always", oneByOne(persistent), 200, 300},
		{"confirms in flight share syncs", "always", pipelined, 1, 2500},
		{"transient messages wait for none", "always", oneByOne(amqp.Publishing{}), 0, 50},
		{"sync never", "never", oneByOne(persistent), 0, 50},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			trace := filepath.Join(t.TempDir(), "trace")
			syncs := func() int {
				text, err := os.ReadFile(trace)
				check(t, err)
				return len(syncCall.FindAll(text, -1))
			}
			b := harness.New(t, "--sync", c.sync)
			// With -D the broker, not strace, is our child.
			b.Wrapper = []string{"strace", "-D", "-f", "-qq", "-o", trace, "-e", "trace=/sync", "-e", "signal=none"}
			b.Start()
			client := harness.Connect(t, b.URL)
			fanout(t, client, "all", "a", "b", "c")
			before := syncs()
			c.publish(client)
			got := syncs() - before
			t.Logf("%d syncs", got)
			if got < c.least || got > c.most {
				t.Errorf("want %d to %d syncs", c.least, c.most)
			}
		})
	}
}

// What a restarted broker shows must be on disk, even if the last one died before its sync.
func TestToolStartSyncsInheritedDefinitions(t *testing.T) {
	t.Parallel()
	b, trace := harness.Start(t), filepath.Join(t.TempDir(), "trace")
	b.Kill()
	b.Wrapper = []string{"strace", "-D", "-f", "-qq", "-y", "-o", trace, "-e", "trace=/sync", "-e", "signal=none"}
	b.Start()
	text, err := os.ReadFile(trace)
	check(t, err)
	for _, name := range []string{"/data/definitions.db>", "/data>"} {
		if !bytes.Contains(text, []byte(name)) {
			t.Errorf("no sync of %s in:\n%s", name, text)
		}
	}
}
