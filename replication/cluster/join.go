package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/replication/internal/feature"
	"github.com/siltmq/siltmq/replication/transport"
)

// A node that is no member yet asks all the peers that it knows how they stand.
// If any is a member, the node asks that one to add it to the roster. If all
// answer and none is a member, one of them founds the cluster: the one that has
// queues from running alone, or else the one whose name sorts first. In any other
// case the node pauses and asks again.
//
// A stale DNS record can lead to another node than the one that was meant. Any
// member will do for joining, but only a peer itself can say that it is none.

// joinRetry is the pause between two rounds of asking other nodes.
const joinRetry = 100 * time.Millisecond

func (c *Cluster) startAlone() error {
	if c.config.Definitions.Joined() {
		return errors.New("the data directory belongs to a cluster member, so cluster-peers and cluster-secret-file must be set")
	}
	c.identity.Store(&identity{Name: c.config.Name, ID: firstID})
	c.roster.Store(new(roster).with(member{ID: firstID, Name: c.config.Name}))
	c.startServices()
	return nil
}

func (c *Cluster) hasQueues() (has bool) {
	c.config.Definitions.View(func(s *meta.State) { has = s.Total(meta.KindQueue) > 0 })
	return has
}

// becomeMember gives the node its id and first roster. founding says that it
// is to start group zero by itself.
func (c *Cluster) becomeMember(ctx context.Context, log *ledger.Replica) (founding bool, err error) {
	id, err := c.loadIdentity()
	if err != nil {
		return false, err
	}
	if err := c.refoundIfRestored(&id, log); err != nil {
		return false, err
	}
	tx := c.config.Ledger.Begin()
	logOwner := tx.Progress(log).Member // the id under which the log was written, or zero
	_, _ = tx.Commit()                  // it wrote nothing
	known := storedRoster(c.config.Definitions)
	if known.LastID < id.ID {
		known = id.Roster
	}
	c.roster.Store(id.Fence.over(known))
	// A node has lost its log if it has the cluster's definitions without it.
	hasDefinitions := known != id.Roster
	logIsMissing := hasDefinitions && logOwner != id.ID
	lost := id.ID != 0 && (log.Damaged() || logIsMissing)
	alone := len(known.Members) == 1
	if lost && !alone {
		c.log.Warn("this node has lost Raft state, and joins its cluster anew")
		id.Former = id.ID
		id.ID = 0
		id.Token = rand.Text()
	}
	if err := c.saveIdentity(id); err != nil {
		return false, err
	}
	if err := c.listen(); err != nil {
		return false, err
	}
	if err := c.refuseIfDismissed(); err != nil {
		return false, err
	}
	if id.ID == 0 {
		err = c.joinOrFound(ctx)
	} else {
		_, _, err = c.survey(ctx)
	}
	logIsStale := logOwner != 0 && (lost || logOwner != c.Self())
	if err == nil && logIsStale {
		logOwner = 0
		err = c.config.Ledger.Reset(log.Queue(), 0)
	}
	return logOwner == 0 && len(c.roster.Load().Members) == 1, err
}

// survey asks all other known nodes how they stand. It fails if this node is
// refused by some and accepted by none that is a member, or has the wrong secret for all.
func (c *Cluster) survey(ctx context.Context) (answers map[string]joinAnswer, addresses map[string]string, err error) {
	addresses = maps.Clone(c.config.Peers)
	for _, m := range c.roster.Load().Members {
		addresses[m.Name] = c.addressOf(m)
	}
	delete(addresses, c.config.Name)
	type outcome struct {
		name string
		joinAnswer
		err error
	}
	outcomes := make(chan outcome)
	for name, address := range addresses {
		go func() {
			answer, err := askToJoin(ctx, c.node, address, joinRequest{})
			c.handleRefusal(ctx, name, address, err)
			outcomes <- outcome{name: name, joinAnswer: answer, err: err}
		}()
	}
	answers = map[string]joinAnswer{}
	var refusal, wrongSecret error
	wrongSecrets := 0
	accepted := false
	for range addresses {
		o := <-outcomes
		if isRefusal(o.err) {
			refusal = fmt.Errorf("node '%s' refuses this one: %w", o.name, o.err)
		} else if errors.Is(o.err, transport.ErrSecret) {
			wrongSecrets++
			wrongSecret = fmt.Errorf("node '%s': %w", o.name, transport.ErrSecret)
		} else if o.err == nil && (o.Formed || o.from == o.name) {
			answers[o.name] = o.joinAnswer
			accepted = accepted || o.Formed
		}
	}
	if wrongSecrets == len(addresses) && wrongSecret != nil {
		return nil, nil, wrongSecret
	}
	if accepted {
		refusal = nil
	}
	return answers, addresses, cmp.Or(c.errDismissed(), refusal)
}

