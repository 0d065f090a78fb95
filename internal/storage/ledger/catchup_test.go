package ledger

import (
	"slices"
	"testing"

	"github.com/siltmq/siltmq/internal/base/varint"
)

func TestAReplicaDeletedWhileCatchingUpLeavesNoPressure(t *testing.T) {
	n := startReplica(t, 1, 1)
	r := n.replica()
	var chunk []byte
	for seq := range uint64(3) {
		m := messageOf(seq, 10)
		chunk = appendBytes(varint.Append(chunk, (seq+1)*100_000, 0), append(m.appendHead(nil), m.Body...))
	}
	_, err := n.Receive(r, 1, chunk)
	ok(t, err)
	n.Drop(r.queue)
	for n.Sweep() {
	}
	n.reclaim()
	if pressure := (&recovery{Ledger: n.Ledger}).Pressure(); pressure != 0 {
		t.Errorf("an empty ledger has a pressure of %v", pressure)
	}
}

// Starting again at each page would cost the square of the queue's depth.
func TestApplyingGoesOnWhereAPageStoppedIt(t *testing.T) {
	const messages = 600
	n := startReplica(t, messages, messages)
	n.reclaim()
	r := n.replica()
	var c Command
	for seq := uint64(0); seq < messages; seq += 3 {
		c.Dropped.Add(seq+1, seq+2)
		c.Removed = append(c.Removed, Range{seq, seq + 1})
	}
	n.replicate(Entry{Index: messages + 1, Term: 1, Data: c.Data(0)}, messages)

	var left []int
	for {
		tx := n.Begin()
		reached, _ := tx.TryApply(r, messages+1, nil, nil)
		_, err := tx.Commit()
		ok(t, err)
		if reached > messages {
			break
		}
		rest := r.pending[0].begun
		count := len(rest.Removed)
		for range rest.Dropped.RunsFrom(rest.droppedBelow) {
			count++
		}
		left = append(left, count)
		r.queue.AwaitPage()
	}
	recount(n.Ledger)
	if len(left) < 3 || left[len(left)-1] > messages/3 || r.queue.Ready().Count != messages/3 {
		t.Errorf("the stops left %v ranges to remove, and the end %+v ready", left, r.queue.Ready())
	}
}

func TestARebuildKeepsToTheRecordsThatASnapshotBrought(t *testing.T) {
	const messages = 400
	n := startReplica(t, 1, 1)
	var chunk []byte
	for seq := uint64(1); seq < messages; seq++ {
		m := messageOf(seq, 100)
		chunk = appendBytes(varint.Append(chunk, seq, 0), append(m.appendHead(nil), m.Body...))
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
