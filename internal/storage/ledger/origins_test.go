package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

func originNamed(user string) []byte {
	origin := envelope.Origin{Arrived: time.UnixMilli(1_700_000_000_000), User: user, Connection: "10.0.0.1:50000 -> 10.0.0.2:5672"}
	return origin.Append(nil)
}

// publishBatch stores count messages of one user in queue 1, in one write.
func (n *node) publishBatch(user string, count int) {
	m, targets := messageOf(0, 8), []Target{{Queue: n.Queue(1, true)}}
	m.Origin = originNamed(user)
	var size Sizer
	for range count {
		size.Add(m, 1)
	}
	tx := n.Begin()
	ok(n.t, tx.Reserve(size.Bytes))
	for range count {
		tx.Publish(m, true, targets)
	}
	_, err := tx.Commit()
	ok(n.t, errors.Join(err, n.store.Sync()))
}

// users returns the publisher of each message in queue 1, or "plain" for one that has no origin.
func (n *node) users() (users []string) {
	q := n.Queue(1, true)
	var origins Origins
	var items []Item
	ok(n.t, q.EachLocked(func(item *Item, _ bool) bool { items = append(items, *item); return true }))
	ok(n.t, n.store.View(func(r *msgstore.Reader) error {
		for i := range items {
			var m envelope.Envelope
			ok(n.t, q.ReadWithOrigin(r, &items[i], &m, &origins))
			identify(&m)
			if m.Origin == nil {
				users = append(users, "plain")
			} else {
				users = append(users, envelope.DecodeOrigin(m.Origin).User)
			}
		}
		return nil
	}))
	return users
}

func (n *node) wantUsers(want ...string) {
	n.t.Helper()
	if got := n.users(); !slices.Equal(got, want) {
		n.t.Fatalf("the messages are from %q, want %q", got, want)
	}
}

func (n *node) originRecords() (found []msgstore.Location) {
	ok(n.t, n.store.View(func(r *msgstore.Reader) error {
		return r.Scan(0, func(record *msgstore.Record) bool {
			if record.Kind == records.KindOrigin {
				found = append(found, record.Location)
			}
			return true
		})
	}))
	return found
}

func TestABatchStoresItsOriginOnceAndALoneMessageInsideItself(t *testing.T) {
	n := startNode(t, fakedisk.New(1))
	n.publishBatch("ann", 3)
	n.publishBatch("bob", 1)
	if got := len(n.originRecords()); got != 1 {
		t.Errorf("%d origin records were written", got)
	}
	n.wantUsers("ann", "ann", "ann", "bob")
	startNode(t, n.disk.PowerLoss()).wantUsers("ann", "ann", "ann", "bob")
}

// settleAllBut removes from queue 1 all messages but those whose place in it keep picks.
func (n *node) settleAllBut(keep func(place int) bool) {
	q := n.Queue(1, true)
	var keys []Key
	place := 0
	q.Lock()
	choose := func(item *Item) Choice {
		place++
		if keep(place - 1) {
			return Pass
		}
		keys = append(keys, item.Key())
		return Take
	}
	for scan := new(Scan); q.TakeWhere(scan, choose); {
		q.PageIn(true)
	}
	q.Unlock()
	tx := n.Begin()
	tx.Settle(q, keys)
	_, err := tx.Commit()
	ok(n.t, err)
}

func TestCompactionKeepsOnlyTheOriginsOfLiveMessages(t *testing.T) {
	const batches = 60
	n := startNode(t, fakedisk.New(1))
	for i := range batches {
		n.publishBatch(fmt.Sprint(i), 4)
	}
	n.settleAllBut(func(place int) bool { return place%40 == 3 })
	n.reclaim()
	n.wantUsers("0", "10", "20", "30", "40", "50")
	if left := len(n.originRecords()); n.store.Stats().Compacted == 0 || left > batches/2 {
		t.Errorf("%d origins are left after %d compactions", left, n.store.Stats().Compacted)
	}
	startNode(t, n.disk.PowerLoss()).wantUsers("0", "10", "20", "30", "40", "50")
}

// Origins have no references, so a summary does not see them die with their messages.
func TestAPackThatIsMostlyOriginsIsCompactedAgainWhenItsMessagesGo(t *testing.T) {
	const batches = 60
	n := startNode(t, fakedisk.New(1))
	for range batches {
		n.publishBatch(strings.Repeat("u", 255), 2)
		ok(t, n.publish(2, 0, 500))
	}
	n.Drop(n.Queue(2, true))
	n.settleAllBut(func(place int) bool { return place%2 == 0 })
	for range 3 {
		n.reclaim()
	}
	compacted := n.store.Stats().Compacted
	n.reclaim()
	if again := n.store.Stats().Compacted; compacted == 0 || again != compacted {
		t.Fatalf("GC compacted %d files, and then %d more with nothing to gain", compacted, again-compacted)
	}
	n.settleAllBut(func(place int) bool { return place%6 == 0 })
	n.reclaim()
	if left := len(n.originRecords()); left > batches/2 {
		t.Errorf("%d origins are left for %d messages", left, len(n.users()))
	}
}

