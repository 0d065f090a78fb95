package cluster

import (
	"cmp"
	"fmt"

	"github.com/siltmq/siltmq/replication/internal/feature"
	"github.com/siltmq/siltmq/replication/transport"
)

func (c *Cluster) listen() error {
	c.network = &network{direct: c.config.Network, relay: c.dialRelay, conns: map[*trackedConn]struct{}{}, relayed: map[string]int{}}
	c.node = transport.NewNode(c.network, c.log)
	c.node.Identify(func() transport.Hello {
		id := c.identity.Load()
		return transport.Hello{Cluster: id.Cluster, Name: id.Name, ID: id.ID, Release: c.config.Release, Features: uint64(c.ownFeatures())}
	})
	c.node.Admit(c.admit)
	c.node.Handle(joinService, c.serveJoin)
	c.node.Handle(dismissalService, c.serveDismissal)
	address, err := c.node.Listen(cmp.Or(c.config.Listen, c.config.Peers[c.config.Name]))
	if err != nil {
		return fmt.Errorf("cannot listen for the cluster: %w", err)
	}
	c.log.Info("listening", "protocol", "cluster", "address", address.String())
	return nil
}

// admit decides whether to take a connection from a peer that knows the secret.
func (c *Cluster) admit(peer transport.Hello) error {
	id := c.identity.Load()
	r := c.roster.Load()
	switch {
	case c.isAcrossRestore(peer.Cluster):
		return transport.ErrNotReady
	case peer.Cluster != "" && id.Cluster != "" && peer.Cluster != id.Cluster:
		return fmt.Errorf("the data directories of '%s' and '%s' belong to different clusters", peer.Name, id.Name)
	case peer.Service == dismissalService: // this is how a dropped node learns of that
	case r.hasDropped(peer.ID):
		return errDropped(peer.Name)
	case !feature.Set(peer.Features).Has(r.Features):
		return errTooOld(r, peer)
	case peer.Service == joinService: // the caller need not be a member, nor this node serve yet
	case !c.serving.Load(): // the members dial a newcomer before it has heard its id
		return transport.ErrNotReady
	case peer.ID == 0 || peer.To != id.ID:
		return fmt.Errorf("node '%s' is not the member that was asked for", id.Name)
	}
	return nil
}

func errDropped(name string) error {
	return fmt.Errorf("node '%s' %s, or left out of a forced recovery; empty its data directory to join again", name, droppedPhrase)
}
