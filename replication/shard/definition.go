package shard

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// definition is a sharded queue as the definitions have it.
type definition struct {
	// exchange has no Type if there is none.
	exchange meta.Exchange
	bindings []meta.Binding
	// weights has those of the bound queues, by name.
	weights map[string]int
	// stored is the parameter that handover was parsed from. It has no Value before the first handover.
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
		if !b.ToExchange {
			weight, _ := strconv.Atoi(b.Key)
			d.weights[b.Destination] = max(d.weights[b.Destination], weight)
		}
	}
	d.handover = broker.ParseHandover(d.stored)
	return d
}

// find is read for a sharded queue that must exist.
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
