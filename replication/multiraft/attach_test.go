package multiraft

import (
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/qindex"
	"github.com/siltmq/siltmq/replication/internal/peertest"
)

// bundledPublishing returns a kindBundle of one message, and a kindMessages whose entry names that index of it.
func bundledPublishing(index int) (attached, messages []byte) {
	b := bundle.New(bundle.ID{Run: 9, Number: 1}, 0, 0)
	b.Add(&envelope.Envelope{Body: []byte("body")}, bundle.Attributes{}, nil)
	head, rest := b.Encode()
	attached = slices.Concat([]byte{kindBundle}, head, rest)
	b.Add(&envelope.Envelope{Body: []byte("one that the follower's bundle lacks")}, bundle.Attributes{}, nil)

	var entry raftlog.BundledBuilder
	entry.Add(bundle.Ref{Bundle: b, Index: index}, qindex.Entry{})
	command := queuemachine.Command{Request: raftlog.Request{Node: 2, Boot: 1, Seq: 1, Floor: 1}}
	m := &pb.Message{
		Type: pb.MsgApp.Enum(), Term: new(uint64(2)), Index: new(uint64(1)), LogTerm: new(uint64(1)), Commit: new(uint64(2)),
		Entries: []*pb.Entry{{Term: new(uint64(2)), Data: entry.Data(command.Append(nil))}},
	}
	return attached, appendMessage([]byte{kindMessages}, ordinaryGroup, m)
}

func TestFollowerStoresAnEntryOnlyWithItsBundle(t *testing.T) {
	attached, messages := bundledPublishing(0)
	_, misnamed := bundledPublishing(1)
	for name, c := range map[string]struct {
		frames, late [][]byte
		stored       int64
		lacks        bool
	}{
		"sent before it":             {frames: [][]byte{attached, messages}, stored: 1},
		"late, from another node":    {frames: [][]byte{messages}, late: [][]byte{attached}, stored: 1},
		"never sent":                 {frames: [][]byte{messages}, lacks: true},
		"repeated with the bundle":   {frames: [][]byte{messages, attached, messages}, stored: 1, lacks: true},
		"that lacks a named message": {frames: [][]byte{attached, misnamed}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				e, replica := follower(t)
				leader := connectPeer(t, e, peer.ID)
				lacks := make(chan bool, 1)
				go func() {
					for {
						kind, _, err := leader.Receive()
						if err != nil || kind == kindLacks {
							lacks <- err == nil
							return
						}
					}
				}()
				go func() {
					time.Sleep(bundlePatience / 2)
					peertest.Play(func(conn net.Conn) { e.servePeer(conn, peer) }, c.late...)
				}()
				send(e.servePeer, c.frames...)
				leader.Close()
				_, stored := stateOf(e.ledger, replica)
				if told := <-lacks; stored != c.stored || told != c.lacks {
					t.Errorf("it stored %d messages and said that it lacks a bundle: %t; want %d and %t", stored, told, c.stored, c.lacks)
				}
			})
		})
	}
}

// leading is a Machine that notes the term in which it leads.
type leading struct {
	idle
	term chan uint64
}

func (m leading) Lead(term uint64, _ bool) { m.term <- term }

func TestOnlyTheFirstFounderOfAnUnledGroupLeadsUnelected(t *testing.T) {
	for name, c := range map[string]struct {
		founders []uint64
		unled    bool
		leads    bool
	}{
		"the first founder":                    {founders: []uint64{1, 2, 3}, unled: true, leads: true},
		"another founder":                      {founders: []uint64{2, 1, 3}, unled: true},
		"one that an earlier run may have led": {founders: []uint64{1, 2, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				e, _ := follower(t)
				m := leading{term: make(chan uint64, 1)}
				replica := e.ledger.Replica(e.ledger.Queue(ordinaryGroup+1, true))
				spec := Spec{Replica: replica, Machine: m, Founders: c.founders, FirstIndex: 1, Size: 3, Unled: c.unled}
				g := e.Open(spec)
				synctest.Wait()
				if leads := len(m.term) > 0; leads != c.leads || leads && <-m.term != firstTerm {
					t.Fatalf("with no peer, it leads: %t; want %t, in the first term", leads, c.leads)
				}
				g.Close()
				e.Open(spec)
				synctest.Wait()
				if len(m.term) > 0 {
					t.Error("it took the first term twice")
				}
			})
		})
	}
}
