package process_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// evict drops the files under dir from the page cache.
func evict(t *testing.T, dir string) {
	check(t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err != nil || !e.Type().IsRegular() {
			return err
		}
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED), f.Close())
	}))
}

func TestSparseColdQueueReadsOnlyItsOwnPages(t *testing.T) {
	t.Parallel()
	checkSparseColdQueue(t, 24)
}

// checkSparseColdQueue drains small messages that lie a MiB apart.
func checkSparseColdQueue(t *testing.T, count int) {
	b := harness.Start(t)
	c := harness.Connect(t, b.URL)
	c.DurableQueue("sparse")
	c.DurableQueue("bulk")
	bulk := harness.Persistent(make([]byte, 1<<20))
	for n := range count {
		c.Send("", "bulk", bulk)
		c.Send("", "sparse", harness.Persistent(harness.Body(uint64(n), 100)))
	}
	b.Stop()
	b.Start()
	c = harness.Connect(t, b.URL)
	evict(t, filepath.Join(b.DataDir, "messages", "segments"))
	before := ioOf(t, b).ReadBytes

	// Single gets and a consumer's batches take different paths.
	wantNext := func(n int, body []byte) {
		if got, intact := harness.Number(body); !intact || got != uint64(n) {
			t.Fatalf("message %d arrived as %d, intact: %t", n, got, intact)
		}
	}
	for n := range count / 4 {
		wantNext(n, c.Take("sparse").Body)
	}
	deliveries := c.Subscribe("sparse", 0)
	for n := count / 4; n < count; n++ {
		wantNext(n, harness.Receive(t, deliveries).Body)
	}
	read := ioOf(t, b).ReadBytes - before
	if read == 0 {
		t.Skip("the data directory is in memory")
	}
	t.Logf("%d messages took %d KiB of reading", count, read>>10)
	if limit := uint64(4*count*os.Getpagesize() + 1<<20); read > limit {
		t.Errorf("that is over %d KiB", limit>>10)
	}
}
