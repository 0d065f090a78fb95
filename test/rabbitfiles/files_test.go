//go:build rabbitmq

package rabbitfiles

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/msgline"
	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

var check = harness.Check

// fewest has the queues that can be read, each with the least that it must hold.
var fewest = map[msgline.Queue]int{
	{VHost: "/", Name: "compacted"}: 279, {VHost: "/", Name: "small"}: 5000, {VHost: "/", Name: "large"}: 5,
	{VHost: "/", Name: "fan1"}: 0, {VHost: "/", Name: "fan2"}: 300, {VHost: "/", Name: "fan3"}: 600,
	{VHost: "/", Name: "priorities"}: 250, {VHost: "/", Name: "types"}: 4, {VHost: "/", Name: "dead"}: 3,
	{VHost: "/", Name: "waiting"}: 0, {VHost: "/", Name: "rejected"}: 0, {VHost: "/", Name: "perishable"}: 4,
	{VHost: "/", Name: "busy"}: 500, {VHost: "/", Name: "in flight"}: 80, {VHost: otherVHost, Name: oddName}: 10,
}

// backlogs has the messages of each queue, in order.
type backlogs map[msgline.Queue][]msgline.Line

func TestADumpIsWhatRabbitMQDeliversAfterARestart(t *testing.T) {
	prefixes := strings.Fields(os.Getenv("SILTMQ_TEST_RABBITMQ"))
	if len(prefixes) == 0 {
		t.Fatal("SILTMQ_TEST_RABBITMQ names no installation of RabbitMQ")
	}
	for _, prefix := range prefixes {
		t.Run(filepath.Base(prefix), func(t *testing.T) {
			t.Parallel()
			l := &loader{node: newNode(t, prefix)}
			unreadable := l.loadAndKill()

			before := fingerprint(t, l.dataDir())
			text := l.dumpAll("was killed", unreadable)
			killed := parse(t, text)
			l.checkReports(killed)
			if after := fingerprint(t, l.dataDir()); !maps.Equal(before, after) {
				t.Errorf("the inspector changed the directory from\n%v\nto\n%v", before, after)
			}
			l.start()
			compare(t, "after a kill", killed, l.url)
			compare(t, "after an import into SiltMQ", killed, importDump(t, text))

			l.connect()
			l.client.Send("amq.fanout", "later", l.messages(20, smallSize, sharedSize)...)
			l.loadPerishables()
			l.stop()
			l.checkPerishables()
			stopped := l.dumpAll("was stopped", unreadable)
			l.start()
			compare(t, "after a stop", parse(t, stopped), l.url)
		})
	}
}

// loadAndKill returns what the inspector should say that it cannot read.
func (l *loader) loadAndKill() (unreadable []string) {
	l.start()
	awaitCompaction := l.beginCompaction()
	l.loadProperties()
	if l.old { // each flag changes how messages are stored
		for _, flag := range []string{"message_containers", "message_containers_deaths_v2"} {
			l.admin().Put(harness.Object{}, "feature-flags", flag, "enable")
			l.loadProperties()
		}
	}
	l.loadBacklogs()
	l.loadPerishables()
	unreadable = l.loadUnreadables()
	l.want(1, "stop the node before you verify it", "verify")
	l.want(1, "because the node is running", "dump", "--queue", "types")
	awaitCompaction()
	l.await(l.settledOnDisk)
	l.killUnderLoad()
	return unreadable
}

// settled are the queues whose acknowledgements are on disk before the kill.
var settled = []string{"compacted", "small", "large", "fan1", "fan2", "fan3", "priorities"}

// settledOnDisk passes once RabbitMQ has written its indexes, as it does when a queue falls idle.
func (n *node) settledOnDisk() error {
	var report struct {
		Queues []struct {
			Name     string
			Messages int
		}
	}
	check(n.t, json.Unmarshal([]byte(n.want(0, "", "queues", "--json")), &report))
	listed := map[string]int{}
	for _, q := range report.Queues {
		listed[q.Name] = q.Messages
	}
	for _, name := range settled {
		if got, ok := listed[name]; !ok || got != fewest[msgline.Queue{VHost: "/", Name: name}] {
			return fmt.Errorf("%s is not settled among %v", name, listed)
		}
	}
	return nil
}

