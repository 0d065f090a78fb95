// Package shard manages sharded queues: a hash exchange in front of quorum
// queues, and the handover that keeps each key's order when their number changes.
//
// The exchange and its bindings are the whole definition. Their weights make the
// ring, which maps each key to a shard. handover.go explains a resize.
//
// # Invariants
//
//  1. No shard both gives and takes keys in one handover, so none waits for itself.
//  2. Each step may be repeated, by any node, and a change of definitions counts
//     only if the handover is as its author saw it.
//
// # Goroutines
//
// One for each handover under way, on every node, though only one node acts.
// Close waits for them. Shards.mu is a leaf.
package shard

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// Shards implements broker.Shards.
type Shards struct {
	broker *broker.Broker
	peers  Peers
	log    *slog.Logger

	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu sync.Mutex
	// following holds the handovers that have a goroutine, each with the channel that wakes it.
	following map[handoverID]chan struct{}
}

// New registers sharded queues with b, and takes up the handovers that are under way.
func New(b *broker.Broker, peers Peers, log *slog.Logger) *Shards {
	s := &Shards{broker: b, peers: peers, log: log, following: map[handoverID]chan struct{}{}}
	s.life, s.end = context.WithCancel(context.Background())
	b.SetShards(s)
	if cluster := b.Cluster(); cluster != nil {
		peers.Handle(service, s.answer)
		cluster.Watch(s.wakeAll)
	}
	b.Observe(s.observe)
	b.View(func(state *meta.State) {
		for v := range state.VHosts() {
			for p := range state.Parameters(v.Name) {
				s.follow(p)
			}
		}
	})
	return s
}

// Close stops this node's part in the handovers, which others or its next run take up.
func (s *Shards) Close() {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.running.Wait()
}

func invalidf(format string, args ...any) error {
	return &broker.Error{Kind: broker.Invalid, Text: fmt.Sprintf(format, args...)}
}
