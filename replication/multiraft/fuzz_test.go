package multiraft

import (
	"log/slog"
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/replication/internal/peertest"
	"github.com/siltmq/siltmq/replication/transport"
)

// The node under test has id 1, and a replica of group zero and of one ordinary group.
const ordinaryGroup = 7

var peer = transport.Hello{Name: "n2", ID: 2}

// idle is a Machine and an Opaque that do nothing.
type idle struct{}

func (idle) Lead(uint64, bool)                      {}
func (idle) Resign()                                {}
func (idle) Applied([]ledger.Receipt)               {}
func (idle) Place(current []uint64, _ int) []uint64 { return current }
func (idle) Evicted()                               {}
func (idle) Apply([]ledger.Entry) error             { return nil }
func (idle) Snapshot() []byte                       { return nil }
func (idle) Restore([]byte) error                   { return nil }

// raftPanicked tells a deferred function whether Raft itself raised the panic.
// That is how it stops a node whose peer contradicts the log.
func raftPanicked() bool {
	callers := make([]uintptr, 32)
	for frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)]); ; {
		frame, more := frames.Next()
		if name := frame.Function; !more || !strings.HasPrefix(name, "runtime.") && !strings.Contains(name, ".raftLogger.") {
			return strings.HasPrefix(name, "go.etcd.io/raft/")
		}
	}
}

func openLedger(t testing.TB) *ledger.Ledger {
	l, err := ledger.Open("messages", ledger.Options{Store: msgstore.Options{FS: fakedisk.New(1), SegmentSize: 64 << 10}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := l.Close(); err != nil {
			t.Error(err)
		}
	})
	return l
}

// follower starts a node that can reach nobody, and returns its replica of the ordinary group.
func follower(t *testing.T) (*Engine, *ledger.Replica) {
	l, log := openLedger(t), slog.New(slog.DiscardHandler)
	e := newEngine(Config{ID: 1, Ledger: l, Node: transport.NewNode(peertest.Isolated(), log), Logger: log, Loops: 1})
	t.Cleanup(e.Close)
	e.running.Go(func() {
		defer func() {
			if raftPanicked() {
				t.Log(recover())
				e.end()
			}
		}()
		e.loops[0].run()
	})
	spec := Spec{Replica: l.Replica(l.Queue(ordinaryGroup, true)), Machine: idle{}, Founders: []uint64{2, 1, 3}, FirstIndex: 1, Size: 3}
	e.Open(spec)
	replica := spec.Replica
	spec.Forwards, spec.Permanent = true, true
	spec.Replica, spec.Opaque = l.Replica(l.Queue(0, true)), idle{}
	e.Open(spec)
	synctest.Wait()
	return e, replica
}

// send plays the peer on one connection, and lets the node act on it.
func send(serve func(net.Conn, transport.Hello), messages ...[]byte) {
	peertest.Play(func(conn net.Conn) { serve(conn, peer) }, messages...)
	time.Sleep(2 * tickPeriod)
	synctest.Wait()
}

func stateOf(l *ledger.Ledger, r *ledger.Replica) (applied uint64, messages int64) {
	tx := l.Begin()
	applied = tx.Progress(r).Applied
	_, _ = tx.Commit() // it wrote nothing
	r.Queue().Lock()
	defer r.Queue().Unlock()
	return applied, r.Queue().Ready().Count
}

func frame(kind, group byte, step pb.MessageType, m *pb.Message) []byte {
	m.Type, m.From, m.To, m.Term = step.Enum(), new(peer.ID), new(uint64(1)), new(uint64(2))
	encoded, _ := proto.MarshalOptions{}.MarshalAppend([]byte{kind, group}, m)
	return encoded
}

// publishing is the entry at index 2, with one message.
func publishing() *pb.Entry {
	command := queuemachine.Command{Request: raftlog.Request{Node: 2, Boot: 1, Seq: 1, Floor: 1}}
	data := withBody(command, []byte("body"))
	return &pb.Entry{Index: new(uint64(2)), Term: new(uint64(2)), Data: data}
}

func appending(group byte, entry *pb.Entry) []byte {
	return frame(kindRaft, group, pb.MsgApp, &pb.Message{Index: new(uint64(1)), LogTerm: new(uint64(1)), Commit: new(uint64(2)), Entries: []*pb.Entry{entry}})
}

// snapshotAfterPublishing returns Raft's message and the one chunk.
func snapshotAfterPublishing(t testing.TB) (*pb.Message, []byte) {
	l, entries := openLedger(t), toLogEntries([]*pb.Entry{publishing()})
	r, members := l.Replica(l.Queue(ordinaryGroup, true)), membership{size: 3, voters: []uint64{1, 2, 3}}
	tx := l.Begin()
	if err := tx.Reserve(2 * ledger.LogSize(entries, nil)); err != nil {
		t.Fatal(err)
	}
	tx.SetProgress(r, raftlog.Progress{Member: peer.ID, Applied: 1})
	tx.Append(r, entries)
	tx.Apply(r, 2, nil, nil)
	outline := tx.Outline(r)
	if _, err := tx.Commit(); err != nil {
		t.Fatal(err)
	}
	chunk, _, err := l.Send(r, []byte{kindChunk}, 0, ledger.OutlineEnd(outline), chunkSize, false)
	if err != nil {
		t.Fatal(err)
	}
	return &pb.Message{Snapshot: &pb.Snapshot{
		Data:     append(varint.Append(nil, uint64(members.size)), outline...),
		Metadata: &pb.SnapshotMetadata{Index: new(uint64(2)), Term: new(uint64(2)), ConfState: members.confState()},
	}}, chunk
}

