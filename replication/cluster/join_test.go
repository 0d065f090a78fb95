package cluster

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/replication/internal/fakenet"
	"github.com/siltmq/siltmq/replication/transport"
)

// staleRecord leads the dials of c to another address, while it is stale.
type staleRecord struct {
	transport.Network
	leadsTo string
	stale   *atomic.Bool
}

func (s staleRecord) Dial(ctx context.Context, address string) (net.Conn, error) {
	if address == "c:1" && s.stale.Load() {
		address = s.leadsTo
	}
	return s.Network.Dial(ctx, address)
}

// Nodes a and b are empty, and c may hold a cluster for all that they know.
func TestNoClusterIsFoundedOnAnotherNodesWord(t *testing.T) {
	for _, leadsTo := range []string{"a:1", "b:1"} {
		synctest.Test(t, func(t *testing.T) {
			network := fakenet.New(1)
			peers := map[string]string{"a": "a:1", "b": "b:1", "c": "c:1"}
			var stale atomic.Bool
			stale.Store(true)
			var serving atomic.Int32
			var starting sync.WaitGroup
			for name := range peers {
				starting.Go(func() {
					misled := staleRecord{Network: network.Host(name), leadsTo: leadsTo, stale: &stale}
					if startEmpty(t, Config{Name: name, Network: misled, Peers: peers, Logger: slog.New(slog.DiscardHandler)}) != nil {
						serving.Add(1)
					}
				})
			}
			time.Sleep(2 * foundingWait)
			if n := serving.Load(); n != 0 {
				t.Errorf("%d nodes serve, although %s answered in place of c", n, leadsTo)
			}
			stale.Store(false)
			starting.Wait()
		})
	}
}
