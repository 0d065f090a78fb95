package ledger

import (
	"errors"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

func openFuzzed(t testing.TB, files disk.FS) (*Ledger, *Replica) {
	l, err := Open("log", Options{Store: msgstore.Options{FS: files, SegmentSize: msgstore.MinSegmentSize, Manual: true}})
	if err != nil {
		t.Fatal(err)
	}
	return l, l.Replica(l.Queue(1, true))
}

// seedLeader has applied three messages and a removal, and stored one more message.
func seedLeader(t testing.TB) (*Ledger, *Replica) {
	l, r := openFuzzed(t, fakedisk.New(1))
	var entries []raftlog.Entry
	for i, c := range []queuemachine.Command{{Request: raftlog.Request{Node: 1, Boot: 1, Seq: 1, Floor: 1}, Refused: []int{1}}, {Epoch: 2}, {Removed: []queuemachine.Range{{From: 0, To: 1}}}, {}} {
		entry := c.Builder(0)
		entry.Add(&envelope.Envelope{Body: []byte("body"), Origin: originOf(uint64(2 * i))}, qindex.Entry{Expires: int64(i), Gated: i == 2})
		entries = append(entries, raftlog.Entry{Index: uint64(i + 1), Term: 1, Data: entry.Data()})
	}
	tx := l.Begin()
	err := tx.Reserve(LogSize(entries, nil))
	tx.Append(r, entries)
	tx.Apply(r, 3, []byte{1}, nil)
	if _, failure := tx.Commit(); errors.Join(err, failure) != nil {
		t.Fatal(err, failure)
	}
	return l, r
}

// FuzzCheckpointState requires that a state which is accepted is saved in a
// form that is accepted too.
func FuzzCheckpointState(f *testing.F) {
	l, _ := seedLeader(f)
	seed, err := (&checkpointer{Ledger: l}).Snapshot().Save()
	if err = errors.Join(err, l.Close()); err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	restore := func(state []byte) (storeIndex, error) {
		l := &Ledger{queues: map[uint64]*Queue{}, indexes: qindex.Directory{FS: fakedisk.New(1), Path: "."}, options: Options{Name: func(uint64) string { return "" }}}
		r := newStoreIndex(l)
		return r, r.Restore(state, true)
	}
	f.Fuzz(func(t *testing.T, state []byte) {
		r, err := restore(state)
		if err != nil {
			if !errors.Is(err, msgstore.ErrDamaged) {
				t.Fatalf("the refusal does not name damage: %v", err)
			}
			return
		}
		if state, err = r.Snapshot().Save(); err == nil {
			_, err = restore(state)
		}
		if err != nil {
			t.Fatal(err)
		}
	})
}

// FuzzCatchUp requires that whatever a follower takes from a leader is there
// again after a crash, and that what it refuses leaves the store in order.
func FuzzCatchUp(f *testing.F) {
	leader, replica := seedLeader(f)
	tx := leader.Begin()
	outline := tx.Outline(replica)
	_, failure := tx.Commit()
	chunk, _, err := leader.Send(replica, nil, 0, OutlineEnd(outline), 1<<20, false)
	if err = errors.Join(failure, err, leader.Close()); err != nil {
		f.Fatal(err)
	}
	f.Add(outline, chunk)
	const tooFar = 1<<63 + 1
	f.Add(append(varint.Append(nil, tooFar), outline[1:]...), chunk)
	f.Add(outline, append(varint.Append(nil, tooFar), chunk[1:]...))
	f.Fuzz(func(t *testing.T, outline, chunk []byte) {
		files := fakedisk.New(1)
		l, r := openFuzzed(t, files)
		defer l.Close()
		next, err := l.Prune(r, outline)
		if err == nil {
			_, err = l.Receive(r, next, chunk)
		}
		if err == nil {
			tx := l.Begin()
			ok(t, tx.Reserve(LogSize(nil, nil)+len(outline)))
			tx.Install(r, raftlog.Progress{Applied: 9}, outline)
			_, err = tx.Commit()
			ok(t, err)
		}
		ok(t, l.store.Sync())
		restarted, again := openFuzzed(t, files.PowerLoss())
		defer restarted.Close()
		if want, got := r.queue.Ready(), again.queue.Ready(); got != want || again.lane.Next() != r.lane.Next() {
			t.Fatalf("the replica had %v up to %d, and came back with %v up to %d", want, r.lane.Next(), got, again.lane.Next())
		}
		ok(t, restarted.store.Checkpoint())
		last, _ := openFuzzed(t, restarted.options.Store.FS.(*fakedisk.Disk).PowerLoss())
		ok(t, last.Close())
	})
}
