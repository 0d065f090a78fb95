package multiraft

import (
	"net"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/replication/internal/peertest"
	"github.com/siltmq/siltmq/replication/transport"
)

func TestLastEntriesOfADeadLeaderDoNotReinstateIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, replica := follower(t)
		peertest.Play(func(conn net.Conn) { e.servePeer(conn, peer) }, appending(ordinaryGroup, publishing()))
		synctest.Wait()
		if _, messages := stateOf(e.ledger, replica); messages != 1 {
			t.Errorf("%d messages arrived, want 1", messages)
		}
		e.loops[0].await(func() {
			if leader := e.loops[0].groups[ordinaryGroup].leader; leader != 0 {
				t.Errorf("it still follows node %d", leader)
			}
		})
	})
}

// connectPeer connects the engine to a node, and returns that node's end.
func connectPeer(t *testing.T, e *Engine, id uint64) *transport.Pipe {
	near, far := net.Pipe()
	ours, theirs := transport.NewPipe(near), transport.NewPipe(far)
	t.Cleanup(ours.Close)
	t.Cleanup(theirs.Close)
	e.setPipe(id, ours)
	return theirs
}

func TestCandidateThatNoticedADeathFirstIsAnswered(t *testing.T) {
	const candidate = 3
	synctest.Test(t, func(t *testing.T) {
		e, _ := follower(t)
		connectPeer(t, e, peer.ID)
		toCandidate := connectPeer(t, e, candidate)
		peertest.Play(func(conn net.Conn) { e.servePeer(conn, peer) }, appending(ordinaryGroup, publishing()))
		synctest.Wait()
		e.loops[0].await(func() {
			e.loops[0].step(ordinaryGroup, &pb.Message{
				Type: pb.MsgPreVote.Enum(), From: new(uint64(candidate)), To: new(e.id),
				Term: new(uint64(3)), Index: new(uint64(2)), LogTerm: new(uint64(2)),
			})
		})
		e.setPipe(peer.ID, nil)

		for {
			kind, payload, err := toCandidate.Receive()
			if err != nil {
				t.Fatal(err)
			}
			r, m := varint.NewReader(payload), new(pb.Message)
			if kind != kindRaft || r.Uint() != ordinaryGroup {
				continue
			}
			if err := proto.Unmarshal(r.Rest(), m); err != nil || m.GetType() != pb.MsgPreVoteResp || m.GetReject() {
				t.Errorf("the candidate got %v (%v), want a grant", m, err)
			}
			return
		}
	})
}

// leadWithLearner returns a group that the engine leads, with the peer as its learner.
func leadWithLearner(t *testing.T) (*Engine, *Group) {
	e, _ := follower(t)
	g := e.Open(Spec{Replica: e.ledger.Replica(e.ledger.Queue(ordinaryGroup+1, true)), Machine: idle{}, Founders: []uint64{e.id}, FirstIndex: 1, Size: 1})
	time.Sleep(time.Second)
	g.Add(peer.ID)
	time.Sleep(time.Second)
	return e, g
}

// A learner does not campaign, so it has no other way to hear that its promotion is committed.
func TestQuiescedLeaderAnswersAMembershipCheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, g := leadWithLearner(t)
		e.loops[0].await(func() {
			if _, awake := e.loops[0].awake[g]; awake || !g.members.has(peer.ID) {
				t.Errorf("awake before the question: %t, with the members %v", awake, g.members)
			}
			e.loops[0].handleNotice(g.id, kindMembershipCheck, peer.ID, 1)
			if _, awake := e.loops[0].awake[g]; !awake {
				t.Error("the leader stays quiesced, and sends no heartbeat")
			}
		})
	})
}

func TestFollowerThatLostAnEntryIsNotAskedAgainAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, g := leadWithLearner(t)
		e.loops[0].await(func() {
			answer := func(reject bool) {
				e.loops[0].step(g.id, &pb.Message{
					Type: pb.MsgAppResp.Enum(), From: new(peer.ID), To: new(e.id), Term: new(g.term), Index: new(g.tail.last()), Reject: new(reject),
				})
			}
			answer(false)
			g.node.ReportUnreachable(peer.ID)
			g.handleReady()
			answer(true)
			if g.node.HasReady() {
				t.Errorf("it sends %v", g.node.Ready().Messages)
			}
		})
	})
}
