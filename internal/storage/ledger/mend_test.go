package ledger

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// The replicas here are of queue 1. Message n has the id n, and is alone in entry n+1.

func (n *node) replica() *Replica { return n.Replica(n.Queue(1, true)) }

func entryWith(index, term, id uint64) raftlog.Entry {
	return raftlog.Entry{Index: index, Term: term, Data: withBody(queuemachine.Command{}, messageOf(id, 100), expiryOf(id))}
}

func withBody(c queuemachine.Command, m *envelope.Envelope, expires int64) []byte {
	entry := c.Builder(0)
	entry.Add(m, qindex.Entry{Expires: expires})
	return entry.Data()
}

// replicate stores an entry, applies the log up to an index, and syncs.
func (n *node) replicate(e raftlog.Entry, applied uint64) {
	r, tx := n.replica(), n.Begin()
	ok(n.t, tx.Reserve(LogSize([]raftlog.Entry{e}, nil)))
	tx.Append(r, []raftlog.Entry{e})
	_, err := tx.Commit()
	ok(n.t, err)
	tx = n.Begin()
	ok(n.t, tx.Reserve(LogSize(nil, nil)))
	tx.Apply(r, applied, nil, nil)
	tx.SetProgress(r, tx.Progress(r))
	_, err = tx.Commit()
	ok(n.t, errors.Join(err, n.store.Sync()))
}

func startReplica(t *testing.T, messages, applied uint64) *node {
	n := startNode(t, fakedisk.New(1))
	for id := range messages {
		n.replicate(entryWith(id+1, 1, id), min(id+1, applied))
	}
	return n
}

// items lists the queued messages, and then the unapplied ones.
func (n *node) items() (items []Item) {
	q := n.replica().queue
	ok(n.t, q.EachLocked(func(item *Item, _ bool) bool { items = append(items, *item); return true }))
	for item := range q.Unapplied {
		items = append(items, *item)
	}
	return items
}

func segmentPath(addr msgstore.Address) string {
	return fmt.Sprintf("%s/segments/%012d.seg", dataDir, addr.Segment())
}

func (n *node) flip(loc msgstore.Location) {
	ok(n.t, n.disk.FlipBit(segmentPath(loc.Addr), loc.Addr.Offset()+int64(loc.Size)/2, 3))
}

func (n *node) damage(at ...int) {
	items := n.items()
	for _, i := range at {
		n.flip(locate(&items[i].Entry))
	}
}

// readAll reads all queued messages, and returns the intact ones and the numbers of the others.
func (n *node) readAll() (intact, damaged []uint64) {
	q := n.replica().queue
	ok(n.t, n.store.View(func(r *msgstore.Reader) error {
		for _, item := range n.items() {
			var m envelope.Envelope
			if item.Seq >= q.replica.log.NextSeq {
				break
			}
			err := q.Read(r, &item, &m)
			if _, mending := errors.AsType[*MendingError](err); mending {
				damaged = append(damaged, item.Seq)
				continue
			}
			ok(n.t, err)
			if id := identify(&m); id != item.Seq || item.Expires != expiryOf(id) {
				n.t.Fatalf("message %d came as %+v", id, item)
			}
			intact = append(intact, item.Seq)
		}
		return nil
	}))
	return intact, damaged
}

// mendFrom fetches all that n wants, and returns how many messages that is.
func (n *node) mendFrom(peer *node) int {
	wants := n.Wants(n.replica())
	for _, want := range wants {
		answer, err := peer.Answer(1, want)
		if ok(n.t, err); answer.Holding != Intact {
			n.t.Fatalf("the peer has %+v as %d", want, answer.Holding)
		}
		ok(n.t, n.Mend(n.replica(), want, answer.Tag, answer.Payload))
	}
	return len(wants)
}

func (n *node) wantWhole(count int) {
	n.t.Helper()
	if intact, damaged := n.readAll(); len(intact) != count || len(damaged) > 0 || n.replica().Damaged() || n.Stats().LostMessages > 0 {
		n.t.Fatalf("%d messages of %d are intact, and %v damaged:\n%s", len(intact), count, damaged, &n.logged)
	}
	recount(n.Ledger)
}

