package multiraft

import (
	"bytes"
	"errors"
	"maps"
	"net"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/replication/transport"
)

const raftService = "raft"

// The kinds of message between engines. Each starts with the group's id.
const (
	kindRaft = iota + 1
	// kindEvicted tells a replica that it was no member as of an index.
	kindEvicted
	// kindRebuild says that the sender's replica has lost data.
	kindRebuild
	// kindDoubt asks for kindEvicted, if the sender is no member.
	kindDoubt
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
	e.dialer.SetPeers(addresses)
	e.laneDialer.SetPeers(addresses)
	e.post(func() {
		for _, g := range e.groups {
			g.stir()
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

// runPeer holds a control lane. Only keep-alives come back.
func (e *Engine) runPeer(id uint64, pipe *transport.Pipe) {
	e.setPipe(id, pipe)
	e.notify(id, kindRoom, 0, varint.Bool(e.room.isShort(e.id))) // it may remember a shortage of this node's last run
	_, _, _ = pipe.Receive()
	e.setPipe(id, nil)
}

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
			g.stir()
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

func (e *Engine) send(g *Group, m *pb.Message) {
	if !isUrgent(g.id) && m.GetType() == pb.MsgApp {
		if g.withholdIncomplete(m) {
			e.sendAppend(g, m)
		}
		return
	}
	pipe := e.pipe(m.GetTo())
	// Heartbeats alone come at a rate that a slow peer does not lower.
	if pipe == nil || !isUrgent(g.id) && m.GetType() == pb.MsgHeartbeat && pipe.Queued() >= congested {
		return
	}
	e.transmit(pipe, g, m)
}

func (e *Engine) transmit(pipe *transport.Pipe, g *Group, m *pb.Message) {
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

// servePeer reads either lane, in order. Only an ordinary group's entries make it wait.
func (e *Engine) servePeer(conn net.Conn, peer transport.Hello) {
	pipe := transport.NewPipe(conn)
	defer pipe.Close()
	defer e.post(func() { e.forgetIfGone(peer.ID) })
	for e.life.Err() == nil {
		kind, payload, err := pipe.Receive()
		if err != nil {
			return
		}
		r := varint.NewReader(payload)
		id := r.Uint()
		if kind == kindProposal {
			proposal := bytes.Clone(r.Rest())
			e.postFor(id, func() { e.takeProposal(id, peer.ID, proposal) })
			continue
		}
		if kind != kindRaft {
			if index := r.Uint(); !r.Failed() {
				e.postFor(id, func() { e.heed(id, kind, peer.ID, index) })
			}
			continue
		}
		// A snapshot without its stream would pass off all its messages as settled.
		m, err := e.decode(r.Rest(), peer.ID)
		if err != nil || m.GetType() == pb.MsgSnap {
			return
		}
		if len(m.Entries) == 0 || isUrgent(id) {
			e.postFor(id, func() { e.step(id, m) })
			continue
		}
		// Without room, messages are declined, and settlements are what brings relief.
		if messages, _ := messageBytes(m.Entries); messages > 0 && !e.room.isShort(e.id) {
			e.ledger.Store().Throttle(pipe.Done())
		}
		size := len(payload)
		if !e.intake.admit(size, pipe.Done(), e.life.Done()) {
			return
		}
		e.post(func() {
			e.intake.stepped += uint64(size)
			e.stepEntries(id, m)
		})
	}
}

// forgetIfGone follows a peer's last message. Those of a dead leader may be read
// after it was forgotten, and Raft would then wait for it for a whole time-out.
func (e *Engine) forgetIfGone(id uint64) {
	if e.Live(id) {
		return
	}
	for _, g := range e.groups {
		g.loseLeader(id)
	}
}

func (e *Engine) decode(encoded []byte, from uint64) (*pb.Message, error) {
	m := new(pb.Message)
	if err := proto.Unmarshal(encoded, m); err != nil {
		return nil, err
	}
	if m.GetTo() != e.id || m.GetFrom() != from && m.GetType() != pb.MsgProp { // a proposal may have been forwarded
		return nil, errors.New("the message names another sender or receiver")
	}
	return m, nil
}

func (e *Engine) heed(id uint64, kind uint8, from, index uint64) {
	switch g := e.groups[id]; {
	case kind == kindRoom:
		e.setShort(from, index != 0)
	case g == nil || g.abstaining && kind != kindEvicted:
	case kind == kindEvicted:
		g.evicted(index)
	case kind == kindRebuild:
		g.rebuild(from)
	case kind == kindDoubt && g.leading != 0 && !g.members.has(from):
		e.notify(from, kindEvicted, id, g.applied)
	case kind == kindDoubt && g.leading != 0:
		g.stir() // it may have restarted before it stored that its promotion is committed
	}
}

func (e *Engine) step(id uint64, m *pb.Message) {
	g := e.groups[id]
	kind := m.GetType()
	from := m.GetFrom()
	if g == nil {
		if (kind == pb.MsgHeartbeat || kind == pb.MsgApp) && e.adopt != nil {
			e.adopt(id)
		}
		return
	}
	switch asks := kind == pb.MsgPreVote || kind == pb.MsgVote; {
	case g.abstaining, asks && g.applied == 0:
		return
	case asks && g.leading != 0 && !g.members.has(from):
		e.notify(from, kindEvicted, id, g.applied)
		return
	case kind == pb.MsgPreVote:
		g.noteBid(m)
	case kind == pb.MsgVote:
		g.noteRival(m)
	case kind == pb.MsgHeartbeat && m.GetCommit() > g.tail.last():
		// The leader was told that these entries are synced here.
		if m.GetTerm() >= g.term {
			g.spec.Replica.SetDamaged(true)
			g.checkDamage()
		}
		return
	case kind == pb.MsgAppResp:
		if !isUrgent(id) {
			g.flow(from).answered(m)
		}
		if g.disowns(m) {
			return // or Raft would send the same again at once, for ever
		}
	case kind == pb.MsgProp, kind == pb.MsgTimeoutNow:
		g.stir()
	}
	_ = g.node.Step(m) // it declines only what is out of date
	e.dirty[g] = struct{}{}
	if kind == pb.MsgSnap && g.node.HasReady() {
		g.handleReady() // Raft has the snapshot's members now, so no older change may be applied
	}
}
