package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"
)

const (
	// foundingWait is how long a new cluster waits for its other first members,
	// and catchUpWait how long a restarted node waits for a majority, before they serve.
	foundingWait = 10 * time.Second
	catchUpWait  = 3 * time.Second
	// majorityNotice is how long a node waits for a majority before it says so.
	majorityNotice = time.Second
)

// catchUp waits until the definitions are this cluster's and, for a while,
// until they are current.
func (c *Cluster) catchUp(ctx context.Context) error {
	d := c.definitions
	first := *c.identity.Load().Roster
	isNew := storedRoster(d).LastID < c.Self()
	if isNew && c.Self() == firstID {
		first.Version = 1
		if _, err := d.submit(submitTimeout, first.command()); err != nil {
			return err
		}
	}
	for patience := time.Now().Add(foundingWait); isNew; {
		r := storedRoster(d)
		voters := d.group.Status().Voters
		complete := !slices.ContainsFunc(slices.Collect(maps.Keys(c.config.Peers)), func(name string) bool {
			id := r.byName(name).ID
			return !slices.Contains(voters, id) || first.LastID <= uint64(len(c.config.Peers)) && !c.engine.Live(id)
		})
		if r.LastID >= c.Self() && (complete || time.Now().After(patience)) {
			break
		}
		select {
		case <-time.After(joinPause / 4):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if c.config.NeedsMajority {
		return c.awaitMajority()
	}
	_, err := d.submit(catchUpWait)
	if errors.Is(err, errNoMajority) {
		c.log.Warn("serving without a majority of the cluster; nothing can be published or declared until there is one")
		return nil
	}
	return err
}

func (c *Cluster) awaitMajority() error {
	_, err := c.definitions.submit(majorityNotice)
	if errors.Is(err, errNoMajority) {
		c.log.Info("waiting for a majority of the cluster, to load definitions")
	}
	for errors.Is(err, errNoMajority) {
		_, err = c.definitions.submit(submitTimeout)
	}
	return err
}
