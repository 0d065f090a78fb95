package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/siltmq/siltmq/replication/transport"
)

// VetJoin checks, and changes nothing, whether this node could give up its own
// cluster of one and join that of the node at address. Its error says why not.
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
	stranger := transport.NewNode(c.config.Network, c.log)
	defer stranger.Close()
	stranger.Identify(func() transport.Hello {
		return transport.Hello{Release: c.config.Release, Features: uint64(c.ownFeatures())}
	})
	answer, err := askToJoin(ctx, stranger, address, joinRequest{})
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
