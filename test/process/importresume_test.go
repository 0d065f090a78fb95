package process_test

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/core/msgline"
	"github.com/siltmq/siltmq/test/internal/harness"
)

const (
	importBatch   = msgline.BatchLines
	importedLines = 2*importBatch + 100
)

// importWithFault runs an import through a proxy. fault is called once the broker has stored
// the second batch, and says whether ctl gets the answer. It returns what ctl printed.
func importWithFault(s ctlShell, line string, fault func(ctl *os.Process) (answers bool)) string {
	s.t.Helper()
	broker, err := url.Parse(s.broker.HTTPURL)
	check(s.t, err)
	started := make(chan *os.Process, 1)
	var batches atomic.Int32
	proxy := httputil.NewSingleHostReverseProxy(broker)
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	proxy.ModifyResponse = func(r *http.Response) error {
		if !r.Request.URL.Query().Has("dry_run") && batches.Add(1) == 2 && !fault(<-started) {
			return io.ErrUnexpectedEOF
		}
		return nil
	}
	server := httptest.NewServer(proxy)
	defer server.Close()
	var printed strings.Builder
	cmd := s.command(line, "--url", server.URL)
	cmd.Stderr = &printed
	check(s.t, cmd.Start())
	started <- cmd.Process
	if cmd.Wait() == nil {
		s.t.Fatalf("%s was not stopped:\n%s", line, &printed)
	}
	return printed.String()
}

func TestImportResumesAfterACrashWithAtMostOneBatchRepeated(t *testing.T) {
	s := startCtl(t)
	s.write("f", numberedLines(0, importedLines))
	for _, kind := range exportedTypes {
		for _, killed := range []string{"ctl", "node"} {
			queue := kind + "-" + killed
			declareOfType(t, harness.Connect(t, s.broker.URL), queue, kind)
			line := "import_messages f --queue " + queue
			printed := importWithFault(s, line, func(ctl *os.Process) bool {
				if killed == "ctl" {
					_ = ctl.Kill()
				} else {
					s.broker.Kill()
				}
				return false
			})
			if killed == "node" {
				s.broker.Start()
				if !strings.Contains(printed, "everything before line 1001 is imported, and lines 1001 to 2000 may be too") {
					t.Errorf("%s: ctl said %s", queue, printed)
				}
			}
			s.fails(65, "add --resume", line)
			code, stdout, stderr := s.run(line + " --resume")
			if code != 0 || !strings.Contains(stderr, "lines 1001 to 2000 may have been imported already") {
				t.Fatalf("%s: exit code %d\n%s%s", queue, code, stdout, stderr)
			}
			if got := s.ok("export_messages " + queue); got != numberedLines(0, 2*importBatch)+numberedLines(importBatch, importedLines) {
				t.Errorf("%s holds %d messages, or others than all and the second batch again", queue, strings.Count(got, "\n"))
			}
			s.wantFiles("f")
		}
	}
}

func TestInterruptedImportRepeatsNothing(t *testing.T) {
	s := startCtl(t)
	harness.Connect(t, s.broker.URL).DurableQueue("q")
	// The input stays open, so the import cannot end before the signal arrives.
	const line = "import_messages --queue q --progress p"
	cmd := s.command(line)
	cmd.Stdin = nil
	in, err := cmd.StdinPipe()
	check(t, err)
	check(t, cmd.Start())
	_, err = io.WriteString(in, numberedLines(0, importBatch+50))
	check(t, err)
	harness.Connect(t, s.broker.URL).AwaitCounts("q", importBatch, 0)
	s.fails(65, "another import is using p", line+" --resume")
	check(t, cmd.Process.Signal(os.Interrupt))
	if cmd.Wait() == nil {
		t.Fatal("it passed for finished")
	}
	s.fed(numberedLines(1, importedLines)).fails(65, "the first 1000 lines of standard input are not those that were imported", line+" --resume")
	s.fed(numberedLines(0, 5)).fails(65, "has only 5 lines", line+" --resume")
	s.fails(65, "another --queue", "import_messages --progress p --resume")
	s.fed(numberedLines(0, importedLines)).prints(line+" --resume", "Imported 1100 messages.")
	if s.ok("export_messages q") != numberedLines(0, importedLines) {
		t.Error("the queue does not hold each message once")
	}
}

func TestImportStopsAtAFullQueueAndGoesOnFromThere(t *testing.T) {
	s := startCtl(t)
	c := harness.Connect(t, s.broker.URL)
	s.write("f", numberedLines(0, 50))
	for _, kind := range exportedTypes {
		_, err := c.QueueDeclare(kind, true, false, false, false, amqp.Table{"x-queue-type": kind, "x-max-length": 37, "x-overflow": "reject-publish"})
		check(t, err)
		s.fails(69, "refuses messages", "import_messages f --queue "+kind)
		first := s.ok("export_messages " + kind)
		s.ok("purge_queue " + kind)
		s.prints("import_messages f --resume --queue "+kind, "Imported 13 messages.")
		if first+s.ok("export_messages "+kind) != numberedLines(0, 50) {
			t.Errorf("%s did not get each message once", kind)
		}
	}
}

func TestImportWaitsDuringAnAlarm(t *testing.T) {
	s := startCtl(t)
	harness.Connect(t, s.broker.URL).DurableQueue("q")
	s.write("f", numberedLines(0, 5))
	s.broker.Stop()
	s.broker.Flags = []string{"--disk-free-limit", "1000TiB"}
	s.broker.Start()
	cmd := s.command("import_messages f --queue q")
	stderr, err := cmd.StderrPipe()
	check(t, err)
	check(t, cmd.Start())
	said := bufio.NewReader(stderr)
	if line, _ := said.ReadString('\n'); !strings.Contains(line, "Waiting: Publishers are blocked: the node is low on disk") {
		t.Errorf("it said %q", line)
	}
	s.prints("export_messages q")
	check(t, cmd.Process.Signal(os.Interrupt))
	if line, _ := said.ReadString('\n'); cmd.Wait() == nil || !strings.Contains(line, "interrupted; nothing was imported") {
		t.Errorf("it ended with %q", line)
	}
	s.wantFiles("f")
}
