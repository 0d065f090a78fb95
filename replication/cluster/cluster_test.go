package cluster

import (
	"bytes"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/classic"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/replication/internal/fakenet"
)

// startEmpty serves a node with no data, until the test ends. It returns nil if that fails.
func startEmpty(t *testing.T, config Config) *Cluster {
	var err error
	config.FS, config.IdentityFile, config.Definitions = fakedisk.New(1), "membership", meta.NewMemory()
	if config.Ledger, err = ledger.Open("messages", ledger.Options{Store: msgstore.Options{FS: config.FS, SegmentSize: 64 << 10}}); err != nil {
		t.Error(err)
		return nil
	}
	config.Classic = classic.New(config.Ledger, config.Logger)
	t.Cleanup(func() {
		config.Classic.Close()
		if err := config.Ledger.Close(); err != nil {
			t.Error(err)
		}
	})
	c, err := Start(t.Context(), config)
	if err != nil {
		t.Error(err)
		return nil
	}
	core := broker.Config{Logger: config.Logger}
	c.Plug(&core)
	b, err := broker.New(core)
	if err != nil {
		c.Close()
		t.Error(err)
		return nil
	}
	c.Serve(b)
	t.Cleanup(func() { c.Close(); b.Close() })
	return c
}

// The members dial a newcomer as soon as it is on the roster, which is before it has heard so.
func TestFormingWarnsOfNothing(t *testing.T) {
	for seed := range uint64(5) {
		synctest.Test(t, func(t *testing.T) {
			var warnings bytes.Buffer
			log := slog.New(slog.NewTextHandler(&warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
			t.Cleanup(func() { // once all have stopped
				if warnings.Len() > 0 {
					t.Error(warnings.String())
				}
			})
			network, peers := fakenet.New(seed), map[string]string{"a": "a:1", "b": "b:1", "c": "c:1"}
			network.SetDelay(10 * time.Millisecond)
			var starting sync.WaitGroup
			for name := range peers {
				starting.Go(func() {
					config := Config{Name: name, Network: network.Host(name), Peers: peers, Logger: log}
					startEmpty(t, config)
				})
			}
			starting.Wait()
		})
	}
}