// joinOrFound returns once this node has an id, or has been refused for good.
func (c *Cluster) joinOrFound(ctx context.Context) error {
	id := *c.identity.Load()
	self := member{Name: id.Name, Address: c.config.Peers[id.Name], Token: id.Token}
	lastLogged := ""
	for {
		answers, addresses, err := c.survey(ctx)
		if err != nil {
			return err
		}
		founder := id.Name
		hasQueues := c.hasQueues()
		formed := id.Cluster != ""
		common := c.ownFeatures()
		for _, name := range slices.Sorted(maps.Keys(answers)) {
			a := answers[name]
			common &= a.Features
			formed = formed || a.Formed
			if a.Formed {
				if joined, err := c.join(ctx, addresses[name], self); joined || err != nil {
					return err
				}
				continue
			}
			winsByQueues := a.HasQueues && !hasQueues
			winsByName := a.HasQueues == hasQueues && name < founder
			if winsByQueues || winsByName {
				founder = name
				hasQueues = a.HasQueues
			}
		}
		allAnswered := len(answers) == len(addresses)
		if !formed && allAnswered && founder == id.Name {
			return c.found(id, self, common)
		}
		absent := slices.DeleteFunc(slices.Sorted(maps.Keys(addresses)), func(name string) bool {
			_, ok := answers[name]
			return ok
		})
		if news := fmt.Sprint(absent); news != lastLogged {
			lastLogged = news
			c.log.Info("waiting for the cluster", "unreachable", absent)
		}
		select {
		case <-time.After(joinRetry):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// found makes this node the first member of a new cluster, with the features that all its peers have.
func (c *Cluster) found(id identity, self member, features feature.Set) error {
	self.ID = firstID
	empty := &roster{Founder: id.Name, Features: features}
	id.ID = firstID
	id.Cluster = rand.Text()
	id.Roster = empty.with(self)
	c.roster.Store(id.Roster)
	c.log.Info("founding the cluster")
	return c.saveIdentity(id)
}

// join asks the member at address to add this node to the roster.
func (c *Cluster) join(ctx context.Context, address string, self member) (joined bool, err error) {
	if c.identity.Load().Cluster == "" && c.hasQueues() {
		return false, errors.New("this node has queues of its own, which joining a cluster would drop; only a cluster's first member may bring any")
	}
	request := joinRequest{Member: &self, Former: c.identity.Load().Former}
	answer, _ := askToJoin(ctx, c.node, address, request) // any failure but a refusal is tried again
	return c.handleJoinAnswer(answer)
}

func (c *Cluster) handleJoinAnswer(answer joinAnswer) (joined bool, err error) {
	id := *c.identity.Load()
	if answer.Refusal != "" {
		return false, errors.New(answer.Refusal)
	}
	if answer.Roster == nil {
		return false, nil
	}
	id.ID = answer.Roster.byName(id.Name).ID
	id.Cluster = answer.Cluster
	id.Roster = answer.Roster
	if id.Cluster == "" || id.ID == 0 || id.ID > id.Roster.LastID {
		return false, errors.New("the cluster's answer to the join gives this node no valid id")
	}
	id.Former = 0
	c.roster.Store(id.Roster)
	c.log.Info("joined the cluster", "id", id.ID)
	return true, c.saveIdentity(id)
}
