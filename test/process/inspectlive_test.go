package process_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
	inspector "github.com/siltmq/siltmq/tools/inspect"
)

func bodiesOf(lines []dumpLine) (bodies []string) {
	for _, line := range lines {
		bodies = append(bodies, line.Body)
	}
	return bodies
}

func TestDumpFilters(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	admin := harness.NewAdmin(t, b.HTTPURL)
	admin.Put(harness.Object{"password": "secret", "tags": ""}, "users", "ann")
	admin.Permit("/", "ann", ".*", ".*", ".*")
	guest := harness.Connect(t, b.URL)
	fanout(t, guest, "all", "orders")
	send := func(c *harness.Client, key, body string, headers amqp.Table) {
		m := harness.Persistent([]byte(body))
		m.Headers = headers
		c.Send("all", key, m)
	}
	send(guest, "eu", "first", amqp.Table{"tenant": 7})
	send(guest, "", "second", amqp.Table{"tenant": "acme"})
	type arrival struct {
		Arrived    time.Time
		Connection string
	}
	second := inspectJSON[arrival](t, 0, "dump", b.DataDir, "--queue", "orders")[1]
	send(harness.Connect(t, harness.As(t, b.URL, "ann", "secret", "/")), "eu", "third and last", nil)
	third := inspectJSON[arrival](t, 0, "dump", b.DataDir, "--queue", "orders")[2]

	for want, filters := range map[string][][]string{
		"first|third and last": {{"--routing-key", "eu"}},
		"second":               {{"--routing-key", ""}, {"--header", "tenant=acme"}, {"--user", "guest", "--body", "sec", "--limit", "1"}},
		"first":                {{"--header", "tenant=7"}},
		"first|second":         {{"--header", "tenant"}, {"--until", second.Arrived.Format(time.RFC3339Nano), "--since", "1h"}},
		"third and last":       {{"--user", "ann"}, {"--connection", third.Connection}, {"--since", third.Arrived.Format(time.RFC3339Nano)}},
		"thi":                  {{"--body", "last", "--body-bytes", "3"}},
		"":                     {{"--until", "1h"}, {"--user", "ann", "--header", "tenant"}},
	} {
		for i, filter := range filters {
			if i%2 == 0 { // the log gives the same
				filter = append(filter, "--queue", "orders")
			}
			if got := strings.Join(bodiesOf(inspectJSON[dumpLine](t, 0, append([]string{"dump", b.DataDir}, filter...)...)), "|"); got != want {
				t.Errorf("%q gave %q, want %q", filter, got, want)
			}
		}
	}
	inspect(t, 1, []string{"dump", b.DataDir, "--since", "noon"}, `--since: "noon" is neither`)
	inspect(t, 1, []string{"dump", b.DataDir, "--header", "=x"}, "--header is empty")
	inspect(t, 1, []string{"dump", b.DataDir, "--since", "1m", "--until", "1h"}, "--until is before --since")
	if code, output := harness.Run(t, "inspect", "dump", b.DataDir, "--body", "a", "--body", "b"); code == 0 || !strings.Contains(output, "only once") {
		t.Errorf("a repeated filter gave %d: %s", code, output)
	}
}

// stalledOutput runs a function before it takes its first write.
type stalledOutput struct {
	bytes.Buffer
	stall func()
}

func (s *stalledOutput) Write(p []byte) (int, error) {
	s.stall()
	return s.Buffer.Write(p)
}

