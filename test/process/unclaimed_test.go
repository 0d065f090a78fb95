package process_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func definitionsOf(b *harness.Broker) string { return filepath.Join(b.DataDir, "definitions.db") }

// saveDefinitions returns what puts the present file into a data directory.
func saveDefinitions(t *testing.T, from *harness.Broker) (putBack func(*harness.Broker)) {
	saved, err := os.ReadFile(definitionsOf(from))
	check(t, err)
	return func(to *harness.Broker) { check(t, os.WriteFile(definitionsOf(to), saved, 0o600)) }
}

func fillQueue(t *testing.T, b *harness.Broker, name string, bodies ...string) {
	c := harness.Connect(t, b.URL)
	c.DurableQueue(name)
	c.SendText("", name, bodies...)
}

// wantUnclaimed starts the broker twice, since a refusal must change nothing.
func wantUnclaimed(t *testing.T, b *harness.Broker, words ...string) {
	t.Helper()
	for range 2 {
		b.Launch()
		output := b.AwaitRefusal()
		for _, word := range append(words, "siltmq inspect repair") {
			if !strings.Contains(output, word) {
				t.Fatalf("the refusal does not say %q:\n%s", word, output)
			}
		}
	}
}

// repairAndDrain returns the sorted bodies of all adopted messages.
func repairAndDrain(t *testing.T, b *harness.Broker) (bodies []string) {
	t.Helper()
	inspect(t, 1, []string{"repair", b.DataDir}, "recovered-", "nothing was changed")
	steps := inspectJSON[struct{ Adopted []struct{ Name string } }](t, 0, "repair", b.DataDir, "--yes")
	inspect(t, 0, []string{"verify", b.DataDir}, "No faults")
	b.Start()
	c := harness.Connect(t, harness.As(t, b.URL, "guest", "guest", "recovered"))
	for _, q := range steps[0].Adopted {
		for _, label := range c.Drain(q.Name) {
			bodies = append(bodies, strings.TrimSuffix(label, "*"))
		}
	}
	slices.Sort(bodies)
	return bodies
}

func wantAdopted(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestOlderDefinitionsStopStartUpUntilRepairAdoptsTheMessages(t *testing.T) {
	t.Parallel()
	for name, restart := range map[string]bool{"from the same run": false, "from an earlier run": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := harness.Start(t)
			fillQueue(t, b, "old", "kept")
			putBack := saveDefinitions(t, b)
			if restart {
				b.Kill()
				b.Start()
			}
			fillQueue(t, b, "new", "a", "b")
			b.Kill()
			putBack(b)

			inspect(t, 1, []string{"verify", b.DataDir}, "(unclaimed)", "no definition claims its 2 messages")
			wantUnclaimed(t, b, "is older than the messages", "2 stored messages of 1 queue")
			wantAdopted(t, repairAndDrain(t, b), "a", "b")
			harness.Connect(t, b.URL).WantDrained("old", "kept*")
		})
	}
}

func TestTheRightDefinitionsStillWorkAfterARefusal(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	older := saveDefinitions(t, b)
	fillQueue(t, b, "q", "a")
	b.Stop()
	latest := saveDefinitions(t, b)
	older(b)
	inspect(t, 1, []string{"verify", b.DataDir})
	wantUnclaimed(t, b)
	latest(b)
	b.Start()
	harness.Connect(t, b.URL).WantDrained("q", "a")
}

func TestAnotherBrokersDefinitionsClaimNothing(t *testing.T) {
	t.Parallel()
	b, other := harness.Start(t), harness.Start(t)
	fillQueue(t, b, "mine", "a")
	fillQueue(t, other, "theirs") // which has the same id
	b.Stop()
	saveDefinitions(t, other)(b)

	inspect(t, 1, []string{"verify", b.DataDir}, "another node's")
	wantUnclaimed(t, b, "another node's")
	wantAdopted(t, repairAndDrain(t, b), "a")
	harness.Connect(t, b.URL).WantDrained("theirs")
}

