package meta

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"testing"
)

const testToken = 7

// blockRig is replicas with one open block. The first owns it.
type blockRig struct {
	t        *testing.T
	replicas []*Memory
	// changes are those that each replica has reported since the last logged command began.
	changes [][]Change
	firstID uint64
}

func newBlockRig(t *testing.T, replicas int) *blockRig {
	r := &blockRig{t: t, changes: make([][]Change, replicas)}
	for i := range replicas {
		m := NewMemory()
		if err := errors.Join(m.Join(), m.Start(func(c []Change) { r.changes[i] = append(r.changes[i], c...) })); err != nil {
			t.Fatal(err)
		}
		r.replicas = append(r.replicas, m)
	}
	r.log(Put(VHost{Name: "/"}), Put(Exchange{VHost: "/", Name: "x", Type: "direct"}), OpenBlock(testToken, 1))
	r.replicas[0].View(func(s *State) { r.firstID = Blocks(s)[0].FirstID })
	return r
}

// log applies commands to all replicas, and requires the same results and stored state of each.
func (r *blockRig) log(commands ...Command) []Result {
	r.t.Helper()
	clear(r.changes)
	encoded, _ := EncodeCommandsAsOf(0, commands)
	var first []Result
	for i, m := range r.replicas {
		decoded, err := DecodeCommands(encoded)
		if err != nil {
			r.t.Fatal(err)
		}
		results, err := m.Apply(m.Applied()+1, decoded)
		if err != nil {
			r.t.Fatal(err)
		}
		if i == 0 {
			first = results[0]
		}
		_, want := r.replicas[0].Snapshot()
		_, got := m.Snapshot()
		_, stored := m.Restarted().Snapshot()
		if !reflect.DeepEqual(results[0], first) || !bytes.Equal(got, want) || !bytes.Equal(stored, want) {
			r.t.Fatalf("replica %d differs from the first, with results %+v and not %+v", i, results[0], first)
		}
	}
	return first
}

func (r *blockRig) queue(name string, n uint64) Queue {
	return Queue{ID: r.firstID + n, VHost: "/", Name: name, Type: "classic", Owner: 1}
}

// make puts objects in the block, on the first replica alone.
func (r *blockRig) make(objects ...Object) {
	r.t.Helper()
	for _, o := range objects {
		if _, result := ApplyUnlogged(r.replicas[0], UnloggedChange{Token: testToken, Command: Put(o)}); !result.Changed {
			r.t.Fatalf("%+v gave %+v", o, result)
		}
	}
}

func (r *blockRig) closing() (c Command) {
	r.replicas[0].View(func(s *State) { c = CloseBlock(s, testToken) })
	return c
}

func (r *blockRig) want(replica int, objects ...Object) {
	r.t.Helper()
	var got []Object
	r.replicas[replica].View(func(s *State) {
		got = slices.DeleteFunc(s.Objects(), func(o Object) bool { return o.key().kind != KindQueue && o.key().kind != KindBinding })
	})
	if !slices.EqualFunc(got, objects, func(a, b Object) bool { return reflect.DeepEqual(a, b) }) {
		r.t.Fatalf("replica %d has %+v, want %+v", replica, got, objects)
	}
}

func bindingFromX(queue string) Binding { return Binding{VHost: "/", Source: "x", Destination: queue} }

func TestLoggedCommandsDoNotSeeUnloggedObjects(t *testing.T) {
	r := newBlockRig(t, 2)
	q := r.queue("q", 0)
	r.make(q, bindingFromX("q"))
	r.log(Put(bindingFromX("q")), Delete(bindingFromX("q")), Delete(q))
	r.want(0, q, bindingFromX("q"))

	r.log(DeleteUnused(Exchange{VHost: "/", Name: "x"}))
	r.want(0, q)

	winner := r.log(Put(Queue{VHost: "/", Name: "q", Durable: true}))[0].Object.(Queue)
	r.want(0, winner)
	if winner.ID < r.firstID+blockSize {
		t.Fatalf("a logged queue got id %d, which is the block's", winner.ID)
	}
}

