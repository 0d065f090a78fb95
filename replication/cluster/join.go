package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/replication/internal/feature"
	"github.com/siltmq/siltmq/replication/transport"
)

const (
	joinService = "join"
	joinPause   = 100 * time.Millisecond
	// maxJoinMessage has room for a roster of thousands.
	maxJoinMessage = 1 << 20
)

type joinRequest struct {
	// Member is nil in a mere question.
	Member *member
	// Former is the id that it had before it lost its Raft state, or zero.
	Former uint64 `json:",omitempty"`
}

type joinAnswer struct {
	// Formed says that the answering node is a member. If not, HasQueues
	// decides who founds the cluster.
	Formed, HasQueues bool
	Features          feature.Set `json:",omitempty"` // the answering node's own
	Refusal           string
	Cluster           string
	Names             []string // of the members
	Roster            *roster  // once the join has succeeded
}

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
	tx := c.config.Ledger.Begin()
	wrote := tx.Progress(log).Member
	_, _ = tx.Commit() // it wrote nothing
	known := storedRoster(c.config.Definitions)
	if known.LastID < id.ID {
		known = id.Roster
	}
	c.roster.Store(id.Fence.over(known))
	// A node has lost its log if it has the cluster's definitions without it.
	lost := id.ID != 0 && (log.Damaged() || wrote != id.ID && known != id.Roster)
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
	if err := c.stayDismissed(); err != nil {
		return false, err
	}
	if id.ID == 0 {
		err = c.joinOrFound(ctx)
	} else {
		_, _, err = c.survey(ctx)
	}
	if err == nil && wrote != 0 && (lost || wrote != c.Self()) {
		wrote = 0
		err = c.config.Ledger.Reset(log.Queue(), 0)
	}
	return wrote == 0 && len(c.roster.Load().Members) == 1, err
}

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

func (c *Cluster) admit(peer transport.Hello) error {
	id := c.identity.Load()
	r := c.roster.Load()
	switch {
	case peer.Cluster != "" && id.Cluster != "" && peer.Cluster != id.Cluster:
		return fmt.Errorf("the data directories of '%s' and '%s' belong to different clusters", peer.Name, id.Name)
	case peer.Service == dismissalService:
	case peer.ID != 0 && peer.ID <= r.LastID && r.byID(peer.ID).ID == 0:
		return errDropped(peer.Name)
	case !feature.Set(peer.Features).Has(r.Features):
		return errTooOld(r, peer)
	case peer.Service == joinService:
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

func (c *Cluster) ask(ctx context.Context, address string, request joinRequest) (answer joinAnswer, err error) {
	conn, _, err := c.node.Dial(ctx, address, joinService, 0)
	if err != nil {
		return answer, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(3 * submitTimeout))
	if err := json.NewEncoder(conn).Encode(request); err != nil {
		return answer, err
	}
	return answer, json.NewDecoder(io.LimitReader(conn, maxJoinMessage)).Decode(&answer)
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
			answer, err := c.ask(ctx, address, joinRequest{})
			c.heedRefusal(ctx, name, address, err)
			outcomes <- outcome{name: name, joinAnswer: answer, err: err}
		}()
	}
	answers = map[string]joinAnswer{}
	var refusal, wrongSecret error
	secrets := 0
	accepted := false
	for range addresses {
		o := <-outcomes
		if _, refused := errors.AsType[*transport.RefusedError](o.err); refused {
			refusal = fmt.Errorf("node '%s' refuses this one: %w", o.name, o.err)
		} else if errors.Is(o.err, transport.ErrSecret) {
			secrets++
			wrongSecret = fmt.Errorf("node '%s': %w", o.name, transport.ErrSecret)
		} else if o.err == nil {
			answers[o.name] = o.joinAnswer
			accepted = accepted || o.Formed
		}
	}
	if secrets == len(addresses) && wrongSecret != nil {
		return nil, nil, wrongSecret
	}
	if accepted {
		refusal = nil
	}
	return answers, addresses, cmp.Or(c.errDismissed(), refusal)
}

