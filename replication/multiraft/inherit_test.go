package multiraft

import (
	"reflect"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

func TestInheritGoesByTheEndOfTheLog(t *testing.T) {
	const before, now = 1, 9
	step := func(kind pb.ConfChangeType, id uint64) raftlog.Entry {
		data, _ := proto.Marshal(&pb.ConfChange{Type: kind.Enum(), NodeId: new(id), Context: []byte{1}})
		return raftlog.Entry{Type: uint8(pb.EntryConfChange), Data: data}
	}
	remove2, remove3 := step(pb.ConfChangeRemoveNode, 2), step(pb.ConfChangeRemoveNode, 3)
	learn2, promote2 := step(pb.ConfChangeAddLearnerNode, 2), step(pb.ConfChangeAddNode, 2)
	for name, c := range map[string]struct {
		voters []uint64
		steps  []raftlog.Entry
		want   bool
	}{
		"alone":           {[]uint64{before}, nil, true},
		"shrunk to one":   {[]uint64{before, 2, 3}, []raftlog.Entry{remove3, remove2}, true},
		"with a learner":  {[]uint64{before}, []raftlog.Entry{learn2}, true},
		"grown, shrunk":   {[]uint64{before}, []raftlog.Entry{learn2, promote2, remove2}, true},
		"shrunk to two":   {[]uint64{before, 2, 3}, []raftlog.Entry{remove3}, false},
		"grown to two":    {[]uint64{before}, []raftlog.Entry{learn2, promote2}, false},
		"another's group": {[]uint64{2}, nil, false},
	} {
		t.Run(name, func(t *testing.T) {
			l := openLedger(t)
			r, entries := l.Replica(l.Queue(ordinaryGroup, true)), append(toLogEntries([]*pb.Entry{publishing()}), c.steps...)
			for i := range entries {
				entries[i].Index, entries[i].Term = uint64(2+i), 2
			}
			old := raftlog.Progress{Member: before, Term: 2, Applied: 1, Membership: membership{size: 1, voters: c.voters}.encode()}
			tx := l.Begin()
			if err := tx.Reserve(2 * ledger.LogSize(entries, old.Membership)); err != nil {
				t.Fatal(err)
			}
			tx.SetProgress(r, old)
			tx.Append(r, entries)
			if _, err := tx.Commit(); err != nil {
				t.Fatal(err)
			}

			if inherited, err := (&Engine{id: now, ledger: l}).Inherit(r); inherited != c.want || err != nil {
				t.Fatalf("inherited: %t, %v", inherited, err)
			}
			want, wantMessages := old, int64(0)
			if seam := uint64(2 + len(entries)); c.want {
				// No former replica has this entry, so none can go on without a snapshot.
				want, wantMessages = raftlog.Progress{Member: now, Term: 3, Vote: now, Commit: seam, Applied: seam, AppliedTerm: 3}, 1
				want.Membership = membership{size: 1, voters: []uint64{now}}.encode()
			}
			_, messages := stateOf(l, r)
			tx = l.Begin()
			got := tx.Progress(r)
			_, _ = tx.Commit() // it wrote nothing
			if !reflect.DeepEqual(got, want) || messages != wantMessages {
				t.Fatalf("%+v with %d messages, want %+v with %d", got, messages, want, wantMessages)
			}
		})
	}
}
