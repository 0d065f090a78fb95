package cluster

import (
	"maps"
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
	// kindRelease holds the boot of a run that has ended its use of grants.
	kindRelease
)

var ownResources = [...]broker.Resource{broker.Disk, broker.Memory}

// peer is guarded by Cluster.mu.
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
}

// state is what a node tells the others of itself. Release 0.1 sends and reads
// only the applied index and the alarms.
type state struct {
	report
	short [len(ownResources)]bool
	// request has no boot unless the node asks for a grant.
	request grant
	leased  bool
	slow    bool
	reaches []uint64
}

func (s *state) encode() []byte {
	b := varint.Append(nil, s.applied)
	for _, short := range s.short {
		b = varint.Append(b, varint.Bool(short))
	}
	b = varint.Append(b, s.request.boot, uint64(s.request.askedAt), varint.Bool(s.leased), varint.Bool(s.slow), uint64(len(s.grantees)))
	for id, applied := range s.grantees {
		b = varint.Append(b, id, applied)
	}
	return varint.Append(varint.Append(b, uint64(len(s.reaches))), s.reaches...)
}

func decodeState(payload []byte) (s state, ok bool) {
	r := varint.NewReader(payload)
	s.applied = r.Uint()
	for i := range s.short {
		s.short[i] = r.Bool()
	}
	if len(r.Rest()) == 0 {
		return s, !r.Failed()
	}
	s.request.boot = r.Uint()
	s.request.askedAt = time.Duration(r.Int())
	s.leased = r.Bool()
	s.slow = r.Bool()
	s.grantees = map[uint64]uint64{}
	for range r.Count(2) {
		id := r.Uint()
		s.grantees[id] = r.Uint()
	}
	for range r.Count(1) {
		s.reaches = append(s.reaches, r.Uint())
	}
	return s, !r.Failed()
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

func (c *Cluster) runGossip(id uint64, pipe *transport.Pipe) {
	c.updatePeer(id, func(p *peer) {
		p.pipe, p.hello = pipe, pipe.Peer()
	})
	c.tellPeers(true)
	_, _, _ = pipe.Receive() // only keep-alives come back
	c.updatePeer(id, func(p *peer) {
		p.pipe = nil
		p.reaches = nil
		p.leased = false
		p.slow = false
	})
	c.leases.update(func() {}) // a change may have waited for it
	c.tellPeers(false)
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

// tellPeers sends this node's state to all, and may ask each for a grant.
func (c *Cluster) tellPeers(ask bool) {
	c.telling.Lock() // so that no state follows a newer one
	defer c.telling.Unlock()
	pipes := c.gossipPipes()
	r := c.roster.Load()
	s := state{report: c.leases.report(), short: c.ownAlarms(), leased: c.leases.held(), slow: c.slow.Load()}
	s.reaches = slices.DeleteFunc(slices.Collect(maps.Keys(pipes)), func(id uint64) bool { return c.network.isRelayed(c.addressOf(r.byID(id))) })
	if ask && !c.released {
		s.request = grant{boot: c.leases.boot, askedAt: c.leases.now()}
	}
	encoded := s.encode()
	for _, pipe := range pipes {
		pipe.Send(kindState, encoded)
	}
}

// releaseLease ends this run's lease for good, and tells the others, so that
// they need not wait for it to run out.
func (c *Cluster) releaseLease() {
	c.leases.withhold(true)
	c.telling.Lock()
	c.released = true
	c.telling.Unlock()
	var sending sync.WaitGroup
	for _, pipe := range c.gossipPipes() {
		pipe.Send(kindRelease, varint.Append(nil, c.leases.boot))
		sending.Go(pipe.CloseAfterSend)
	}
	sending.Wait()
}

func (c *Cluster) hearGossip(conn net.Conn, from transport.Hello) {
	pipe := transport.NewPipe(conn)
	defer pipe.Close()
	defer c.hearAlarms(from.Name, pipe, nil)
	for {
		kind, payload, err := pipe.Receive()
		if err != nil {
			return
		}
		r := varint.NewReader(payload)
		switch kind {
		case kindState:
			if s, ok := decodeState(payload); ok {
				c.hearState(from.ID, &s)
				c.hearAlarms(from.Name, pipe, &s)
			}
		case kindGrant:
			if g := (grant{boot: r.Uint(), askedAt: time.Duration(r.Int()), index: r.Uint()}); !r.Failed() {
				c.leases.granted(from.ID, g)
			}
		case kindRelease:
			c.leases.released(from.ID, r.Uint())
			c.tellPeers(false)
		case kindReply:
			vhost := r.Bytes()
			reply := remote.ReadContent(&r)
			if b := c.broker.Load(); b != nil && !r.Failed() {
				b.DeliverReply(string(vhost), &reply)
			}
		}
	}
}

func (c *Cluster) hearState(from uint64, s *state) {
	c.leases.heard(from, s.report)
	c.updatePeer(from, func(p *peer) {
		p.reaches = s.reaches
		p.leased = s.leased
		p.slow = s.slow
	})
	pipe := c.peer(from).pipe
	if s.request.boot == 0 || pipe == nil {
		return
	}
	if g, granted := c.leases.grant(from, s.request); granted {
		pipe.Send(kindGrant, varint.Append(nil, g.boot, uint64(g.askedAt), g.index))
	}
}

// hearAlarms takes the state that came on a pipe, or nil at the pipe's end.
// Publishers anywhere may feed a replica there, so one node's alarm is everyone's.
func (c *Cluster) hearAlarms(node string, pipe *transport.Pipe, s *state) {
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
	pipe.Send(kindReply, remote.AppendContent(append(varint.Append(nil, uint64(len(vhost))), vhost...), reply))
}
