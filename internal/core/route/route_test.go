package route

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/siltmq/siltmq/internal/base/wire"
)

var kinds = []string{"direct", "fanout", "topic", "headers"}

func matcher(kind string) Matcher[int] {
	x, err := New[int](kind, nil)
	if err != nil {
		panic(err)
	}
	return x
}

func properties(fields wire.Table) *wire.Properties {
	return &wire.Properties{Headers: wire.AppendTable(nil, fields)[4:]}
}

type binding struct {
	key       string
	arguments wire.Table
	to        int
}

func naiveTopic(pattern, key []string) bool {
	switch {
	case len(pattern) == 0:
		return len(key) == 0
	case pattern[0] == "#":
		return naiveTopic(pattern[1:], key) || len(key) > 0 && naiveTopic(pattern, key[1:])
	}
	return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && naiveTopic(pattern[1:], key[1:])
}

func naiveHeaders(arguments, fields wire.Table) bool {
	how, _ := arguments["x-match"].(string)
	asked, met := 0, 0
	for name, want := range arguments {
		if name == "x-match" || strings.HasPrefix(name, "x-") && !strings.HasSuffix(how, "-with-x") {
			continue
		}
		asked++
		if got, ok := fields[name]; ok && (want == nil || wire.Equal(got, want)) {
			met++
		}
	}
	if strings.HasPrefix(how, "any") {
		return met > 0
	}
	return met == asked
}

func (b binding) matches(kind, key string, fields wire.Table) bool {
	switch kind {
	case "direct":
		return b.key == key
	case "topic":
		return naiveTopic(splitPattern(b.key), splitPattern(key))
	case "headers":
		return naiveHeaders(b.arguments, fields)
	}
	return true
}

var (
	keys = rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "#", "*", "b", ""}), 0, 6),
		func(words []string) string { return strings.Join(words, ".") })
	values = []any{
		nil, int8(1), int64(1), "1", 1.0, float32(1), 0.0, math.Copysign(0, -1), math.NaN(), true,
		[]any{}, []any{int8(1)}, []any{uint32(1)}, []any{int8(1), "1"},
		wire.Table{}, wire.Table{"a": int8(1)}, wire.Table{"a": int32(1)}, wire.Table{"a": int8(1), "b": nil},
	}
	tables = rapid.MapOfN(rapid.SampledFrom([]string{"a", "b", "x-a"}), rapid.SampledFrom(values), 0, 3)
)

func TestMatchersAgreeWithNaiveModels(t *testing.T) {
	for _, kind := range kinds {
		t.Run(kind, rapid.MakeCheck(func(t *rapid.T) {
			x, m := matcher(kind), &Message{}
			var model []binding
			for range 60 {
				b := binding{keys.Draw(t, "pattern"), tables.Draw(t, "arguments"), rapid.IntRange(0, 30).Draw(t, "to")}
				if how := rapid.SampledFrom([]string{"", "all", "any", "all-with-x", "any-with-x"}).Draw(t, "mode"); how != "" {
					b.arguments["x-match"] = how
				}
				x.Bind(b.key, b.arguments, b.to)
				model = append(model, b)
				if i := rapid.IntRange(-2*len(model), len(model)-1).Draw(t, "unbind"); i >= 0 {
					x.Unbind(model[i].key, model[i].arguments, model[i].to)
					model = slices.Delete(model, i, i+1)
				}
				x.Unbind(b.key, b.arguments, -1)

				key, fields := keys.Draw(t, "key"), tables.Draw(t, "headers")
				m.Key, m.Properties = []byte(key), properties(fields)
				want, got := map[int]bool{-1: true}, map[int]bool{}
				for _, b := range model {
					if b.matches(kind, key, fields) {
						want[b.to] = true
					}
				}
				for _, to := range x.Match(m, []int{-1}) {
					got[to] = true
				}
				if !maps.Equal(got, want) {
					t.Fatalf("got %v, want %v", got, want)
				}
			}
			for _, b := range model {
				x.Unbind(b.key, b.arguments, b.to)
			}
			if !isEmpty(x) {
				t.Fatalf("left behind: %+v", x)
			}
		}))
	}
}

func isEmpty(x Matcher[int]) bool {
	switch x := x.(type) {
	case direct[int]:
		return len(x) == 0
	case *topic[int]:
		return x.root.isLeaf() && x.root.ends.list == nil
	case *headers[int]:
		return len(x.byName)+len(x.always.list)+len(x.index) == 0
	}
	return x.Match(&Message{}, nil) == nil
}

