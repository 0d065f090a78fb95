package meta

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/base/wire"
)

func submit(t testing.TB, l Log, cmds ...Command) []Result {
	t.Helper()
	results, err := l.Submit(cmds...)
	if err != nil {
		t.Fatal(err)
	}
	for i, r := range results {
		if r.Err != nil {
			t.Fatalf("command %d: %v", i, r.Err)
		}
	}
	return results
}

func put(t testing.TB, l Log, objects ...Object) []Result {
	t.Helper()
	var cmds []Command
	for _, o := range objects {
		cmds = append(cmds, Put(o))
	}
	return submit(t, l, cmds...)
}

func contents(l Log) (all []Change) {
	l.View(func(s *State) { all = s.creations() })
	return all
}

func same(t testing.TB, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %#v\nwant %#v", got, want)
	}
}

// samples has every kind, with every field set, in a valid order.
func samples() []Object {
	const v = "v\xff\x00"
	long := strings.Repeat("\xfe", 255)
	arguments := wire.Table{
		"b": int8(-1), "B": uint8(1), "s": int16(-2), "u": uint16(2), "I": int32(-3), "i": uint32(3), "l": int64(-4),
		"f": float32(1.5), "d": 2.5, "D": wire.Decimal{Scale: 1, Value: 5}, "T": wire.Timestamp(7), "t": true,
		"S": "\xff", "x": []byte{0}, "V": nil, "A": []any{int8(1), "a"}, "F": wire.Table{"\xff": uint16(1)},
	}
	return []Object{
		VHost{v, "about", []string{"a", ""}, "quorum"},
		Exchange{v, long, "headers", true, true, true, arguments},
		Queue{1, v, "q", "classic", true, true, 0, arguments, "n1", []uint64{1, 1 << 63}, nil},
		Binding{v, long, "q", false, long, arguments},
		Binding{v, "amq.topic", long, true, "#", nil},
		User{"u", []byte{0, 1}, "md5", []string{"administrator"}, map[string]int{"max-channels": -1, "max-connections": 9}},
		Permission{"u", v, "c", "w", "r"},
		TopicPermission{"u", v, "absent", "w", "r"},
		Policy{v, "p", false, "^a", "queues", -3, json.RawMessage(`{"a": 1}`)},
		Policy{v, "p", true, "^b", "all", 3, json.RawMessage(`{}`)},
		Parameter{v, "shovel", "s", json.RawMessage(`[1]`), "author"},
		Parameter{"", "", "cluster_name", json.RawMessage(`"c"`), ""},
	}
}

func TestAccessors(t *testing.T) {
	l, o := NewMemory(), samples()
	put(t, l, o...)
	v, x := o[0].(VHost).Name, o[1].(Exchange).Name
	found := func(o Object, ok bool) Object {
		if !ok {
			t.Fatalf("%T not found", o)
		}
		return o
	}
	l.Restarted().View(func(s *State) {
		same(t, []Object{
			found(s.VHost(v)), found(s.Exchange(v, x)), found(s.Queue(v, "q")),
			found(s.Binding(o[3].(Binding))), found(s.Binding(o[4].(Binding))), found(s.User("u")),
			found(s.Permission("u", v)), found(s.TopicPermission("u", v, "absent")),
			found(s.Policy(v, "p", false)), found(s.Policy(v, "p", true)),
			found(s.Parameter(v, "shovel", "s")), found(s.Parameter("", "", "cluster_name")),
		}, o)
		if _, ok := s.Queue(v, x); ok {
			t.Error("an exchange was found as a queue")
		}
		lists(t, s.VHosts(), o[0])
		lists(t, s.Queues(v), o[2])
		lists(t, s.Bindings(v), o[3], o[4])
		lists(t, s.BindingsFrom(v, x), o[3])
		lists(t, s.BindingsTo(v, "q", false), o[3])
		lists(t, s.BindingsTo(v, x, true), o[4])
		lists(t, s.BindingsTo(v, x, false))
		lists(t, s.Users(), o[5])
		lists(t, s.Permissions(v), o[6])
		lists(t, s.PermissionsOf("u"), o[6])
		lists(t, s.TopicPermissions(v), o[7])
		lists(t, s.TopicPermissionsOf("u"), o[7])
		lists(t, s.Policies(v), o[8], o[9])
		lists(t, s.Parameters(v), o[10])
		lists(t, s.Parameters(""), o[11])
		var names []string
		for e := range s.Exchanges(v) {
			names = append(names, e.Name)
		}
		same(t, names, []string{"", "amq.direct", "amq.fanout", "amq.topic", "amq.headers", "amq.match", "amq.rabbitmq.trace", x})
		same(t, []int{s.Count(KindExchange, v), s.Count(KindQueue, "other"), s.Total(KindParameter), s.CountBindingsFrom(v, x)}, []int{8, 0, 2, 1})
	})
}

