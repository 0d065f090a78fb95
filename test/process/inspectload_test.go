//go:build tools

package process_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestToolInspectorUnderLoadFindsOnlyRealDamage(t *testing.T) {
	b := harness.Start(t, "--segment-size", "256KiB", "--compression", "s2", "--cold-after", "1s", "--scrub-interval", "50ms", "--scrub-rate", "50MB")
	c := harness.Connect(t, b.URL)
	c.DurableQueue("stays")
	var load sync.WaitGroup
	defer load.Wait()
	for _, queueType := range []string{"classic", "quorum"} {
		load.Go(func() {
			code, output := harness.Run(t, "bench", "--url", b.URL, "--queue-type", queueType, "--queues", "2", "--fanout",
				"--size", "600", "--rate", "8000", "--duration", "6s")
			if code != 0 {
				t.Errorf("the load ended with %d: %s", code, output)
			}
		})
	}
	var bodies []string
	for end := time.Now().Add(6 * time.Second); time.Now().Before(end); {
		for range 5 {
			bodies = append(bodies, fmt.Sprint("straggler ", len(bodies)))
			c.SendText("", "stays", bodies[len(bodies)-1])
		}
		c.DurableQueue(fmt.Sprint("declared-", len(bodies)))
		inspect(t, 0, []string{"verify", b.DataDir}, "No faults")
		inspect(t, 0, []string{"queues", b.DataDir}, fmt.Sprint("declared-", len(bodies)))
		inspect(t, 0, []string{"segments", b.DataDir})
		for _, selection := range [][]string{{"--queue", "stays"}, {"--body", "straggler"}} {
			if got := bodiesOf(inspectJSON[dumpLine](t, 0, append([]string{"dump", b.DataDir}, selection...)...)); !slices.Equal(got, bodies) {
				t.Fatalf("dump %q gave %d of %d messages", selection, len(got), len(bodies))
			}
		}
	}
	load.Wait()
	if log := b.Log(); regexp.MustCompile(`damaged |wrong|ended early`).MatchString(log) || !strings.Contains(log, "scrubbed the store") {
		t.Error("the scrub has not run, or has taken GC's work for damage")
	}
	if _, store := harness.NewAdmin(t, b.HTTPURL).Do("GET", nil, "store"); strings.Contains(store, `"compacted":0`) || strings.Contains(store, `"deleted":0`) {
		t.Errorf("GC has not been at work: %s", store)
	}
}

// The file system is on a loop device, whose image can rot under the page cache.
func TestToolScrubFindsRotThatThePageCacheHides(t *testing.T) {
	t.Parallel()
	dir, err := harness.MountExt4(t, 96<<20)
	if err != nil {
		t.Skip("no loop device: ", err)
	}
	device, err := exec.Command("findmnt", "--noheadings", "--output", "SOURCE", dir).Output()
	check(t, err)
	backing, err := os.ReadFile(filepath.Join("/sys/block", filepath.Base(strings.TrimSpace(string(device))), "loop/backing_file"))
	check(t, err)
	image := strings.TrimSpace(string(backing))

	b := harness.New(t, "--segment-size", "1MiB", "--disk-free-limit", "1MB")
	b.DataDir = filepath.Join(dir, "data")
	b.Start()
	c := harness.Connect(t, b.URL)
	c.DurableQueue("orders")
	body := harness.Body(1, 1000)
	c.Send("", "orders", harness.Persistent(body))
	offsetOfBody := func() int {
		content, err := os.ReadFile(image)
		check(t, err)
		return bytes.Index(content, body)
	}
	// Once the log rests, no later write takes the page to the disk again.
	c.SendText("", "orders", strings.Repeat("x", 1<<20))
	f, err := os.OpenFile(image, os.O_WRONLY, 0)
	check(t, err)
	_, err = f.WriteAt([]byte("garbage"), int64(offsetOfBody()+500))
	check(t, errors.Join(err, f.Close()))

	for _, rewritten := range []string{"1", "0"} {
		code, output := harness.Run(t, "ctl", "--url", b.HTTPURL, "scrub", "--rate", "100MB")
		if code != 0 || !strings.Contains(output, "written again from memory: "+rewritten) {
			t.Fatalf("exit code %d: %s", code, output)
		}
	}
	if offsetOfBody() < 0 {
		t.Error("the disk lacks the message")
	}
}