func TestClosingABlockLogsWhatItsOwnerHas(t *testing.T) {
	r := newBlockRig(t, 2)
	q := r.queue("q", 1)
	r.make(q, bindingFromX("q"))
	// The other replica has missed all since an earlier queue of the same name.
	for _, stale := range []Object{r.queue("q", 0), Binding{VHost: "/", Source: "amq.direct", Destination: "q"}, r.queue("gone", 2)} {
		ApplyUnlogged(r.replicas[1], UnloggedChange{Token: testToken, Command: Put(stale)})
	}
	closing := r.closing()
	r.log(closing)
	r.want(0, q, bindingFromX("q"))
	r.want(1, q, bindingFromX("q"))
	if len(r.changes[0]) != 1 {
		t.Fatalf("the owner was told of more than the block's end: %+v", r.changes[0])
	}

	r.log(Delete(q), closing)
	if _, result := ApplyUnlogged(r.replicas[1], UnloggedChange{Token: testToken, Command: Put(q)}); !errors.Is(result.Err, ErrNeedsLog) {
		t.Fatalf("a late change gave %+v", result)
	}
	r.want(1)
}

func TestLateClosingAttachesNothingToNewerObjects(t *testing.T) {
	r := newBlockRig(t, 2)
	q := r.queue("q", 0)
	toTaken := Binding{VHost: "/", Source: "amq.direct", Destination: "taken"}
	r.make(q, bindingFromX("q"), r.queue("taken", 1), toTaken)
	x := Exchange{VHost: "/", Name: "x", Type: "fanout"}
	results := r.log(Delete(x), Put(x), Put(Queue{VHost: "/", Name: "taken"}), r.closing())
	r.want(0, results[2].Object, q)
}

func TestDroppingABlockDeletesItsObjects(t *testing.T) {
	r := newBlockRig(t, 2)
	r.make(r.queue("q", 0), bindingFromX("q"))
	r.log(DropBlock(testToken))
	r.want(0)
}

func TestBlockRefusesWhatNeedsTheLog(t *testing.T) {
	r := newBlockRig(t, 1)
	r.log(Put(Exchange{VHost: "/", Name: "passing", Type: "direct", AutoDelete: true}), Put(Queue{VHost: "/", Name: "logged"}))
	r.make(r.queue("q", 0))
	for name, o := range map[string]Object{
		"a binding from an auto-delete exchange": Binding{VHost: "/", Source: "passing", Destination: "q"},
		"a binding to a logged queue":            bindingFromX("logged"),
		"a large binding":                        Binding{VHost: "/", Source: "x", Destination: "q", Arguments: map[string]any{"k": string(make([]byte, maxUnloggedSize))}},
		"a name that is taken":                   r.queue("logged", 1),
		"an id beyond the block":                 r.queue("far", blockSize),
		"a durable queue":                        Queue{ID: r.firstID + 1, VHost: "/", Name: "durable", Durable: true},
		"an exchange":                            Exchange{VHost: "/", Name: "y"},
	} {
		if _, result := ApplyUnlogged(r.replicas[0], UnloggedChange{Token: testToken, Command: Put(o)}); !errors.Is(result.Err, ErrNeedsLog) {
			t.Errorf("%s gave %+v", name, result)
		}
	}
}

func TestSnapshotKeepsTheUnloggedObjectsThatWouldHaveLasted(t *testing.T) {
	r := newBlockRig(t, 2)
	q := r.queue("q", 0)
	lasting := Binding{VHost: "/", Source: "amq.direct", Destination: "q"}
	r.make(q, bindingFromX("q"), lasting)
	catchUp := func(commands ...Command) {
		t.Helper()
		ahead := r.replicas[1]
		_, err := ahead.Apply(ahead.Applied()+1, commands)
		if err = errors.Join(err, r.replicas[0].Restore(ahead.Snapshot())); err != nil {
			t.Fatal(err)
		}
	}
	x := Exchange{VHost: "/", Name: "x", Type: "direct"}
	catchUp(Delete(x), Put(x))
	r.want(0, q, lasting)

	clear(r.changes)
	catchUp(r.closing())
	r.want(0, q, lasting)
	if len(r.changes[0]) != 1 {
		t.Fatalf("the replica was told of more than the block's end: %+v", r.changes[0])
	}
}