// The answers here and in the next test are RabbitMQ 4.2.5's.
func TestEmptyWords(t *testing.T) {
	for pattern, want := range map[string][]string{
		"": {""}, "*": {"a", "#"}, "#": {"", ".", "a", "a.", "#"}, ".": {"."},
		"*.*": {".", "a."}, "a.*": {"a."}, "a.": {"a."}, "#.*": {".", "a", "a.", "#"},
	} {
		x := matcher("topic")
		x.Bind(pattern, nil, 1)
		got := slices.DeleteFunc([]string{"", ".", "a", "a.", "#"}, func(key string) bool {
			return x.Match(&Message{Key: []byte(key)}, nil) == nil
		})
		if !slices.Equal(got, want) {
			t.Errorf("%q matches %q, want %q", pattern, got, want)
		}
	}
}

func TestHeaderTypes(t *testing.T) {
	for _, c := range []struct {
		argument, header any
		want             bool
	}{
		{"a", []byte("a"), true}, {[]byte("a"), "a", true},
		{int8(5), int64(5), true}, {5.0, int64(5), false}, {float32(1.5), 1.5, true},
		{nil, "x", true}, {nil, nil, true}, {"x", nil, false},
		{wire.Timestamp(5), wire.Timestamp(5), false}, {wire.Timestamp(5), int64(5), true},
		{int64(5), wire.Timestamp(5), false}, {int64(5000), wire.Timestamp(5), true},
	} {
		x := matcher("headers")
		x.Bind("", wire.Table{"h": c.argument}, 1)
		if got := x.Match(&Message{Properties: properties(wire.Table{"h": c.header})}, nil) != nil; got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
		if x.Match(&Message{}, nil) != nil {
			t.Errorf("%+v matches a message without headers", c)
		}
	}
}

// With backtracking this would not finish.
func TestWildcardRunsArePolynomial(t *testing.T) {
	x := matcher("topic")
	for i, unit := range []string{"#.", "#.a.", "#.*.", "*.#.#."} {
		x.Bind(strings.Repeat(unit, 250/len(unit))+"z", nil, i)
	}
	key := strings.Repeat("a.", 127)
	if got := x.Match(&Message{Key: []byte(key + "y")}, nil); got != nil {
		t.Errorf("got %v, want nothing", got)
	}
	if got := x.Match(&Message{Key: []byte(key + "z")}, nil); len(got) != 4 {
		t.Errorf("got %v, want each binding once", got)
	}
}

func TestMatchDoesNotAllocate(t *testing.T) {
	key := strings.Repeat("word.", 20) + "end"
	fields := wire.Table{"s": "text", "n": int32(1000), "t": wire.Table{"a": []any{"b", 1.5}}}
	for _, kind := range kinds {
		x := matcher(kind)
		for i, pattern := range []string{key, "#", strings.Repeat("#.*.", 15) + "end"} {
			x.Bind(pattern, fields, i)
		}
		m := &Message{Key: []byte(key), Properties: properties(fields)}
		into := x.Match(m, nil)
		if n := testing.AllocsPerRun(50, func() { into = x.Match(m, into[:0]) }); n != 0 || len(into) == 0 {
			t.Errorf("%s: %v allocations to find %v", kind, n, into)
		}
		if x.KeyOnly() != (kind != "headers") {
			t.Errorf("%s: KeyOnly is %v", kind, x.KeyOnly())
		}
	}
}

func TestRefusals(t *testing.T) {
	if _, err := New[int]("Topic", nil); !errors.Is(err, ErrUnknownKind) {
		t.Errorf("got %v", err)
	}
	for _, how := range []any{"some", "", int8(1), nil, []byte("all")} {
		arguments := wire.Table{"x-match": how}
		if CheckBinding("headers", "", arguments) == nil || CheckBinding("topic", "", arguments) != nil {
			t.Errorf("x-match %v must be refused by a headers exchange alone", how)
		}
	}
	if err := errors.Join(CheckBinding("headers", "", nil), CheckBinding("headers", "", wire.Table{"x-match": "any-with-x"})); err != nil {
		t.Error(err)
	}
}

func TestHashArgumentsFollowsEqual(t *testing.T) {
	for _, a := range values {
		for _, b := range values {
			if (HashArguments(wire.Table{"v": a}) == HashArguments(wire.Table{"v": b})) != wire.Equal(a, b) {
				t.Errorf("%#v and %#v", a, b)
			}
		}
	}
}

func BenchmarkMatch(b *testing.B) {
	for _, kind := range []string{"direct", "topic"} {
		for _, others := range []int{0, 100_000} {
			b.Run(fmt.Sprintf("%s/others=%d", kind, others), func(b *testing.B) {
				x := matcher(kind)
				x.Bind("orders.eu.created", nil, 0)
				shapes := []string{"orders.%d.*", "*.eu.%d", "#.%d", "%d.#"}
				for i := range others {
					x.Bind(fmt.Sprintf(shapes[i%len(shapes)], i), nil, i)
				}
				m := &Message{Key: []byte("orders.eu.created")}
				var into []int
				b.ReportAllocs()
				for b.Loop() {
					into = x.Match(m, into[:0])
				}
			})
		}
	}
}
