package shard

import (
	"cmp"
	"slices"

	"github.com/siltmq/siltmq/broker"
)

// spread places the shards of one sharded queue evenly, whatever other queues there are.
type spread struct {
	nodes             []broker.Node
	leaders, replicas map[string]int
}

// spreadOf counts where d's shards are now.
func (s *Shards) spreadOf(d *definition) *spread {
	p := &spread{leaders: map[string]int{}, replicas: map[string]int{}}
	if cluster := s.broker.Cluster(); cluster != nil {
		// Starting elsewhere for each keeps many small sharded queues off the first node.
		nodes := cluster.Nodes()
		first := len(s.Names(d.exchange.VHost)) % len(nodes)
		p.nodes = slices.Concat(nodes[first:], nodes[:first])
	}
	for name := range d.weights {
		if q := s.broker.Queue(d.exchange.VHost, name); q != nil && q.Remote() != nil {
			placement := q.Remote().Placement()
			p.leaders[placement.Leader]++
			for _, replica := range placement.Replicas {
				p.replicas[replica.Node]++
			}
		}
	}
	return p
}

func unfitness(n broker.Node) int {
	if n.Running && !n.Drained {
		return 0
	}
	return 1
}

// place returns the members of one more shard, its leader first, or nil on a node that runs alone.
func (p *spread) place(replicas int) (members []uint64) {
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
	for _, n := range slices.Insert(followers, 0, leader)[:min(replicas, len(p.nodes))] {
		p.replicas[n.Name]++
		members = append(members, n.ID)
	}
	return members
}
