package cluster

import (
	"cmp"
	"fmt"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/replication/internal/remote"
)

// classicType is the queue.Type of classic queues in a cluster. Each lives on the
// node where it was declared, and the others reach it there.
type classicType struct{ *Cluster }

// homeOf names the node that a classic queue lives on.
func (r *roster) homeOf(def *meta.Queue) string { return cmp.Or(def.Home, r.Founder) }

func (c *Cluster) homeOf(def *meta.Queue) string { return c.roster.Load().homeOf(def) }

func (h *classicType) Place(def *meta.Queue) { def.Home = h.config.Name }

func (h *classicType) Open(def meta.Queue, settings queue.Settings, host queue.Host) (queue.Queue, error) {
	if h.homeOf(&def) != h.config.Name {
		name := fmt.Sprintf("queue '%s' in vhost '%s'", def.Name, def.VHost)
		return h.gateway.Open(remote.Spec{ID: def.ID, Name: name, Type: h, SingleActive: settings.SingleActiveConsumer}), nil
	}
	q, err := h.config.Classic.Open(def, settings, host)
	if err == nil {
		offer := h.server.Offer(def.ID, 0, remote.Plain(q), host)
		h.mu.Lock()
		defer h.mu.Unlock()
		h.offers[def.ID] = offer
	}
	return q, err
}

func (h *classicType) Start() { h.config.Classic.Start() }

func (h *classicType) Apply(batch *queue.Batch, done func([]int, error)) {
	h.gateway.Apply(h, batch, done)
}

// withdrawDeleted stops serving deleted classic queues to other nodes.
func (c *Cluster) withdrawDeleted(changes []meta.Change) {
	for _, change := range changes {
		if def, isQueue := change.Object.(meta.Queue); isQueue && change.Deleted && !c.isDefined(def) {
			c.mu.Lock()
			offer := c.offers[def.ID]
			delete(c.offers, def.ID)
			c.mu.Unlock()
			if offer != nil {
				offer.Withdraw()
			}
		}
	}
}

// isDefined reports whether a queue that was deleted is kept for an undo, or is back.
func (c *Cluster) isDefined(def meta.Queue) (defined bool) {
	c.config.Definitions.View(func(s *meta.State) {
		current, found := s.QueueByID(def.ID)
		defined = found && current.VHost == def.VHost && current.Name == def.Name
	})
	return defined
}

// Traits implements queue.Describer. A queue behaves the same through any node.
func (h *classicType) Traits() queue.Traits { return h.config.Classic.Traits() }
