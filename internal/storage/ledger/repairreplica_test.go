package ledger

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/msgstore"
)

// TestRepairReadsARaftLog puts the checkpoint after each step of one history in turn.
func TestRepairReadsARaftLog(t *testing.T) {
	entry := func(index uint64, c Command, bodies ...string) Entry {
		data := c.Data(0)
		for _, body := range bodies {
			data = AppendMessage(data, &Message{Body: []byte(body)}, 0, false)
		}
		return Entry{Index: index, Term: 1, Data: data}
	}
	history := []struct {
		Entry
		applied uint64
	}{
		{entry(1, Command{}, "a", "acked", "purged"), 1},
		{entry(2, Command{}, "purged unapplied"), 1},
		{entry(3, Command{Purge: true, PurgeFrom: 2}, "b"), 1},
		{entry(4, Command{Purge: true}), 3},
		{entry(4, Command{}, "c"), 3}, // it replaces the purge
		{entry(5, Command{Removed: []Range{{1, 2}}}, "d"), 3},
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	for checkpoint := range history {
		dir := filepath.Join(t.TempDir(), "messages")
		options := Options{Store: msgstore.Options{Manual: true, SegmentSize: 64 << 10}}
		l, err := Open(dir, options)
		must(err)
		replica := l.Replica(l.Queue(7, true))
		for i, step := range history {
			tx := l.Begin()
			must(tx.Reserve(LogSize([]Entry{step.Entry}, nil)))
			tx.Append(replica, []Entry{step.Entry})
			tx.SetProgress(replica, tx.Progress(replica))
			_, err := tx.Commit()
			must(err)
			tx = l.Begin()
			tx.Apply(replica, step.applied, nil, nil)
			_, err = tx.Commit()
			must(err)
			if i == checkpoint {
				must(l.Store().Checkpoint())
			}
		}
		// The plan is made before Close writes a later checkpoint.
		repair, err := PlanRepair(dir, RepairOptions{
			FS: disk.OS, Defined: func(uint64) bool { return true }, Progress: func(string, int64) func(int64) { return func(int64) {} },
		})
		must(err)
		var kept []string
		must(repair.survivors("", func(_ *msgstore.Record, m *Message, _ []msgstore.Ref) error {
			kept = append(kept, string(m.Body))
			return nil
		}))
		must(l.Close())
		if got := strings.Join(kept, ","); got != "a,b,c,d" || *repair.Queues[7] != (Outlook{Kept: 4}) {
			t.Errorf("with a checkpoint after step %d, a repair keeps %s: %+v", checkpoint, got, repair.Queues[7])
		}
	}
}

func TestRepairKeepsOnlyTheGatesThatAreShut(t *testing.T) {
	for _, taking := range []bool{false, true} {
		eachStop(t, func(t *testing.T, stop func(*node) *fakedisk.Disk) {
			n := startNode(t, fakedisk.New(1))
			for i, c := range []Command{{}, {Turn: 2}, {}} { // the turn opens the gate for the first message
				n.replicate(Entry{Index: uint64(i + 1), Term: 1, Data: AppendMessage(c.Data(0), messageOf(uint64(i), 10), 0, i != 1)}, uint64(i+1))
			}
			d := stop(n)
			repair, err := PlanRepair(dataDir, RepairOptions{
				FS: d, Taking: map[uint64]bool{1: taking},
				Defined: func(uint64) bool { return true }, Progress: func(string, int64) func(int64) { return func(int64) {} },
			})
			ok(t, err)
			_, err = repair.Run(time.Now())
			ok(t, err)
			if items := startNode(t, d).items(); items[0].Gated || items[1].Gated || items[2].Gated != taking {
				t.Errorf("in a handover: %t, and the repair left %+v", taking, items)
			}
		})
	}
}
