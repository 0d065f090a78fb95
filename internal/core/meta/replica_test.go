package meta

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"syscall"
	"testing"

	"go.etcd.io/bbolt"
	"pgregory.net/rapid"
)

// follower is a replica, and a mirror built only from what it reports.
type follower struct {
	*Memory
	seen mirror
}

func follow(t *rapid.T, m *Memory) *follower {
	f := &follower{Memory: m}
	_ = m.Start(func(changes []Change) {
		for _, c := range changes {
			switch i := f.seen.index(c.Object); {
			case c.Deleted:
				f.seen = slices.Delete(f.seen, i, i+1)
			case i < 0:
				f.seen = append(f.seen, c)
			case slices.Contains([]Kind{KindQueue, KindExchange, KindBinding}, c.Object.key().kind), fmt.Sprint(f.seen[i]) == fmt.Sprint(c):
				t.Fatalf("%v replaces %v", c, f.seen[i])
			default:
				f.seen[i] = c
			}
			for _, held := range f.seen {
				if !f.seen.supports(held.Object) {
					t.Fatalf("after %v, %v refers to something absent", c, held)
				}
			}
		}
	})
	return f
}

func asSet(changes []Change) (set []string) {
	for _, c := range changes {
		set = append(set, fmt.Sprintf("%#v", c))
	}
	slices.Sort(set)
	return set
}

func TestReplicasConverge(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		must := func(err error) {
			if err != nil {
				t.Fatal(err)
			}
		}
		draw := func() (cmds []Command) {
			for range rapid.IntRange(0, 4).Draw(t, "commands") {
				cmds = append(cmds, Command{Object: drawObject(t), Delete: rapid.IntRange(0, 4).Draw(t, "delete") == 4})
			}
			return cmds
		}
		ranAlone := func() *Memory {
			m := NewMemory()
			_, err := m.Submit(slices.Concat([]Command{Put(VHost{Name: "/"})}, draw(), draw())...)
			must(err)
			return m
		}
		steady, f := ranAlone(), follow(t, ranAlone())
		must(steady.Join())
		must(f.Restore(steady.Snapshot()))
		for index := uint64(1); index <= 30; index++ {
			first, second := draw(), draw()
			want, err := steady.Apply(index, first, second)
			must(err)
			if rapid.IntRange(0, 5).Draw(t, "restart") == 5 {
				f = follow(t, f.Restarted())
			}
			switch away := rapid.IntRange(0, 2).Draw(t, "away") == 2; {
			case away:
				continue
			case f.Applied() < index-1:
				must(f.Restore(steady.Snapshot()))
			default:
				data, _ := EncodeCommands(first)
				first, err = DecodeCommands(data)
				must(err)
				got, err := f.Apply(index, first, second)
				must(err)
				if fmt.Sprint(got) != fmt.Sprint(want) {
					t.Fatalf("results %v, want %v", got, want)
				}
			}
			_, wantData := steady.Snapshot()
			if at, data := f.Snapshot(); at != index || !bytes.Equal(data, wantData) {
				t.Fatalf("at %d: %v\nwant %d: %v", at, contents(f), index, contents(steady))
			}
			if got, want := asSet(f.seen), asSet(contents(steady)); !slices.Equal(got, want) {
				t.Fatalf("mirror %v\nwant   %v", got, want)
			}
		}
	})
}

