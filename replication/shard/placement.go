package shard

import (
	"cmp"
	"slices"

	"github.com/siltmq/siltmq/broker"
)

// placer places the shards of one sharded queue evenly, whatever other queues there are.
type placer struct {
	nodes []broker.Node
	// leaders and replicas count those of its shards on each node, by name.
	leaders, replicas map[string]int
}

// placerOf counts where d's shards are now.
func (s *Shards) placerOf(d *definition) *placer {
	p := &placer{leaders: map[string]int{}, replicas: map[string]int{}}
	if cluster := s.broker.Cluster(); cluster != nil {
		// Starting elsewhere for each keeps many small sharded queues off the first node.
		nodes := cluster.Nodes()
		first := len(s.Names(d.exchange.VHost)) % len(nodes)
		p.nodes = slices.Concat(nodes[first:], nodes[:first])
	}
	for name := range d.weights {
		if remote := s.remoteOf(d.exchange.VHost, name); remote != nil {
			placement := remote.Placement()
			p.leaders[placement.Leader]++
			for _, replica := range placement.Replicas {
				p.replicas[replica.Node]++
			}
		}
	}
	return p
}

// unfitness sorts the nodes that are down or drained after the others.
func unfitness(n broker.Node) int {
	if n.Running && !n.Drained {
		return 0
	}
	return 1
}

// place returns the members of one more shard, its leader first, or nil on a node that runs alone.
func (p *placer) place(replicas int) (members []uint64) {
	if len(p.nodes) == 0 {
		return nil
	}
	leader := slices.MinFunc(p.nodes, func(a, b broker.Node) int {
		return cmp.Or(unfitness(a)-unfitness(b), p.leaders[a.Name]-p.leaders[b.Name])
	})
	at := slices.Index(p.nodes, leader)
	followers := slices.Concat(p.nodes[at+1:], p.nodes[:at])
	slices.SortStableFunc(followers, func(a, b broker.Node) int {
		return cmp.Or(unfitness(a)-unfitness(b), p.replicas[a.Name]-p.replicas[b.Name])
	})
	p.leaders[leader.Name]++
	ranked := slices.Insert(followers, 0, leader)
	for _, n := range ranked[:min(replicas, len(ranked))] {
		p.replicas[n.Name]++
		members = append(members, n.ID)
	}
	return members
}
