// Package shard manages sharded queues: a hash exchange in front of quorum
// queues, and the handover that keeps each key's order when their number changes.
//
// The exchange and its bindings are the whole definition. handover.go explains a resize.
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
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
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
	// following holds the handovers that have a goroutine.
	following map[job]bool
}

// New registers sharded queues with b, and takes up the handovers that are under way.
func New(b *broker.Broker, peers Peers, log *slog.Logger) *Shards {
	s := &Shards{broker: b, peers: peers, log: log, following: map[job]bool{}}
	s.life, s.end = context.WithCancel(context.Background())
	b.SetShards(s)
	if b.Cluster() != nil {
		peers.Handle(service, s.answer)
	}
	b.Observe(func(changes []meta.Change) {
		for _, change := range changes {
			if p, ok := change.Object.(meta.Parameter); ok && !change.Deleted {
				s.follow(p)
			}
		}
	})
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

// definition is a sharded queue as the definitions have it.
type definition struct {
	// exchange has no Type if there is none.
	exchange meta.Exchange
	bindings []meta.Binding
	// weights has the bound queues.
	weights map[string]int
	// stored has no Value before the first handover.
	stored   meta.Parameter
	handover broker.Handover
}

func (s *Shards) read(vhost, name string) (d definition) {
	d.stored = meta.Parameter{VHost: vhost, Component: broker.HandoverComponent, Name: name}
	d.weights = map[string]int{}
	s.broker.View(func(state *meta.State) {
		d.exchange, _ = state.Exchange(vhost, name)
		d.bindings = slices.Collect(state.BindingsFrom(vhost, name))
		if p, found := state.Parameter(vhost, broker.HandoverComponent, name); found {
			d.stored = p
		}
	})
	for _, b := range d.bindings {
		if weight, _ := strconv.Atoi(b.Key); !b.ToExchange {
			d.weights[b.Destination] = max(d.weights[b.Destination], weight)
		}
	}
	d.handover = broker.ParseHandover(d.stored)
	return d
}

func (s *Shards) find(vhost, name string) (definition, error) {
	d := s.read(vhost, name)
	if !broker.IsSharded(d.exchange) {
		return d, &broker.Error{Kind: broker.NotFound, Text: fmt.Sprintf("no sharded queue '%s' in vhost '%s'", name, vhost)}
	}
	return d, nil
}

func (d *definition) replicas() int {
	replicas, _ := wire.Int(d.exchange.Arguments[broker.ReplicasArgument])
	return int(min(max(replicas, 1), maxReplicas))
}

// all returns the weights of the bound shards and of those that are leaving.
func (d *definition) all() map[string]int {
	all := maps.Clone(d.weights)
	maps.Copy(all, d.handover.Previous)
	return all
}

// update returns the commands that replace the handover, unless it has changed.
func (d *definition) update(h broker.Handover) []meta.Command {
	next := d.stored
	next.Value, _ = json.Marshal(h) // it always encodes
	return []meta.Command{meta.IfUnchanged(d.stored), meta.Put(next)}
}

func shardName(name string, number int) string { return name + "." + strconv.Itoa(number) }

// inOrder sorts the names of shards by their numbers.
func inOrder(weights map[string]int) []string {
	return slices.SortedFunc(maps.Keys(weights), func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
}

func invalidf(format string, args ...any) error {
	return &broker.Error{Kind: broker.Invalid, Text: fmt.Sprintf(format, args...)}
}