func lists[T Object](t *testing.T, seq func(func(T) bool), want ...Object) {
	t.Helper()
	var got []Object
	for o := range seq {
		got = append(got, o)
	}
	same(t, got, want)
}

func TestPutKeepsOrReplaces(t *testing.T) {
	l := NewMemory()
	first := put(t, l, VHost{Name: "/"}, Exchange{VHost: "/", Name: "x", Type: "topic"}, Queue{ID: 77, VHost: "/", Name: "q"},
		Binding{VHost: "/", Source: "x", Destination: "q", Arguments: wire.Table{"n": int8(1)}})
	same(t, first[2].Object.(Queue).ID, uint64(1))
	again := put(t, l, VHost{Name: "/"}, Exchange{VHost: "/", Name: "x", Type: "fanout"}, Queue{VHost: "/", Name: "q", Durable: true},
		Binding{VHost: "/", Source: "x", Destination: "q", Arguments: wire.Table{"n": int64(1)}})
	for i := range first {
		same(t, again[i], Result{Object: first[i].Object})
	}
	described := VHost{Name: "/", Description: "new"}
	same(t, put(t, l, described)[0], Result{Object: described, Changed: true})
	same(t, len(contents(l)), 11)
}

func TestPutCopies(t *testing.T) {
	l, tags := NewMemory(), []string{"a"}
	put(t, l, User{Name: "u", Tags: tags})
	tags[0] = "administrator"
	same(t, contents(l), []Change{{Object: User{Name: "u", Tags: []string{"a"}}}})
}

func TestRefusals(t *testing.T) {
	l := NewMemory()
	put(t, l, VHost{Name: "/"})
	before := contents(l)
	for _, c := range []struct {
		object  Object
		missing *NotFoundError
	}{
		{Queue{VHost: "v"}, &NotFoundError{KindVHost, "", "v"}},
		{Parameter{Component: "shovel"}, &NotFoundError{KindVHost, "", ""}},
		{Binding{VHost: "/", Source: "x"}, &NotFoundError{KindExchange, "/", "x"}},
		{Binding{VHost: "/", Source: "amq.topic", Destination: "amq.match"}, &NotFoundError{KindQueue, "/", "amq.match"}},
		{Permission{User: "u", VHost: "/"}, &NotFoundError{KindUser, "", "u"}},
		{TopicPermission{User: "u", VHost: "/"}, &NotFoundError{KindUser, "", "u"}},
		{nil, nil},
		{&VHost{Name: "pointer"}, nil},
		{VHost{}, nil},
		{Queue{VHost: "/", Name: strings.Repeat("q", 256)}, nil},
		{Queue{VHost: "/", Arguments: wire.Table{"a": struct{}{}}}, nil},
	} {
		results, err := l.Submit(Put(c.object), Delete(User{Name: "absent"}))
		same(t, err, nil)
		same(t, results[1], Result{})
		if c.missing != nil {
			same(t, results[0], Result{Err: c.missing})
		} else if !errors.Is(results[0].Err, ErrInvalid) {
			t.Errorf("%#v: %v", c.object, results[0].Err)
		}
	}
	same(t, contents(l), before)
}

