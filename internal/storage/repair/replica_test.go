package repair

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

func openReplica(t *testing.T, files disk.FS) (*ledger.Ledger, *ledger.Replica) {
	l, err := openSmall(files)
	succeed(t, err)
	return l, l.Replica(l.Queue(1, true))
}

// entryOf returns an entry with a message for each body, whose publisher has the same name.
func entryOf(index uint64, c queuemachine.Command, place qindex.Entry, bodies ...string) raftlog.Entry {
	entry := c.Builder(0)
	for _, body := range bodies {
		origin := envelope.Origin{User: body}
		entry.Add(&envelope.Envelope{Body: []byte(body), Origin: origin.Append(nil)}, place)
	}
	return raftlog.Entry{Index: index, Term: 1, Data: entry.Data()}
}

// replicate stores an entry with the progress so far, syncs, and applies the log up to an index.
func replicate(t *testing.T, l *ledger.Ledger, r *ledger.Replica, e raftlog.Entry, applied uint64) {
	tx := l.Begin()
	succeed(t, tx.Reserve(ledger.LogSize([]raftlog.Entry{e}, nil)))
	tx.Append(r, []raftlog.Entry{e})
	tx.SetProgress(r, tx.Progress(r))
	_, err := tx.Commit()
	succeed(t, errors.Join(err, l.Store().Sync()))
	tx = l.Begin()
	tx.Apply(r, applied, nil, nil)
	_, err = tx.Commit()
	succeed(t, err)
}

func itemsOf(t *testing.T, l *ledger.Ledger) (items []ledger.Item) {
	q := l.Queue(1, true)
	q.Lock()
	defer q.Unlock()
	succeed(t, q.Each(ledger.FirstKey, func(item *ledger.Item, _ bool) bool {
		items = append(items, *item)
		return true
	}))
	return items
}

// repaired returns the bodies that a repair keeps, having checked their origins.
func repaired(t *testing.T, files disk.FS) (*Outlook, string) {
	plan, err := repairOn(files)
	succeed(t, err)
	l, err := openSmall(files)
	succeed(t, err)
	defer l.Close()
	var bodies []string
	succeed(t, l.Store().View(func(r *msgstore.Reader) error {
		for _, item := range itemsOf(t, l) {
			var m envelope.Envelope
			succeed(t, l.Queue(1, true).ReadWithOrigin(r, &item, &m, new(ledger.Origins)))
			if user := envelope.DecodeOrigin(m.Origin).User; user != string(m.Body) {
				t.Errorf("message %s is from %q", m.Body, user)
			}
			bodies = append(bodies, string(m.Body))
		}
		return nil
	}))
	return plan.Queues[1], strings.Join(bodies, ",")
}

func eachStop(t *testing.T, test func(t *testing.T, stop func(*ledger.Ledger, *fakedisk.Disk) *fakedisk.Disk)) {
	t.Run("clean", func(t *testing.T) {
		test(t, func(l *ledger.Ledger, d *fakedisk.Disk) *fakedisk.Disk { succeed(t, l.Close()); return d })
	})
	t.Run("killed", func(t *testing.T) {
		test(t, func(_ *ledger.Ledger, d *fakedisk.Disk) *fakedisk.Disk { return d.Kill() })
	})
}

// TestRepairReadsARaftLog puts the checkpoint after each step of one history in turn.
func TestRepairReadsARaftLog(t *testing.T) {
	type command = queuemachine.Command
	entry := func(index uint64, c command, bodies ...string) raftlog.Entry {
		return entryOf(index, c, qindex.Entry{}, bodies...)
	}
	history := []struct {
		raftlog.Entry
		applied uint64
	}{
		{entry(1, command{}, "a", "acked", "purged"), 1},
		{entry(2, command{}, "purged unapplied"), 1},
		{entry(3, command{Purge: true, PurgeFrom: 2}, "b"), 1},
		{entry(4, command{Purge: true}), 3},
		{entry(4, command{}, "c"), 3}, // it replaces the purge
		{entry(5, command{Removed: []queuemachine.Range{{From: 1, To: 2}}}, "d"), 3},
	}
	for checkpoint := range history {
		d := fakedisk.New(1)
		l, replica := openReplica(t, d)
		for i, step := range history {
			replicate(t, l, replica, step.Entry, step.applied)
			if i == checkpoint {
				succeed(t, l.Store().Checkpoint())
			}
		}
		if outlook, kept := repaired(t, d.Kill()); kept != "a,b,c,d" || *outlook != (Outlook{Kept: 4}) {
			t.Errorf("with a checkpoint after step %d, a repair keeps %s: %+v", checkpoint, kept, outlook)
		}
	}
}

