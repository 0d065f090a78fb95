package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/siltmq/siltmq/replication/transport"
)

// A member that the cluster has dropped must not go on with others like it, as a
// second cluster. So one that learns of its dismissal records that, stops, tells
// the members that it knew, and never starts again. It can learn in three ways:
// a member refuses it, a survivor of a forced recovery calls it, or another
// dismissed node does.
//
// A node takes no such word from one that it has dropped itself. If both sides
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

// cutoff says which members are out: all up to LastID but those in Kept.
type cutoff struct {
	LastID uint64   `json:"last_id"`
	Kept   []uint64 `json:"kept"`
}

func (k *cutoff) drops(id uint64) bool { return id <= k.LastID && !slices.Contains(k.Kept, id) }

func (r *roster) cutoff() cutoff {
	k := cutoff{LastID: r.LastID}
	for _, m := range r.Members {
		k.Kept = append(k.Kept, m.ID)
	}
	return k
}

// fence is a survivor's record of a forced recovery. It holds from before the
// definitions can change, so it is laid over every roster that the node uses.
type fence struct {
	cutoff
	// Lost has the addresses of the dropped members by name. They are called until CallUntil.
	Lost      map[string]string `json:"lost"`
	CallUntil time.Time         `json:"call_until"`
}

// over returns r without the members that f, which may be nil, drops. In a roster
// from before the recovery the others are Away, so that none takes a lease on
// definitions that another survivor is about to replace.
func (f *fence) over(r *roster) *roster {
	if f == nil {
		return r
	}
	next := r.cutAt(f.cutoff)
	if r.LastID < f.LastID {
		for i := range next.Members {
			next.Members[i].Away = true
		}
	}
	return next
}

func (r *roster) cutAt(k cutoff) *roster {
	next := *r
	next.LastID = max(r.LastID, k.LastID)
	next.Members = slices.DeleteFunc(slices.Clone(r.Members), func(m member) bool { return k.drops(m.ID) })
	return &next
}

// dismissal is a node's record of being out.
type dismissal struct {
	cutoff
	ToldBy string `json:"told_by"`
}

// amendIdentity stores a change that release 0.1 would overlook.
func (c *Cluster) amendIdentity(change func(*identity) error) error {
	c.amending.Lock()
	defer c.amending.Unlock()
	id := *c.identity.Load()
	if err := change(&id); err != nil {
		return err
	}
	if err := c.config.Ledger.UseNewFormat(); err != nil {
		return err
	}
	return c.saveIdentity(id)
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
		go c.Close() // it waits for the caller
	}
	if c.config.Dismissed != nil {
		c.config.Dismissed(c.errDismissed())
	}
	c.spreadDismissal()
}

// stayDismissed fails the start of a node that is out, after it has told the others once more.
func (c *Cluster) stayDismissed() error {
	d := c.identity.Load().Dismissed
	if d == nil {
		return nil
	}
	c.dismissal.Store(d)
	c.spreadDismissal()
	return c.errDismissed()
}

// spreadDismissal calls the members that were dropped with this one.
func (c *Cluster) spreadDismissal() {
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
	return c.swapCutoffs(conn, peer)
}

func (c *Cluster) serveDismissal(conn net.Conn, peer transport.Hello) {
	_ = c.swapCutoffs(conn, peer) // the caller tries again
}

func (c *Cluster) swapCutoffs(conn net.Conn, peer transport.Hello) error {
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
	if id.ID != 0 && peer.Cluster == id.Cluster && theirs.drops(id.ID) && !own.drops(peer.ID) {
		c.dismiss(&dismissal{cutoff: theirs, ToldBy: peer.Name})
	}
	return nil
}

// heedRefusal follows a failure to dial a node. If that says that this one was dropped, it is dismissed.
func (c *Cluster) heedRefusal(ctx context.Context, name, address string, err error) {
	refusal, refused := errors.AsType[*transport.RefusedError](err)
	if !refused || !strings.Contains(refusal.Reason, droppedPhrase) {
		return
	}
	// Release 0.1 refuses this question too, and so says nothing of other members.
	refusal, refused = errors.AsType[*transport.RefusedError](c.compareCutoffs(ctx, address))
	r := c.roster.Load()
	if refused && strings.Contains(refusal.Reason, droppedPhrase) && r.byName(name).ID != 0 {
		c.dismiss(&dismissal{cutoff: r.without(c.config.Name).cutoff(), ToldBy: name})
	}
}

// callAbsent keeps asking the absent members whether this node is still one,
// and telling the lost ones that they are not.
func (c *Cluster) callAbsent() {
	var told sync.Map // for each address at which somebody has answered, the fence that it was told of
	c.repeat(inquiryPeriod, func() {
		var calls sync.WaitGroup
		defer calls.Wait()
		for _, m := range c.roster.Load().Members {
			if !c.engine.Live(m.ID) {
				calls.Go(func() {
					_, err := c.greet(c.life, m)
					c.heedRefusal(c.life, m.Name, c.addressOf(m), err)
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
				if _, refused := errors.AsType[*transport.RefusedError](err); err == nil || refused {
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
