package multiraft

import (
	"bytes"
	"errors"
	"net"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/replication/transport"
)

var errBadFrame = errors.New("the peer sent a frame that is not Raft's")

// reader reads either connection of a peer, in order. Only an ordinary group's entries make it wait.
type reader struct {
	*Engine
	peer    uint64
	conn    *transport.Pipe
	bundles bundleFinder
}

func (e *Engine) servePeer(conn net.Conn, peer transport.Hello) {
	r := reader{Engine: e, peer: peer.ID, conn: transport.NewPipe(conn), bundles: bundleFinder{cache: e.ledger.Bundles()}}
	defer r.conn.Close()
	defer e.postAll(func(l *loop) { l.forgetIfGone(peer.ID) })
	for e.life.Err() == nil {
		kind, payload, err := r.conn.Receive()
		if err != nil || r.take(kind, payload) != nil {
			return
		}
	}
}

func (r *reader) take(kind uint8, payload []byte) error {
	switch kind {
	case kindBundle:
		return r.bundles.receive(payload)
	case kindMessages:
		return r.takeMessages(payload)
	}
	in := varint.NewReader(payload)
	id := in.Uint()
	l := r.loopOf(id)
	switch kind {
	case kindRaft:
		m := &inbound{group: id}
		if err := r.decode(&m.Message, in.Rest(), r.peer); err != nil {
			return err
		}
		return r.deliver([]*inbound{m}, len(payload))
	case kindProposal:
		proposal := bytes.Clone(in.Rest())
		l.postFor(id, func() { l.takeProposal(id, r.peer, proposal) })
	default:
		if index := in.Uint(); !in.Failed() {
			l.postFor(id, func() { l.handleNotice(id, kind, r.peer, index) })
		}
	}
	return nil
}

func (r *reader) takeMessages(payload []byte) error {
	var messages []*inbound
	for in := varint.NewReader(payload); len(in.Rest()) > 0; {
		m := readMessage(&in, r.peer, r.id)
		if in.Failed() || isUrgent(m.group) || !fitsInFrame(&m.Message) {
			return errBadFrame
		}
		messages = append(messages, m)
	}
	defer r.bundles.endFrame()
	return r.deliver(messages, len(payload))
}

// deliver gives each loop its share of a frame's messages, as one task. The frame had that size.
func (r *reader) deliver(messages []*inbound, size int) error {
	shares := make([][]*inbound, len(r.loops))
	for _, m := range messages {
		found, valid := r.bundles.resolve(m)
		// A snapshot without its stream would pass off all its bodies as removed.
		if !valid || m.GetType() == pb.MsgSnap {
			return errBadFrame
		}
		if !found {
			r.notify(r.peer, kindLacks, m.group, 0)
			continue
		}
		at := m.group % uint64(len(shares))
		shares[at] = append(shares[at], m)
	}
	for at, share := range shares {
		if len(share) > 0 && !r.post(r.loops[at], share, size*len(share)/len(messages)) {
			return net.ErrClosed
		}
	}
	return nil
}

// post reports false if the connection or the engine was closed while it waited for the log.
func (r *reader) post(l *loop, messages []*inbound, size int) bool {
	var bundles bundle.Table
	hasEntries := false
	hasBodies := false
	for _, m := range messages {
		if len(m.Entries) == 0 || isUrgent(m.group) {
			continue
		}
		bodies, _ := bodyBytes(m.Entries)
		hasEntries = true
		hasBodies = hasBodies || bodies > 0
		for _, b := range m.bundles {
			bundles.Include(b)
		}
	}
	if !hasEntries {
		l.postFor(messages[0].group, func() { l.stepAll(messages) })
		return true
	}
	// A node without room does not wait here. It declines the bodies, and must
	// read on to get the entries that make room.
	if hasBodies && !r.room.isShort(r.id) {
		r.ledger.Store().Throttle(r.conn.Done())
	}
	for _, b := range bundles {
		size += b.Size()
	}
	if !l.intake.admit(size, r.conn.Done(), r.life.Done()) {
		return false
	}
	l.post(func() {
		l.intake.stepped += uint64(size)
		l.noteArrived(bundles)
		l.stepAll(messages)
	})
	return true
}

func (l *loop) stepAll(messages []*inbound) {
	for _, m := range messages {
		if len(m.Entries) == 0 || isUrgent(m.group) {
			l.step(m.group, &m.Message)
		} else {
			l.stepEntries(m.group, &m.Message)
		}
	}
}

// forgetIfGone follows a peer's last message. Those of a dead leader may be read
// after it was forgotten, and Raft would then wait for it for a whole time-out.
func (l *loop) forgetIfGone(id uint64) {
	if l.Live(id) {
		return
	}
	for _, g := range l.groups {
		g.loseLeader(id)
	}
}

func (e *Engine) decode(m *pb.Message, encoded []byte, from uint64) error {
	if err := proto.Unmarshal(encoded, m); err != nil {
		return err
	}
	senderFits := m.GetFrom() == from || m.GetType() == pb.MsgProp // a proposal may have been forwarded
	if m.GetTo() != e.id || !senderFits {
		return errors.New("the message names another sender or receiver")
	}
	return nil
}

// handleNotice acts on a peer's notice for the group of that id.
func (l *loop) handleNotice(id uint64, kind uint8, from, index uint64) {
	if kind == kindRoom {
		l.setShort(from, index != 0)
		return
	}
	g := l.groups[id]
	if g == nil {
		return
	}
	switch {
	case kind == kindEvicted:
		g.evicted(index)
	case g.abstaining: // it waits for its eviction alone
	case kind == kindLacks:
		g.repeatFor(from)
	case kind == kindRebuild:
		g.rebuild(from)
	case kind == kindMembershipCheck:
		g.answerMembershipCheck(from)
	}
}

// step gives a peer's message to the Raft of the group of that id, unless the
// engine must deal with it alone.
func (l *loop) step(id uint64, m *pb.Message) {
	g := l.groups[id]
	kind := m.GetType()
	from := m.GetFrom()
	if g == nil {
		if (kind == pb.MsgHeartbeat || kind == pb.MsgApp) && l.adopt != nil {
			l.adopt(id)
		}
		return
	}
	asksForVote := kind == pb.MsgPreVote || kind == pb.MsgVote
	empty := g.applied == 0
	switch {
	case g.abstaining, asksForVote && empty:
		return
	case asksForVote && g.leading != 0 && !g.members.has(from):
		l.notify(from, kindEvicted, id, g.applied)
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
	g.markDirty()
	if kind == pb.MsgVote {
		g.awaitCandidate(m)
	}
	if kind == pb.MsgSnap && g.node.HasReady() {
		g.handleReady() // Raft has the snapshot's members now, so no older change may be applied
	}
}
