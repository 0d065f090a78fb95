package shard

import (
	"fmt"
	"slices"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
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
	for _, queueName := range inOrder(weights) {
		shard := broker.Shard{Queue: queueName, Weight: weights[queueName], Share: shares[queueName], State: "active"}
		if d.weights[queueName] == 0 {
			shard.State = "leaving"
		} else if h.Stage != broker.Steady && h.Previous[queueName] == 0 {
			shard.State = "joining"
		}
		status.Shards = append(status.Shards, shard)
	}
	if h.Stage != broker.Steady {
		status.Resize = &broker.Resize{From: len(h.Previous), To: len(h.Next), Since: h.Since, WaitsFor: s.waitsFor(&d)}
	}
	return status, nil
}

// remoteOf returns nil unless a shard exists, and is of a type that has a placement.
func (s *Shards) remoteOf(vhost, shard string) queue.Remote {
	if q := s.broker.Queue(vhost, shard); q != nil {
		return q.Remote()
	}
	return nil
}

// refresh asks a shard that is too new to have reported its replicas.
func (s *Shards) refresh(vhost, shard string) (err error) {
	if remote := s.remoteOf(vhost, shard); remote != nil {
		if p := remote.Placement(); p.Leader != "" && len(p.Replicas) == 0 {
			_, err = remote.CurrentStatus()
		}
	}
	return err
}

// waitsFor says in an operator's words what a handover is waiting for.
func (s *Shards) waitsFor(d *definition) (causes []string) {
	h := &d.handover
	vhost := d.stored.VHost
	// Asking a shard that has no leader would only wait for one.
	for _, name := range inOrder(d.all()) {
		if remote := s.remoteOf(vhost, name); remote != nil && remote.Placement().Leader == "" {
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
		q := s.broker.Queue(vhost, name)
		if q == nil || h.Stage != broker.Draining {
			continue
		}
		if status := q.Status(); status.Ready+status.Unacked > 0 {
			causes = append(causes, fmt.Sprintf("%s to be empty: messages are published to it directly%s", name, unconsumed(q)))
		}
	}
	if len(causes) == 0 {
		return []string{"its next step to be committed"}
	}
	return causes
}
