package ledger

import (
	"errors"
	"slices"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

func (n *node) sharedStretch(queue uint64) Stretch {
	r := n.replicaOfQueue(queue)
	tx := n.Begin()
	defer tx.end()
	s, _ := tx.SharedStretch(r)
	return s
}

func (n *node) startJointly(peer *node) (*JointSender, *JointReceiver) {
	var offered, lacked []Stretch
	for queue := uint64(1); queue <= sharers; queue++ {
		offer := peer.sharedStretch(queue)
		r := n.replicaOfQueue(queue)
		tx := n.Begin()
		want := tx.LackedStretch(r, offer.To)
		tx.end()
		offer.From = want.From
		offered = append(offered, offer)
		lacked = append(lacked, want)
	}
	sender := peer.SendJointly(offered)
	for _, s := range sender.sources {
		s.window = leastLookAhead // as among very many, so that it lists again and again
	}
	return sender, n.ReceiveJointly(lacked)
}

// catchUpWith runs a joint transfer, calls between after the first chunk, and returns the bytes sent.
func (n *node) catchUpWith(peer *node, budget int, between func()) (sent int) {
	sender, receiver := n.startJointly(peer)
	for {
		head, rest, err := sender.Next(budget)
		ok(n.t, err)
		if len(head) == 0 {
			recount(n.Ledger)
			return sent
		}
		ok(n.t, receiver.Receive(slices.Concat(head, rest)))
		if sent == 0 && between != nil {
			between()
		}
		sent += len(head) + len(rest)
	}
}

// snapshotFrom does for one queue what follows a joint transfer.
func (n *node) snapshotFrom(peer *node, queue uint64) {
	from, to := peer.replicaOfQueue(queue), n.replicaOfQueue(queue)
	tx := peer.Begin()
	outline, progress := tx.Outline(from), tx.Progress(from)
	tx.end()
	next, err := n.Prune(to, outline)
	ok(n.t, err)
	chunk, _, err := peer.Send(from, nil, next, OutlineEnd(outline), 1<<30, false)
	ok(n.t, err)
	_, err = n.Receive(to, next, chunk)
	ok(n.t, err)
	tx = n.Begin()
	ok(n.t, tx.Reserve(LogSize(nil, nil)+len(outline)))
	tx.Install(to, progress, outline)
	_, err = tx.Commit()
	ok(n.t, errors.Join(err, n.store.Sync()))
}

func removing(from, to uint64) queuemachine.Command {
	var c queuemachine.Command
	c.Dropped.Add(from, to)
	return c
}

func TestAJointTransferSendsAndStoresABodyOnce(t *testing.T) {
	eachStop(t, func(t *testing.T, stop func(*node) *fakedisk.Disk) {
		const messages = 300
		peer, n := startFanout(t, messages, sharedSize), startFanout(t, 20, sharedSize)
		if sent := n.catchUpWith(peer, 50_000, nil); sent > messages*sharedSize {
			t.Errorf("%d bytes were sent", sent)
		}
		n = startNode(t, stop(n))
		n.wantFanout(messages)
		if sent := n.catchUpWith(peer, 50_000, nil); sent > 0 {
			t.Errorf("a second transfer sent %d bytes", sent)
		}
		for queue := range uint64(sharers) {
			n.snapshotFrom(peer, queue+1)
		}
		n.wantStoredOnce(messages)

		// It can pass them on in turn.
		third := startSharing(t)
		third.catchUpWith(n, 50_000, nil)
		third.wantFanout(messages)
		third.wantStoredOnce(messages)
	})
}

func TestAJointTransferKeepsEachQueuesOrderAndHoles(t *testing.T) {
	for _, budget := range []int{1, 3000, 1 << 20} {
		peer, n := startSharing(t), startSharing(t)
		x, y := bundleOf(sharedSize, 1, 2, 3, 4, 5), bundleOf(sharedSize, 6, 7, 8, 9)
		peer.commitTo(1, queuemachine.Command{}, slices.Concat(x, y)...)
		peer.commitTo(2, queuemachine.Command{}, slices.Concat(y, x)...)
		peer.commitTo(3, queuemachine.Command{}, x[4], y[0], x[0])
		peer.commitTo(1, removing(1, 3))
		n.catchUpWith(peer, budget, nil)
		n.wantIDs(1, []uint64{1, 4, 5, 6, 7, 8, 9})
		n.wantIDs(2, []uint64{6, 7, 8, 9, 1, 2, 3, 4, 5})
		n.wantIDs(3, []uint64{5, 6, 1})
		if seq := n.itemsOf(1)[1].Seq; seq != 3 {
			t.Errorf("the message after the hole has the number %d", seq)
		}
		if budget == 1<<20 {
			n.wantStoredOnce(9)
		}
	}
}

func TestAQueueThatLaggedAtASegmentsEndRejoinsTheOthers(t *testing.T) {
	peer, n := startSharing(t), startSharing(t)
	ids := upTo(60)
	later := bundleOf(sharedSize, ids[5:]...)
	peer.commitTo(1, queuemachine.Command{}, slices.Concat(bundleOf(sharedSize, ids[:5]...), later)...)
	lagging := slices.Concat(bundleOf(sharedSize, ids[:5]...), later) // the first five are written again
	peer.commitTo(2, queuemachine.Command{}, lagging...)
	peer.commitTo(3, queuemachine.Command{}, lagging...)
	n.catchUpWith(peer, 10_000, nil)
	n.wantFanout(60)
	n.wantStoredOnce(65)
}

func TestAJointTransferEndsAStretchRatherThanLeaveAHole(t *testing.T) {
	const messages = 3 * leastLookAhead
	for name, mishap := range map[string]func(peer, n *node){
		"the sender's replica is emptied and filled again": func(peer, _ *node) {
			ok(t, peer.Reset(peer.Queue(2, true), 0))
			peer.commitTo(2, queuemachine.Command{}, bundleOf(1, upTo(2 * messages)[messages:]...)...)
		},
		"the sender's replica is damaged": func(peer, _ *node) { peer.replicaOfQueue(2).SetDamaged(true) },
		"the sender's queue is deleted":   func(peer, _ *node) { peer.Drop(peer.Queue(2, true)) },
		"an alias is damaged": func(peer, _ *node) {
			at := locate(&peer.itemsOf(2)[300].Entry)
			at.Size = 34
			peer.flip(at)
		},
		"the receiver's replica is emptied": func(_, n *node) { ok(t, n.Reset(n.Queue(2, true), 0)) },
	} {
		peer, n := startFanout(t, messages, 10), startSharing(t)
		n.catchUpWith(peer, 2000, func() { mishap(peer, n) })
		n.wantIDs(1, upTo(messages))
		n.wantIDs(3, upTo(messages))
		got := n.idsOf(2)
		if next := n.replicaOfQueue(2).lane.Next(); next == messages || !slices.Equal(got, upTo(next)) {
			t.Errorf("%s: the queue has %v, and would go on from %d", name, got, next)
		}
	}
}

func TestAJointTransferPassesOverWhatIsSettledAndFreedMeanwhile(t *testing.T) {
	peer, n := startFanout(t, 100, sharedSize), startSharing(t)
	peer = peer.restarted()
	n.catchUpWith(peer, 5000, func() {
		for queue := range uint64(sharers) {
			peer.commitTo(queue+1, removing(0, 90))
		}
		peer.reclaim()
	})
	for queue := range uint64(sharers) {
		n.snapshotFrom(peer, queue+1)
		n.wantIDs(queue+1, upTo(100)[90:])
	}
}

func TestEntriesAndSnapshotsMayOvertakeAJointTransfer(t *testing.T) {
	peer, n := startFanout(t, 60, sharedSize), startSharing(t)
	n.catchUpWith(peer, 5000, func() {
		n.snapshotFrom(peer, 1)
		n.commitTo(2, queuemachine.Command{}, bundleOf(sharedSize, upTo(30)...)...)
	})
	n.wantFanout(60)
	startNode(t, n.disk.Kill()).wantFanout(60)
}

func TestAJointTransferSurvivesAPowerLossAtEveryOperation(t *testing.T) {
	peer, n := startFanout(t, 30, sharedSize), startNode(t, fakedisk.New(1))
	images := 0
	n.disk.SetHook(func(fakedisk.Op) error {
		images++
		image := startNode(t, n.disk.PowerLoss())
		image.catchUpWith(peer, 1<<20, nil)
		image.wantFanout(30)
		return nil
	})
	n.catchUpWith(peer, 3000, func() { n.reclaim() })
	if images < 20 {
		t.Errorf("the transfer took only %d operations", images)
	}
}

func TestAJointTransferStopsAtAFullDisk(t *testing.T) {
	peer, n := startFanout(t, 200, sharedSize), startNode(t, fakedisk.New(1))
	sender, receiver := n.startJointly(peer)
	n.disk.SetCapacity(n.disk.Used() + 100_000)
	var err error
	for err == nil {
		head, rest, _ := sender.Next(5000)
		err = receiver.Receive(slices.Concat(head, rest))
	}
	if !disk.IsFull(err) || n.store.Err() != nil {
		t.Fatalf("the transfer ended with %v, and the store with %v", err, n.store.Err())
	}
	n.wantFanout(n.replicaOfQueue(1).lane.Next())
}

func TestAReplicaRemembersHowFarItShares(t *testing.T) {
	eachStop(t, func(t *testing.T, stop func(*node) *fakedisk.Disk) {
		n := startFanout(t, 20, 10)
		n.replicate(raftlog.Entry{Index: 3, Term: 1, Data: entryWith(3, 1, 20).Data}, 3)
		n = startNode(t, stop(n))
		if s := n.sharedStretch(1); s.To != 20 || !s.HasMessages() {
			t.Errorf("after a restart it would offer %+v", s)
		}
		n.commitTo(1, removing(0, 20))
		if s := n.sharedStretch(1); s.HasMessages() {
			t.Error("it would offer messages that are gone")
		}
		ok(t, n.Reset(n.Queue(1, true), 0))
		if below := n.restarted().replica().sharedBelow; below != 0 {
			t.Errorf("an emptied replica shares below %d", below)
		}
	})
}

func FuzzJointChunk(f *testing.F) {
	f.Add(uint16(0), byte(0))
	for at := range uint16(40) {
		f.Add(at, byte(1<<(at%8)))
	}
	f.Fuzz(func(t *testing.T, at uint16, flip byte) {
		n := startNode(t, fakedisk.New(1))
		sender, receiver := n.startJointly(startFanout(t, 2, 10))
		head, rest, err := sender.Next(1 << 20)
		ok(t, err)
		chunk := slices.Concat(head, rest)
		chunk[int(at)%len(chunk)] ^= flip
		if err := receiver.Receive(chunk); err != nil && (flip == 0 || !errors.Is(err, errBadChunk)) {
			t.Fatal(err)
		}
		recount(startNode(t, n.disk.Kill()).Ledger)
	})
}