func TestDumpFollowsMessagesThatGCMovesUnderIt(t *testing.T) {
	t.Parallel()
	const count, consumed = 3000, 2000
	b := harness.Start(t, "--segment-size", "128KiB")
	c := harness.Connect(t, b.URL)
	fanout(t, c, "all", "stays", "drains")
	c.DurableQueue("filler")
	var bodies []string
	for batch := range count / 50 {
		for n := range 50 {
			bodies = append(bodies, fmt.Sprintf("%04d%s", 50*batch+n, strings.Repeat(" silt", 20)))
		}
		c.SendText("all", "", bodies[50*batch:]...)
		c.SendText("", "filler", strings.Repeat("x", 30<<10))
	}
	b.Stop() // so that no file is in the tail, which the inspector would copy
	b.Start()
	c = harness.Connect(t, b.URL)
	segments, err := filepath.Glob(filepath.Join(b.DataDir, "messages", "segments", "0*.seg"))
	check(t, err)

	// Three dumps have begun, and stand still until GC has replaced the files.
	var begun, ended sync.WaitGroup
	moved := make(chan struct{})
	release := sync.OnceFunc(func() { close(moved) })
	defer ended.Wait()
	defer release()
	outputs := map[string]*stalledOutput{}
	for _, queue := range []string{"stays", "drains", ""} {
		begun.Add(1)
		hasBegun := sync.OnceFunc(begun.Done)
		out := &stalledOutput{stall: func() { hasBegun(); <-moved }}
		outputs[queue] = out
		ended.Go(func() {
			defer hasBegun()
			in := inspector.Inspector{Dir: b.DataDir, JSON: true, Out: out, Err: io.Discard}
			filter := inspector.Filter{Body: new("silt"), User: new("guest")}
			if err := in.Dump(inspector.Selection{Queue: queue, VHost: "/", BodyBytes: -1, Filter: filter}); err != nil {
				t.Errorf("dumping %q: %v", queue, err)
			}
		})
	}
	begun.Wait()
	_, err = c.QueuePurge("filler", false)
	check(t, err)
	deliveries := c.Subscribe("drains", consumed)
	for range consumed - 1 {
		harness.Receive(t, deliveries)
	}
	check(t, harness.Receive(t, deliveries).Ack(true))
	c.SendText("all", "", "silt that came later")
	harness.Eventually(t, func() error {
		if _, err := os.Stat(segments[len(segments)/2]); err == nil {
			return fmt.Errorf("%s is still there", segments[len(segments)/2])
		}
		return nil
	})
	release()
	ended.Wait()

	for queue, out := range outputs {
		var got []string
		for line := range strings.Lines(out.String()) {
			var l dumpLine
			check(t, json.Unmarshal([]byte(line), &l))
			got = append(got, l.Body)
		}
		want := bodies
		if left := len(got) - (count - consumed); queue == "drains" && left > 0 && left <= consumed {
			want = slices.Concat(bodies[:left], bodies[consumed:]) // it had got so far before they were consumed
		}
		if !slices.Equal(got, want) {
			t.Errorf("the dump of %q has %d messages, and not the right %d", queue, len(got), len(want))
		}
	}
}

func TestInspectorTellsDamagedIndexBlocksFromFreedOnes(t *testing.T) {
	t.Parallel()
	const count, consumed = 60_000, 50_000 // more than one file of the index
	b := harness.Start(t)
	bench := func(args ...string) {
		if code, output := harness.Run(t, append([]string{"bench", "--url", b.URL, "--queue", "deep", "--keep", "--size", "32"}, args...)...); code != 0 {
			t.Fatal(output)
		}
	}
	c := harness.Connect(t, b.URL)
	c.DurableQueue("deep")
	bench("--consumers", "0", "--messages", fmt.Sprint(count))
	b.Stop()
	b.Start()
	files, _ := filepath.Glob(filepath.Join(b.DataDir, "messages", "index", "*.idx"))
	if len(files) < 2 {
		t.Fatalf("the index files are %v", files)
	}
	last := files[len(files)-1]
	victim{t, b.DataDir}.flip(last, -2000)
	inspect(t, 1, []string{"verify", b.DataDir}, filepath.Base(last)+", queue deep", "found 1 fault")
	victim{t, b.DataDir}.flip(last, -2000)

	out := &stalledOutput{stall: sync.OnceFunc(func() {
		deliveries := harness.Connect(t, b.URL).Subscribe("deep", consumed)
		for range consumed - 1 {
			harness.Receive(t, deliveries)
		}
		check(t, harness.Receive(t, deliveries).Ack(true))
		harness.Eventually(t, func() error {
			if _, err := os.Stat(files[0]); err == nil {
				return fmt.Errorf("%s is still there", files[0])
			}
			return nil
		})
	})}
	in := inspector.Inspector{Dir: b.DataDir, Out: out, Err: io.Discard}
	check(t, in.Dump(inspector.Selection{Queue: "deep", VHost: "/"}))
	_, rest, _ := strings.Cut(out.String(), fmt.Sprintf("deep: seq %d\n", consumed))
	if all, later := strings.Count(out.String(), "deep: seq"), strings.Count(rest, "deep: seq"); later != count-consumed-1 || all > count/2 {
		t.Errorf("dumped %d messages, of which %d follow the first that stayed", all, later)
	}
}

