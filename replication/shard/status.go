package shard

import (
	"fmt"
	"slices"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// Names implements broker.Shards.
func (s *Shards) Names(vhost string) (names []string) {
	s.broker.View(func(state *meta.State) {
		for x := range state.Exchanges(vhost) {
			if broker.IsSharded(x) {
				names = append(names, x.Name)
			}
		}
	})
	slices.Sort(names)
	return names
}

// Status implements broker.Shards.
func (s *Shards) Status(vhost, name string) (broker.ShardedQueue, error) {
	d, err := s.find(vhost, name)
	if err != nil {
		return broker.ShardedQueue{}, err
	}
	status := broker.ShardedQueue{VHost: vhost, Name: name, Replicas: d.replicas()}
	h := &d.handover
	status.HashHeader, _ = d.exchange.Arguments["hash-header"].(string)
	status.HashProperty, _ = d.exchange.Arguments["hash-property"].(string)
	shares := s.broker.ShardShares(vhost, name)
	weights := d.all()
	inParallel(inOrder(weights), func(shard string) error { return s.refresh(vhost, shard) })
	for _, queue := range inOrder(weights) {
		shard := broker.Shard{Queue: queue, Weight: weights[queue], Share: shares[queue], State: "active"}
		if d.weights[queue] == 0 {
			shard.State = "leaving"
		} else if h.Stage != broker.Steady && h.Previous[queue] == 0 {
			shard.State = "joining"
		}
		status.Shards = append(status.Shards, shard)
	}
	if h.Stage != broker.Steady {
		status.Resize = &broker.Resize{From: len(h.Previous), To: len(h.Next), Since: h.Since, WaitsFor: s.waitsFor(&d)}
	}
	return status, nil
}

// refresh asks a shard that is too new to have reported its replicas.
func (s *Shards) refresh(vhost, shard string) (err error) {
	if q := s.broker.Queue(vhost, shard); q != nil && q.Remote() != nil {
		if p := q.Remote().Placement(); p.Leader != "" && len(p.Replicas) == 0 {
			_, err = q.Remote().CurrentStatus()
		}
	}
	return err
}

func (s *Shards) waitsFor(d *definition) (causes []string) {
	h := &d.handover
	vhost := d.stored.VHost
	// Asking a shard that has no leader would only wait for one.
	for _, name := range inOrder(d.all()) {
		if q := s.broker.Queue(vhost, name); q != nil && q.Remote() != nil && q.Remote().Placement().Leader == "" {
			causes = append(causes, unavailable(name))
		}
	}
	if len(causes) == 0 {
		causes = s.obstacles(d)
	}
	if len(causes) > 0 {
		return causes
	}
	for _, name := range h.Leavers() {
		if q := s.broker.Queue(vhost, name); q != nil && h.Stage == broker.Draining && q.Status().Ready+q.Status().Unacked > 0 {
			causes = append(causes, fmt.Sprintf("%s to be empty: messages are published to it directly%s", name, unconsumed(q)))
		}
	}
	if len(causes) == 0 {
		return []string{"its next step to be committed"}
	}
	return causes
}
