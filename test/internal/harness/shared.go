package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
)

var (
	shared      Broker
	startShared = sync.OnceValue(func() error {
		shared.home = workDir
		shared.DataDir = filepath.Join(workDir, "data")
		return shared.start()
	})
)

// SharedURL returns SILTMQ_TEST_URL if it is set, and otherwise the URL of one
// broker that all tests of the package share.
func SharedURL(t testing.TB) string {
	t.Helper()
	if url := os.Getenv("SILTMQ_TEST_URL"); url != "" {
		return url
	}
	Check(t, startShared())
	return shared.URL
}

func stopShared(showLog bool) error {
	if shared.process == nil {
		return nil
	}
	err := shared.end(syscall.SIGTERM)
	if err != nil || showLog {
		fmt.Fprintf(os.Stderr, "broker log:\n%s", shared.Log())
	}
	return err
}
