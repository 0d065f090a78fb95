package meta

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/siltmq/siltmq/internal/base/wire"
)

type faultyStore struct {
	store
	writes int
	before func() error
}

func (s *faultyStore) write(records []record, m mark) error {
	if s.before != nil {
		if err := s.before(); err != nil {
			return err
		}
	}
	s.writes++
	return s.store.write(records, m)
}

func drawObject(t *rapid.T) Object {
	name := func() string { return rapid.SampledFrom([]string{"a", "b"}).Draw(t, "name") }
	often := func() bool { return rapid.IntRange(0, 3).Draw(t, "often") < 3 }
	v := "/"
	if !often() {
		v = "other"
	}
	switch rapid.IntRange(0, 13).Draw(t, "kind") {
	case 0, 1, 2, 3:
		arguments := rapid.SampledFrom([]wire.Table{nil, {"n": int8(1)}, {"n": int64(1)}}).Draw(t, "arguments")
		return Binding{VHost: v, Source: name(), Destination: name(), ToExchange: !often(), Arguments: arguments}
	case 4, 5, 6:
		return Exchange{VHost: v, Name: name(), Durable: often(), AutoDelete: often()}
	case 7, 8:
		return Queue{VHost: v, Name: name(), Durable: often(), Owner: rapid.Uint64Range(0, 1).Draw(t, "owner")}
	case 9:
		return VHost{Name: v, Description: name()}
	case 10:
		return User{Name: name(), Algorithm: name()}
	case 11:
		return Permission{User: name(), VHost: v, Read: name()}
	case 12:
		return TopicPermission{User: name(), VHost: v, Exchange: name()}
	}
	return Policy{VHost: v, Name: name(), Operator: often()}
}

// mirror is what a consumer of changes knows, kept in the simplest way.
type mirror []Change

func (m mirror) index(o Object) int {
	return slices.IndexFunc(m, func(c Change) bool {
		a, isBinding := c.Object.(Binding)
		return c.Object.key() == o.key() && (!isBinding || wire.Equal(a.Arguments, o.(Binding).Arguments))
	})
}

func (m mirror) supports(o Object) bool {
	return !slices.ContainsFunc(references(o), func(k key) bool {
		return !slices.ContainsFunc(m, func(c Change) bool { return c.Object.key() == k })
	})
}

func (m mirror) survivors() mirror {
	kept := mirror{}
	for _, c := range m {
		x, isExchange := c.Object.(Exchange)
		q, isQueue := c.Object.(Queue)
		if (!isExchange || x.Durable) && (!isQueue || q.Durable && q.Owner == 0) && kept.supports(c.Object) {
			kept = append(kept, c)
		}
	}
	return kept
}

func TestRandomCommandsFailuresAndRestarts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var m mirror
		var lastID uint64
		apply := func(changes []Change) {
			for _, c := range changes {
				switch i := m.index(c.Object); {
				case c.Deleted:
					m = slices.Delete(m, i, i+1)
				case i >= 0:
					m[i] = c
				default:
					m = append(m, c)
				}
				for _, held := range m {
					if !m.supports(held.Object) {
						t.Fatalf("after %v, %v refers to something absent", c, held)
					}
				}
			}
		}
		l := NewMemory()
		if _, err := l.Submit(Put(VHost{Name: "/"})); err != nil {
			t.Fatal(err)
		}
		_ = l.Start(apply)
		for range 60 {
			full := rapid.IntRange(0, 7).Draw(t, "full") == 7
			l.store = &faultyStore{store: l.disk, before: func() error {
				if full {
					return syscall.ENOSPC
				}
				return nil
			}}
			var cmds []Command
			for range rapid.IntRange(1, 3).Draw(t, "commands") {
				cmds = append(cmds, Command{Object: drawObject(t), Delete: rapid.IntRange(0, 4).Draw(t, "delete") == 4})
			}
			results, err := l.Submit(cmds...)
			if err != nil && !full {
				t.Fatal(err)
			}
			for i, r := range results {
				if q, ok := r.Object.(Queue); ok && r.Changed && !cmds[i].Delete {
					if q.ID <= lastID {
						t.Fatalf("id %d after %d", q.ID, lastID)
					}
					lastID = q.ID
				}
			}
			want := fmt.Sprint(m)
			if rapid.IntRange(0, 15).Draw(t, "restart") == 15 {
				want, m, l = fmt.Sprint(m.survivors()), nil, l.Restarted()
				_ = l.Start(apply)
			}
			if state := fmt.Sprint(contents(l)); state != want || fmt.Sprint(m) != want {
				t.Fatalf("state   %s\nchanges %v\nwant    %s", state, m, want)
			}
		}
	})
}

