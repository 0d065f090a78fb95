package ledger

import (
	"errors"
	"slices"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// The replicas here are of the queues 1 to sharers, and their messages have bodies of sharedSize.
const sharers, sharedSize = 3, 1000

func (n *node) replicaOfQueue(id uint64) *Replica { return n.Replica(n.Queue(id, true)) }

func bundleOf(size int, ids ...uint64) (refs []bundle.Ref) {
	b := bundle.New(bundle.ID{Number: ids[0]}, 0, 0)
	for _, id := range ids {
		refs = append(refs, b.Add(annotated(id, size), bundle.Attributes{}, new(msgstore.SharedPayload)))
	}
	return refs
}

// entryNaming returns a replica's next entry, in the bundled form.
func entryNaming(r *Replica, c queuemachine.Command, refs ...bundle.Ref) raftlog.Entry {
	if len(refs) == 0 {
		return raftlog.Entry{Index: r.log.LastIndex() + 1, Term: 1, Data: c.Data()}
	}
	var entry raftlog.BundledBuilder
	for _, ref := range refs {
		var m envelope.Envelope
		ref.Read(&m)
		entry.Add(ref, qindex.Entry{Expires: expiryOf(identify(&m))})
	}
	return raftlog.Entry{Index: r.log.LastIndex() + 1, Term: 1, Data: entry.Data(c.Append(nil)), Bundles: entry.Bundles}
}

// storeEntries plans and writes an entry for each replica in one flush, as a Raft loop does,
// and applies them. With progress that says so in the same flush, replay applies them too.
func storeEntries(l *Ledger, replicas []*Replica, entries []raftlog.Entry) (msgstore.Address, error) {
	t := l.Begin()
	var planner Planner
	size := 0
	for _, trusting := range []bool{true, false} {
		planner.Begin(t, trusting)
		size = planner.Size(entries) + len(entries)*LogSize(nil, nil)
		if planner.Holds(size) {
			break
		}
	}
	if t.Reserve(size) == nil {
		for i, r := range replicas {
			t.Append(r, entries[i:i+1])
			t.Apply(r, entries[i].Index, nil, nil)
			t.SetProgress(r, t.Progress(r))
		}
	}
	return t.Commit()
}

func (n *node) commitTo(queue uint64, c queuemachine.Command, refs ...bundle.Ref) {
	r := n.replicaOfQueue(queue)
	_, err := storeEntries(n.Ledger, []*Replica{r}, []raftlog.Entry{entryNaming(r, c, refs...)})
	ok(n.t, errors.Join(err, n.store.Sync()))
}

func startSharing(t *testing.T) *node {
	l, err := Open(dataDir, Options{Store: msgstore.Options{FS: fakedisk.New(1), Manual: true, SegmentSize: 4 << 20}})
	ok(t, err)
	ok(t, l.UseNewFormat())
	return &node{Ledger: l, t: t, disk: l.options.Store.FS.(*fakedisk.Disk)}
}

// startFanout has the messages below count in every queue, where each has the number of its id.
func startFanout(t *testing.T, count uint64, size int) *node {
	n := startSharing(t)
	for ids := range slices.Chunk(upTo(count), 10) {
		refs := bundleOf(size, ids...)
		for queue := range uint64(sharers) {
			n.commitTo(queue+1, queuemachine.Command{}, refs...)
		}
	}
	return n
}

func upTo(count uint64) (ids []uint64) {
	for id := range count {
		ids = append(ids, id)
	}
	return ids
}

func (n *node) itemsOf(queue uint64) (items []Item) {
	ok(n.t, n.Queue(queue, true).EachLocked(func(item *Item, _ bool) bool { items = append(items, *item); return true }))
	return items
}

// idsOf reads a queue, and checks each message's origin and tag. It leaves out the damaged ones.
func (n *node) idsOf(queue uint64) (ids []uint64) {
	n.t.Helper()
	q := n.Queue(queue, true)
	ok(n.t, n.store.View(func(r *msgstore.Reader) error {
		var origins Origins
		for _, item := range n.itemsOf(queue) {
			var m envelope.Envelope
			err := q.ReadWithOrigin(r, &item, &m, &origins)
			if _, mending := errors.AsType[*MendingError](err); mending {
				continue
			}
			ok(n.t, err)
			id := identify(&m)
			if !slices.Equal(m.Origin, originOf(id)) || item.Expires != expiryOf(id) {
				n.t.Fatalf("message %d came as %+v, with the origin %x", id, item, m.Origin)
			}
			ids = append(ids, id)
		}
		return nil
	}))
	return ids
}

func (n *node) wantIDs(queue uint64, want []uint64) {
	n.t.Helper()
	if got := n.idsOf(queue); !slices.Equal(got, want) {
		n.t.Fatalf("queue %d has %v, want %v", queue, got, want)
	}
}

func (n *node) wantFanout(count uint64) {
	n.t.Helper()
	for queue := range uint64(sharers) {
		n.wantIDs(queue+1, upTo(count))
	}
	recount(n.Ledger)
}

// payloadOf returns where a queue's message has its shared payload.
func (n *node) payloadOf(queue uint64, i int) (at msgstore.Location) {
	ok(n.t, n.store.View(func(r *msgstore.Reader) error {
		record, err := r.Read(locate(&n.itemsOf(queue)[i].Entry))
		if err == nil {
			at = msgstore.Location{Addr: record.SharedAt(), Size: uint32(len(record.Payload))}
		}
		return err
	}))
	return at
}

func (n *node) wantStoredOnce(count int) {
	n.t.Helper()
	var used int64
	for _, g := range n.store.Segments() {
		used += g.UsedBytes
	}
	if used > int64(count*sharedSize*13/10) {
		n.t.Errorf("%d bodies of %d bytes take %d", count, sharedSize, used)
	}
}

func TestIndexesOfAliasesAreRebuiltFromTheLog(t *testing.T) {
	const messages = 700
	n := startFanout(t, messages, 20)
	want := n.itemsOf(2)
	ok(t, n.Close())
	for _, file := range files(t, n.disk, "/index", ".idx") {
		ok(t, n.disk.Remove(file.Name))
	}
	n = startNode(t, n.disk)
	n.wantFanout(messages)
	if !slices.Equal(n.itemsOf(2), want) || n.Stats().RebuiltIndexes == 0 {
		t.Errorf("%d rebuilds did not bring back the entries as they were", n.Stats().RebuiltIndexes)
	}
}

func TestADamagedSharedPayloadIsMendedForAllItsQueues(t *testing.T) {
	eachStop(t, func(t *testing.T, stop func(*node) *fakedisk.Disk) {
		peer := startFanout(t, 20, sharedSize)
		n := startFanout(t, 20, sharedSize)
		n.flip(n.payloadOf(1, 5))
		n = startNode(t, stop(n))
		for queue := uint64(1); queue <= sharers; queue++ {
			n.wantIDs(queue, slices.Delete(upTo(20), 5, 6))
			r := n.replicaOfQueue(queue)
			for _, want := range n.Wants(r) {
				answer, err := peer.Answer(queue, want)
				ok(t, err)
				if answer.Holding != Intact || want.Size != peer.itemsOf(queue)[5].Size || r.Damaged() {
					t.Fatalf("the peer has %+v as %d", want, answer.Holding)
				}
				ok(t, n.Mend(r, want, answer.Tag, answer.Payload))
			}
		}
		n.wantFanout(20)

		// The mended message goes to another node too, and stays when GC packs what is left.
		behind := startSharing(t)
		behind.catchUpWith(n, 1<<20, nil)
		behind.wantFanout(20)
		for queue := uint64(1); queue <= sharers; queue++ {
			n.commitTo(queue, queuemachine.Command{Removed: []queuemachine.Range{{From: 0, To: 5}, {From: 6, To: 20}}})
		}
		n = n.restarted()
		n.reclaim()
		n.wantIDs(sharers, []uint64{5})
		recount(n.Ledger)
	})
}

func TestABackupKeepsSharedPayloadsShared(t *testing.T) {
	d, err := startFanout(t, 50, sharedSize).backUp(func(int) {})
	ok(t, err)
	restored := startNode(t, d)
	restored.wantFanout(50)
	restored.wantStoredOnce(50)
}
