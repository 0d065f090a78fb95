package multiraft

import (
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// followPeer returns an engine that follows the peer in term 2, and is connected to the third voter too.
func followPeer(t *testing.T) *Engine {
	e, _ := follower(t)
	connectPeer(t, e, peer.ID)
	connectPeer(t, e, thirdVoter)
	send(e.servePeer, appending(ordinaryGroup, publishing()))
	return e
}

const thirdVoter = 3

// hearFromThirdVoter gives the group a message of term 3, from a log that is as long as its own.
func hearFromThirdVoter(e *Engine, kind pb.MessageType) {
	e.loops[0].await(func() {
		e.loops[0].step(ordinaryGroup, &pb.Message{
			Type: kind.Enum(), From: new(uint64(thirdVoter)), To: new(e.id),
			Term: new(uint64(3)), Index: new(uint64(2)), LogTerm: new(uint64(2)),
		})
	})
}

func campaignsWithin(e *Engine, ticks int) (campaigns bool) {
	time.Sleep(time.Duration(ticks)*tickPeriod + time.Millisecond)
	synctest.Wait()
	e.loops[0].await(func() {
		campaigns = e.loops[0].groups[ordinaryGroup].node.BasicStatus().RaftState != raft.StateFollower
	})
	return campaigns
}

func TestFirstLeaderThatIsDeposedIsSoonReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := followPeer(t)
		hearFromThirdVoter(e, pb.MsgAppResp)
		if !campaignsWithin(e, 1+staggerTicks) {
			t.Error("the second voter in line still waits as it does for a new group's first leader")
		}
	})
}

func TestVoterLeavesItsCandidateTimeToWin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := followPeer(t)
		e.setPipe(peer.ID, nil)
		hearFromThirdVoter(e, pb.MsgVote)
		if campaignsWithin(e, staggerTicks) {
			t.Error("it stands against the candidate that it has just voted for")
		}
		if !campaignsWithin(e, 1) {
			t.Error("it still waits for a candidate that has not won")
		}
	})
}

func TestVoterDoesNotWaitForACandidateThatIsGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := followPeer(t)
		e.setPipe(peer.ID, nil)
		hearFromThirdVoter(e, pb.MsgVote)
		e.setPipe(thirdVoter, nil)
		if !campaignsWithin(e, 1) {
			t.Error("it is first in line, and still waits")
		}
	})
}
