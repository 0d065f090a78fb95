package ledger_test

import (
	"errors"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

type testReplica struct {
	*ledger.Ledger
	*ledger.Replica
	t *testing.T
}

func openTestReplica(t *testing.T) testReplica {
	l, err := ledger.Open("log", ledger.Options{Store: msgstore.Options{FS: fakedisk.New(1), SegmentSize: 16 << 10, Manual: true}})
	if err != nil {
		t.Fatal(err)
	}
	r := testReplica{l, l.Replica(l.Queue(1, true)), t}
	t.Cleanup(func() { r.must(l.Close()) })
	return r
}

func (r testReplica) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// store logs an entry of one message, and applies it if it is committed.
func (r testReplica) store(index, term uint64, committed bool) {
	entry := new(queuemachine.Command).Builder(0)
	entry.Add(&envelope.Envelope{Body: make([]byte, 1000)}, qindex.Entry{})
	entries := []raftlog.Entry{{Index: index, Term: term, Data: entry.Data()}}
	tx := r.Begin()
	err := tx.Reserve(ledger.LogSize(entries, nil))
	if tx.Append(r.Replica, entries); committed {
		tx.Apply(r.Replica, index, nil, nil)
	}
	_, failure := tx.Commit()
	r.must(errors.Join(err, failure))
}

// Overwritten entries leave records that have the numbers of live messages.
func TestGCRestsOnOverwrittenEntries(t *testing.T) {
	r := openTestReplica(t)
	for index := uint64(1); index <= 20; index++ {
		for attempt := range uint64(4) {
			r.store(index, 4*index+attempt, attempt == 3)
		}
	}
	r.must(r.Store().Checkpoint())
	r.must(r.Store().Collect())
	before := r.Store().Stats().CopiedBytes
	r.must(r.Store().Collect())
	if copied := r.Store().Stats().CopiedBytes - before; copied != 0 {
		t.Errorf("GC copied %d bytes although nothing had changed", copied)
	}
}

func TestSnapshotEndsWhenItsReplicaIsEmptied(t *testing.T) {
	leader, follower := openTestReplica(t), openTestReplica(t)
	leader.store(1, 1, true)
	leader.store(2, 1, true)
	chunk, _, err := leader.Send(leader.Replica, nil, 0, 1, 1<<20, false)
	leader.must(err)
	next, err := follower.Receive(follower.Replica, 0, chunk)
	follower.must(err)
	follower.must(follower.Reset(follower.Replica.Queue(), 0))

	chunk, _, err = leader.Send(leader.Replica, nil, 1, 2, 1<<20, false)
	leader.must(err)
	if _, err := follower.Receive(follower.Replica, next, chunk); err == nil {
		t.Error("the second message was taken without the first")
	}
	if next, err = follower.Receive(follower.Replica, 0, nil); err != nil || next != 0 {
		t.Errorf("the replica would go on from %d, with error %v", next, err)
	}
}
