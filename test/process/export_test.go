package process_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/msgline"
	"github.com/siltmq/siltmq/internal/core/msgline/msglinetest"
	"github.com/siltmq/siltmq/test/internal/harness"
)

var exportedTypes = []string{"classic", "quorum"}

func declareOfType(t *testing.T, c *harness.Client, name, queueType string) {
	t.Helper()
	_, err := c.QueueDeclare(name, true, false, false, false, amqp.Table{"x-queue-type": queueType})
	check(t, err)
}

func (s ctlShell) read(name string) string {
	s.t.Helper()
	text, err := os.ReadFile(filepath.Join(s.dir, name))
	check(s.t, err)
	return string(text)
}

// wantFiles expects no other files in the shell's directory, such as a temporary one.
func (s ctlShell) wantFiles(want ...string) {
	s.t.Helper()
	entries, err := os.ReadDir(s.dir)
	check(s.t, err)
	if !slices.EqualFunc(entries, want, func(e os.DirEntry, name string) bool { return e.Name() == name }) {
		s.t.Errorf("the directory has %v, want %v", entries, want)
	}
}

// publishEveryType sends persistent messages with every type of field to a fanout, as bytes that no client library would alter.
func publishEveryType(t *testing.T, url, exchange string) (sent []msgline.Line) {
	r := harness.OpenRaw(t, url)
	r.Send(1, &wire.ConfirmSelect{})
	harness.Expect[*wire.ConfirmSelectOk](r)
	for seed := range uint64(100) {
		m := msglinetest.Message(seed)
		var p wire.Properties
		check(t, p.Parse(m.Properties))
		p.Flags |= wire.FlagDeliveryMode
		p.DeliveryMode = wire.Persistent
		p.Expiration = []byte("3600000")
		p.UserID = []byte("guest")
		m.Properties = p.Append(nil)
		m.Exchange = []byte(exchange)
		switch seed {
		case 50:
			m.Body = harness.Body(seed, msgline.BatchBytes+1)
		case 51:
			m.Body = bytes.Repeat([]byte("é\x00"), 50_000)
		}
		frames := wire.AppendPublish(nil, 1, m.Exchange, m.RoutingKey, false)
		r.Put(wire.AppendBody(wire.AppendContentHeader(frames, 1, len(m.Body), m.Properties), 1, m.Body, harness.FrameMax))
		sent = append(sent, m)
	}
	for confirmed := uint64(0); confirmed < uint64(len(sent)); {
		confirmed = harness.Expect[*wire.BasicAck](r).DeliveryTag
	}
	return sent
}

// wantDelivered consumes a queue, and compares all that a consumer sees of each message.
func wantDelivered(t *testing.T, url, queue string, want []msgline.Line) {
	t.Helper()
	r := harness.OpenRaw(t, url)
	r.Send(1, &wire.BasicConsume{Queue: queue, NoAck: true, NoWait: true, ConsumerTag: "c"})
	for i, m := range want {
		d := harness.Expect[*wire.BasicDeliver](r)
		if d.Exchange != string(m.Exchange) || d.RoutingKey != string(m.RoutingKey) {
			t.Fatalf("%s: message %d came as %+v", queue, i, d)
		}
		if properties, body, _ := r.Content(); !bytes.Equal(properties, m.Properties) || !bytes.Equal(body, m.Body) {
			t.Fatalf("%s: message %d has changed:\n%x\n%x", queue, i, properties, m.Properties)
		}
	}
}

func TestExportImportAndExportGiveTheSameBytes(t *testing.T) {
	s := startCtl(t)
	c := harness.Connect(t, s.broker.URL)
	fanout(t, c, "events")
	for _, kind := range exportedTypes {
		declareOfType(t, c, kind, kind)
		declareOfType(t, c, kind+"-copy", kind)
		check(t, c.QueueBind(kind, "", "events", false, nil))
	}
	sent := publishEveryType(t, s.broker.URL, "events")
	for _, kind := range exportedTypes {
		s.prints("export_messages "+kind+" first", "Exported 100 messages to first.")
		s.prints("import_messages first --queue "+kind+"-copy", "Imported 100 messages.")
		// The second export of the original shows that the import did not go through the exchange.
		for _, queue := range []string{kind + "-copy", kind} {
			if s.ok("export_messages "+queue) != s.read("first") {
				t.Errorf("the export of %s differs", queue)
			}
		}
		wantDelivered(t, s.broker.URL, kind+"-copy", sent)
	}
	s.wantFiles("first")
}

func TestDumpsOfAKilledNodeAreImportedElsewhere(t *testing.T) {
	s := startCtl(t)
	dead := harness.Start(t)
	for _, url := range []string{s.broker.URL, dead.URL} {
		c := harness.Connect(t, url)
		fanout(t, c, "events")
		c.DurableQueue("purged")
		for _, kind := range exportedTypes {
			declareOfType(t, c, kind, kind)
			check(t, c.QueueBind(kind, "", "events", false, nil))
		}
	}
	c := harness.Connect(t, dead.URL)
	c.Send("", "purged", harness.Persistent([]byte("gone")))
	_, err := c.QueuePurge("purged", false)
	check(t, err)
	sent := publishEveryType(t, dead.URL, "events")
	dead.Kill()
	dump := func(args ...string) string {
		lines, err := exec.CommandContext(t.Context(), filepath.Join(s.bin, "siltmq"), append([]string{"inspect", "dump", dead.DataDir, "--json"}, args...)...).Output()
		check(t, err)
		return string(lines)
	}
	code, stdout, stderr := s.fed(dump()).run("import_messages")
	if code != 0 || !strings.Contains(stderr, "and 1 message that had left") {
		t.Fatalf("the whole log: exit code %d\n%s%s", code, stdout, stderr)
	}
	for _, kind := range exportedTypes {
		s.fed(dump("--queue", kind)).prints("import_messages", "Imported 100 messages.")
		wantDelivered(t, s.broker.URL, kind, slices.Concat(sent, sent))
	}
	s.prints("export_messages purged")
	if code, _, stderr := s.fed(dump("--queue", "classic", "--body-bytes", "8")).run("import_messages"); code != 65 || !strings.Contains(stderr, "cut by --body-bytes") {
		t.Errorf("cut bodies: exit code %d\n%s", code, stderr)
	}
}

