package broker

import "github.com/siltmq/siltmq/internal/core/queue"

// Cluster is what the core and its front ends know of the other nodes.
type Cluster interface {
	// Nodes lists the members, oldest first.
	Nodes() []Node
	// Runs reports whether this is the one node that should do a job, such as
	// a shovel. The answer changes as nodes come and go, and is false in a minority.
	Runs(job string) bool
	// Watch has changed called when Nodes or Runs may have. It must not block.
	Watch(changed func())
	// Drain moves a node's leaders and jobs to others, or lets it have them again.
	Drain(name string, drained bool) error
	// Forget removes a node that is down, with its classic queues. Its
	// replicas are made anew on the others.
	Forget(name string) error
	// ForwardReply passes on a direct reply, at most once. It must not block.
	ForwardReply(node uint64, vhost string, reply *queue.Content)
	// Self returns this node's id.
	Self() uint64
}

// JobWatcher is a Cluster that knows of other nodes' jobs. It is no part of the stable API.
type JobWatcher interface {
	// Stranded reports whether a job that does not run here may run nowhere,
	// since this node is not in touch with another that has it.
	Stranded(job string) bool
}

// Node is a member of a cluster.
type Node struct {
	ID            uint64
	Name, Address string
	// Release is the version that it last ran, if this node has ever reached it.
	Release string
	// Running means that this node can reach it.
	Running, Drained bool
}

// Cluster returns nil on a node that runs alone.
func (b *Broker) Cluster() Cluster { return b.config.Cluster }

func (b *Broker) self() uint64 {
	if c := b.config.Cluster; c != nil {
		return c.Self()
	}
	return 0
}