// importDump returns the address of each vhost of a SiltMQ that has been given a dump.
func importDump(t *testing.T, dump string) (url func(vhost string) string) {
	broker := harness.Start(t)
	url = func(vhost string) string { return harness.As(t, broker.URL, "guest", "guest", vhost) }
	admin := harness.NewAdmin(t, broker.HTTPURL)
	admin.Put(harness.Object{}, "vhosts", otherVHost)
	admin.Permit(otherVHost, "guest", ".*", ".*", ".*")
	for queue := range fewest {
		harness.Connect(t, url(queue.VHost)).DurableQueue(queue.Name)
	}
	file := filepath.Join(t.TempDir(), "dump.jsonl")
	check(t, os.WriteFile(file, []byte(dump), 0o600))
	if code, output := harness.Run(t, "ctl", "--data-dir", broker.DataDir, "import_messages", file); code != 0 {
		t.Fatalf("the import exited with %d:\n%s", code, output)
	}
	return url
}

// want runs the inspector, and checks its exit code and one of its notes.
func (n *node) want(code int, note string, args ...string) (out string) {
	n.t.Helper()
	out, notes, got := n.inspect(args...)
	if got != code || !strings.Contains(notes, note) {
		n.t.Fatalf("inspect %q exited with %d, want %d and %q:\n%s", args, got, code, note, notes)
	}
	return out
}

// dumpAll returns the lines of all the queues that can be read.
func (n *node) dumpAll(state string, unreadable []string) string {
	out, notes, code := n.inspect("dump", "--json")
	n.t.Log(notes)
	if code != 1 || strings.Contains(notes, "damaged:") || strings.Count(notes, "unsupported:") != len(unreadable) {
		n.t.Errorf("the dump exited with %d", code)
	}
	for _, note := range append(unreadable, state) {
		if !strings.Contains(notes, note) {
			n.t.Errorf("the dump does not say %q", note)
		}
	}
	var readable strings.Builder
	for line := range strings.Lines(out) {
		if !strings.HasPrefix(line, `{"damage":"queue unreadable:`) && !strings.Contains(line, `"queue":"unreadable"`) {
			readable.WriteString(line)
		}
	}
	return readable.String()
}

func parse(t *testing.T, dump string) backlogs {
	t.Helper()
	all := backlogs{}
	for text := range strings.Lines(dump) {
		line, err := msgline.Decode([]byte(text))
		check(t, err)
		queue := msgline.Queue{VHost: line.VHost, Name: line.Queue}
		if _, ok := fewest[queue]; !ok {
			t.Fatalf("the dump has a message of %q", queue)
		}
		all[queue] = append(all[queue], line.Line)
	}
	return all
}

// compare holds the dump to what a broker delivers, byte for byte.
func compare(t *testing.T, when string, dumped backlogs, url func(vhost string) string) {
	t.Helper()
	describe := func(m msgline.Line) string {
		return fmt.Sprintf("%q %q %q, %d bytes %.16x", m.Exchange, m.RoutingKey, m.Properties, len(m.Body), m.Body)
	}
	counts := map[string]int{}
	for queue, least := range fewest {
		ours := dumped[queue]
		theirs := deliveries(t, url(queue.VHost), queue.Name)
		counts[queue.Name] = len(theirs)
		if len(ours) != len(theirs) || len(ours) < least {
			t.Errorf("%s, %q delivers %d messages and the dump has %d; %d were to be kept", when, queue, len(theirs), len(ours), least)
		}
		for i := range min(len(ours), len(theirs)) {
			if describe(ours[i]) != describe(theirs[i]) || !bytes.Equal(ours[i].Body, theirs[i].Body) {
				t.Errorf("%s, message %d of %q is\n%s\nand the dump has\n%s", when, i, queue, describe(theirs[i]), describe(ours[i]))
				break
			}
		}
	}
	t.Logf("%s: %#v", when, counts)
}