// A power loss may undo a mending, which is then repeated, but never one that was synced.
func TestMendingSurvivesAPowerLossAtEveryOperation(t *testing.T) {
	const messages = 120
	peer := startReplica(t, messages, messages)
	for _, checkpointed := range []bool{false, true} {
		n := startReplica(t, messages, messages)
		if checkpointed {
			n.reclaim()
		}
		n.damage(3, 4, 70)
		synced, least, images := false, messages, 0
		n.disk.SetHook(func(fakedisk.Op) error {
			images++
			image := startNode(t, n.disk.PowerLoss())
			intact, damaged := image.readAll()
			if synced && len(damaged) > 0 || len(intact)+len(damaged) < least {
				t.Fatalf("a power loss left %v, and %v damaged", intact, damaged)
			}
			image.mendFrom(peer)
			image.wantWhole(len(intact) + len(damaged))
			return nil
		})
		n.readAll()
		if mended := n.mendFrom(peer); mended != 3 {
			t.Fatalf("%d messages were wanted", mended)
		}
		ok(t, n.store.Sync())
		synced = true
		n.reclaim()

		// GC packs what is left, which has two of the damaged records and their copies.
		least = 3
		n.replicate(raftlog.Entry{Index: messages + 1, Term: 1, Data: (&queuemachine.Command{Removed: []queuemachine.Range{{From: 0, To: 4}, {From: 5, To: 70}, {From: 71, To: messages - 1}}}).Data()}, messages+1)
		n = n.restarted()
		n.reclaim()
		n.wantWhole(3)
		if n.store.Stats().Compacted == 0 || images < 10 {
			t.Fatalf("after %d operations GC has done %+v", images, n.store.Stats())
		}
		least = 0
		n.replicate(raftlog.Entry{Index: messages + 2, Term: 1, Data: (&queuemachine.Command{Removed: []queuemachine.Range{{From: 0, To: messages}}}).Data()}, messages+2)
		n.reclaim()
		n.wantWhole(0)
		if len(n.mending.copies) > 0 {
			t.Errorf("an empty queue keeps the copies %v", n.mending.copies)
		}
	}
}

// restarted closes n, which ends its segment, and opens it again.
func (n *node) restarted() *node {
	ok(n.t, n.Close())
	return startNode(n.t, n.disk)
}

func TestDamagedCopyIsFetchedAgain(t *testing.T) {
	eachStop(t, func(t *testing.T, stop func(*node) *fakedisk.Disk) {
		peer, n := startReplica(t, 5, 5), startReplica(t, 5, 5)
		n.damage(2)
		n.readAll()
		n.mendFrom(peer)
		n.replicate(raftlog.Entry{Index: 6, Term: 1}, 6)
		mended, _ := n.CopyOf(&n.items()[2])
		n.flip(mended)
		n = startNode(t, stop(n))
		if _, damaged := n.readAll(); !slices.Equal(damaged, []uint64{2}) {
			t.Fatalf("%v are damaged", damaged)
		}
		n.mendFrom(peer)
		n.wantWhole(5)
	})
}

func TestOneFailedReadFindsTheDamageBehindIt(t *testing.T) {
	peer, n := startReplica(t, 20, 20), startReplica(t, 20, 20)
	n.damage(5, 6, 19)
	chunk, next, err := n.Send(n.replica(), nil, 0, 20, 1<<20, false)
	mending, damaged := errors.AsType[*MendingError](err)
	if !damaged || next != 5 || len(chunk) == 0 {
		t.Fatalf("a snapshot stopped at %d with %v", next, err)
	}
	if mended := n.mendFrom(peer); mended != 3 {
		t.Errorf("the first round mended %d messages", mended)
	}
	<-mending.Done
	n.wantWhole(20)
}

func TestRebuiltIndexKeepsAMendedMessage(t *testing.T) {
	const messages = 700
	peer, n := startReplica(t, messages, messages), startReplica(t, messages, messages)
	n.reclaim()
	n.damage(10)
	n.readAll()
	n.mendFrom(peer)
	ok(t, n.Close())
	for _, file := range files(t, n.disk, "/index", ".idx") {
		ok(t, n.disk.Remove(file.Name))
	}
	n = startNode(t, n.disk)
	if n.wantWhole(messages); n.Stats().RebuiltIndexes == 0 {
		t.Error("no index was rebuilt")
	}
}

