package ledger

import (
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

func TestResetGoesInStepsAndIsRedoneAfterAStop(t *testing.T) {
	const count, member, next = 3 * sweepStep, 1, 2
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	options := Options{Store: msgstore.Options{FS: fakedisk.New(1), SegmentSize: 1 << 20, Manual: true}}
	l, err := Open("messages", options)
	must(err)
	refs := func() (refs int64) {
		for _, segment := range l.Store().Segments() {
			refs += segment.Refs
		}
		return refs
	}
	entry := new(queuemachine.Command).Builder(0)
	for range count {
		entry.Add(&envelope.Envelope{Body: []byte("body")}, qindex.Entry{})
	}
	entries := []raftlog.Entry{{Index: 1, Term: 1, Data: entry.Data()}}
	q := l.Queue(1, true)
	r := l.Replica(q)
	tx := l.Begin()
	must(tx.Reserve(LogSize(entries, nil)))
	tx.SetProgress(r, raftlog.Progress{Member: member, Term: 1})
	tx.Append(r, entries)
	tx.Apply(r, 1, nil, nil)
	_, err = tx.Commit()
	must(err)

	more, err := l.resetStep(q, next, true)
	must(err)
	if !more || refs() != count-sweepStep {
		t.Fatalf("one hold of the Writer left %d of %d messages", refs(), count)
	}
	must(l.Close())
	l, err = Open("messages", options)
	must(err)
	defer func() { must(l.Close()) }()
	q = l.Queue(1, true)
	r = l.Replica(q)
	if got := r.log.Progress.Member; got == 0 || got == member || got == next {
		t.Fatalf("a replica that is half empty passes for that of member %d", got)
	}
	must(l.Reset(q, next))
	if p := r.log.Progress; refs() != 0 || p.Member != next || p.Term != 1 || r.lane.Next() != 0 {
		t.Errorf("%d messages remain, the next is %d, and the progress is %+v", refs(), r.lane.Next(), p)
	}
}