func TestJoinedFileKeepsEverything(t *testing.T) {
	path := tempPath(t)
	l := open(t, path)
	reopen := func() {
		t.Helper()
		index, want := l.Snapshot()
		same(t, l.Close(), nil)
		l = open(t, path)
		_, got := l.Snapshot()
		same(t, []any{l.Joined(), l.Applied(), got}, []any{true, index, want})
	}
	put(t, l, VHost{Name: "/"}, Queue{VHost: "/", Name: "exclusive", Owner: 3})
	_, err := l.Apply(1)
	is(t, err, errNotJoined)
	same(t, l.Join(), nil)
	reopen()
	_, err = l.Submit(Put(User{Name: "u"}))
	is(t, err, errJoined)

	q := Queue{VHost: "/", Name: "q", Home: "n2"}
	results, err := l.Apply(7, []Command{Put(q), {}}, []Command{Delete(q)})
	q.ID = 2
	same(t, []any{results, err}, []any{[][]Result{{{Object: q, Changed: true}, {}}, {{Object: q, Changed: true}}}, nil})
	same(t, l.Join(), nil)
	reopen()
	if _, err := l.Apply(7); err == nil {
		t.Error("an index was applied twice")
	}

	other := NewMemory()
	put(t, other, samples()...)
	_, data := other.Snapshot()
	for i := range data {
		is(t, l.Restore(9, data[:i]), ErrDamaged)
	}
	same(t, l.Restore(9, data), nil)
	reopen()
	same(t, contents(l), contents(other))
}

func TestApplyIsOneWriteOrNothing(t *testing.T) {
	l := NewMemory()
	same(t, l.Join(), nil)
	disk := &faultyStore{store: l.store}
	l.store = disk
	_, err := l.Apply(1, []Command{Put(User{Name: "a"})}, []Command{Put(User{Name: "b"})})
	same(t, err, nil)
	_, err = l.Apply(2)
	same(t, []any{err, disk.writes, l.Restarted().Applied()}, []any{nil, 2, uint64(2)})

	_, before := l.Snapshot()
	disk.before = func() error { return syscall.ENOSPC }
	_, err = l.Apply(3, []Command{Put(User{Name: "c"})})
	is(t, err, syscall.ENOSPC)
	is(t, l.Restore(NewMemory().Snapshot()), syscall.ENOSPC)
	index, after := l.Snapshot()
	same(t, []any{index, after}, []any{uint64(2), before})
}

func TestRestoreReportsNewIncarnations(t *testing.T) {
	l := NewMemory()
	x, b := Exchange{VHost: "/", Name: "x", Durable: true}, Binding{VHost: "/", Source: "x", Destination: "q"}
	put(t, l, VHost{Name: "/"}, x, Queue{VHost: "/", Name: "q", Durable: true}, b)
	ahead := l.Restarted()
	submit(t, ahead, Delete(x), Put(x), Put(b))
	var got []Change
	same(t, l.Start(func(changes []Change) { got = changes }), nil)
	same(t, l.Restore(ahead.Snapshot()), nil)
	same(t, got, []Change{{b, true}, {x, true}, {x, false}, {b, false}})
}

func TestCommandsTravel(t *testing.T) {
	cmds := []Command{Put(VHost{})}
	for i, o := range samples() {
		cmds = append(cmds, Command{Object: o, Delete: i%2 == 0})
	}
	data, invalid := EncodeCommands(cmds)
	is(t, invalid[0], ErrInvalid)
	same(t, invalid[1:], make([]error, len(cmds)-1))
	cmds[0] = Command{}
	got, err := DecodeCommands(data)
	same(t, []any{got, err}, []any{cmds, nil})
	for i := range data {
		_, err := DecodeCommands(data[:i])
		is(t, err, ErrDamaged)
	}
}

func TestFirstFormatIsRead(t *testing.T) {
	path := tempPath(t)
	l := open(t, path)
	put(t, l, VHost{Name: "/"}, Queue{VHost: "/", Name: "q", Durable: true})
	want := contents(l)
	same(t, l.store.(*boltStore).db.Update(func(tx *bbolt.Tx) error {
		b := tx.Bucket(bucketName)
		payload := slices.Clone(b.Get(headerKey)[checksumSize:][:headerSizeV1])
		binary.BigEndian.PutUint32(payload, 1)
		return b.Put(headerKey, seal(headerKey, payload))
	}), nil)
	same(t, l.Close(), nil)
	l = open(t, path)
	same(t, contents(l), want)
	same(t, put(t, l, Queue{VHost: "/"})[0].Object.(Queue).ID, uint64(queueIDBlock+1))
}
