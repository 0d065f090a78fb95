package multiraft

import (
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/qindex"
)

func TestAReplicaThatLacksARewoundMessageWaitsForItsPeersUntilItIsReseated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, replica := follower(t)
		rewinding := queuemachine.Command{Rewind: qindex.Plan{{From: 0, Count: 1}}}
		send(e.servePeer, appending(ordinaryGroup, &pb.Entry{Index: new(uint64(2)), Term: new(uint64(2)), Data: rewinding.Data()}))
		time.Sleep(time.Minute)
		positions, err := e.Positions()
		p := positions[ordinaryGroup]
		applied, _ := stateOf(e.ledger, replica)
		if err != nil || applied != 1 || !p.Votes || replica.Damaged() || e.ledger.Stats().LostMessages > 0 {
			t.Fatalf("with silent peers it has applied %d, and is at %+v (%v)", applied, p, err)
		}

		var g *Group
		e.loops[0].await(func() { g = e.loops[0].groups[ordinaryGroup] })
		if err := g.Reseat(Seam{Last: p.Last, LastTerm: p.LastTerm, HighestIndex: p.Last}, nil); err != nil {
			t.Fatal(err)
		}
		if lost := e.ledger.Stats().LostMessages; lost != 1 {
			t.Errorf("%d messages are counted as lost", lost)
		}
	})
}
