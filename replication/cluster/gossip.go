package cluster

import (
	"net"
	"slices"
	"sync"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/replication/internal/remote"
	"github.com/siltmq/siltmq/replication/transport"
)

const (
	// gossipService carries each node's state, the grants of the leases, and direct replies.
	gossipService = "gossip"
	// maxReplyBacklog is how many bytes of direct replies may wait for one peer. More are dropped.
	maxReplyBacklog = 32 << 20
)

// The kinds of gossip.
const (
	// kindState holds a state.
	kindState = iota + 1
	// kindReply holds a vhost and a direct reply.
	kindReply
	// kindGrant answers a state that asks for it.
	kindGrant
	// kindRelease names a run that has ended its use of grants.
	kindRelease
)

// peer is what gossip has told of another node. Cluster.mu guards it.
type peer struct {
	// pipe is for sending, and nil while the peer is unreachable. Direct replies
	// have their own, so that no grant waits behind them.
	pipe, replies *transport.Pipe
	// hello is the last that it answered with.
	hello transport.Hello
	// reaches lists the nodes that it last said it has a direct connection to.
	reaches []uint64
	// leased and slow are whether it last said that it holds a lease, and that its disk is slow.
	leased, slow bool
	// wasSlow is slow, but outlasts the connection, which a node with a hung disk drops.
	wasSlow bool
	// stopped says that its last word was that it stops.
	stopped bool
}

func (c *Cluster) updatePeer(id uint64, change func(*peer)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.peers[id] == nil {
		c.peers[id] = new(peer)
	}
	change(c.peers[id])
}

// peer returns what is known of a node, which may be nothing.
func (c *Cluster) peer(id uint64) peer {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.peers[id]; p != nil {
		return *p
	}
	return peer{}
}

func (c *Cluster) gossipPipes() map[uint64]*transport.Pipe {
	c.mu.Lock()
	defer c.mu.Unlock()
	pipes := map[uint64]*transport.Pipe{}
	for id, p := range c.peers {
		if p.pipe != nil {
			pipes[id] = p.pipe
		}
	}
	return pipes
}

// runGossip keeps the pipe on which this node gossips to a peer, until it fails.
func (c *Cluster) runGossip(id uint64, pipe *transport.Pipe) {
	c.updatePeer(id, func(p *peer) {
		p.pipe = pipe
		p.hello = pipe.Peer()
	})
	c.requestGrants()
	_, _, _ = pipe.Receive() // only keep-alives come back
	c.updatePeer(id, func(p *peer) {
		p.pipe = nil
		p.reaches = nil
		p.leased = false
		p.slow = false
	})
	c.changes.notify() // a change of definitions may have waited for this peer
	c.broadcastState()
}

func (c *Cluster) runReplies(id uint64, pipe *transport.Pipe) {
	c.updatePeer(id, func(p *peer) { p.replies = pipe })
	_, _, _ = pipe.Receive() // only keep-alives come back
	c.updatePeer(id, func(p *peer) { p.replies = nil })
}

func (c *Cluster) ownAlarms() (short [len(ownResources)]bool) {
	if b := c.broker.Load(); b != nil {
		if alarm := b.Alarm(); alarm != nil {
			for i, resource := range ownResources {
				short[i] = slices.Contains(alarm.Resources, resource)
			}
		}
	}
	return short
}

// broadcastState sends this node's state to all peers.
func (c *Cluster) broadcastState() { c.broadcast(false) }

// requestGrants is broadcastState, and asks each peer for a grant too.
func (c *Cluster) requestGrants() { c.broadcast(true) }

func (c *Cluster) broadcast(asksForGrant bool) {
	c.broadcasting.Lock() // so that no state follows a newer one
	defer c.broadcasting.Unlock()
	pipes := c.gossipPipes()
	r := c.roster.Load()
	s := state{report: c.leases.report(), short: c.ownAlarms(), leased: c.leases.held(), slow: c.slow.Load()}
	for id := range pipes {
		if !c.network.isRelayed(c.addressOf(r.byID(id))) {
			s.reaches = append(s.reaches, id)
		}
	}
	if asksForGrant && !c.released {
		s.request = grant{run: c.leases.run, askedAt: c.leases.now()}
	}
	encoded := s.encode()
	for _, pipe := range pipes {
		pipe.Send(kindState, encoded)
	}
}

