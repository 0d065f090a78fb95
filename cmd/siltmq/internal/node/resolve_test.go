package node

import (
	"context"
	"log/slog"
	"net"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/replication/transport"
)

// failingNetwork counts the dials that it fails.
type failingNetwork struct {
	transport.Network
	err   error
	dials int
}

func (f *failingNetwork) Dial(context.Context, string) (net.Conn, error) {
	f.dials++
	return nil, &net.OpError{Op: "dial", Err: f.err}
}

func TestMissingNameIsLoggedOnceAndAskedForSparingly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		sockets := &failingNetwork{err: &net.DNSError{Err: "no such host"}}
		peers := newNamedPeers(sockets, slog.New(slog.NewTextHandler(&log, nil)))
		dialFor := func(d time.Duration) {
			for range d / time.Millisecond {
				if _, err := peers.Dial(t.Context(), "mq-0.example:1"); err == nil {
					t.Fatal("the dial succeeded")
				}
				time.Sleep(time.Millisecond)
			}
		}
		dialFor(4 * lookupPause)
		if sockets.dials != 4 || strings.Count(log.String(), "\n") != 1 || !strings.Contains(log.String(), "no such host") {
			t.Fatalf("%d lookups, and the log:\n%s", sockets.dials, &log)
		}
		sockets.err = syscall.ECONNREFUSED
		dialFor(10 * time.Millisecond)
		if sockets.dials != 14 || strings.Count(log.String(), "resolves now") != 1 {
			t.Fatalf("%d lookups, and the log:\n%s", sockets.dials, &log)
		}
	})
}
