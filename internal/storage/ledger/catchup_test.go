package ledger

import (
	"slices"
	"testing"

	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

func TestAReplicaDeletedWhileCatchingUpLeavesNoPressure(t *testing.T) {
	n := startReplica(t, 1, 1)
	r := n.replica()
	var chunk []byte
	for seq := range uint64(3) {
		m := messageOf(seq, 10)
		chunk = varint.AppendBytes(varint.Append(chunk, (seq+1)*100_000, 0), append(m.AppendHead(nil), m.Body...))
	}
	_, err := n.Receive(r, 1, chunk)
	ok(t, err)
	n.Drop(r.queue)
	for n.Sweep() {
	}
	n.reclaim()
	if pressure := (&checkpointer{Ledger: n.Ledger}).Pressure(); pressure != 0 {
		t.Errorf("an empty ledger has a pressure of %v", pressure)
	}
}

type countingOrder struct {
	queuemachine.Order
	removals int
}

func (o *countingOrder) Remove(from, to uint64, left leaving.Note) error {
	o.removals++
	return o.Order.Remove(from, to, left)
}

// Starting again at each page would cost the square of the queue's depth.
func TestApplyingGoesOnWhereAPageStoppedIt(t *testing.T) {
	const messages = 600
	n := startReplica(t, messages, messages)
	n.reclaim()
	r := n.replica()
	var c queuemachine.Command
	for seq := uint64(0); seq < messages; seq += 3 {
		c.Dropped.Add(seq+1, seq+2)
		c.Removed = append(c.Removed, queuemachine.Range{From: seq, To: seq + 1})
	}
	n.replicate(raftlog.Entry{Index: messages + 1, Term: 1, Data: c.Data()}, messages)

	order := &countingOrder{Order: r.machine.Order}
	r.machine.Order = order
	stops := 0
	for {
		tx := n.Begin()
		reached, _ := tx.TryApply(r, messages+1, nil, nil)
		_, err := tx.Commit()
		ok(t, err)
		if reached > messages {
			break
		}
		stops++
		r.queue.AwaitPage()
	}
	recount(n.Ledger)
	if stops < 3 || order.removals > 2*messages/3+stops || r.queue.Ready().Count != messages/3 {
		t.Errorf("%d stops led to %d removals, and left %+v ready", stops, order.removals, r.queue.Ready())
	}
}

func TestARebuildKeepsToTheRecordsThatASnapshotBrought(t *testing.T) {
	const messages = 400
	n := startReplica(t, 1, 1)
	var chunk []byte
	for seq := uint64(1); seq < messages; seq++ {
		m := messageOf(seq, 100)
		chunk = varint.AppendBytes(varint.Append(chunk, seq, 0), append(m.AppendHead(nil), m.Body...))
	}
	_, err := n.Receive(n.replica(), 1, chunk)
	ok(t, err)
	for seq := uint64(1); seq < messages; seq++ { // it was cut short, and the next leader has these in its log
		n.replicate(entryWith(seq+1, 1, seq), seq+1)
	}
	want := n.items()
	ok(t, n.store.Checkpoint())
	for _, file := range files(t, n.disk, "/index", ".idx") {
		ok(t, n.disk.Remove(file.Name))
	}
	if !slices.Equal(n.items(), want) || n.Stats().RebuiltIndexes == 0 {
		t.Errorf("%d rebuilds did not bring back the entries as they were", n.Stats().RebuiltIndexes)
	}
}
