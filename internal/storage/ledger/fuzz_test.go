package ledger

import (
	"bytes"
	"errors"
	"reflect"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// FuzzRecordPayload reads a payload as every kind of record. What is accepted
// must survive being written and read again.
func FuzzRecordPayload(f *testing.F) {
	c := Command{Origin: Origin{1, 2, 3, 1}, Refused: []int{0, 2}, Removed: []Range{{1, 4}}, Returned: []Return{{5, 2}}, Turn: 1}
	c.Dropped.Add(7, 9)
	progress := Progress{Term: 2, Applied: 3, Membership: []byte{3, 1, 1}}
	sessions := (&Replica{sessions: map[uint64]*session{1: {2, 3, []refusal{{3, []int{1}}}}}}).appendSessions(nil)
	f.Add(append((&Message{Exchange: []byte("x"), RoutingKey: []byte("k"), Properties: []byte{0, 0}}).appendHead(nil), "body"...))
	f.Add(appendSettle(nil, 1, []Key{1, 2, keyOf(3, 9)}))
	f.Add(c.append([]byte{1}))
	f.Add(c.append([]byte{1, 4, 2, 0}))
	f.Add(c.append(append(progress.append([]byte{1}), sessions...)))
	f.Fuzz(func(t *testing.T, payload []byte) {
		var m, again Message
		if m.Decode(payload) && (!again.Decode(append(m.appendHead(nil), m.Body...)) || !reflect.DeepEqual(m, again)) {
			t.Fatalf("message %q came back as %q", m, again)
		}
		visits := 0
		DecodeSettle(payload, func(Owner, uint64, uint64) { visits++ })
		DecodePurge(payload, func(Owner, uint64) { visits++ })
		if visits > len(payload) {
			t.Fatalf("%d bytes gave %d ranges", len(payload), visits)
		}
		for _, kind := range []uint8{KindEntry, KindProgress, KindPrune, KindInstall} {
			if r, ok := DecodeRaft(kind, payload); ok && r.Command != nil {
				first := r.Command.append(nil)
				if c, ok := decodeCommand(first); !ok || !bytes.Equal(c.append(nil), first) {
					t.Fatalf("command %+v came back as %+v", r.Command, c)
				}
			}
		}
		in := varint.NewReader(payload)
		if p := readProgress(&in); !in.Failed() {
			if in = varint.NewReader(p.append(nil)); !bytes.Equal(new(readProgress(&in)).append(nil), p.append(nil)) {
				t.Fatalf("progress %+v came back changed", p)
			}
		}
	})
}

func openFuzzed(t testing.TB, files disk.FS) (*Ledger, *Replica) {
	l, err := Open("log", Options{Store: msgstore.Options{FS: files, SegmentSize: msgstore.MinSegmentSize, Manual: true}})
	if err != nil {
		t.Fatal(err)
	}
	return l, l.Replica(l.Queue(1, true))
}

// seedLeader has applied three messages and a removal, and stored one more message.
func seedLeader(t testing.TB) (*Ledger, *Replica) {
	l, r := openFuzzed(t, fakedisk.New(1))
	var entries []Entry
	for i, c := range []Command{{Origin: Origin{1, 1, 1, 1}, Refused: []int{1}}, {Turn: 2}, {Removed: []Range{{0, 1}}}, {}} {
		entries = append(entries, Entry{Index: uint64(i + 1), Term: 1, Data: AppendMessage(c.Data(0), &Message{Body: []byte("body")}, int64(i), i == 2)})
	}
	tx := l.Begin()
	err := tx.Reserve(LogSize(entries, nil))
	tx.Append(r, entries)
	tx.Apply(r, 3, []byte{1}, nil)
	if _, failure := tx.Commit(); errors.Join(err, failure) != nil {
		t.Fatal(err, failure)
	}
	return l, r
}

// FuzzCheckpointState requires that a state which is accepted is saved in a
// form that is accepted too.
func FuzzCheckpointState(f *testing.F) {
	l, _ := seedLeader(f)
	seed, err := (&recovery{Ledger: l}).Snapshot().Save()
	if err = errors.Join(err, l.Close()); err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	restore := func(state []byte) (*recovery, error) {
		l := &Ledger{queues: map[uint64]*Queue{}, indexes: qindex.Directory{FS: fakedisk.New(1), Path: "."}, options: Options{Name: func(uint64) string { return "" }}}
		r := &recovery{Ledger: l}
		return r, r.Restore(state, true)
	}
	f.Fuzz(func(t *testing.T, state []byte) {
		r, err := restore(state)
		if err != nil {
			if !errors.Is(err, msgstore.ErrDamaged) {
				t.Fatalf("the refusal does not name damage: %v", err)
			}
			return
		}
		if state, err = r.Snapshot().Save(); err == nil {
			_, err = restore(state)
		}
		if err != nil {
			t.Fatal(err)
		}
	})
}

// FuzzCatchUp requires that whatever a follower takes from a leader is there
// again after a crash, and that what it refuses leaves the store in order.
func FuzzCatchUp(f *testing.F) {
	leader, replica := seedLeader(f)
	tx := leader.Begin()
	outline := tx.Outline(replica)
	_, failure := tx.Commit()
	chunk, _, err := leader.Send(replica, nil, 0, OutlineEnd(outline), 1<<20)
	if err = errors.Join(failure, err, leader.Close()); err != nil {
		f.Fatal(err)
	}
	f.Add(outline, chunk)
	const tooFar = 1<<63 + 1
	f.Add(append(varint.Append(nil, tooFar), outline[1:]...), chunk)
	f.Add(outline, append(varint.Append(nil, tooFar), chunk[1:]...))
	f.Fuzz(func(t *testing.T, outline, chunk []byte) {
		files := fakedisk.New(1)
		l, r := openFuzzed(t, files)
		defer l.Close()
		next, err := l.Prune(r, outline)
		if err == nil {
			_, err = l.Receive(r, next, chunk)
		}
		if err == nil {
			tx := l.Begin()
			ok(t, tx.Reserve(LogSize(nil, nil)+len(outline)))
			tx.Install(r, Progress{Applied: 9}, outline)
			_, err = tx.Commit()
			ok(t, err)
		}
		ok(t, l.store.Sync())
		restarted, again := openFuzzed(t, files.PowerLoss())
		defer restarted.Close()
		if want, got := r.queue.Ready(), again.queue.Ready(); got != want || again.lane.Next() != r.lane.Next() {
			t.Fatalf("the replica had %v up to %d, and came back with %v up to %d", want, r.lane.Next(), got, again.lane.Next())
		}
		ok(t, restarted.store.Checkpoint())
		last, _ := openFuzzed(t, restarted.options.Store.FS.(*fakedisk.Disk).PowerLoss())
		ok(t, last.Close())
	})
}
