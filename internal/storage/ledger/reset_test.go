package ledger

import (
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/msgstore"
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
	data := new(Command).Data(0)
	for range count {
		data = AppendMessage(data, &Message{Body: []byte("body")}, 0, false)
	}
	entries := []Entry{{Index: 1, Term: 1, Data: data}}
	q := l.Queue(1, true)
	r := l.Replica(q)
	tx := l.Begin()
	must(tx.Reserve(LogSize(entries, nil)))
	tx.SetProgress(r, Progress{Member: member, Term: 1})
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
	if got := r.progress.Member; got == 0 || got == member || got == next {
		t.Fatalf("a replica that is half empty passes for that of member %d", got)
	}
	must(l.Reset(q, next))
	if p := r.progress; refs() != 0 || p.Member != next || p.Term != 1 || r.lane.Next() != 0 {
		t.Errorf("%d messages remain, the next is %d, and the progress is %+v", refs(), r.lane.Next(), p)
	}
}