// The fuzz targets prove nothing unless their seeds get through.
func TestAMessageArrivesByEntryOrSnapshot(t *testing.T) {
	snapshot, chunk := snapshotAfterPublishing(t)
	for name, deliver := range map[string]func(*Engine){
		"entry": func(e *Engine) { send(e.servePeer, appending(ordinaryGroup, publishing())) },
		"snapshot": func(e *Engine) {
			send(e.receiveSnapshot, frame(kindOffer, ordinaryGroup, pb.MsgSnap, snapshot), chunk, []byte{kindEnd})
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			e, replica := follower(t)
			deliver(e)
			if applied, messages := stateOf(e.ledger, replica); applied != 2 || messages != 1 {
				t.Errorf("by %s: applied up to %d, with %d messages", name, applied, messages)
			}
		})
	}
}

// FuzzPeerMessages checks that only Raft's own checks can stop a node, and that
// a replica never passes over entries that it was not sent.
func FuzzPeerMessages(f *testing.F) {
	peertest.SkipMinimizing(f)
	snapshot, _ := snapshotAfterPublishing(f)
	snapshot.Snapshot.Metadata.Index = new(uint64(99))
	removal, _ := proto.Marshal(&pb.ConfChange{Type: pb.ConfChangeRemoveNode.Enum(), NodeId: new(uint64(1)), Context: []byte{2}})
	for _, group := range []byte{0, ordinaryGroup} {
		bare := func(step pb.MessageType) []byte { return frame(kindRaft, group, step, new(pb.Message)) }
		change := &pb.Entry{Index: new(uint64(2)), Term: new(uint64(2)), Type: pb.EntryConfChange.Enum(), Data: removal}
		f.Add(appending(group, publishing()), bare(pb.MsgHeartbeat), bare(pb.MsgTimeoutNow))
		f.Add(appending(group, change), []byte{kindMembershipCheck, group, 1}, []byte{kindEvicted, group, 2})
		f.Add(bare(pb.MsgPreVote), bare(pb.MsgVote), []byte{kindRebuild, group, 1})
		f.Add(frame(kindRaft, group, pb.MsgHeartbeat, &pb.Message{Commit: new(uint64(9))}), []byte{kindEvicted, group, 9}, bare(pb.MsgHeartbeat))
		f.Add(bare(pb.MsgPreVoteResp), bare(pb.MsgVoteResp), frame(kindRaft, group, pb.MsgAppResp, &pb.Message{Index: new(uint64(2))}))
		f.Add(frame(kindRaft, group, pb.MsgSnap, snapshot), bare(pb.MsgProp), []byte{kindEvicted})
	}
	f.Fuzz(func(t *testing.T, first, second, third []byte) {
		synctest.Test(t, func(t *testing.T) {
			e, replica := follower(t)
			most := uint64(1)
			for _, message := range [][]byte{first, second, third} {
				send(e.servePeer, message)
				r, m := varint.NewReader(message[min(len(message), 1):]), new(pb.Message)
				r.Uint()
				_ = proto.Unmarshal(r.Rest(), m)   // it need not be one
				most += 1 + uint64(len(m.Entries)) // any may make the node a leader, which adds an entry
			}
			if applied, _ := stateOf(e.ledger, replica); applied > most {
				t.Fatalf("applied up to %d, of at most %d entries", applied, most)
			}
		})
	})
}

// FuzzSnapshotStream checks the same, and that a snapshot counts only once its stream has ended.
func FuzzSnapshotStream(f *testing.F) {
	peertest.SkipMinimizing(f)
	snapshot, chunk := snapshotAfterPublishing(f)
	for _, group := range []byte{0, ordinaryGroup} {
		offer := frame(kindOffer, group, pb.MsgSnap, snapshot)
		f.Add(offer, chunk, []byte{kindEnd})
		f.Add(offer, chunk[:len(chunk)-1], []byte{kindEnd})
		f.Add(offer, chunk, chunk)
		f.Add(frame(kindOffer, group, pb.MsgHeartbeat, snapshot), []byte{kindEnd}, []byte{})
	}
	f.Fuzz(func(t *testing.T, first, second, third []byte) {
		synctest.Test(t, func(t *testing.T) {
			e, replica := follower(t)
			send(e.receiveSnapshot, first, second, third)
			ended := slices.ContainsFunc([][]byte{second, third}, func(m []byte) bool { return len(m) > 0 && m[0] == kindEnd })
			if applied, _ := stateOf(e.ledger, replica); applied > 1 && !ended {
				t.Fatalf("applied up to %d by a snapshot that never ended", applied)
			}
		})
	})
}
