package multiraft

import (
	"errors"
	"net"
	"testing"
	"testing/synctest"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/replication/transport"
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
		e.loops[0].await(func() { g = e.loops[0].groups[ordinaryGroup] })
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

func TestDiscardWaitsForASnapshotToEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, _ := follower(t)
		var g *Group
		e.loops[0].await(func() { g = e.loops[0].groups[ordinaryGroup] })
		near, far := net.Pipe()
		leader := transport.NewPipe(far)
		defer leader.Close()
		e.running.Go(func() { e.receiveSnapshot(near, peer) })
		offer, _ := snapshotAfterPublishing(t)
		leader.Send(kindOffer, frame(kindOffer, ordinaryGroup, pb.MsgSnap, offer)[1:])
		if _, err := expect(leader, kindWant); err != nil {
			t.Fatal(err)
		}
		if err := g.Discard(1, 1); !errors.Is(err, errGroupBusy) {
			t.Fatalf("amid a snapshot that does not end: %v", err)
		}

		discarded := make(chan error, 1)
		go func() { discarded <- g.Discard(1, 1) }()
		synctest.Wait()
		leader.Close()
		if err := <-discarded; err != nil || !g.closed.Load() {
			t.Errorf("after the snapshot was cut short: %v, and closed: %t", err, g.closed.Load())
		}
	})
}
