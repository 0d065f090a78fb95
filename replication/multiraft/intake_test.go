package multiraft

import (
	"log/slog"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/replication/internal/peertest"
	"github.com/siltmq/siltmq/replication/transport"
)

func TestFollowerReadsEntriesNoFasterThanItSyncs(t *testing.T) {
	const count, size = 48, 1 << 20
	synctest.Test(t, func(t *testing.T) {
		l, err := ledger.Open("messages", ledger.Options{Store: msgstore.Options{FS: fakedisk.New(1), Manual: true}})
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = l.Close() }()
		log := slog.New(slog.DiscardHandler)
		e := New(Config{ID: 1, Ledger: l, Node: transport.NewNode(peertest.Isolated(), log), Logger: log})
		var sending sync.WaitGroup
		defer sending.Wait()
		defer e.Close()
		replica := l.Replica(l.Queue(ordinaryGroup, true))
		e.Open(Spec{Replica: replica, Machine: idle{}, Founders: []uint64{2, 1, 3}, FirstIndex: 1, Size: 3})

		var appends [][]byte
		for index := uint64(1); index <= count; index++ {
			m := &pb.Message{Index: new(index), LogTerm: new(min(index, 2)), Commit: new(index + 1), Entries: []*pb.Entry{entryOf(index+1, size)}}
			appends = append(appends, frame(kindRaft, ordinaryGroup, pb.MsgApp, m))
		}
		sending.Go(func() { peertest.Play(func(conn net.Conn) { e.servePeer(conn, peer) }, appends...) })
		synctest.Wait()
		if written := l.Store().Stats().WrittenBytes; written > 34<<20 {
			t.Errorf("it took %d MiB without a sync", written>>20)
		}

		for range 3 {
			if err := l.Store().Sync(); err != nil {
				t.Fatal(err)
			}
			time.Sleep(tickPeriod)
			synctest.Wait()
		}
		if _, messages := stateOf(l, replica); messages != count {
			t.Errorf("%d of %d messages arrived in the end", messages, count)
		}
	})
}
