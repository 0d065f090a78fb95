package process_test

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestBrokenPackTableLosesNoMessageAndThePackIsSetAside(t *testing.T) {
	t.Parallel()
	b := restored(t, buildVictim(t, "s2"))
	v := victim{t, b.DataDir}
	pack := v.first("segments/*.pack")
	v.zero(pack, -60, 60)
	content, err := os.ReadFile(pack)
	check(t, err)

	b.Start()
	c := harness.Connect(t, b.URL)
	for n := range victimMessages {
		d := c.Take("b")
		if string(d.Body) != victimBody(n) {
			t.Fatalf("message %d is %.4s", n, d.Body)
		}
		check(t, d.Ack(false))
	}
	// The next run reads nothing of the pack, and must still know.
	b.Stop()
	b.Start()
	_, err = harness.Connect(t, b.URL).QueueDelete("a", false, false, false)
	check(t, err)
	awaitLog(t, b, "set a damaged file aside")
	if kept, err := os.ReadFile(v.path("damaged/" + filepath.Base(pack))); err != nil || !bytes.Equal(kept, content) {
		t.Fatalf("the pack was not kept as it was: %v", err)
	}
	if metrics := httpGet(t, nil, b.HTTPURL+"/metrics", 200); !strings.Contains(metrics, "siltmq_store_set_aside_files_total 1\n") {
		t.Error("the metrics do not count the file")
	}

	// The folder is no part of a backup, and goes with the originals in a repair.
	backUp(t, b, filepath.Join(t.TempDir(), "backup"))
	b.Stop()
	inspect(t, 0, []string{"verify", b.DataDir}, "No faults")
	v.loseCheckpoints()
	inspect(t, 0, []string{"repair", b.DataDir, "--yes"})
	v.first("../messages.damaged-*/damaged/*.pack")
}

func TestOneSlowQueueOfAWideFanoutKeepsOnlyItsOwnReferences(t *testing.T) {
	t.Parallel()
	checkSlowQueueOfFanout(t, 150, 1500)
}

func checkSlowQueueOfFanout(t *testing.T, others, count int) {
	const segmentSize = 64 << 10
	b := harness.Start(t, "--segment-size", "64KiB", "--spare-segments", "0")
	c := harness.Connect(t, b.URL)
	queues := []string{"slow"}
	for n := range others {
		queues = append(queues, fmt.Sprint("fast-", n))
	}
	fanout(t, c, "all", queues...)
	bodies := series(0, count, 1)
	for at := 0; at < count; at += 20 {
		c.SendText("all", "", bodies[at:min(at+20, count)]...)
	}
	for _, queue := range queues[1:] {
		_, err := c.QueuePurge(queue, false)
		check(t, err)
	}
	harness.Eventually(t, func() error {
		var total int64
		for _, entry := range logFiles(t, b) {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		if limit := int64(100*count + 2*segmentSize); total > limit {
			return fmt.Errorf("%d small messages take %d bytes, which is over %d", count, total, limit)
		}
		return nil
	})
	b.Kill()
	inspect(t, 0, []string{"verify", b.DataDir}, "No faults")

	// The trimmed records still serve to rebuild an index, and to repair.
	check(t, os.RemoveAll(filepath.Join(b.DataDir, "messages", "index")))
	wantAll := func() {
		b.Start()
		deliveries := harness.Connect(t, b.URL).Subscribe("slow", 0)
		for _, want := range bodies {
			if got := harness.Receive(t, deliveries).Body; string(got) != want {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
		b.Stop()
	}
	wantAll()
	victim{t, b.DataDir}.loseCheckpoints()
	inspect(t, 0, []string{"repair", b.DataDir, "--yes"})
	wantAll()
}

func TestBackupNamesDamageAndKeepsAnEarlierIntactCopy(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	c := harness.Connect(t, b.URL)
	c.DurableQueue("orders")
	c.SendText("", "orders", "first", "the order that rots", "last")
	earlier, later := filepath.Join(t.TempDir(), "earlier"), filepath.Join(t.TempDir(), "later")
	backUp(t, b, earlier)
	before := fingerprints(t, earlier)
	b.FlipBit([]byte("the order that rots"))

	wantDamage := func(dir string, words ...string) {
		t.Helper()
		code, output := harness.Run(t, "ctl", "--data-dir", b.DataDir, "backup", dir)
		for _, word := range append(words, "messages/segments/000000000001.seg", "checksum is wrong") {
			if code != 65 || !strings.Contains(output, word) {
				t.Fatalf("the backup exited with %d, and should say %q: %s", code, word, output)
			}
		}
	}
	wantDamage(earlier, "back up to another directory")
	if !maps.Equal(before, fingerprints(t, earlier)) {
		t.Error("the earlier backup was changed")
	}
	wantDamage(later, "the backup is complete")
	c.SendText("", "orders", "newer")
	wantDamage(later, "the backup is complete")
	inspect(t, 1, []string{"verify", later}, "queue orders")

	standIn := restored(t, later)
	standIn.Start()
	deliveries := harness.Connect(t, standIn.URL).Subscribe("orders", 0)
	for _, want := range []string{"first", "last", "newer"} {
		if got := harness.Receive(t, deliveries).Body; string(got) != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}

func TestVerifyNamesTheQueueOfARecordWhoseReferencesAreZeroed(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	c := harness.Connect(t, b.URL)
	c.DurableQueue("orders")
	c.SendText("", "orders", "the first order", "the second order")
	b.Stop()
	record := inspectJSON[dumpLine](t, 0, "dump", b.DataDir, "--queue", "orders")[0]
	v := victim{t, b.DataDir}
	v.zero(v.segment(1), int(record.Offset+record.Size)-10, 10)
	if output := inspect(t, 1, []string{"verify", b.DataDir}, "queue orders"); strings.Contains(output, "#0") {
		t.Errorf("the definitions are blamed:\n%s", output)
	}
}