// deliveries returns a queue's messages, and leaves them there. It finds the end
// by a message of its own, since a queue's length counts expired ones.
func deliveries(t *testing.T, url, queue string) (messages []msgline.Line) {
	t.Helper()
	const last = "the end"
	raw := harness.OpenRaw(t, url)
	raw.Put(harness.Message("", queue, []byte(last)))
	raw.Send(1, &wire.BasicConsume{Queue: queue})
	harness.Expect[*wire.BasicConsumeOk](raw)
	for {
		deliver := harness.Expect[*wire.BasicDeliver](raw)
		properties, body, _ := raw.Content()
		if string(body) == last {
			raw.Send(1, &wire.BasicAck{DeliveryTag: deliver.DeliveryTag}, &wire.ChannelClose{})
			harness.Expect[*wire.ChannelCloseOk](raw)
			return messages
		}
		messages = append(messages, msgline.Line{Exchange: []byte(deliver.Exchange), RoutingKey: []byte(deliver.RoutingKey), Properties: properties, Body: body})
	}
}

// checkReports holds the other commands to the dump.
func (n *node) checkReports(dumped backlogs) {
	t := n.t
	var report struct {
		Segments []struct {
			Messages, References int
			DeadBytes            int `json:"dead_bytes"`
			Queues               []struct {
				Name       string
				References int
			}
		}
		Faults []struct{ Kind string }
	}
	check(t, n.settledOnDisk())
	check(t, json.Unmarshal([]byte(n.want(0, "", "segments", "--json")), &report))
	check(t, json.Unmarshal([]byte(n.want(1, "could not be read", "verify", "--json")), &report))
	held := map[string]int{}
	repeated, dead := 0, 0
	for _, s := range report.Segments {
		for _, q := range s.Queues {
			held[q.Name] += q.References
		}
		repeated += s.References - s.Messages
		dead += s.DeadBytes
	}
	count := func(name string) int { return len(dumped[msgline.Queue{VHost: "/", Name: name}]) }
	for _, name := range settled {
		if held[name] != count(name) {
			t.Errorf("%s has %d messages in the dump, and %d in the segments", name, count(name), held[name])
		}
	}
	// fan2 keeps 200 of the large messages that fan3 has.
	if repeated != 200 || dead < 400*smallSize {
		t.Errorf("the segments have %d references beyond the first, and %d dead bytes", repeated, dead)
	}
	if slices.ContainsFunc(report.Faults, func(f struct{ Kind string }) bool { return f.Kind == "damaged" }) {
		t.Errorf("verify finds damage: %v", report.Faults)
	}
	n.wantLines(0, count("priorities"), "--queue priorities --since 1h")
	n.wantLines(0, 0, "--queue priorities --until 1h")
	n.wantLines(0, count("dead")/3*2, "--queue dead --header x-death")
	n.wantLines(1, 10, "--vhost "+otherVHost) // the stream could be in any vhost
	n.want(1, "has no vhost", "dump", "--vhost", "nowhere")
	n.want(1, "is a quorum queue", "dump", "--queue", "replicated")
	n.want(1, "its files are only read", "repair", "--yes")
}

// checkPerishables needs a node that was stopped, and so has written its transient messages.
func (n *node) checkPerishables() {
	for flags, want := range map[string]int{"": 4, "--transient": 8, "--expired": 6, "--transient --expired": 10} {
		n.wantLines(0, want, "--queue perishable "+flags)
	}
}

func (n *node) wantLines(code, lines int, flags string) {
	n.t.Helper()
	if got := strings.Count(n.want(code, "", strings.Fields("dump --json "+flags)...), "\n"); got != lines {
		n.t.Errorf("a dump with %s has %d lines, want %d", flags, got, lines)
	}
}

// fingerprint describes every file and directory in a tree.
func fingerprint(t *testing.T, dir string) map[string]string {
	tree := map[string]string{}
	check(t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		check(t, err)
		info, err := e.Info()
		check(t, err)
		var data []byte
		if !e.IsDir() {
			data, err = os.ReadFile(path)
		}
		tree[path] = fmt.Sprintf("%v %v %x", info.Mode(), info.ModTime(), sha256.Sum256(data))
		return err
	}))
	return tree
}