func (c *Cluster) joinOrFound(ctx context.Context) error {
	id := *c.identity.Load()
	self := member{Name: id.Name, Address: c.config.Peers[id.Name], Token: id.Token}
	for waiting := ""; ; {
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
			} else if a.HasQueues && !hasQueues || a.HasQueues == hasQueues && name < founder {
				founder = name
				hasQueues = a.HasQueues
			}
		}
		if !formed && len(answers) == len(addresses) && founder == id.Name {
			self.ID = firstID
			id.ID, id.Cluster, id.Roster = firstID, rand.Text(), (&roster{Founder: id.Name, Features: common}).with(self)
			c.roster.Store(id.Roster)
			c.log.Info("founding the cluster")
			return c.saveIdentity(id)
		}
		absent := slices.DeleteFunc(slices.Sorted(maps.Keys(addresses)), func(name string) bool {
			_, ok := answers[name]
			return ok
		})
		if news := fmt.Sprint(absent); news != waiting {
			waiting = news
			c.log.Info("waiting for the cluster", "unreachable", absent)
		}
		select {
		case <-time.After(joinPause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *Cluster) join(ctx context.Context, address string, self member) (bool, error) {
	if c.identity.Load().Cluster == "" && c.hasQueues() {
		return false, errors.New("this node has queues of its own, which joining a cluster would drop; only a cluster's first member may bring any")
	}
	answer, _ := c.ask(ctx, address, joinRequest{Member: &self, Former: c.identity.Load().Former}) // any failure but a refusal is tried again
	return c.heedAnswer(answer)
}

func (c *Cluster) heedAnswer(answer joinAnswer) (joined bool, err error) {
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

func (c *Cluster) serveJoin(conn net.Conn, from transport.Hello) {
	var request joinRequest
	_ = conn.SetDeadline(time.Now().Add(3 * submitTimeout))
	if json.NewDecoder(io.LimitReader(conn, maxJoinMessage)).Decode(&request) != nil {
		return
	}
	id := c.identity.Load()
	answer := joinAnswer{Formed: id.Cluster != "", HasQueues: c.hasQueues(), Features: c.ownFeatures(), Cluster: id.Cluster}
	for _, m := range c.roster.Load().Members {
		answer.Names = append(answer.Names, m.Name)
	}
	if m := request.Member; m != nil && c.serving.Load() {
		var next *roster
		err := c.changeRoster(func(r *roster) (*roster, error) {
			switch old := r.byName(m.Name); {
			case r.LastID < c.Self():
				return nil, errors.New("this node is still joining")
			case m.Name == "" || m.Address == "" || m.Token == "":
				answer.Refusal = "a member needs a name, an address and a token"
				return nil, errors.New(answer.Refusal)
			case !feature.Set(from.Features).Has(r.Features): // they came into force just now
				answer.Refusal = errTooOld(r, from).Error()
				return nil, errors.New(answer.Refusal)
			case old.Token == m.Token:
				next = r
			case request.Former != 0 && request.Former <= r.LastID && r.byID(request.Former).ID == 0:
				// Its queues may have gone on without it, and it would lead its old replicas beside them.
				answer.Refusal = errDropped(m.Name).Error()
				return nil, errors.New(answer.Refusal)
			case old.ID != 0 && c.engine.Live(old.ID):
				answer.Refusal = fmt.Sprintf("the name '%s' is in use by a running member at %s", m.Name, old.Address)
				return nil, errors.New(answer.Refusal)
			default:
				next = r.with(member{ID: r.LastID + 1, Name: m.Name, Address: m.Address, Token: m.Token})
			}
			return next, nil
		})
		if err == nil {
			answer.Roster = next
		}
	}
	_ = json.NewEncoder(conn).Encode(answer) // the other side asks again
}
