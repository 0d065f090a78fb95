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

// The kinds of frame between engines. Each of the first seven starts with the group's id. All but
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
	// kindLacks says that an append was dropped for lack of a bundle.
	kindLacks

	// kindMessages holds messages of Raft's own, for any ordinary groups (frames.go).
	kindMessages
	// kindBundle holds a bundle that the next kindMessages names (attach.go).
	kindBundle
)

// SetPeers names the other nodes, with their addresses, and has every leader
// review its replicas.
func (e *Engine) SetPeers(addresses map[uint64]string) {
	e.mu.Lock()
	e.addresses = addresses
	e.mu.Unlock()
	e.controlDialer.SetPeers(addresses)
	e.dataDialer.SetPeers(addresses)
	e.postAll(func(l *loop) {
		for _, g := range l.groups {
			g.wake()
		}
	})
}

// peers returns the control connections, which the caller must not change.
func (e *Engine) peers() map[uint64]*transport.Pipe { return *e.pipes.Load() }

func (e *Engine) pipe(id uint64) *transport.Pipe { return e.peers()[id] }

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
	pipes := maps.Clone(e.peers())
	pipes[id] = pipe
	if pipe == nil {
		delete(pipes, id)
	}
	e.pipes.Store(&pipes)
	watchers := e.watchers
	e.mu.Unlock()
	e.postAll(func(l *loop) {
		for _, g := range l.groups {
			g.wake()
			if pipe == nil {
				g.node.ReportUnreachable(id)
				g.loseLeader(id)
				g.loseCandidate(id)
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
func (l *loop) send(g *Group, m *pb.Message) {
	if invariant.Enabled {
		g.checkSpeaks(m)
	}
	if !isUrgent(g.id) && m.GetType() == pb.MsgApp {
		if g.withholdIncomplete(m) {
			l.sendAppend(g, m)
		}
		return
	}
	pipe := l.pipe(m.GetTo())
	if pipe == nil || isAssumedElection(m) {
		return
	}
	// Heartbeats alone come at a rate that a slow peer does not lower, so they are shed.
	expendable := !isUrgent(g.id) && m.GetType() == pb.MsgHeartbeat
	if expendable && pipe.Queued() >= congested {
		return
	}
	l.transmit(pipe, g, m)
}

// transmitAppend is transmit for an ordinary group's MsgApp. One whose bundles have
// left memory is dropped, which Raft takes as it does any loss.
func (l *loop) transmitAppend(conn *dataPipe, g *Group, m *pb.Message) {
	if !takesFrames(conn.pipe) {
		m = g.forOldPeer(m)
	} else if !l.frameFor(conn.pipe).attach(g, m, conn) {
		m = nil
	}
	if m != nil {
		l.transmit(conn.pipe, g, m)
	}
}

func (l *loop) transmit(pipe *transport.Pipe, g *Group, m *pb.Message) {
	if invariant.Enabled {
		g.checkComplete(m)
	}
	if !isUrgent(g.id) && takesFrames(pipe) && fitsInFrame(m) {
		f := l.frameFor(pipe)
		f.encoded = appendMessage(f.encoded, g.id, m)
		if len(f.encoded)+f.attachedSize >= fullFrame {
			f.send()
		}
		return
	}
	encoded, err := proto.MarshalOptions{}.MarshalAppend(varint.Append(l.encoded[:0], g.id), m)
	if err == nil {
		pipe.Send(kindRaft, encoded)
	}
	if cap(encoded) <= 4<<20 {
		l.encoded = encoded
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