// Where earlier records are lost, a request that took effect looks as if it came too early.
func TestRepairKeepsTheMessagesOfARequestThatSeemsEarly(t *testing.T) {
	d := fakedisk.New(1)
	l, replica := openReplica(t, d)
	early := queuemachine.Command{Request: raftlog.Request{Node: 1, Boot: 1, Seq: 5, Floor: 1}}
	replicate(t, l, replica, entryOf(1, early, qindex.Entry{}, "a"), 0)
	if _, kept := repaired(t, d.Kill()); kept != "a" {
		t.Errorf("a repair keeps %q", kept)
	}
}

func TestRepairHoldsBackOnlyWhatIsBehindAClosedBarrier(t *testing.T) {
	for _, awaitsEpoch := range []bool{false, true} {
		eachStop(t, func(t *testing.T, stop func(*ledger.Ledger, *fakedisk.Disk) *fakedisk.Disk) {
			d := fakedisk.New(1)
			l, replica := openReplica(t, d)
			for i, c := range []queuemachine.Command{{}, {Epoch: 2}, {}} { // the epoch opens the barrier for the first message
				replicate(t, l, replica, entryOf(uint64(i+1), c, qindex.Entry{Gated: i != 1}, "m"), uint64(i+1))
			}
			d = stop(l, d)
			plan, err := NewPlan(repairDir, Options{
				FS: d, AwaitsEpoch: map[uint64]bool{1: awaitsEpoch},
				Defined: func(uint64) bool { return true }, Progress: func(string, int64) func(int64) { return func(int64) {} },
			})
			succeed(t, err)
			_, err = plan.Run(time.Now())
			succeed(t, err)
			l, _ = openReplica(t, d)
			if items := itemsOf(t, l); items[0].Gated || items[1].Gated || items[2].Gated != awaitsEpoch {
				t.Errorf("another epoch is to come: %t, and the repair left %+v", awaitsEpoch, items)
			}
		})
	}
}

func TestRepairPutsACopyInItsMessagesPlace(t *testing.T) {
	fill := func(d *fakedisk.Disk) (*ledger.Ledger, *ledger.Replica) {
		l, replica := openReplica(t, d)
		for i, body := range []string{"a", "b", "c", "d", "e"} {
			replicate(t, l, replica, entryOf(uint64(i+1), queuemachine.Command{}, qindex.Entry{}, body), uint64(i+1))
		}
		return l, replica
	}
	eachStop(t, func(t *testing.T, stop func(*ledger.Ledger, *fakedisk.Disk) *fakedisk.Disk) {
		d := fakedisk.New(1)
		peer, _ := fill(fakedisk.New(1))
		l, replica := fill(d)
		items := itemsOf(t, l)
		for _, item := range []ledger.Item{items[1], items[4]} {
			at := msgstore.Address(item.Addr)
			succeed(t, d.FlipBit(fmt.Sprintf("%s/segments/%012d.seg", repairDir, at.Segment()), at.Offset()+int64(item.Size)*2/3, 3))
			err := l.Store().View(func(r *msgstore.Reader) error { return replica.Queue().Read(r, &item, new(envelope.Envelope)) })
			if _, mending := errors.AsType[*ledger.MendingError](err); !mending {
				t.Fatalf("a damaged message gave %v", err)
			}
		}
		for _, want := range l.Wants(replica) {
			answer, err := peer.Answer(1, want)
			succeed(t, err)
			succeed(t, l.Mend(replica, want, answer.Tag, answer.Payload))
		}
		replicate(t, l, replica, raftlog.Entry{Index: 6, Term: 1}, 6)
		if outlook, kept := repaired(t, stop(l, d)); kept != "a,b,c,d,e" || outlook.Lost != 0 {
			t.Errorf("a repair keeps %s: %+v", kept, outlook)
		}
	})
}
