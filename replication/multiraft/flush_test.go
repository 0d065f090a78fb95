package multiraft

import (
	"testing"
	"testing/synctest"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/qindex"
)

// entryOf returns an entry of term 2 with one message of size bytes.
func entryOf(index uint64, size int) *pb.Entry {
	data := withBody(queuemachine.Command{}, make([]byte, size))
	return &pb.Entry{Index: new(index), Term: new(uint64(2)), Data: data}
}

func TestALongAppendIsStoredInFlushesThatFitASegment(t *testing.T) {
	const count = 100
	synctest.Test(t, func(t *testing.T) {
		e, replica := follower(t)
		m := &pb.Message{Index: new(uint64(1)), LogTerm: new(uint64(1)), Commit: new(uint64(1 + count))}
		for i := range uint64(count) {
			m.Entries = append(m.Entries, entryOf(2+i, 1000+300*int(i)))
		}
		send(e.servePeer, frame(kindRaft, ordinaryGroup, pb.MsgApp, m))
		if applied, messages := stateOf(e.ledger, replica); applied != 1+count || messages != count {
			t.Errorf("applied up to %d, with %d messages", applied, messages)
		}
		for _, segment := range e.ledger.Store().Segments() {
			if segment.FileBytes > e.ledger.Store().SegmentSize() {
				t.Errorf("segment %d was stretched to %d bytes", segment.First, segment.FileBytes)
			}
		}
	})
}

func withBody(c queuemachine.Command, body []byte) []byte {
	entry := c.Builder(0)
	entry.Add(&envelope.Envelope{Properties: []byte{0, 0}, Body: body}, qindex.Entry{})
	return entry.Data()
}