func TestRepairAdoptsAllMessagesWithoutDefinitions(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(string) error{"missing": os.Remove, "damaged": func(path string) error { return os.Truncate(path, 100) }} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := harness.Start(t)
			fillQueue(t, b, "classic", "classic")
			c := harness.Connect(t, b.URL)
			_, err := c.QueueDeclare("quorum", true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
			check(t, err)
			c.SendText("", "quorum", "quorum")
			// An adopted queue would not route this one when it is due, but drop it.
			const delay = time.Second
			check(t, c.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
			c.Send("later", "", amqp.Publishing{Body: []byte("delayed"), Headers: amqp.Table{"x-delay": delay.Milliseconds()}})
			b.Kill()
			check(t, spoil(definitionsOf(b)))
			time.Sleep(delay)

			inspect(t, 1, []string{"verify", b.DataDir}, "FAULT  definitions.db")
			wantUnclaimed(t, b)
			wantAdopted(t, repairAndDrain(t, b), "classic", "delayed", "quorum")
		})
	}
}

func TestAQueueDeletedBeforeACrashIsDroppedAndLogged(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	fillQueue(t, b, "doomed", "a", "b", "c")
	c := harness.Connect(t, b.URL)
	_, err := c.QueueDeclare("transient", false, false, false, false, nil)
	check(t, err)
	c.SendText("", "transient", "gone")
	b.Kill()
	// These are the messages as a crash before the next checkpoint leaves them.
	messages, before := filepath.Join(b.DataDir, "messages"), filepath.Join(t.TempDir(), "messages")
	check(t, os.CopyFS(before, os.DirFS(messages)))
	b.Start()
	_, err = harness.Connect(t, b.URL).QueueDelete("doomed", false, false, false)
	check(t, err)
	b.Kill()
	check(t, os.RemoveAll(messages))
	check(t, os.Rename(before, messages))

	inspect(t, 0, []string{"verify", b.DataDir}, "No faults")
	b.Start()
	if log := b.Log(); strings.Count(log, "dropped the messages of a queue that was deleted") != 1 || !strings.Contains(log, "messages=3") {
		t.Fatal("the log does not count the dropped messages, once")
	}
}

func TestOlderDefinitionsGiveOutNoStoredIDAgain(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	putBack := saveDefinitions(t, b)
	fillQueue(t, b, "emptied", "a", "b")
	harness.Connect(t, b.URL).WantDrained("emptied", "a", "b")
	b.Stop()
	putBack(b)
	b.Start() // no message is at stake
	fillQueue(t, b, "next", "c")
	b.Kill()
	b.Start()
	harness.Connect(t, b.URL).WantDrained("next", "c*")
}

func TestAMemberWithOlderDefinitionsGetsThemFromItsPeers(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3)
	b := cluster.Nodes[2]
	b.Stop()
	putBack := saveDefinitions(t, b)
	b.Start()
	fillQueue(t, b, "classic", "a")
	b.Stop()
	putBack(b)

	inspect(t, 1, []string{"verify", b.DataDir}, "(unclaimed)")
	wantUnclaimed(t, b, "is older than the messages")
	inspect(t, 0, []string{"repair", b.DataDir, "--yes"}, "rejoins under a new id")
	b.Start()
	harness.Connect(t, b.URL).WantDrained("classic", "a*")
}

func TestAMemberWithItsBackupsDefinitionsKeepsItsMessagesAlone(t *testing.T) {
	t.Parallel()
	b := harness.StartCluster(t, 2).Nodes[0]
	fillQueue(t, b, "old", "kept")
	backup := harness.New(t)
	backUp(t, b, backup.DataDir)
	fillQueue(t, b, "new", "a")
	b.Kill()
	saveDefinitions(t, backup)(b)

	inspect(t, 1, []string{"repair", b.DataDir}, "stops being a cluster member")
	wantUnclaimed(t, b, "is older than the messages")
	b.Flags = nil
	wantAdopted(t, repairAndDrain(t, b), "a")
	harness.Connect(t, b.URL).WantDrained("old", "kept*")
}
