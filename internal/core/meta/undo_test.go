package meta

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// hide deletes q so that it can be undone, and returns it as it is kept.
func hide(t testing.TB, l Log, q Queue, at int64) (hidden Queue) {
	t.Helper()
	same(t, submit(t, l, Hide(q, "ann", at, at+600))[0], Result{Object: q, Changed: true})
	l.View(func(s *State) { hidden, _ = s.QueueByID(q.ID) })
	return hidden
}

func wantConflicts(t *testing.T, l Log, commands ...Command) {
	t.Helper()
	before := contents(l)
	results, err := l.Submit(commands...)
	same(t, err, nil)
	for i, result := range results {
		if !errors.Is(result.Err, ErrConflict) {
			t.Errorf("command %d: got %+v, want a conflict", i, result)
		}
	}
	same(t, contents(l), before)
}

func TestAHiddenQueueKeepsWhatWentWithIt(t *testing.T) {
	l := NewMemory()
	brief := Exchange{VHost: "/", Name: "brief", Type: "fanout", Durable: true, AutoDelete: true}
	bindings := []Binding{
		{VHost: "/", Source: "amq.topic", Destination: "brief", ToExchange: true, Key: "#"},
		{VHost: "/", Source: "brief", Destination: "q"},
		{VHost: "/", Source: "amq.match", Destination: "q", Arguments: wire.Table{"n": int8(1)}},
	}
	q := Queue{VHost: "/", Name: "q", Durable: true, Arguments: wire.Table{"x-max-length": int32(5)}, Home: "n1"}
	q = put(t, l, VHost{Name: "/"}, q, brief, bindings[0], bindings[1], bindings[2])[1].Object.(Queue)
	hidden := hide(t, l, q, 1000)
	want := q
	want.Deletion = &Deletion{By: "ann", At: 1000, Until: 1600, Bindings: bindings, Exchanges: []Exchange{brief}}
	same(t, hidden, want)

	l = l.Restarted()
	l.View(func(s *State) {
		_, hasName := s.Queue("/", "q")
		_, hasExchange := s.Exchange("/", "brief")
		same(t, []bool{hasName, hasExchange}, []bool{false, false})
		same(t, []int{s.Count(KindQueue, "/"), s.Total(KindQueue), s.Total(KindBinding)}, []int{0, 1, 0})
		lists(t, s.Queues("/"))
		lists(t, s.HiddenQueues("/"), want)
		lists(t, s.StoredQueues("/"), want)
	})
	same(t, submit(t, l, Unhide(hidden), Put(bindings[2]))[0], Result{Object: q, Changed: true})
	l.Restarted().View(func(s *State) {
		lists(t, s.StoredQueues("/"), q)
		lists(t, s.Bindings("/"), bindings[2])
	})
}

func TestUnhideAndHoldVoidTheirBatchIfTheNameIsNotAsTheyExpect(t *testing.T) {
	l, q := NewMemory(), Queue{VHost: "/", Name: "q"}
	bind := Put(Binding{VHost: "/", Source: "amq.topic", Destination: "q"})
	hidden := hide(t, l, put(t, l, VHost{Name: "/"}, q)[1].Object.(Queue), 1)
	wantConflicts(t, l, Hold(hidden, hidden.ID+1), bind)
	successor := put(t, l, q)[0].Object.(Queue)
	wantConflicts(t, l, Unhide(hidden), bind)
	wantConflicts(t, l, Hold(hidden, successor.ID+1), bind)
	submit(t, l, Free(hidden))
	wantConflicts(t, l, Hold(hidden, successor.ID), bind)
	submit(t, l, Delete(successor))
	wantConflicts(t, l, Unhide(hidden), bind)
}

func TestALateFreeSparesWhatWasRestoredHeldOrDeletedAgain(t *testing.T) {
	l := NewMemory()
	q := put(t, l, VHost{Name: "/"}, Queue{VHost: "/", Name: "q"})[1].Object.(Queue)
	first := hide(t, l, q, 1)
	same(t, submit(t, l, Delete(q))[0], Result{})
	same(t, submit(t, l, Unhide(first), Free(first))[1], Result{})
	second := hide(t, l, q, 2)
	same(t, submit(t, l, Free(first))[0], Result{})
	wantConflicts(t, l, Unhide(first))
	successor := put(t, l, Queue{VHost: "/", Name: "q"})[0].Object.(Queue)
	held := submit(t, l, Hold(second, successor.ID))[0].Object.(Queue)
	same(t, submit(t, l, Free(second), Free(held)), []Result{{}, {Object: held, Changed: true}})
}

