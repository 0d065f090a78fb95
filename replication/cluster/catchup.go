package cluster

import (
	"errors"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/core/meta"
)

const (
	// foundingWait is how long a new cluster waits for its other first members,
	// and catchUpWait how long a restarted node waits for a majority, before they serve.
	foundingWait = 10 * time.Second
	catchUpWait  = 3 * time.Second
	// majorityNotice is how long a node waits for a majority before it says so.
	majorityNotice = time.Second
	// foundingRetry is how often a new member looks whether the other first members vote.
	foundingRetry = 25 * time.Millisecond
)

// catchUp brings a starting node's definitions up to date:
//
//  1. A founder writes the first roster.
//  2. A new member waits until its definitions list it. Before that they are not
//     this cluster's, so this wait has no limit.
//  3. It then gives the other configured peers up to foundingWait to join, so that
//     the first queues get all their replicas.
//  4. Every node commits an empty change, and so has applied all earlier ones. If
//     no majority answers within catchUpWait, it serves what it has, without a lease.
func (c *Cluster) catchUp() error {
	d := c.definitions
	if !c.isOnStoredRoster() {
		if err := c.awaitFormation(); err != nil {
			return err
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

// isOnStoredRoster reports whether the definitions have reached the change that gave this node its id.
func (c *Cluster) isOnStoredRoster() bool { return storedRoster(c.definitions).LastID >= c.Self() }

// awaitFormation takes the first three steps of catchUp.
func (c *Cluster) awaitFormation() error {
	first := *c.identity.Load().Roster
	if c.Self() == firstID {
		first.Version = 1
		if _, err := c.definitions.submit(submitTimeout, first.command()); err != nil {
			return err
		}
	}
	deadline := time.Now().Add(foundingWait)
	if !c.await(c.isOnStoredRoster, nil, forever) {
		return meta.ErrClosed
	}
	// One who joins later may well be told of peers that are down.
	isFirstMember := first.LastID <= uint64(len(c.config.Peers))
	// This waits for other nodes to start and catch up, which only the group's status shows.
	for !c.peersHaveJoined(isFirstMember) && time.Now().Before(deadline) {
		if !c.pause(foundingRetry) {
			return meta.ErrClosed
		}
	}
	return nil
}

// peersHaveJoined reports whether all configured peers vote on the definitions.
func (c *Cluster) peersHaveJoined(mustBeConnected bool) bool {
	r := storedRoster(c.definitions)
	voters := c.definitions.group.Status().Voters
	for name := range c.config.Peers {
		id := r.byName(name).ID
		if !slices.Contains(voters, id) {
			return false
		}
		if mustBeConnected && !c.engine.Live(id) {
			return false
		}
	}
	return true
}

// awaitMajority commits an empty change, however long that takes.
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
