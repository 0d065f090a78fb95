package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/siltmq/siltmq/replication/transport"
)

// VetJoin reports why this node could not give up its own cluster of one, and
// join that of the node at address.
func (c *Cluster) VetJoin(ctx context.Context, address string) error {
	switch {
	case c.node == nil:
		return errors.New("this node runs alone: start it with --cluster-secret-file, and --cluster-peers naming itself")
	case len(c.roster.Load().Members) > 1:
		return errors.New("this node is in a cluster with others; a new one starts with --cluster-peers naming only itself")
	case c.hasQueues():
		return errors.New("this node has queues, which joining would drop")
	}
	// Under its own identity it would be refused as another cluster's.
	stranger := &Cluster{node: transport.NewNode(c.config.Network, c.log)}
	defer stranger.node.Close()
	stranger.node.Identify(func() transport.Hello {
		return transport.Hello{Release: c.config.Release, Features: uint64(c.ownFeatures())}
	})
	answer, err := stranger.ask(ctx, address, joinRequest{})
	switch {
	case err != nil:
		return fmt.Errorf("cannot ask the node at %s: %w", address, err)
	case !answer.Formed:
		return fmt.Errorf("the node at %s is not yet in a cluster", address)
	case slices.Contains(answer.Names, c.config.Name):
		return fmt.Errorf("that cluster has a node named '%s'", c.config.Name)
	}
	return nil
}
