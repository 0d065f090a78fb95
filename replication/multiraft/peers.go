package multiraft

import (
	"maps"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/replication/transport"
)

const raftService = "raft"

// The kinds of frame between engines. Each starts with the group's id. All but
// kindRaft and kindProposal are notices, which hold one more number.
const (
	// kindRaft holds a message of Raft's own.
	kindRaft = iota + 1
	// kindEvicted tells a replica that it was no member as of an index.
	kindEvicted
	// kindRebuild says that the sender's replica has lost data.
	kindRebuild
	// kindMembershipCheck asks for kindEvicted, if the sender is no member.
	kindMembershipCheck
	// kindProposal holds a term, the sender's boot, a number, and the data of an entry.
	kindProposal
	// kindRoom says, for no group, whether the sender is short of disk space.
	kindRoom
)

// SetPeers names the other nodes, with their addresses, and has every leader
// review its replicas.
func (e *Engine) SetPeers(addresses map[uint64]string) {
	e.mu.Lock()
	e.addresses = addresses
	e.mu.Unlock()
	e.controlDialer.SetPeers(addresses)
	e.dataDialer.SetPeers(addresses)
	e.post(func() {
		for _, g := range e.groups {
			g.wake()
		}
	})
}

func (e *Engine) peers() map[uint64]*transport.Pipe {
	e.mu.Lock()
	defer e.mu.Unlock()
	return maps.Clone(e.pipes)
}

func (e *Engine) pipe(id uint64) *transport.Pipe {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.pipes[id]
}

// Live reports whether a node is this one or is connected.
func (e *Engine) Live(id uint64) bool { return id == e.id || e.pipe(id) != nil }

// Watch has changed called whenever a peer comes or goes. It must not block.
func (e *Engine) Watch(changed func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.watchers = append(e.watchers, changed)
}

// runControl keeps a control connection until it ends. Only keep-alives come back.
func (e *Engine) runControl(id uint64, pipe *transport.Pipe) {
	e.setPipe(id, pipe)
	e.notify(id, kindRoom, 0, varint.Bool(e.room.isShort(e.id))) // it may remember a shortage of this node's last run
	_, _, _ = pipe.Receive()
	e.setPipe(id, nil)
}

// setPipe notes that a peer has come or, given nil, that it is gone. Quiesced
// followers learn of their leader's death in no other way.
func (e *Engine) setPipe(id uint64, pipe *transport.Pipe) {
	e.mu.Lock()
	e.pipes[id] = pipe
	if pipe == nil {
		delete(e.pipes, id)
	}
	watchers := e.watchers
	e.mu.Unlock()
	e.post(func() {
		for _, g := range e.groups {
			g.wake()
			if pipe == nil {
				g.node.ReportUnreachable(id)
				g.loseLeader(id)
			} else if g.leader == 0 {
				g.seekLeader()
			}
		}
	})
	for _, changed := range watchers {
		changed()
	}
}

// send passes one of Raft's messages to the connection that it belongs on.
func (e *Engine) send(g *Group, m *pb.Message) {
	if invariant.Enabled {
		g.checkSpeaks(m)
	}
	if !isUrgent(g.id) && m.GetType() == pb.MsgApp {
		if g.withholdIncomplete(m) {
			e.sendAppend(g, m)
		}
		return
	}
	pipe := e.pipe(m.GetTo())
	if pipe == nil {
		return
	}
	// Heartbeats alone come at a rate that a slow peer does not lower, so they are shed.
	expendable := !isUrgent(g.id) && m.GetType() == pb.MsgHeartbeat
	if expendable && pipe.Queued() >= congested {
		return
	}
	e.transmit(pipe, g, m)
}

func (e *Engine) transmit(pipe *transport.Pipe, g *Group, m *pb.Message) {
	if invariant.Enabled {
		g.checkComplete(m)
	}
	encoded, err := proto.MarshalOptions{}.MarshalAppend(varint.Append(e.encoded[:0], g.id), m)
	if err == nil {
		pipe.Send(kindRaft, encoded)
	}
	if cap(encoded) <= 4<<20 {
		e.encoded = encoded
	}
}

func (e *Engine) notify(to uint64, kind uint8, group, index uint64) {
	if pipe := e.pipe(to); pipe != nil {
		pipe.Send(kind, varint.Append(nil, group, index))
	}
}

// notifyPeers sends a notice to all live nodes, since this replica may not know its members.
func (g *Group) notifyPeers(kind uint8) {
	for id := range g.engine.peers() {
		g.engine.notify(id, kind, g.id, g.applied)
	}
}
