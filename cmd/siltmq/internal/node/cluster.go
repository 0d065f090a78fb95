package node

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/siltmq/siltmq/broker/classic"
	"github.com/siltmq/siltmq/cmd/siltmq/internal/config"
	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/replication/cluster"
)

// joinCluster also serves a node that runs alone, as a cluster with no network.
func (n *node) joinCluster(ctx context.Context, classics *classic.Type) (err error) {
	cfg := &n.config
	member := cluster.Config{
		Name: cfg.NodeName, Peers: cfg.ClusterPeers, Listen: cfg.ClusterListen, FS: disk.OS, IdentityFile: n.dir.Membership(),
		Definitions: n.definitions, Ledger: n.ledger, Classic: classics, Logger: n.log, NeedsMajority: cfg.DefinitionsFile != "",
		Release: Version, Superseded: n.stage.Superseded,
	}
	member.Dismissed = func(reason error) { n.dismissed <- reason }
	if len(cfg.ClusterPeers) > 0 {
		if err := n.followSecrets(); err != nil {
			return err
		}
		peers := newNamedPeers(peerSockets{n.descriptors}, n.log)
		if err := peers.awaitName(ctx, n.addressToAwait()); err != nil {
			return err
		}
		member.Network = n.secrets.NetworkOver(peers)
	}
	n.cluster, err = cluster.Start(ctx, member)
	return err
}

// addressToAwait must resolve before the node goes on. That is the one to listen on, except
// that a new node in DNS waits for its own record: it should not join while no member can dial it.
func (n *node) addressToAwait() string {
	cfg := &n.config
	own := cfg.ClusterPeers[cfg.NodeName]
	if cfg.ClusterDNS != "" && !n.definitions.Joined() {
		return own
	}
	return cmp.Or(cfg.ClusterListen, own)
}

// answerTime lets the answer to a request go out before the node restarts.
const answerTime = 200 * time.Millisecond

// requestJoin has Run restart the node as a member of seed's cluster.
func (n *node) requestJoin(ctx context.Context, seed string) error {
	var peers config.Peers
	if err := peers.UnmarshalText([]byte(seed)); err != nil {
		return err
	}
	if len(peers) != 1 {
		return errors.New("name one member, as NAME=HOST:PORT")
	}
	for _, address := range peers {
		if err := n.cluster.VetJoin(ctx, address); err != nil {
			return err
		}
	}
	select {
	case n.joins <- peers:
		return nil
	default:
		return errors.New("this node is already joining a cluster")
	}
}

// wipeForJoin empties the data directory of a closed node that is to join
// another cluster. After each step it would still start as its own.
func (n *node) wipeForJoin() error {
	lock, err := n.dir.Lock(disk.OS)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if state, err := meta.ReadLocal(n.dir.Definitions()); err != nil || state.Total(meta.KindQueue) > 0 {
		return cmp.Or(err, errors.New("a queue was declared meanwhile"))
	}
	discarded := n.dir.Messages() + ".discarded"
	if err := errors.Join(os.RemoveAll(discarded), os.Rename(n.dir.Messages(), discarded)); err != nil {
		return err
	}
	for _, path := range []string{n.dir.Definitions(), n.dir.Membership(), discarded} {
		if err := errors.Join(disk.OS.SyncDir(string(n.dir)), os.RemoveAll(path)); err != nil {
			return err
		}
	}
	return nil
}
