package multiraft

import (
	"testing"
	"testing/synctest"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// A snapshot that was cut short has used sequence numbers that the log has not reached.
func TestAReplicaReseatedAmidASnapshotStoresNewMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, replica := follower(t)
		offer, chunk := snapshotAfterPublishing(t)
		send(e.receiveSnapshot, frame(kindOffer, ordinaryGroup, pb.MsgSnap, offer), chunk)
		positions, err := e.Positions()
		p := positions[ordinaryGroup]
		if err != nil || !p.Partial {
			t.Fatalf("%+v, %v", p, err)
		}

		var g *Group
		e.await(func() { g = e.groups[ordinaryGroup] })
		if err := g.Reseat(Seam{Last: p.Last, LastTerm: p.LastTerm, HighestIndex: p.Last}, nil); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		g.Propose(g.Status().Term, publishing().Data)
		synctest.Wait()
		if _, messages := stateOf(e.ledger, replica); messages != 2 {
			t.Errorf("it has %d messages, want that of the snapshot and the new one", messages)
		}
		// A client that attaches late claims its deliveries by number, and must not get the new message.
		tx := e.ledger.Begin()
		next := ledger.OutlineEnd(tx.Outline(replica))
		_, _ = tx.Commit() // it wrote nothing
		if next < 1<<32 {
			t.Errorf("the new message has number %d, which the lost replicas may have used", next-1)
		}
	})
}