func TestDamageIsFoundBesideABrokerAndItsFileIsReadOnceSetAside(t *testing.T) {
	t.Parallel()
	const count, hit = 100, 20
	b := harness.Start(t, "--segment-size", "64KiB")
	c := harness.Connect(t, b.URL)
	c.DurableQueue("orders")
	var bodies []string
	for n := range count {
		bodies = append(bodies, victimBody(n))
	}
	c.SendText("", "orders", bodies...)
	b.Stop()
	b.Start()
	c = harness.Connect(t, b.URL)
	c.SendText("", "orders", "in the next segment")
	b.FlipBit([]byte(bodies[hit]))
	inspect(t, 1, []string{"verify", b.DataDir}, "queue orders", "fails its checksum", "found 1 fault")
	intact := slices.Clone(bodies)
	intact[hit] = ""
	if got := bodiesOf(inspectJSON[dumpLine](t, 1, "dump", b.DataDir, "--queue", "orders", "--body", "silt")); !slices.Equal(got, intact) {
		t.Errorf("dumped %d lines", len(got))
	}

	c.Drain("orders")
	aside := filepath.Join(b.DataDir, "messages", "damaged")
	file := filepath.Join(aside, "000000000001.seg")
	harness.Eventually(t, func() error {
		_, err := os.Stat(file)
		return err
	})
	inspect(t, 1, []string{"verify", file}, "messages/damaged/000000000001.seg", "queue orders", "found 1 fault")
	inspect(t, 1, []string{"segments", aside}, "orders ×99", "in 1 place")
	inspect(t, 1, []string{"queues", file}, "1 queue, 99 messages")
	var dump bytes.Buffer
	for line := range strings.Lines(inspect(t, 1, []string{"dump", aside, "--queue", "orders", "--json"}, "1 record could not be read")) {
		if strings.HasPrefix(line, "{") {
			dump.WriteString(line)
		}
	}
	lines := filepath.Join(t.TempDir(), "orders.jsonl")
	check(t, os.WriteFile(lines, dump.Bytes(), 0o600))
	_, output := harness.Run(t, "ctl", "--url", b.HTTPURL, "import_messages", lines, "--queue", "orders", "--skip-bad-lines")
	if got := c.Drain("orders"); !slices.Equal(got, slices.Delete(bodies, hit, hit+1)) {
		t.Errorf("%d messages were imported: %s", len(got), output)
	}
}

func TestInspectorAndScrubKnowRewoundAndKeptMessages(t *testing.T) {
	t.Parallel()
	for _, queueType := range []string{"classic", "quorum"} {
		b := harness.Start(t)
		ctl := func(want int, mention string, args ...string) {
			t.Helper()
			if code, output := harness.Run(t, append([]string{"ctl", "--url", b.HTTPURL}, args...)...); code != want || !strings.Contains(output, mention) {
				t.Fatalf("%s: %q ended with %d: %s", queueType, args, code, output)
			}
		}
		ctl(0, "", "set_policy", "keep", "orders", `{"rewind-window": 3600000}`)
		c := harness.Connect(t, b.URL)
		_, err := c.QueueDeclare("orders", true, false, false, false, amqp.Table{"x-queue-type": queueType})
		check(t, err)
		bodies := []string{victimBody(0), victimBody(1), victimBody(2)}
		c.SendText("", "orders", bodies...)
		c.WantDrained("orders", bodies...)
		ctl(0, "1 rewound", "rewind", "orders", "--to", "1h", "--body", "0002")
		b.Stop() // which puts it all before the checkpoint
		b.Start()
		inspect(t, 0, []string{"verify", b.DataDir}, "No faults")
		if got := bodiesOf(inspectJSON[dumpLine](t, 0, "dump", b.DataDir, "--queue", "orders")); !slices.Equal(got, bodies[2:]) {
			t.Errorf("%s: dumped %q", queueType, got)
		}
		b.FlipBit([]byte(bodies[1]))
		ctl(65, "Queue 'orders' in vhost '/': 1 damaged", "scrub")
		b.FlipBit([]byte(bodies[2]))
		ctl(65, "Queue 'orders' in vhost '/': 2 damaged", "scrub")
	}
}
