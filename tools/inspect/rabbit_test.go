package inspect

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/core/msgline"
	fake "github.com/siltmq/siltmq/tools/inspect/internal/rabbitmqtest"
)

// writeNode returns a new directory that has a node's files in each of the places.
func writeNode(t testing.TB, node fake.Node, places ...string) string {
	dir := t.TempDir()
	for _, place := range places {
		if err := os.CopyFS(filepath.Join(dir, place), node); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// outcome is what a command printed, and its error.
type outcome struct {
	out, notes string
	err        error
}

func runOn(dir string, asJSON bool, command func(*Inspector) error) outcome {
	var out, notes strings.Builder
	err := command(&Inspector{Dir: dir, JSON: asJSON, Out: &out, Err: &notes})
	return outcome{out: out.String(), notes: notes.String(), err: err}
}

func dumping(selection Selection) func(*Inspector) error {
	selection.VHost = "/"
	selection.BodyBytes = -1
	return func(in *Inspector) error { return in.Dump(selection) }
}

// bodies returns those of a dump, with "!" for a line that an import refuses.
func (o outcome) bodies() string {
	var bodies []string
	for text := range strings.Lines(o.out) {
		if line, err := msgline.Decode([]byte(text)); err == nil {
			bodies = append(bodies, string(line.Body))
		} else {
			bodies = append(bodies, "!")
		}
	}
	return strings.Join(bodies, " ")
}

// shop has two queues that share the message "both".
func shop() (node fake.Node, orders *fake.Queue) {
	node = fake.NewNode()
	node.Append(fake.Persistent+"/0.rdq", fake.Record("gone"), fake.Record("both"), fake.Record("both"))
	node.Queue("audit").Refer("both")
	orders = node.Queue("orders")
	orders.Expires = time.Now().Add(time.Hour).UnixMicro()
	orders.Put("first")
	orders.Expires = 1
	orders.Put("expired")
	orders.Expires = 0
	orders.Transient = true
	orders.Put("transient")
	orders.Transient = false
	orders.Refer("both")
	return node, orders
}

func TestRabbitMQsDirectoryIsFoundFromAbove(t *testing.T) {
	node, _ := shop()
	for _, place := range []string{".", "rabbit@host", "mnesia/rabbit@host"} {
		if o := runOn(writeNode(t, node, place), true, dumping(Selection{})); o.err != nil || o.bodies() != "both first both" {
			t.Errorf("in %s: %+v", place, o)
		}
	}
	o := runOn(writeNode(t, node, "rabbit@a", "rabbit@b"), true, (*Inspector).Queues)
	if o.err == nil || !strings.Contains(o.err.Error(), "rabbit@a, ") {
		t.Errorf("two nodes gave %+v", o)
	}
}

func TestADumpOfRabbitMQSaysWhatARestartWouldDrop(t *testing.T) {
	node, _ := shop()
	dir := writeNode(t, node, ".")
	for _, c := range []struct {
		selection    Selection
		bodies, note string
	}{
		{Selection{Queue: "orders"}, "first both", "left out 1 transient message"},
		{Selection{Queue: "orders", Transient: true}, "first transient both", "left out 1 expired message"},
		{Selection{Queue: "orders", Transient: true, Expired: true}, "first expired transient both", "was killed"},
		{Selection{Limit: 2}, "both first", ""},
		{Selection{Limit: 1, Filter: Filter{Body: new("irs"), RoutingKey: new("order")}}, "first", ""},
		{Selection{Filter: Filter{Since: new("1h")}}, "", "left out 3 messages whose arrival"},
	} {
		if o := runOn(dir, true, dumping(c.selection)); o.err != nil || o.bodies() != c.bodies || !strings.Contains(o.notes, c.note) {
			t.Errorf("%+v gave %+v", c.selection, o)
		}
	}
	for _, refused := range []Selection{{Queue: "nowhere"}, {Segment: new(uint64)}, {Filter: Filter{User: new("guest")}}} {
		if o := runOn(dir, true, dumping(refused)); o.err == nil || o.out != "" {
			t.Errorf("%+v gave %+v", refused, o)
		}
	}
}

func TestWhatIsNotReadOfRabbitMQFailsADumpAndVerify(t *testing.T) {
	for note, c := range map[string]struct {
		spoil  func(fake.Node, *fake.Queue)
		bodies string
	}{
		"damaged: queue orders: the checksum": {func(n fake.Node, q *fake.Queue) { n.Data(q.Dir + "/0.qs")[90]++ }, "both ! both"},
		"the message (2 times, first in":      {func(_ fake.Node, q *fake.Queue) { q.Refer("lost", "too") }, "both first both"},
		"queue orders: a version 1 index":     {func(n fake.Node, q *fake.Queue) { n.Append(q.Dir+"/0.idx", []byte{1}) }, "both ! first both"},
		"__events_1, a stream, is not read":   {func(n fake.Node, _ *fake.Queue) { n.Append("stream/__events_1/0.segment") }, "both first both"},
	} {
		node, orders := shop()
		c.spoil(node, orders)
		dir := writeNode(t, node, ".")
		if o := runOn(dir, true, dumping(Selection{})); o.err == nil || o.bodies() != c.bodies || !strings.Contains(o.notes, note) {
			t.Errorf("want %q from the dump, got %+v", note, o)
		}
		if o := runOn(dir, false, (*Inspector).Verify); o.err == nil || !strings.Contains(o.out, note) {
			t.Errorf("want %q from verify, got %+v", note, o)
		}
		if o := runOn(dir, true, dumping(Selection{Queue: "audit"})); o.err != nil || o.bodies() != "both" {
			t.Errorf("beside %q, another queue gave %+v", note, o)
		}
	}
}

func TestRabbitMQsReferencesAndDeadSpaceAreCounted(t *testing.T) {
	node, _ := shop()
	dir := writeNode(t, node, ".")
	var report struct {
		Segments []rabbitSegmentRow
		Queues   []rabbitCounts
		OK       bool
		rabbitCounts
	}
	for _, command := range []func(*Inspector) error{(*Inspector).Segments, (*Inspector).Queues, (*Inspector).Verify} {
		o := runOn(dir, true, command)
		if err := errors.Join(o.err, json.Unmarshal([]byte(o.out), &report)); err != nil {
			t.Fatal(err)
		}
	}
	record := int64(len(fake.Record("both")))
	shared, own := report.Segments[0], report.Segments[1]
	if shared.Messages != 1 || shared.References != 2 || shared.LiveBytes != record || shared.DeadBytes != 2*record || len(shared.Queues) != 2 {
		t.Errorf("the shared store is %+v", shared)
	}
	if own.Messages != 3 || own.DeadBytes != 64 {
		t.Errorf("the queue's store is %+v", own)
	}
	if report.Queues[1] != (rabbitCounts{Messages: 2, BodyBytes: 9, Transient: 1, Expired: 1}) || !report.OK || report.Messages != 3 {
		t.Errorf("the queues are %+v, and verify counts %+v", report.Queues, report.rabbitCounts)
	}
}

func TestTextFromRabbitMQsFilesStaysText(t *testing.T) {
	const evil = "\x1b[2J\u009b"
	node := fake.NewNode()
	q := node.Queue(evil)
	q.Put(evil)
	q.Store(fake.Encode(fake.Tuple{fake.Atom("mc"), fake.Atom(evil), 1, 1}), 0)
	node.Append(q.Dir + "/" + evil)
	node.Append("stream/" + evil + "/0.segment")
	dir := writeNode(t, node, evil)
	for _, command := range []func(*Inspector) error{(*Inspector).Segments, (*Inspector).Queues, (*Inspector).Verify, dumping(Selection{})} {
		for _, asJSON := range []bool{false, true} {
			o := runOn(dir, asJSON, command)
			if all := fmt.Sprint(o.out, o.notes, o.err); strings.ContainsAny(all, "\x1b\u009b") || !strings.Contains(o.out, "[2J") {
				t.Errorf("printed %q", all)
			}
		}
	}
}

// BenchmarkDumpRabbitMQ dumps a million messages of 100 bytes, from either kind of store.
func BenchmarkDumpRabbitMQ(b *testing.B) {
	const messages, perFile = 1_000_000, 50_000
	for _, store := range []string{"queue", "shared"} {
		b.Run(store, func(b *testing.B) {
			node := fake.NewNode()
			q := node.Queue("q")
			for i := range messages {
				body := fmt.Sprintf("%0100d", i)
				if store == "queue" {
					q.Put(body)
				} else {
					q.Refer(body)
					node.Append(fmt.Sprintf("%s/%d.rdq", fake.Persistent, i/perFile), fake.Record(body))
				}
			}
			in := Inspector{Dir: writeNode(b, node, "."), JSON: true, Out: io.Discard, Err: io.Discard}
			b.ReportAllocs()
			for b.Loop() {
				if err := in.Dump(Selection{BodyBytes: -1}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
