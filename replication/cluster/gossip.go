package cluster

import (
	"net"
	"slices"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/queue"
	"github.com/siltmq/siltmq/internal/varint"
	"github.com/siltmq/siltmq/replication/internal/remote"
	"github.com/siltmq/siltmq/replication/transport"
)

const (
	gossipService = "gossip"
	// peerApplyWait is how long a change of definitions waits for a node that lags.
	peerApplyWait = 3 * time.Second
)

// The kinds of gossip.
const (
	// kindState holds how far the definitions are applied, and the node's own alarms.
	kindState = iota + 1
	// kindReply holds a vhost and a direct reply.
	kindReply
)

var ownResources = [...]broker.Resource{broker.Disk, broker.Memory}

// peer is guarded by Cluster.mu.
type peer struct {
	// pipe is for sending, and nil while the peer is unreachable.
	pipe    *transport.Pipe
	applied uint64
}

// updatePeer changes what is known of a peer, and wakes those who wait for it.
func (c *Cluster) updatePeer(id uint64, change func(*peer)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.peers[id] == nil {
		c.peers[id] = new(peer)
	}
	change(c.peers[id])
	close(c.progress)
	c.progress = make(chan struct{})
}

func (c *Cluster) runGossip(id uint64, pipe *transport.Pipe) {
	c.updatePeer(id, func(p *peer) { p.pipe = pipe })
	c.tellPeers()
	_, _, _ = pipe.Receive() // only keep-alives come back
	c.updatePeer(id, func(p *peer) { p.pipe = nil })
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

func (c *Cluster) tellPeers() {
	state := varint.Append(nil, c.config.Definitions.Applied())
	for _, short := range c.ownAlarms() {
		state = varint.Append(state, varint.Bool(short))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.peers {
		if p.pipe != nil {
			p.pipe.Send(kindState, state)
		}
	}
}

func (c *Cluster) hearGossip(conn net.Conn, from transport.Hello) {
	pipe := transport.NewPipe(conn)
	defer pipe.Close()
	// Publishers anywhere may feed a replica there, so one node's alarm is everyone's.
	setAlarms := func(r *varint.Reader) {
		for _, resource := range ownResources {
			if b, short := c.broker.Load(), r.Bool(); b != nil {
				b.SetAlarm(resource+broker.Resource(" on "+from.Name), short)
			}
		}
	}
	defer setAlarms(new(varint.Reader))
	for {
		kind, payload, err := pipe.Receive()
		if err != nil {
			return
		}
		r := varint.NewReader(payload)
		if kind == kindState {
			applied := r.Uint()
			c.updatePeer(from.ID, func(p *peer) { p.applied = max(p.applied, applied) })
			setAlarms(&r)
		} else if b := c.broker.Load(); b != nil && kind == kindReply {
			if vhost, reply := r.Bytes(), remote.ReadContent(&r); !r.Failed() {
				b.DeliverReply(string(vhost), &reply)
			}
		}
	}
}

// ForwardReply implements broker.Cluster.
func (c *Cluster) ForwardReply(node uint64, vhost string, reply *queue.Content) {
	c.mu.Lock()
	var pipe *transport.Pipe
	if p := c.peers[node]; p != nil {
		pipe = p.pipe
	}
	c.mu.Unlock()
	if pipe != nil {
		pipe.Send(kindReply, remote.AppendContent(append(varint.Append(nil, uint64(len(vhost))), vhost...), reply))
	}
}

// awaitPeers waits until the reachable members have applied the definitions up
// to index. One that has applied nothing is still joining, and serves nobody.
func (c *Cluster) awaitPeers(index uint64) {
	for timeout := time.After(peerApplyWait); ; {
		c.mu.Lock()
		behind, progress := false, c.progress
		for _, p := range c.peers {
			behind = behind || p.pipe != nil && p.applied != 0 && p.applied < index
		}
		c.mu.Unlock()
		if !behind {
			return
		}
		select {
		case <-progress:
		case <-timeout:
			return
		case <-c.life.Done():
			return
		}
	}
}
