package shard

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// A resize moves some keys to other shards. The goal is that each key's messages
// are still consumed in the order of their confirms, with no pause for publishers,
// no message copied, and no wait for keys that do not move. So a moved key's new
// messages go straight to their new shard, and wait there behind a barrier
// (queue.Barrier) until the old shard has nothing earlier left.
//
// Each ring is an epoch, which the definitions call a generation. The shards that
// give keys up are the givers, those that get them the takers, and those that are
// deleted at the end the leavers. A broker.Handover in the definitions names the stage:
//
//  1. Switching. One change of definitions puts the new ring in place. Each node
//     marks what it routes with the epoch, and as moved if the old ring would have
//     sent it elsewhere. Nodes learn of the ring at different times, so the confirms
//     of moved messages are held. Otherwise a publisher could go on through a slower
//     node, by the old ring, and overtake its own message.
//  2. Once every reachable node has switched and stored all that it routed before,
//     the shards that give keys up begin the epoch. They refuse the old ring's
//     messages from then on, which deals with a node that was out of touch.
//  3. Draining. The held confirms go out. The givers' consumers work off the
//     messages from before the epoch.
//  4. Once none is left, the shards that take keys begin the epoch, which opens
//     their barriers. Shards that were removed are deleted, if they are empty.
//
// For example, "orders" grows from one shard to two, and key b moves. A bar
// stands where a shard has begun the epoch:
//
//	                        orders.0        orders.1
//	before                  a1 b1
//	Switching               a1 b1 a2        b2 (held back, confirm held)
//	Draining                a1 b1 a2 |      b2 (held back, confirmed)
//	a3 is published         a1 b1 a2 | a3   b2
//	a1, b1, a2 are settled           | a3   b2 |  and b2 is delivered
//
// An epoch begins by an entry in the shard's own Raft log, so it survives a change
// of leader, and each step may be repeated by any node.

var errWaiting = errors.New("the handover waits")

// advance takes a handover to its next stage, or returns errWaiting.
func (s *Shards) advance(d *definition) error {
	if len(s.obstacles(d)) > 0 {
		return errWaiting
	}
	if d.handover.Stage == broker.Switching {
		return s.startDraining(d)
	}
	return s.finish(d)
}

// startDraining is step 2, and the change that begins step 3.
func (s *Shards) startDraining(d *definition) error {
	h := d.handover
	vhost := d.stored.VHost
	if anyFailed(s.beginEpoch(vhost, h.Givers(), h.Generation)) {
		return errWaiting
	}
	h.Stage = broker.Draining
	return s.change(vhost, d.update(h))
}

// finish is step 4.
func (s *Shards) finish(d *definition) error {
	h := d.handover
	vhost := d.stored.VHost
	if anyFailed(s.beginEpoch(vhost, h.Takers(), h.Generation)) {
		return errWaiting
	}
	commands := d.update(broker.Handover{Generation: h.Generation})
	var leavers []*broker.Queue
	for _, name := range h.Leavers() {
		if q := s.broker.Queue(vhost, name); q != nil {
			leavers = append(leavers, q)
			commands = append(commands, meta.Delete(*q.Definition()))
		}
	}
	// Clients can still publish to them by name, and a confirmed message must not go with one.
	err := s.change(vhost, commands, leavers...)
	if errors.Is(err, queue.ErrNotEmpty) || errors.Is(err, queue.ErrUnavailable) {
		return errWaiting
	}
	if err == nil {
		s.log.Info("resized a sharded queue", "vhost", vhost, "sharded_queue", d.stored.Name, "shards", len(h.Next), "took", time.Since(h.Since).Round(time.Millisecond))
	}
	return err
}

// change commits commands, provided that the queues in ifDrained have no message.
func (s *Shards) change(vhost string, commands []meta.Command, ifDrained ...*broker.Queue) error {
	session, err := s.broker.ConnectTrusted(vhost, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	return session.ChangeIfDrained(ifDrained, commands...)
}

// epochOutcome is how a shard stands after it was asked to begin an epoch.
type epochOutcome struct {
	queue.Turn
	err error
}

// beginEpoch has shards begin an epoch, all at once. One that has begun it already
// only says how it stands, and one that was deleted has nothing left to wait for.
func (s *Shards) beginEpoch(vhost string, shards []string, generation uint32) []epochOutcome {
	return inParallel(shards, func(name string) (outcome epochOutcome) {
		if q := s.broker.Queue(vhost, name); q != nil && q.Shard() != nil {
			outcome.Turn, outcome.err = q.Shard().Turn(uint64(generation))
		}
		return outcome
	})
}

// obstacles says what keeps a handover from its next stage.
func (s *Shards) obstacles(d *definition) (obstacles []string) {
	h := &d.handover
	vhost := d.stored.VHost
	if h.Stage == broker.Switching {
		for _, node := range s.lagging(handoverID{VHost: vhost, Name: d.stored.Name, Generation: h.Generation}) {
			obstacles = append(obstacles, node+" to switch to the new ring and store its earlier publishes")
		}
		return obstacles
	}
	givers := h.Givers()
	// They have begun the epoch already. Asking for that again keeps a deposed leader from answering.
	for i, outcome := range s.beginEpoch(vhost, givers, h.Generation) {
		q := s.broker.Queue(vhost, givers[i])
		switch {
		case q == nil:
		case outcome.err != nil:
			obstacles = append(obstacles, unavailable(givers[i]))
		case outcome.Earlier > 0:
			obstacles = append(obstacles, fmt.Sprintf("%s to settle its messages from before the resize (%d left%s)", givers[i], outcome.Earlier, unconsumed(q)))
		}
	}
	return obstacles
}

func anyFailed(outcomes []epochOutcome) bool {
	return slices.ContainsFunc(outcomes, func(o epochOutcome) bool { return o.err != nil })
}

func unavailable(shard string) string {
	return shard + " to have a leader: too few of its replicas are up"
}

func unconsumed(q *broker.Queue) string {
	if q.Status().Consumers == 0 {
		return ", and it has no consumer"
	}
	return ""
}
