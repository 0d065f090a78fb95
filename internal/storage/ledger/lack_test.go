package ledger

import (
	"errors"
	"slices"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// The log here has messages 0 to 29, and keeps the first 20. It then rewinds
// 4 to 13 as 30 to 39, and removes 30, 35 and 39 for good.
const (
	keepingIndex   = 31
	rewindingIndex = 32
	lastIndex      = 33
)

var (
	queuedAtLast = []uint64{20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 5, 6, 7, 8, 10, 11, 12}
	keptAtLast   = []uint64{0, 1, 2, 3, 14, 15, 16, 17, 18, 19}
)

func logWithRewind() (log []raftlog.Entry) {
	for id := range uint64(30) {
		log = append(log, entryWith(id+1, 1, id))
	}
	keeping := removing(0, 20)
	keeping.Left = leaving.Note{At: 1000, Why: leaving.Expired}
	rewinding := queuemachine.Command{Rewind: qindex.Plan{{From: 4, Count: 10}}}
	dropping := removing(30, 31)
	dropping.Dropped.Add(35, 36)
	dropping.Dropped.Add(39, 40)
	for _, c := range []queuemachine.Command{keeping, rewinding, dropping} {
		log = append(log, raftlog.Entry{Index: uint64(len(log) + 1), Term: 1, Data: c.Data()})
	}
	return log
}

// startAt returns a replica that has applied the log up to an index.
func startAt(t *testing.T, applied uint64) *node {
	n := startNode(t, fakedisk.New(1))
	n.followTo(applied)
	return n
}

// followTo takes the entries that n lacks as a group's loop does, and fetches from the peers what that needs.
func (n *node) followTo(index uint64, peers ...*node) {
	r := n.replica()
	for _, e := range logWithRewind()[r.log.LastIndex():index] {
		n.replicate(e, 0)
	}
	for r.log.Progress.Applied < index {
		_, _, err := n.TryApply(r, index, nil, nil)
		ok(n.t, err)
		if lack := r.Lack(); lack != nil {
			ok(n.t, n.supplyFrom(peers[0], lack))
		}
		r.AwaitPage()
	}
	tx := n.Begin()
	ok(n.t, tx.Reserve(LogSize(nil, nil)))
	tx.SetProgress(r, tx.Progress(r))
	_, err := tx.Commit()
	ok(n.t, errors.Join(err, n.store.Sync()))
}

func (n *node) supplyFrom(peer *node, lack *Lack) error {
	payloads := make([][]byte, lack.Len())
	for i, want := range lack.Wants {
		answer, err := peer.Answer(1, want)
		ok(n.t, err)
		if answer.Holding == Intact {
			payloads[i/2] = answer.Payload
		}
		if i%2 == 1 && payloads[i/2] == nil && answer.Holding != Settled {
			n.t.Fatalf("the peer has %+v as %d", want, answer.Holding)
		}
	}
	return n.Supply(n.replica(), lack, payloads)
}

// beginSnapshot takes the messages below a number, and no more.
func (n *node) beginSnapshot(peer *node, below uint64) {
	from := peer.replica()
	tx := peer.Begin()
	outline := tx.Outline(from)
	tx.end()
	next, err := n.Prune(n.replica(), outline)
	ok(n.t, err)
	chunk, _, err := peer.Send(from, nil, next, max(next, below), 1<<20, false)
	ok(n.t, err)
	_, err = n.Receive(n.replica(), next, chunk)
	ok(n.t, err)
}

func (n *node) keptItems() (items []Item) {
	q := n.replica().queue
	q.Lock()
	defer q.Unlock()
	expired := func(d *qindex.Departure) bool { return d.Why == leaving.Expired && d.At == 1000 }
	ok(n.t, q.EachKept(0, q.KeptEnds(), expired, func(item *Item, _ *qindex.Departure) bool {
		items = append(items, *item)
		return true
	}))
	return items
}

func (n *node) identifyAll(items []Item) (ids []uint64) {
	ok(n.t, n.store.View(func(r *msgstore.Reader) error {
		for _, item := range items {
			var m envelope.Envelope
			ok(n.t, n.replica().queue.Read(r, &item, &m))
			ids = append(ids, identify(&m))
		}
		return nil
	}))
	return ids
}

func (n *node) wantStateAtLast() {
	n.t.Helper()
	for n.Sweep() {
	}
	items := n.items()
	queued := n.identifyAll(items)
	kept := n.identifyAll(n.keptItems())
	if !slices.Equal(queued, queuedAtLast) || !slices.Equal(kept, keptAtLast) || n.replica().Damaged() || n.Stats().LostMessages > 0 {
		n.t.Fatalf("it has %v, and keeps %v:\n%s", queued, kept, &n.logged)
	}
	if last := items[len(items)-1]; last.Seq != 38 || !last.Redelivered {
		n.t.Fatalf("the last rewound message is %+v", last)
	}
	recount(n.Ledger)
}

func TestASnapshotBringsThePast(t *testing.T) {
	leader := startAt(t, lastIndex)
	for _, applied := range []uint64{0, 10, keepingIndex, rewindingIndex} {
		for _, cutAt := range []uint64{0, 17, 33} {
			n := startAt(t, applied)
			n.beginSnapshot(leader, cutAt)
			n = n.restarted()
			n.snapshotFrom(leader, 1)
			n.wantStateAtLast()
			n.restarted().wantStateAtLast()
		}
	}
}

func TestTheLogMayFollowASnapshotThatWasCutShortBeforeARewind(t *testing.T) {
	leader := startAt(t, lastIndex)
	// The next leader has the messages by their old numbers or their new ones, as far as it has applied.
	for _, next := range []*node{startAt(t, keepingIndex), startAt(t, rewindingIndex), leader} {
		for _, applied := range []uint64{0, 10, keepingIndex} {
			for _, cutAt := range []uint64{0, 17, 33} {
				n := startAt(t, applied)
				n.beginSnapshot(leader, cutAt)
				n.followTo(lastIndex, next)
				n.wantStateAtLast()
				n.restarted().wantStateAtLast()
			}
		}
	}
}

func TestARewindMayOvertakeASnapshot(t *testing.T) {
	leader := startAt(t, keepingIndex)
	from := leader.replica()
	tx := leader.Begin()
	outline := tx.Outline(from)
	progress := tx.Progress(from)
	tx.end()
	leader.followTo(lastIndex)

	n := startAt(t, 0)
	r := n.replica()
	chunk, _, err := leader.Send(from, nil, 0, OutlineEnd(outline), 1<<20, false)
	ok(t, err)
	_, err = n.Receive(r, 0, chunk)
	ok(t, err)
	tx = n.Begin()
	ok(t, tx.Reserve(LogSize(nil, nil)+len(outline)))
	tx.Install(r, progress, outline)
	_, err = tx.Commit()
	ok(t, err)
	n.followTo(lastIndex, leader)
	n.wantStateAtLast()
}

func TestFetchingWhatIsRewoundSurvivesAPowerLossAtEveryOperation(t *testing.T) {
	leader := startAt(t, lastIndex)
	n := startAt(t, 28)
	images := 0
	n.disk.SetHook(func(fakedisk.Op) error {
		images++
		image := startNode(t, n.disk.PowerLoss())
		image.followTo(lastIndex, leader)
		image.wantStateAtLast()
		return nil
	})
	n.beginSnapshot(leader, 30)
	n.reclaim()
	n.followTo(lastIndex, leader)
	n.reclaim()
	n.disk.SetHook(nil)
	if images < 20 {
		t.Errorf("there were only %d operations", images)
	}
}

// startLacking returns a replica that has stopped at the entry which rewinds.
func startLacking(t *testing.T, leader *node) (*node, *Lack) {
	n := startAt(t, keepingIndex)
	n.replicate(logWithRewind()[rewindingIndex-1], 0)
	n.beginSnapshot(leader, 0)
	reached, _, err := n.TryApply(n.replica(), rewindingIndex, nil, nil)
	lack := n.replica().Lack()
	if err != nil || reached != keepingIndex || lack == nil || lack.Len() != 10 {
		t.Fatalf("applying reached %d, with the error %v and the lack %+v", reached, err, lack)
	}
	return n, lack
}

func TestAFullDiskPutsOffARewindThatNeedsMessages(t *testing.T) {
	leader := startAt(t, lastIndex)
	n, lack := startLacking(t, leader)
	n.disk.SetCapacity(n.disk.Used())
	large := messageOf(5, 100_000)
	if err := n.Supply(n.replica(), lack, [][]byte{nil, append(large.AppendHead(nil), large.Body...)}); !disk.IsFull(err) {
		t.Fatalf("storing on a full disk gave %v", err)
	}
	n.disk.SetCapacity(1 << 40)
	n.followTo(lastIndex, leader)
	n.wantStateAtLast()
}

func TestASeamCountsTheRewoundMessagesThatItLacks(t *testing.T) {
	n, _ := startLacking(t, startAt(t, lastIndex))
	r := n.replica()
	tx := n.Begin()
	ok(t, tx.Seam(r, 1, raftlog.Progress{Term: 9, Applied: 99, Commit: 99, AppliedTerm: 9}))
	_, err := tx.Commit()
	ok(t, errors.Join(err, n.store.Sync()))
	if lost := n.Stats().LostMessages; lost != 10 {
		t.Errorf("%d messages are counted as lost", lost)
	}
	for _, n := range []*node{n, n.restarted()} {
		if kept := n.identifyAll(n.keptItems()); !slices.Equal(kept, keptAtLast) || len(n.items()) != 10 {
			t.Errorf("after the seam it keeps %v, and has %d messages", kept, len(n.items()))
		}
	}
}

func TestADamagedMessageOfThePastIsMendedForASnapshot(t *testing.T) {
	leader := startAt(t, lastIndex)
	leader.flip(locate(&leader.keptItems()[2].Entry))
	_, next, err := leader.Send(leader.replica(), nil, 0, 40, 1<<20, false)
	if _, waits := errors.AsType[*MendingError](err); !waits || next != 2 {
		t.Fatalf("sending stopped at %d with %v", next, err)
	}
	leader.mendFrom(startAt(t, lastIndex))
	n := startAt(t, 0)
	n.snapshotFrom(leader, 1)
	n.wantStateAtLast()
	ok(t, leader.store.Sync())
	leader.restarted().wantStateAtLast()
}

func TestASnapshotDoesWithoutAMessageOfThePastThatNoPeerHas(t *testing.T) {
	leader := startAt(t, lastIndex)
	leader.flip(locate(&leader.keptItems()[2].Entry))
	_, _, _ = leader.Send(leader.replica(), nil, 0, 40, 1<<20, false) // which finds the damage
	wants := leader.Wants(leader.replica())
	if len(wants) != 1 || !wants[0].Quiet {
		t.Fatalf("it wants %+v", wants)
	}
	leader.Forget(wants[0])
	n := startAt(t, 0)
	n.snapshotFrom(leader, 1)
	if kept := n.identifyAll(n.keptItems()); !slices.Equal(kept, slices.Delete(slices.Clone(keptAtLast), 2, 3)) {
		t.Errorf("the follower keeps %v", kept)
	}
}

func TestAScrubFindsAndMendsRotInThePast(t *testing.T) {
	n := startAt(t, lastIndex)
	n.flip(locate(&n.keptItems()[5].Entry))
	q := n.replica().queue
	found, _, _, err := q.Check(&Check{From: FirstKey, Through: LastKey, Suspect: func(uint64) bool { return true }})
	if err != nil || len(found) != 1 || found[0].Item.Seq != 15 {
		t.Fatalf("the scrub found %+v, with the error %v", found, err)
	}
	q.AskPeers(found)
	n.mendFrom(startAt(t, lastIndex))
	n.wantStateAtLast()
}

func TestAnUpgradedDirectoryKeepsNoPastUntilItsClusterMay(t *testing.T) {
	n := startAt(t, 0)
	allowed := false
	n.KeepPastIf(func() bool { return allowed })
	ok(t, n.UseNewFormat())
	for _, allowed = range []bool{false, true} {
		if n.AllowsPast() != allowed {
			t.Errorf("the ledger does not follow its cluster, which says %v", allowed)
		}
	}
}