// releaseLease ends this run's lease for good, and tells the others, so that
// they need not wait for it to run out.
func (c *Cluster) releaseLease() {
	c.leases.setEnabled(false)
	c.broadcasting.Lock()
	c.released = true
	c.broadcasting.Unlock()
	var sending sync.WaitGroup
	for _, pipe := range c.gossipPipes() {
		pipe.Send(kindRelease, varint.Append(nil, c.leases.run))
		sending.Go(pipe.CloseAfterSend)
	}
	sending.Wait()
}

// serveGossip reads what a peer gossips, until the connection ends.
func (c *Cluster) serveGossip(conn net.Conn, from transport.Hello) {
	pipe := transport.NewPipe(conn)
	defer pipe.Close()
	defer c.receiveAlarms(from.Name, pipe, nil)
	for {
		kind, payload, err := pipe.Receive()
		if err != nil {
			return
		}
		r := varint.NewReader(payload)
		switch kind {
		case kindState:
			if s, ok := decodeState(payload); ok {
				c.receiveState(from.ID, &s)
				c.receiveAlarms(from.Name, pipe, &s)
			}
		case kindGrant:
			var g grant
			g.run = r.Uint()
			g.askedAt = time.Duration(r.Int())
			g.index = r.Uint()
			if !r.Failed() {
				c.leases.receiveGrant(from.ID, g)
			}
		case kindRelease:
			c.updatePeer(from.ID, func(p *peer) { p.stopped = true })
			c.changes.notify()
			c.leases.receiveRelease(from.ID, r.Uint())
			c.broadcastState()
		case kindReply:
			vhost := r.Bytes()
			reply := remote.ReadContent(&r)
			if b := c.broker.Load(); b != nil && !r.Failed() {
				b.DeliverReply(string(vhost), &reply)
			}
		}
	}
}

func (c *Cluster) receiveState(from uint64, s *state) {
	c.leases.receiveReport(from, s.report)
	c.updatePeer(from, func(p *peer) {
		p.reaches = s.reaches
		p.leased = s.leased
		p.slow = s.slow
		p.wasSlow = s.slow
		p.stopped = p.stopped && s.request.run == 0 // only a new run asks for grants
	})
	pipe := c.peer(from).pipe
	if s.request.run == 0 || pipe == nil {
		return
	}
	if g, granted := c.leases.grant(from, s.request); granted {
		pipe.Send(kindGrant, varint.Append(nil, g.run, uint64(g.askedAt), g.index))
	}
}

// receiveAlarms takes the state that came on a pipe, or nil at the pipe's end.
// Publishers anywhere may feed a replica there, so one node's alarm is everyone's.
func (c *Cluster) receiveAlarms(node string, pipe *transport.Pipe, s *state) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s != nil {
		c.alarmPipes[node] = pipe
	} else if c.alarmPipes[node] == pipe {
		delete(c.alarmPipes, node)
	} else {
		return // it carried only replies, or a newer one has taken over
	}
	if b := c.broker.Load(); b != nil {
		for i, resource := range ownResources {
			b.SetAlarm(resource+broker.Resource(" on "+node), s != nil && s.short[i])
		}
	}
}

// ForwardReply implements broker.Cluster.
func (c *Cluster) ForwardReply(node uint64, vhost string, reply *queue.Content) {
	pipe := c.peer(node).replies
	if pipe == nil || pipe.Queued() >= maxReplyBacklog {
		c.config.Ledger.Drops().Record(drops.NoQueue, drops.ReplyBacklog, 1, func() []any { return []any{"vhost", vhost} })
		return
	}
	payload := varint.Append(nil, uint64(len(vhost)))
	payload = append(payload, vhost...)
	pipe.Send(kindReply, remote.AppendContent(payload, reply))
}