func TestDeleteOneIncarnation(t *testing.T) {
	l, q := NewMemory(), Queue{VHost: "/", Name: "q"}
	old := put(t, l, VHost{Name: "/"}, q)[1].Object
	current := submit(t, l, Delete(q), Put(q))[1].Object
	same(t, submit(t, l, Delete(old), Delete(current)), []Result{{}, {Object: current, Changed: true}})
}

func TestAutoDeleteCascades(t *testing.T) {
	l := NewMemory()
	x := func(name string) Exchange { return Exchange{VHost: "/", Name: name, AutoDelete: true} }
	bind := func(from, to string) Binding {
		return Binding{VHost: "/", Source: from, Destination: to, ToExchange: to != "q"}
	}
	q := put(t, l, VHost{Name: "/"}, Queue{VHost: "/", Name: "q"}, x("a"), x("b"), x("busy"), x("unused"),
		bind("a", "b"), bind("b", "q"), bind("busy", "a"), bind("busy", "unused"), bind("amq.topic", "a"))[1].Object
	var got []Object
	same(t, l.Start(func(changes []Change) {
		for _, c := range changes {
			if c.Deleted {
				got = append(got, c.Object)
			}
		}
	}), nil)
	submit(t, l, Delete(q))
	same(t, got, []Object{bind("b", "q"), q, bind("a", "b"), x("b"), bind("amq.topic", "a"), bind("busy", "a"), x("a")})
}

func TestQueueIDsAreReservedInBlocks(t *testing.T) {
	l := NewMemory()
	put(t, l, VHost{Name: "/"})
	disk := &faultyStore{store: l.store}
	l.store = disk
	for i := range queueIDBlock + 1 {
		q := Queue{VHost: "/", Name: "q", Durable: i%2 == 0, Owner: uint64(1 - i%2)}
		r := submit(t, l, Put(q), Put(Binding{VHost: "/", Source: "amq.topic", Destination: "q"}), Delete(q))
		same(t, r[0].Object.(Queue).ID, uint64(i+1))
	}
	same(t, disk.writes, 2)
	same(t, put(t, l.Restarted(), Queue{VHost: "/"})[0].Object.(Queue).ID, uint64(2*queueIDBlock+1))
}

// Bindings that differ only in their arguments must not be searched one by one.
func TestLookAlikeBindingsAreIndexed(t *testing.T) {
	l := NewMemory()
	put(t, l, lookAlikes(5000)...)
	same(t, len(l.state.slots), len(contents(l)))
	submit(t, l, Delete(VHost{Name: "/"}))
	same(t, len(l.state.slots)+len(l.state.groups), 0)
}

func lookAlikes(n int) []Object {
	objects := []Object{VHost{Name: "/"}, Queue{VHost: "/", Name: "q", Durable: true}}
	for i := range n {
		objects = append(objects, Binding{VHost: "/", Source: "amq.match", Destination: "q", Arguments: wire.Table{"n": fmt.Sprint(i)}})
	}
	return objects
}

func FuzzDecodeObject(f *testing.F) {
	for _, o := range samples() {
		encoded, _ := encodeObject(o)
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		o, err := decodeObject(data)
		if err != nil {
			return
		}
		first, err := encodeObject(o)
		same(t, err, nil)
		o, err = decodeObject(slices.Clone(first))
		same(t, err, nil)
		second, _ := encodeObject(o)
		same(t, second, first)
	})
}

func TestEntriesThatShareASlotLeaveInAnyOrder(t *testing.T) {
	for first := range 3 {
		s := newState()
		var entries []*entry
		for range 3 {
			entries = append(entries, &entry{object: User{Name: "twin"}})
			s.link(entries[len(entries)-1])
		}
		for i := range entries {
			gone := entries[(first+i)%3]
			s.unlink(gone)
			left := 0
			for e := s.slots[slotOf(gone.object)]; e != nil && e != gone; e = e.next {
				left++
			}
			same(t, left, 2-i)
		}
		same(t, len(s.slots), 0)
	}
}
