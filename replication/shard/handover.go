package shard

import (
	"errors"
	"fmt"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// Handover
//
// A resize moves some keys to other shards. The goal is that each key's messages
// are still consumed in the order of their confirms, with no pause for publishers,
// no message copied, and no wait for keys that do not move. So a moved key's new
// messages go straight to their new shard, and wait there behind a barrier
// (queue.Barrier) until the old shard has nothing earlier left.
//
// Each ring is an epoch. A broker.Handover in the definitions names the stage:
//
//  1. Switching. One change of definitions puts the new ring in place. Each node
//     stamps what it routes with the epoch, and as moved if the old ring would have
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

// A step that must wait is tried again soon at first, since confirms wait for the switch.
const (
	firstRetry = 2 * time.Millisecond
	lastRetry  = 200 * time.Millisecond
)

// job is one handover.
type job struct {
	VHost, Name string
	Generation  uint32
}

// follow starts a goroutine for a parameter that is a handover under way. It does not block.
func (s *Shards) follow(p meta.Parameter) {
	if p.Component != broker.HandoverComponent {
		return
	}
	h := broker.ParseHandover(p)
	j := job{VHost: p.VHost, Name: p.Name, Generation: h.Generation}
	s.mu.Lock()
	defer s.mu.Unlock()
	if h.Stage == broker.Steady || s.following[j] || s.life.Err() != nil {
		return
	}
	s.following[j] = true
	s.running.Go(func() { s.run(j) })
}

func (s *Shards) run(j job) {
	for retry := firstRetry; ; retry = min(2*retry, lastRetry) {
		select {
		case <-time.After(retry):
		case <-s.life.Done():
			return
		}
		d := s.read(j.VHost, j.Name)
		if d.handover.Generation != j.Generation || d.handover.Stage == broker.Steady {
			s.mu.Lock()
			delete(s.following, j)
			s.mu.Unlock()
			// A sharded queue of the same name may have come to the same generation meanwhile.
			s.follow(s.read(j.VHost, j.Name).stored)
			return
		}
		if cluster := s.broker.Cluster(); cluster != nil && !cluster.Runs(fmt.Sprintf("handover %q %q", j.VHost, j.Name)) {
			continue
		}
		if err := s.advance(&d); err == nil {
			retry = firstRetry
		} else if !errors.Is(err, errWaiting) {
			s.log.Warn("a handover could not go on; trying again", "vhost", j.VHost, "sharded_queue", j.Name, "error", err)
		}
	}
}

var errWaiting = errors.New("the handover waits")

// advance takes a handover to its next stage.
func (s *Shards) advance(d *definition) error {
	h := d.handover
	vhost := d.stored.VHost
	if len(s.obstacles(d)) > 0 {
		return errWaiting
	}
	turning := h.Givers()
	if h.Stage == broker.Draining {
		turning = h.Takers()
	}
	for _, outcome := range s.turn(vhost, turning, h.Generation) {
		if outcome.err != nil {
			return errWaiting
		}
	}
	if h.Stage == broker.Switching {
		h.Stage = broker.Draining
		return s.change(vhost, d.update(h))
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

func (s *Shards) change(vhost string, commands []meta.Command, ifDrained ...*broker.Queue) error {
	session, err := s.broker.ConnectTrusted(vhost, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	return session.ChangeIfDrained(ifDrained, commands...)
}

type turnOutcome struct {
	queue.Turn
	err error
}

// turn moves shards on to a generation, all at once. One
// that was deleted has nothing left to wait for.
func (s *Shards) turn(vhost string, shards []string, generation uint32) []turnOutcome {
	return inParallel(shards, func(name string) (outcome turnOutcome) {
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
		for _, node := range s.lagging(job{VHost: vhost, Name: d.stored.Name, Generation: h.Generation}) {
			obstacles = append(obstacles, node+" to switch to the new ring and store its earlier publishes")
		}
		return obstacles
	}
	givers := h.Givers()
	// They have turned already. Asking for that again keeps a deposed leader from answering.
	for i, outcome := range s.turn(vhost, givers, h.Generation) {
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

func unavailable(shard string) string {
	return shard + " to have a leader: too few of its replicas are up"
}

func unconsumed(q *broker.Queue) string {
	if q.Status().Consumers == 0 {
		return ", and it has no consumer"
	}
	return ""
}
