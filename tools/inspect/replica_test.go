package inspect

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/core/msgline"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

func TestADumpOfTheLogDoesNotQueueWhatANewLeaderOverwrote(t *testing.T) {
	out := new(bytes.Buffer)
	in := &Inspector{Dir: t.TempDir(), JSON: true, Out: out, Err: io.Discard}
	lock, err := in.data().Claim(disk.OS)
	check(t, err)
	l, err := ledger.Open(in.data().Messages(), ledger.Options{Store: msgstore.Options{Manual: true, SegmentSize: 64 << 10}})
	check(t, err)
	replica := l.Replica(l.Queue(1, true))
	store := func(index, term uint64, body string) {
		entry := new(queuemachine.Command).Builder(0)
		entry.Add(&envelope.Envelope{Properties: []byte{0, 0}, Body: []byte(body)}, qindex.Entry{})
		entries := []raftlog.Entry{{Index: index, Term: term, Data: entry.Data()}}
		tx := l.Begin()
		check(t, tx.Reserve(ledger.LogSize(entries, nil)))
		tx.Append(replica, entries)
		if body == "applied" {
			tx.Apply(replica, index, nil, nil)
		}
		_, err := tx.Commit()
		check(t, err)
	}
	store(1, 1, "overwritten")
	store(1, 2, "applied")
	store(2, 2, "overwritten")
	store(2, 3, "unapplied")
	check(t, errors.Join(l.Close(), lock.Close()))

	check(t, in.Dump(Selection{BodyBytes: -1}))
	var held []string
	for text := range bytes.Lines(out.Bytes()) {
		if line, err := msgline.Decode(text); err == nil && len(line.Holders) > 0 {
			held = append(held, string(line.Body))
		}
	}
	if !slices.Equal(held, []string{"applied", "unapplied"}) {
		t.Errorf("the queue is said to hold %q in %s", held, out)
	}
}