func TestADamagedOriginCostsNoMessage(t *testing.T) {
	eachStop(t, func(t *testing.T, stop func(*node) *fakedisk.Disk) {
		n := startNode(t, fakedisk.New(1))
		n.publishBatch("ann", 2)
		n.publishBatch("bob", 2)
		n.replicateIn(2, raftlog.Entry{Index: 1, Term: 1})
		n.flip(n.originRecords()[0])
		n = startNode(t, stop(n))
		n.wantUsers("", "", "bob", "bob")
		if lost, damaged := n.Stats().LostMessages, n.Replica(n.Queue(2, true)).Damaged(); lost > 0 || damaged {
			t.Errorf("%d messages are lost, and a replica is damaged: %t", lost, damaged)
		}
	})
}

func (n *node) replicateIn(queue uint64, e raftlog.Entry) {
	r, tx := n.Replica(n.Queue(queue, true)), n.Begin()
	ok(n.t, tx.Reserve(LogSize([]raftlog.Entry{e}, nil)))
	tx.Append(r, []raftlog.Entry{e})
	_, err := tx.Commit()
	ok(n.t, errors.Join(err, n.store.Sync()))
}

// entryFrom returns an entry with a message of each user.
func entryFrom(index uint64, users ...string) raftlog.Entry {
	entry := new(queuemachine.Command).Builder(0)
	for _, user := range users {
		m := messageOf(0, 100)
		m.Origin = originNamed(user)
		entry.Add(m, qindex.Entry{})
	}
	return raftlog.Entry{Index: index, Term: 1, Data: entry.Data()}
}

func (n *node) catchUpFrom(leader *node, plain bool) {
	tx := leader.Begin()
	outline := tx.Outline(leader.queues[1].replica)
	_, err := tx.Commit()
	ok(n.t, err)
	next, err := n.Prune(n.replica(), outline)
	ok(n.t, err)
	chunk, _, err := leader.Send(leader.replica(), nil, next, OutlineEnd(outline), 1<<20, plain)
	ok(n.t, err)
	_, err = n.Receive(n.replica(), next, chunk)
	ok(n.t, err)
}

func TestOriginsReachOtherReplicas(t *testing.T) {
	entry := entryFrom(1, "ann", "ann", "bob")
	if got := bytes.Count(entry.Data, []byte("ann")); got != 1 {
		t.Errorf("an entry spells a shared origin %d times", got)
	}
	leader := startNode(t, fakedisk.New(1))
	leader.replicate(entry, 0)

	t.Run("in an entry that is read back", func(t *testing.T) {
		n := startNode(t, leader.disk.Kill())
		r, tx := n.replica(), n.Begin()
		entries, err := tx.Unapplied(r)
		_, failure := tx.Commit()
		ok(t, errors.Join(err, failure))
		if !bytes.Equal(entries[0].Data, entry.Data) {
			t.Errorf("%q came back as %q", entry.Data, entries[0].Data)
		}
	})
	leader.replicate(raftlog.Entry{Index: 2, Term: 1}, 2)

	t.Run("in a snapshot, in records of the same size", func(t *testing.T) {
		n := startNode(t, fakedisk.New(1))
		n.catchUpFrom(leader, false)
		n.wantUsers("ann", "ann", "bob")
		if !slices.EqualFunc(n.items(), leader.items(), func(a, b Item) bool { return a.Size == b.Size }) {
			t.Errorf("the follower has %+v, and the leader %+v", n.items(), leader.items())
		}
	})
	t.Run("but not one of release 0.1", func(t *testing.T) {
		n := startNode(t, fakedisk.New(1))
		n.catchUpFrom(leader, true)
		n.wantUsers("plain", "plain", "plain")
	})
	t.Run("in a copy of a damaged message", func(t *testing.T) {
		n := startNode(t, leader.disk.Kill())
		n.damage(1)
		answer, err := n.Answer(1, Want{Seq: 1, Applied: true})
		if ok(t, err); answer.Holding != DamagedToo || n.mendFrom(leader) != 1 {
			t.Fatalf("the damaged message is %d", answer.Holding)
		}
		n.wantUsers("ann", "ann", "bob")
	})
}
