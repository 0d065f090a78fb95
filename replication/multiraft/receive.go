package multiraft

import (
	"bytes"
	"errors"
	"net"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/replication/transport"
)

// servePeer reads either connection, in order. Only an ordinary group's entries make it wait.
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
				e.postFor(id, func() { e.handleNotice(id, kind, peer.ID, index) })
			}
			continue
		}
		// A snapshot without its stream would pass off all its bodies as removed.
		m, err := e.decode(r.Rest(), peer.ID)
		if err != nil || m.GetType() == pb.MsgSnap {
			return
		}
		if len(m.Entries) == 0 || isUrgent(id) {
			e.postFor(id, func() { e.step(id, m) })
			continue
		}
		// A node without room does not wait here. It declines the bodies, and must
		// read on to get the entries that make room.
		if bodies, _ := bodyBytes(m.Entries); bodies > 0 && !e.room.isShort(e.id) {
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
	senderFits := m.GetFrom() == from || m.GetType() == pb.MsgProp // a proposal may have been forwarded
	if m.GetTo() != e.id || !senderFits {
		return nil, errors.New("the message names another sender or receiver")
	}
	return m, nil
}

// handleNotice acts on a peer's notice for the group of that id.
func (e *Engine) handleNotice(id uint64, kind uint8, from, index uint64) {
	if kind == kindRoom {
		e.setShort(from, index != 0)
		return
	}
	g := e.groups[id]
	if g == nil {
		return
	}
	switch {
	case kind == kindEvicted:
		g.evicted(index)
	case g.abstaining: // it waits for its eviction alone
	case kind == kindRebuild:
		g.rebuild(from)
	case kind == kindMembershipCheck:
		g.answerMembershipCheck(from)
	}
}

// step gives a peer's message to the Raft of the group of that id, unless the
// engine must deal with it alone.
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
	asksForVote := kind == pb.MsgPreVote || kind == pb.MsgVote
	empty := g.applied == 0
	switch {
	case g.abstaining, asksForVote && empty:
		return
	case asksForVote && g.leading != 0 && !g.members.has(from):
		e.notify(from, kindEvicted, id, g.applied)
		return
	case kind == pb.MsgPreVote:
		g.notePreVote(m)
	case kind == pb.MsgVote:
		g.noteSplitVote(m)
	case kind == pb.MsgHeartbeat && m.GetCommit() > g.tail.last():
		// The leader was told that these entries are synced here, so they have been lost.
		if m.GetTerm() >= g.term {
			g.spec.Replica.SetDamaged(true)
			g.checkDamage()
		}
		return
	case kind == pb.MsgAppResp:
		if !isUrgent(id) {
			g.outbox(from).answered(m)
		}
		if g.rejectsStoredEntry(m) {
			return // or Raft would send the same again at once, for ever
		}
	case kind == pb.MsgProp, kind == pb.MsgTimeoutNow:
		g.wake()
	}
	_ = g.node.Step(m) // it declines only what is out of date
	e.dirty[g] = struct{}{}
	if kind == pb.MsgSnap && g.node.HasReady() {
		g.handleReady() // Raft has the snapshot's members now, so no older change may be applied
	}
}
