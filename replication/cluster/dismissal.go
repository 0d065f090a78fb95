package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/siltmq/siltmq/replication/transport"
)

// Members that the cluster has dropped must not go on together as a second
// cluster. So a node that learns that it was dropped is dismissed: it records
// that, stops, tells the members that it knew, and never starts again. It can
// learn in three ways: a member refuses it, a survivor of a forced recovery
// calls it, or another dismissed node does.
//
// A node does not believe this from one that it has dropped itself. If both sides
// of a partition were recovered by force, they stay apart and neither stops.

const (
	dismissalService = "dismissal"
	// droppedPhrase is in the refusal of a dropped member by every release.
	droppedPhrase = "was forgotten or replaced"
	// inquiryPeriod is how often absent and lost members are called.
	inquiryPeriod = time.Second
	// callLostFor is how long the addresses of lost members are called.
	callLostFor = 30 * 24 * time.Hour
)

// dismissal is a node's record of having been dropped, and of who else was.
type dismissal struct {
	cutoff
	ToldBy string `json:"told_by"`
}

// errDismissed is nil unless this node is out.
func (c *Cluster) errDismissed() error {
	d := c.dismissal.Load()
	if d == nil {
		return nil
	}
	return fmt.Errorf("node '%s' %s, or left out of a forced recovery, as it was told by '%s'; empty its data directory to join again",
		c.config.Name, droppedPhrase, d.ToldBy)
}

// dismiss takes this node out for good.
func (c *Cluster) dismiss(d *dismissal) {
	if !c.dismissal.CompareAndSwap(nil, d) {
		return
	}
	err := c.amendIdentity(func(id *identity) error {
		id.Dismissed = d
		return nil
	})
	if err != nil {
		c.log.Error("could not record that this node is no longer a member", "error", err)
	}
	c.end()
	if c.serving.Load() {
		go c.Close() // Close waits for the goroutine that this runs on
	}
	if c.config.Dismissed != nil {
		c.config.Dismissed(c.errDismissed())
	}
	c.announceDismissal()
}

// refuseIfDismissed fails the start of a node that is out, after it has told the others once more.
func (c *Cluster) refuseIfDismissed() error {
	d := c.identity.Load().Dismissed
	if d == nil {
		return nil
	}
	c.dismissal.Store(d)
	c.announceDismissal()
	return c.errDismissed()
}

// announceDismissal calls the members that were dropped with this one.
func (c *Cluster) announceDismissal() {
	var calls sync.WaitGroup
	for _, m := range c.roster.Load().Members {
		if m.ID != c.Self() && c.dismissal.Load().drops(m.ID) {
			// The node's life has ended by now. One that does not answer is told by others, or not at all.
			calls.Go(func() { _ = c.compareCutoffs(context.Background(), c.addressOf(m)) })
		}
	}
	calls.Wait()
}

func (c *Cluster) ownCutoff() cutoff {
	if d := c.dismissal.Load(); d != nil {
		return d.cutoff
	}
	return c.roster.Load().cutoff()
}

// compareCutoffs tells the node at address who is out, and hears the same from it.
func (c *Cluster) compareCutoffs(ctx context.Context, address string) error {
	conn, peer, err := c.node.Dial(ctx, address, dismissalService, 0)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	return c.exchangeCutoffs(conn, peer)
}

func (c *Cluster) serveDismissal(conn net.Conn, peer transport.Hello) {
	_ = c.exchangeCutoffs(conn, peer) // the caller tries again
}

func (c *Cluster) exchangeCutoffs(conn net.Conn, peer transport.Hello) error {
	const limit = 3 * time.Second
	_ = conn.SetDeadline(time.Now().Add(limit))
	own := c.ownCutoff()
	if err := json.NewEncoder(conn).Encode(own); err != nil {
		return err
	}
	var theirs cutoff
	if err := json.NewDecoder(io.LimitReader(conn, maxJoinMessage)).Decode(&theirs); err != nil {
		return err
	}
	id := c.identity.Load()
	isCredible := peer.Cluster == id.Cluster && !own.drops(peer.ID)
	if isCredible && id.ID != 0 && theirs.drops(id.ID) {
		c.dismiss(&dismissal{cutoff: theirs, ToldBy: peer.Name})
	}
	return nil
}

// handleRefusal takes the error from dialling a node. If that says that this one was dropped, it is dismissed.
func (c *Cluster) handleRefusal(ctx context.Context, name, address string, err error) {
	if !saysDropped(err) {
		return
	}
	// A later release answers this, which dismisses this node. Release 0.1 refuses
	// it too, and so says nothing of other members.
	err = c.compareCutoffs(ctx, address)
	if r := c.roster.Load(); saysDropped(err) && r.byName(name).ID != 0 {
		c.dismiss(&dismissal{cutoff: r.without(c.config.Name).cutoff(), ToldBy: name})
	}
}

func saysDropped(err error) bool {
	refusal, refused := errors.AsType[*transport.RefusedError](err)
	return refused && strings.Contains(refusal.Reason, droppedPhrase)
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*transport.RefusedError](err)
	return refused
}

// startInquiries keeps asking the unreachable members whether this node is still a
// member, and telling those that a forced recovery dropped that they are not.
func (c *Cluster) startInquiries() {
	var told sync.Map // for each address at which somebody has answered, the fence that it was told of
	c.repeat(inquiryPeriod, func() {
		var calls sync.WaitGroup
		defer calls.Wait()
		for _, m := range c.roster.Load().Members {
			if !c.engine.Live(m.ID) {
				calls.Go(func() {
					_, err := c.greet(c.life, m)
					c.handleRefusal(c.life, m.Name, c.addressOf(m), err)
				})
			}
		}
		f := c.identity.Load().Fence
		if f == nil || time.Now().After(f.CallUntil) {
			return
		}
		for _, address := range f.Lost {
			if earlier, _ := told.Load(address); earlier == f {
				continue
			}
			calls.Go(func() {
				err := c.compareCutoffs(c.life, address)
				if err == nil || isRefusal(err) {
					told.Store(address, f)
				}
			})
		}
	})
}

// greet returns how the node at a member's address introduces itself. Every release answers, even while it starts.
func (c *Cluster) greet(ctx context.Context, m member) (transport.Hello, error) {
	conn, peer, err := c.node.Dial(ctx, c.addressOf(m), joinService, m.ID)
	if err == nil {
		_ = conn.Close()
	}
	return peer, err
}
