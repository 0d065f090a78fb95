package route

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// The vectors are those of docs/format/ring.md, computed from its rules with the
// reference C xxHash. A failure here means that users' keys would move.

func vectorExchange(t *testing.T, kind string, arguments wire.Table) Matcher[string] {
	t.Helper()
	x, err := New[string](kind, arguments)
	if err != nil {
		t.Fatal(err)
	}
	for name, weight := range map[string]string{"queue a": "1", "queue b": "1", "queue c": "2", "exchange a": "1"} {
		x.Bind(weight, nil, name)
	}
	return x
}

func TestPlacementVectors(t *testing.T) {
	byRing, byModulus := vectorExchange(t, RingKind, nil), vectorExchange(t, modulusKind, nil)
	for key, want := range map[string][]string{
		"":           {"exchange a", "queue a"},
		"order-1":    {"queue b", "queue a"},
		"order-4":    {"queue a", "queue b"},
		"42":         {"exchange a", "queue a"},
		"größe":      {"queue b", "queue a"},
		"queue b:7":  {"queue b", "queue c"}, // on a point
		"order-1882": {"queue b", "queue b"}, // past the last point
	} {
		m := &Message{Key: []byte(key)}
		if got := byModulus.Match(m, byRing.Match(m, nil)); !slices.Equal(got, want) {
			t.Errorf("%q goes to %q, want %q", key, got, want)
		}
	}
	for x, want := range map[Matcher[string]]uint64{byRing: 0xae47727ebf67c935, byModulus: 0x758ceee71b498280} {
		if got := xxhash.Sum64String(strings.Join(placements(x), "\n")); got != want {
			t.Errorf("%T: the placement of 20,000 keys hashes to %x, want %x", x, got, want)
		}
	}
}

func TestShares(t *testing.T) {
	got := Shares(vectorExchange(t, RingKind, nil))
	for name, want := range map[string]float64{"queue a": 0.1973375014, "queue b": 0.1995808860, "queue c": 0.4030857773, "exchange a": 0.1999958352} {
		if math.Abs(got[name]-want) > 1e-9 {
			t.Errorf("%s has %v, want %v", name, got[name], want)
		}
	}
	if empty, other := Shares(ringOf(t, nil)), Shares(vectorExchange(t, modulusKind, nil)); empty == nil || len(empty) > 0 || other != nil {
		t.Errorf("an empty ring has %#v, and a modulus exchange %#v", empty, other)
	}
}

func TestPickersDoNotAllocate(t *testing.T) {
	for _, c := range []struct {
		kind      string
		arguments wire.Table
		keyOnly   bool
	}{
		{RingKind, nil, true},
		{RingKind, wire.Table{"hash-header": "id"}, false},
		{RingKind, wire.Table{"hash-property": "timestamp"}, false},
		{modulusKind, nil, true},
		{randomKind, nil, false},
		{localRandomKind, nil, false},
	} {
		x, into := vectorExchange(t, c.kind, c.arguments), make([]string, 0, 1)
		m := &Message{Key: []byte("k"), Properties: &wire.Properties{Timestamp: 7, Headers: wire.AppendField(nil, "id", int64(7))}}
		if n := testing.AllocsPerRun(50, func() { into = x.Match(m, into[:0]) }); n != 0 || len(into) != 1 {
			t.Errorf("%v: %v allocations to find %v", c, n, into)
		}
		if x.KeyOnly() != c.keyOnly || !slices.Contains(Kinds(), c.kind) {
			t.Errorf("%v: KeyOnly is %v, and the kinds are %v", c, x.KeyOnly(), Kinds())
		}
	}
}

type site struct {
	name string
	away bool
}

func (s *site) String() string { return s.name }
func (s *site) Local() bool    { return !s.away }

func TestRandomPicksEvenly(t *testing.T) {
	a, b, c := &site{name: "a"}, &site{name: "b"}, &site{name: "c", away: true}
	anywhere, here := &random[*site]{}, &localRandom[*site]{}
	wantEven := func(x Matcher[*site], among ...*site) {
		t.Helper()
		const each = 10_000 // a tenth of it is over ten standard deviations
		counts := map[*site]int{}
		for range each * max(1, len(among)) {
			for _, to := range x.Match(&Message{}, nil) {
				counts[to]++
			}
		}
		if len(counts) != len(among) || slices.ContainsFunc(among, func(s *site) bool { return math.Abs(float64(counts[s]-each)) > each/10 }) {
			t.Errorf("%T picked %v, want %d each of %v", x, counts, each, among)
		}
	}
	for i, to := range []*site{c, a, b, a} {
		anywhere.Bind("", wire.Table{"n": i}, to)
		here.Bind("", wire.Table{"n": i}, to)
	}
	wantEven(anywhere, a, b, c)
	wantEven(here, a, b)
	anywhere.Unbind("", wire.Table{"n": 1}, a)
	anywhere.Unbind("", wire.Table{"n": 2}, b)
	wantEven(anywhere, a, c)
	a.away, b.away = true, true
	wantEven(here)
	c.away = false
	wantEven(here, c)
}

func BenchmarkRing(b *testing.B) {
	for _, size := range []struct{ queues, weight int }{{5, 1}, {100, 20}} {
		weight := fmt.Sprint(size.weight)
		build := func() Matcher[string] {
			r, _ := New[string](RingKind, nil)
			for q := range size.queues {
				r.Bind(weight, nil, fmt.Sprint("queue q.", q))
			}
			return r
		}
		r, name := build(), fmt.Sprintf("%dx%d/", size.queues, size.weight)
		b.Run(name+"build", func(b *testing.B) {
			for b.Loop() {
				build()
			}
		})
		b.Run(name+"rebind", func(b *testing.B) {
			for b.Loop() {
				r.Unbind(weight, nil, "queue q.0")
				r.Bind(weight, nil, "queue q.0")
			}
		})
		b.Run(name+"match", func(b *testing.B) {
			keys := make([][]byte, 1<<16)
			for k := range keys {
				keys[k] = fmt.Append(nil, "order-", k)
			}
			m, into := &Message{}, []string(nil)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				m.Key = keys[i&(1<<16-1)]
				into = r.Match(m, into[:0])
			}
		})
	}
}