// numberedLines returns an export of the transient messages from..to.
func numberedLines(from, to int) string {
	var text []byte
	for n := from; n < to; n++ {
		text = msgline.Append(text, &msgline.Line{Properties: []byte{0, 0}, Body: fmt.Append(nil, n)})
	}
	return string(text)
}

func TestImportNamesBadLinesBeforeItStoresAny(t *testing.T) {
	s := startCtl(t, "--max-message-size", "1KiB")
	harness.Connect(t, s.broker.URL).DurableQueue("q")
	large := string(msgline.Append(nil, &msgline.Line{Properties: []byte{0, 0}, Body: make([]byte, 1025)}))
	text := numberedLines(0, 1100) + "\nnonsense\n" + large + numberedLines(1100, 1101) + `{"exchange":"","routing_`
	s.write("f", text)
	code, _, stderr := s.run("import_messages f --queue q")
	for _, want := range []string{"f, line 1102: it is not a JSON object", "f, line 1103: message size 1025", "f, line 1105: it ends in the middle", "nothing was imported"} {
		if code != 65 || !strings.Contains(stderr, want) {
			t.Errorf("exit code %d, want 65 and %q in:\n%s", code, want, stderr)
		}
	}
	s.fails(65, "the lines name no queue", "import_messages f --skip-bad-lines")
	s.fails(65, "no queue 'none'", "import_messages f --queue none")
	s.fails(65, "nothing to resume", "import_messages f --queue q --resume")
	s.fed(strings.Repeat("x", 9<<20)).fails(65, "standard input, line 1: it is longer than", "import_messages --queue q")
	s.fed(numberedLines(0, 2)).prints("import_messages --queue q --dry-run", "Would import 2 messages.")
	s.prints("export_messages q")
	s.wantFiles("f")

	// A pipe cannot be read twice, so it is checked batch by batch.
	if code, _, stderr := s.fed(text).run("import_messages --queue q"); code != 65 || !strings.Contains(stderr, "--from-line=1001") {
		t.Errorf("from a pipe: exit code %d\n%s", code, stderr)
	}
	code, stdout, stderr := s.fed(text).run("import_messages --queue q --from-line=1001 --skip-bad-lines")
	if code != 0 || stdout != "Imported 101 messages, leaving out 3 bad lines.\n" || strings.Count(stderr, "standard input, line 110") != 3 {
		t.Errorf("skipping: exit code %d\n%s%s", code, stdout, stderr)
	}
	if s.ok("export_messages q") != numberedLines(0, 1101) {
		t.Error("the queue does not hold each good line once")
	}
}

func TestExportNamesADamagedMessageAndFails(t *testing.T) {
	s := startCtl(t)
	c := harness.Connect(t, s.broker.URL)
	c.DurableQueue("q")
	c.Send("", "q", harness.Persistent([]byte("first")), harness.Persistent(harness.Body(1, 500)), harness.Persistent([]byte("third")))
	s.broker.Stop()
	s.broker.Start() // so that the damage is past the checkpoint
	s.broker.FlipBit(harness.Body(1, 500))
	code, _, stderr := s.run("export_messages q f")
	if text := s.read("f"); code != 65 || !strings.Contains(stderr, "at position 1:") || !strings.Contains(text, "first") || !strings.Contains(text, "third") {
		t.Fatalf("exit code %d\n%s%s", code, stderr, text)
	}
	if code, _, stderr := s.run("import_messages f --queue q"); code != 65 || !strings.Contains(stderr, "f, line 3: it stands for what could not be read") {
		t.Errorf("importing it: exit code %d\n%s", code, stderr)
	}
}

func TestCutOffExportIsNotTakenForWhole(t *testing.T) {
	s := startCtl(t)
	c := harness.Connect(t, s.broker.URL)
	c.DurableQueue("q")
	// This is more than the pipe and the socket hold, so the export waits for its reader.
	c.Send("", "q", slices.Repeat([]amqp.Publishing{harness.Persistent(bytes.Repeat([]byte("x"), 1000))}, 3000)...)
	for _, killed := range []string{"ctl", "node"} {
		cmd := s.command("export_messages q")
		out, err := cmd.StdoutPipe()
		check(t, err)
		check(t, cmd.Start())
		_, err = io.ReadFull(out, make([]byte, 10_000))
		check(t, err)
		if killed == "ctl" {
			check(t, cmd.Process.Kill())
		} else {
			s.broker.Kill()
		}
		rest, err := io.ReadAll(out)
		check(t, err)
		lines := bytes.Split(bytes.TrimSpace(rest), []byte("\n"))
		_, refusal := msgline.Decode(lines[len(lines)-1])
		if err := cmd.Wait(); err == nil || refusal == nil || !strings.Contains(refusal.Error(), "cut off") {
			t.Errorf("after killing %s: it ended with %v, and its last line gives %v", killed, err, refusal)
		}
	}
	s.write("f", "earlier")
	s.fails(69, "broker", "export_messages q f")
	s.wantFiles("f")
	if s.read("f") != "earlier" {
		t.Error("a failed export replaced the file")
	}
}