func TestReplicaThatCannotRebuildItsIndexIsDamaged(t *testing.T) {
	n := startReplica(t, 700, 700)
	hidden := locate(&n.items()[20].Entry).Addr
	ok(t, n.Close())
	for offset := range int64(8) { // too much of a record's header to read past
		ok(t, n.disk.FlipBit(segmentPath(hidden), hidden.Offset()+offset, 0))
	}
	for _, file := range files(t, n.disk, "/index", ".idx") {
		ok(t, n.disk.Remove(file.Name))
	}
	n = startNode(t, n.disk)
	if left := len(n.items()); left == 700 || !n.replica().Damaged() {
		t.Errorf("%d messages are left, and the replica is damaged: %t", left, n.replica().Damaged())
	}
}

func TestUnappliedEntryIsIncompleteUntilItIsMended(t *testing.T) {
	eachStop(t, func(t *testing.T, stop func(*node) *fakedisk.Disk) {
		peer, n := startReplica(t, 4, 2), startReplica(t, 4, 2)
		n.damage(2)
		n = startNode(t, stop(n))
		unapplied := func() []raftlog.Entry {
			r, tx := n.replica(), n.Begin()
			entries, err := tx.Unapplied(r)
			_, failure := tx.Commit()
			ok(t, errors.Join(err, failure))
			return entries
		}
		if entries := unapplied(); !entries[0].Incomplete || entries[1].Incomplete {
			t.Fatalf("read back %+v", entries)
		}
		n.mendFrom(peer)
		if got := unapplied()[0]; got.Incomplete || !slices.Equal(got.Data, entryWith(3, 1, 2).Data) {
			t.Fatalf("read back %+v", got)
		}
		recount(n.Ledger)
		n.replicate(entryWith(3, 2, 2), 3) // a new leader replaces the entry
		if n.wantWhole(3); len(n.mending.copies) > 0 {
			t.Errorf("a replaced entry keeps the copies %v", n.mending.copies)
		}
	})
}

func TestAnswerNeverTakesOneMessageForAnother(t *testing.T) {
	// Entries 1 to 3 are applied, and the last of them removes message 0. Entries 4 and 5 are not.
	n := startReplica(t, 2, 2)
	n.replicate(raftlog.Entry{Index: 3, Term: 2, Data: (&queuemachine.Command{Removed: []queuemachine.Range{{From: 0, To: 1}}}).Data()}, 3)
	n.replicate(entryWith(4, 2, 2), 3)
	n.replicate(entryWith(5, 2, 3), 3)
	n.damage(2)
	size := n.items()[1].Size
	for name, c := range map[string]struct {
		Want
		holding Holding
	}{
		"applied on both":                {Want{Seq: 1, Applied: true, Index: 9, Term: 7}, Intact},
		"removed later":                  {Want{Seq: 0, Applied: true, Index: 2, Term: 1}, Settled},
		"missing at the same index":      {Want{Seq: 0, Applied: true, Index: 3, Term: 2}, Absent},
		"applied here in another term":   {Want{Seq: 1, Index: 2, Term: 3}, Unsure},
		"unapplied on both":              {Want{Seq: 2, Index: 4, Term: 2}, Intact},
		"another term's entry":           {Want{Seq: 2, Index: 4, Term: 3}, Absent},
		"applied there in the same term": {Want{Seq: 2, Applied: true, Index: 8, Term: 2}, Intact},
		"applied there in a later term":  {Want{Seq: 2, Applied: true, Index: 8, Term: 3, Size: size}, Unsure},
		"damaged":                        {Want{Seq: 3, Index: 5, Term: 2}, DamagedToo},
		"beyond the log":                 {Want{Seq: 4, Applied: true, Index: 8, Term: 2}, Absent},
	} {
		answer, err := n.Answer(1, c.Want)
		if err != nil || answer.Holding != c.holding || (answer.Payload != nil) != (c.holding == Intact) {
			t.Errorf("%s: got %d with %d bytes and error %v, want %d", name, answer.Holding, len(answer.Payload), err, c.holding)
		}
	}
}
