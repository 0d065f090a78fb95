package cluster

import (
	"cmp"
	"fmt"

	"github.com/siltmq/siltmq/replication/internal/feature"
	"github.com/siltmq/siltmq/replication/transport"
)

// firstRelease is the one whose greeting names no release.
const firstRelease = "0.1.0"

func (c *Cluster) ownFeatures() feature.Set {
	if c.config.Withhold {
		return 0
	}
	return feature.All
}

// Features names what the cluster has put in force, because every member has it.
func (c *Cluster) Features() []string { return c.roster.Load().Features.Names() }

// releaseOf returns the version that a member last ran. It is empty if this run has never reached it.
func (c *Cluster) releaseOf(id uint64) string {
	if id == c.Self() {
		return c.config.Release
	}
	if hello := c.peer(id).hello; hello.ID != 0 {
		return cmp.Or(hello.Release, firstRelease)
	}
	return ""
}

// errTooOld refuses a node that could not follow what the cluster already does.
func errTooOld(r *roster, peer transport.Hello) error {
	return fmt.Errorf("node '%s' runs release %s, which lacks what its cluster already uses (%v); upgrade it",
		peer.Name, cmp.Or(peer.Release, firstRelease), r.Features&^feature.Set(peer.Features))
}

// commonFeatures returns what all members of r are running with now.
func (c *Cluster) commonFeatures(r *roster) feature.Set {
	common := c.ownFeatures()
	for _, m := range r.Members {
		if p := c.peer(m.ID); p.pipe != nil {
			common &= feature.Set(p.hello.Features)
		} else if m.ID != c.Self() {
			return 0
		}
	}
	return common
}

// enableFeatures puts in force what all members have come to have.
func (c *Cluster) enableFeatures() {
	if r := c.roster.Load(); r.Features.Has(c.commonFeatures(r)) {
		return
	}
	var added feature.Set
	err := c.changeRoster(func(r *roster) (*roster, error) {
		added = c.commonFeatures(r) &^ r.Features
		if added == 0 {
			return r, nil
		}
		next := *r
		next.Features |= added
		return &next, nil
	})
	if err == nil && added != 0 {
		c.log.Info("every member has been upgraded, so new features are in force", "features", added.String())
	}
}

// AllowsUndo reports whether every member can keep a deleted queue for an undo.
func (d *definitions) AllowsUndo() bool {
	return d.cluster.roster.Load().Features.Has(feature.HiddenQueues)
}

// raiseFormat keeps release 0.1 from opening a directory whose cluster has left it behind.
func (c *Cluster) raiseFormat() error {
	if c.roster.Load().Features == 0 {
		return nil
	}
	return c.config.Ledger.UseNewFormat()
}

// allowsOrigins reports whether every member, and this node's directory, can store a message's origin.
func (c *Cluster) allowsOrigins() bool {
	if c.node != nil && !c.roster.Load().Features.Has(feature.Envelopes) {
		return false
	}
	return c.config.Ledger.AllowsNewFormat()
}