func TestAHiddenQueueIsNotTheQueueThatIsNamedLikeItsID(t *testing.T) {
	l := NewMemory()
	binding := Binding{VHost: "/", Source: "amq.topic", Destination: "1"}
	results := put(t, l, VHost{Name: "/"}, Queue{VHost: "/", Name: "q"}, Queue{VHost: "/", Name: "1"}, binding)
	submit(t, l, Free(hide(t, l, results[1].Object.(Queue), 1)))
	l.View(func(s *State) {
		lists(t, s.StoredQueues("/"), results[2].Object)
		lists(t, s.Bindings("/"), binding)
	})
}

func TestWhatCannotBeHiddenStays(t *testing.T) {
	l := NewMemory()
	exclusive := put(t, l, VHost{Name: "/"}, Queue{VHost: "/", Name: "q", Owner: 3})[1].Object.(Queue)
	before := contents(l)
	results, err := l.Submit(Hide(exclusive, "", 1, 2), Put(Queue{VHost: "/", Name: "forged", Deletion: &Deletion{}}))
	same(t, err, nil)
	for i, result := range results {
		if !errors.Is(result.Err, ErrInvalid) {
			t.Errorf("command %d: got %+v", i, result)
		}
	}
	same(t, contents(l), before)
}

// A follower that learns of some steps by snapshot must never see one id twice, and must end up the same.
func TestReplicasConvergeThroughDeletionsAndUndos(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		must := func(err error) {
			if err != nil {
				t.Fatal(err)
			}
		}
		steady, f := NewMemory(), follow(t, NewMemory())
		must(steady.Join())
		must(f.Join())
		var known []Queue // in every form that they ever had, so that many commands are stale
		draw := func(at int64) Command {
			if len(known) == 0 || rapid.Bool().Draw(t, "ordinary") {
				return Command{Object: drawObject(t), Delete: rapid.IntRange(0, 6).Draw(t, "delete") == 6}
			}
			q := rapid.SampledFrom(known).Draw(t, "queue")
			if q.Deletion == nil {
				return Hide(q, "ann", at, at+1)
			}
			successor := rapid.SampledFrom(known).Draw(t, "successor").ID
			return rapid.SampledFrom([]Command{Unhide(q), Hold(q, successor), Free(q)}).Draw(t, "step")
		}
		for index := uint64(1); index <= 30; index++ {
			data, _ := EncodeCommands([]Command{Put(VHost{Name: "/"}), draw(int64(index)), draw(int64(index))})
			batch, err := DecodeCommands(data)
			must(err)
			_, err = steady.Apply(index, batch)
			must(err)
			steady.View(func(s *State) {
				known = slices.AppendSeq(known[max(len(known)-8, 0):], s.StoredQueues("/"))
				if len(s.queues) != s.Total(KindQueue) {
					t.Fatalf("%d queues have %d ids", s.Total(KindQueue), len(s.queues))
				}
			})
			switch rapid.IntRange(0, 3).Draw(t, "follower") {
			case 0:
				continue
			case 1:
				f = follow(t, f.Restarted())
			}
			if f.Applied() == index-1 {
				_, err = f.Apply(index, batch)
			} else {
				err = f.Restore(steady.Snapshot())
			}
			must(err)
			_, want := steady.Snapshot()
			if _, got := f.Snapshot(); !bytes.Equal(got, want) {
				t.Fatalf("got %v\nwant %v", contents(f), contents(steady))
			}
			var mirrored [][]byte
			for _, c := range f.seen {
				encoded, _ := encodeObject(c.Object)
				mirrored = append(mirrored, encoded)
			}
			for _, e := range steady.state.entries() {
				if len(mirrored) != len(contents(steady)) || !slices.ContainsFunc(mirrored, func(b []byte) bool { return bytes.Equal(b, e.encoded()) }) {
					t.Fatalf("mirror %v\nwant   %v", f.seen, contents(steady))
				}
			}
		}
	})
}