// holdFirstWrite submits one user, and returns once the others wait behind its write.
func holdFirstWrite(t *testing.T, l *Memory, outcome error, others ...Object) (disk *faultyStore, release func() []error) {
	t.Helper()
	entered, proceed := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() { close(entered); <-proceed })
	disk = &faultyStore{store: l.store, before: func() error { hold(); return outcome }}
	l.store = disk
	var wg sync.WaitGroup
	errs := make([]error, len(others))
	wg.Go(func() { _, _ = l.Submit(Put(User{Name: "first"})) })
	<-entered
	for i, o := range others {
		wg.Go(func() { _, errs[i] = l.Submit(Put(o)) })
	}
	for waiting := 0; waiting < len(others); runtime.Gosched() {
		l.waitingMu.Lock()
		waiting = len(l.waiting)
		l.waitingMu.Unlock()
	}
	return disk, func() []error { close(proceed); wg.Wait(); return errs }
}

func TestConcurrentSubmitsShareAWrite(t *testing.T) {
	l, applied := NewMemory(), 0
	same(t, l.Start(func(changes []Change) {
		applied += len(changes)
		if seen := len(contents(l)); seen != applied {
			t.Errorf("apply sees %d of %d objects", seen, applied)
		}
	}), nil)
	disk, release := holdFirstWrite(t, l, nil, User{Name: "a"}, User{Name: "b"}, User{Name: "c"})
	unsynced := len(contents(l))
	same(t, release(), []error{nil, nil, nil})
	same(t, []int{unsynced, disk.writes, applied}, []int{0, 2, 4})
}

func TestFullDiskSparesTransientNeighbours(t *testing.T) {
	l := NewMemory()
	put(t, l, VHost{Name: "/"})
	_, release := holdFirstWrite(t, l, syscall.ENOSPC, Exchange{VHost: "/", Name: "d", Durable: true}, Exchange{VHost: "/", Name: "t"})
	same(t, release(), []error{syscall.ENOSPC, nil})
	same(t, contents(l)[8:], []Change{{Object: Exchange{VHost: "/", Name: "t"}}})
}

func TestStartOnceAndClose(t *testing.T) {
	l := NewMemory()
	same(t, l.Start(func([]Change) {}), nil)
	if l.Start(func([]Change) {}) == nil {
		t.Error("started twice")
	}
	same(t, errors.Join(l.Close(), l.Close()), nil)
	_, err := l.Submit(Put(User{}))
	same(t, err, ErrClosed)
}

func TestGuardVoidsTheRestOfItsBatch(t *testing.T) {
	l := open(t, filepath.Join(t.TempDir(), "definitions.db"))
	absent, first := Parameter{Name: "p"}, Parameter{Name: "p", Value: []byte("1")}
	for i, c := range []struct {
		guard Parameter
		want  error
	}{{first, ErrConflict}, {absent, nil}, {absent, ErrConflict}, {first, nil}} {
		user := User{Name: strconv.Itoa(i)}
		results, err := l.Submit(IfUnchanged(c.guard), Put(first), Put(user))
		if err != nil || !errors.Is(results[2].Err, c.want) || results[2].Changed != (c.want == nil) {
			t.Fatalf("batch %d gave %+v and %v, want %v", i, results, err, c.want)
		}
	}
}

func TestGuardIsJudgedAnewWhenItsNeighbourFails(t *testing.T) {
	l, p := NewMemory(), Parameter{Name: "p", Value: []byte("1")}
	put(t, l, VHost{Name: "/"})
	l.store = &faultyStore{store: l.store, before: func() error { return syscall.ENOSPC }}
	// This one waits, so that the next shares its write and at first sees p.
	l.waiting = []*submission{{commands: []Command{Put(p)}, results: make([]Result, 1)}}
	transient := Exchange{VHost: "/", Name: "t"}
	results, err := l.Submit(IfUnchanged(Parameter{Name: "p"}), Put(transient))
	same(t, err, nil)
	same(t, results, []Result{{}, {Object: transient, Changed: true}})
}

func TestDelayedMessagesTakeNoBinding(t *testing.T) {
	l, x := NewMemory(), Exchange{VHost: "/", Name: "x", Type: "x-delayed-message", Durable: true}
	q := Queue{VHost: "/", Name: DelayPrefix + ".x", Durable: true, Arguments: wire.Table{DelayArgument: "x"}}
	put(t, l, VHost{Name: "/"}, x, q)
	// It would outlive the queue, which goes with x, and the definitions would not load again.
	results, err := l.Submit(Put(Binding{VHost: "/", Source: "amq.direct", Destination: q.Name}), Delete(x))
	same(t, err, nil)
	is(t, results[0].Err, ErrInvalid)
	same(t, contents(l.Restarted()), contents(l))
}
