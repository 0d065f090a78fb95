package cluster

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/replication/internal/feature"
	"github.com/siltmq/siltmq/replication/multiraft"
)

// A restore turns the members of an empty cluster into those of one that was backed
// up (package clusterbackup). Each takes the id of the old member that it stands for,
// so the queues' replicas go on as they are. Names, addresses and the cluster's id are
// new. The old log of the definitions would bring the old ones back, so that group
// alone starts afresh, from one snapshot that all members share.

// restored is a member's record of the restore that made it.
type restored struct {
	Backup string `json:"backup"`
	// Replaced is the id of the empty cluster.
	Replaced string `json:"replaced"`
	// Refound says that the ledger still has the old log of the definitions.
	Refound bool `json:"refound,omitempty"`
}

// Restoration is what a node is to become. It is no part of the stable API, nor are the methods in this file.
type Restoration struct {
	// Cluster is the new cluster's id, and Backup that of the backup.
	Cluster, Backup string
	// Definitions are the old cluster's, and Names has a member of this one for each of its members.
	Definitions *meta.State
	Names       map[string]string
	// Omit picks the objects to leave out.
	Omit func(meta.Object) bool
	// HasLedger is false for a member that the backup lacks. It joins anew, as one that lost its disk.
	HasLedger bool
}

// ID returns the cluster's id.
func (c *Cluster) ID() string { return c.identity.Load().Cluster }

// RestoredFrom returns the id of the backup that this node was restored from, if any.
func (c *Cluster) RestoredFrom() string {
	if r := c.identity.Load().Restored; r != nil {
		return r.Backup
	}
	return ""
}

// HomeOf names the node that a classic queue lives on.
func (c *Cluster) HomeOf(def *meta.Queue) string { return c.homeOf(def) }

// MembersIn returns the members' names by id. It is no part of the stable API.
func MembersIn(definitions *meta.State) map[uint64]string {
	names := map[uint64]string{}
	for _, m := range rosterIn(definitions).Members {
		names[m.ID] = m.Name
	}
	return names
}

// Successor returns the snapshot of the definitions, which is the same on all
// members, and the identity file that this node is to start with.
func (c *Cluster) Successor(r *Restoration) (definitions, identityFile []byte, err error) {
	old := rosterIn(r.Definitions)
	next, err := old.movedTo(storedRoster(c.config.Definitions), r.Names)
	if err != nil {
		return nil, nil, err
	}
	definitions = r.Definitions.Rewritten(func(o meta.Object) meta.Object {
		if r.Omit(o) {
			return nil
		}
		if p, ok := o.(meta.Parameter); ok && p.VHost == "" && p.Name == broker.MembersParameter {
			return next.command().Object
		}
		if q, ok := o.(meta.Queue); ok && q.Home != "" {
			q.Home = cmp.Or(r.Names[q.Home], q.Home)
			return q
		}
		return o
	})
	self := next.byName(c.config.Name)
	id := identity{Version: identityVersion, Cluster: r.Cluster, Name: self.Name, Token: self.Token, ID: self.ID, Roster: next}
	id.Restored = &restored{Backup: r.Backup, Replaced: c.ID(), Refound: r.HasLedger}
	identityFile, _ = json.MarshalIndent(id, "", "  ") // it always encodes
	return definitions, identityFile, nil
}

// movedTo returns r with the members of hosts in the places that names gives them.
func (r *roster) movedTo(hosts *roster, names map[string]string) (*roster, error) {
	if !feature.All.Has(r.Features) {
		return nil, refuse("the backup is of a later release, which had features that this one lacks")
	}
	if len(r.Members) != len(hosts.Members) {
		return nil, refuse("the backup is of %d nodes, and this cluster has %d", len(r.Members), len(hosts.Members))
	}
	next := &roster{Version: r.Version + 1, LastID: r.LastID, Founder: cmp.Or(names[r.Founder], r.Founder), Features: r.Features}
	for _, m := range r.Members {
		host := hosts.byName(names[m.Name])
		if host.ID == 0 || next.byName(host.Name).ID != 0 {
			return nil, refuse("the backup's node '%s' has no node of its own in this cluster", m.Name)
		}
		next.Members = append(next.Members, member{ID: m.ID, Name: host.Name, Address: host.Address, Token: host.Token})
	}
	return next, nil
}

// refoundIfRestored starts the log of the definitions afresh at a restored node's
// first start. The caller saves id before the log is used.
func (c *Cluster) refoundIfRestored(id *identity, log *ledger.Replica) error {
	if id.Restored == nil || !id.Restored.Refound {
		return nil
	}
	voters := slices.Sorted(slices.Values(id.Roster.cutoff().Kept))
	if err := multiraft.Refound(c.config.Ledger, log, id.ID, voters, c.config.Definitions.Applied()); err != nil {
		return fmt.Errorf("starting the restored log of the definitions: %w", err)
	}
	id.Restored.Refound = false
	return nil
}

// isAcrossRestore reports whether one of this node and a caller from a cluster has switched
// to a restore, and the other is about to. A refusal would keep either from starting.
func (c *Cluster) isAcrossRestore(cluster string) bool {
	id := c.identity.Load()
	if cluster == "" || cluster == id.Cluster {
		return false
	}
	if id.Restored != nil && cluster == id.Restored.Replaced {
		return true
	}
	return c.config.Superseded != nil && c.config.Superseded(cluster)
}
