package ledger

import (
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

func (n *node) largestPack() (most int64) {
	for _, file := range n.store.Segments() {
		if file.Packed {
			most = max(most, file.UsedBytes)
		}
	}
	return most
}

// A shared record weighs more than it takes, which must not hide that origins weigh less.
func TestOriginsBesideAFanoutAreFreedWithTheirMessages(t *testing.T) {
	eachStop(t, func(t *testing.T, stop func(*node) *fakedisk.Disk) {
		const batches = 90
		n := startNode(t, fakedisk.New(1))
		for i := range batches {
			n.publishBatch(strings.Repeat("u", 255), 2)
			ok(t, n.publish(2, 0, 800))
			if i%5 == 0 {
				n.publishToMany(20)
			}
		}
		n.Drop(n.Queue(2, true))
		for range 3 {
			n.reclaim()
		}
		if most := n.largestPack(); most == 0 || most > 2*n.store.SegmentSize() {
			t.Errorf("the largest pack has %d bytes", most)
		}

		n = startNode(t, stop(n))
		n.settleAllBut(func(int) bool { return false })
		for range 3 {
			n.reclaim()
		}
		if left := len(n.originRecords()); left > batches/4 || len(n.users()) > 0 {
			t.Errorf("%d origins are left for no message", left)
		}
	})
}

// After a restart, one shared record makes GC unsure of all the rest of its file.
func TestPacksStaySmallWhenFilesWithFanoutsTurnSparseAfterARestart(t *testing.T) {
	eachStop(t, func(t *testing.T, stop func(*node) *fakedisk.Disk) {
		n := startNode(t, fakedisk.New(1))
		for i := range uint64(600) {
			ok(t, n.publish(1, i, 150))
			if i%10 == 0 {
				n.publishToMany(20)
			}
		}
		n = startNode(t, stop(n))
		n.settleAllBut(func(place int) bool { return place%5 == 0 })
		n.reclaim()
		if most := n.largestPack(); most == 0 || most > n.store.SegmentSize()*5/4 {
			t.Errorf("the largest pack has %d bytes", most)
		}
	})
}

func (n *node) publishToMany(queues uint64) {
	var targets []Target
	for id := range queues {
		targets = append(targets, Target{Queue: n.Queue(10+id, true)})
	}
	m, tx := messageOf(0, 8), n.Begin()
	ok(n.t, tx.Reserve(MessageSize(m, len(targets))))
	tx.Publish(m, true, targets)
	_, err := tx.Commit()
	ok(n.t, err)
}
