package route

import (
	"fmt"
	"slices"
	"testing"

	"github.com/siltmq/siltmq/internal/base/wire"
)

func ringOf(t *testing.T, arguments wire.Table, names ...string) Matcher[string] {
	t.Helper()
	r, err := New[string](RingKind, arguments)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range names {
		r.Bind("1", nil, name)
	}
	return r
}

func placements(r Matcher[string]) (owners []string) {
	for k := range 20_000 {
		owners = r.Match(&Message{Key: fmt.Append(nil, "order-", k)}, owners)
	}
	return owners
}

func TestRingSharesAreEvenAndStable(t *testing.T) {
	shards := []string{"q.0", "q.1", "q.2", "q.3", "q.4"}
	r := ringOf(t, nil, shards...)
	before := placements(r)
	if !slices.Equal(before, placements(ringOf(t, nil, "q.3", "q.0", "q.4", "q.2", "q.1"))) {
		t.Error("the order of binding changed the placement")
	}
	for _, shard := range shards {
		r.Bind("1", wire.Table{"second": true}, shard)
		r.Unbind("1", nil, shard)
		if !slices.Equal(before, placements(r)) {
			t.Errorf("%s lost its share while one binding remained", shard)
		}
		r.Unbind("1", wire.Table{"second": true}, shard)
		moved := 0
		for k, owner := range placements(r) {
			if (owner != before[k]) != (before[k] == shard) {
				t.Fatalf("without %s, key %d went from %s to %s", shard, k, before[k], owner)
			} else if owner != before[k] {
				moved++
			}
		}
		if moved < 3600 || moved > 4400 {
			t.Errorf("%s held %d of 20,000 keys, want 18 to 22%%", shard, moved)
		}
		r.Bind("1", nil, shard)
	}
}

func TestRingHashesAHeaderOrAPropertyLikeAKey(t *testing.T) {
	shards := []string{"a", "b", "c"}
	byKey, byHeader := ringOf(t, nil, shards...), ringOf(t, wire.Table{"hash-header": "id"}, shards...)
	byID := ringOf(t, wire.Table{"hash-property": "message_id"}, shards...)
	for n := range 100 {
		key := fmt.Append(nil, n)
		m := &Message{Key: []byte("other"), Properties: &wire.Properties{MessageID: key, Headers: wire.AppendField(nil, "id", int16(n))}}
		want := byKey.Match(&Message{Key: key}, nil)
		if header, id := byHeader.Match(m, nil), byID.Match(m, nil); !slices.Equal(header, want) || !slices.Equal(id, want) {
			t.Fatalf("%d goes to %v by key, %v by header and %v by id", n, want, header, id)
		}
	}
}

func TestRingForgetsItsHistory(t *testing.T) {
	r := ringOf(t, nil, "a", "gone", "b")
	r.Bind("40", nil, "a")
	r.Unbind("1", nil, "gone")
	r.Bind("1", nil, "c")
	if share := Shares(r)["a"]; share < 0.94 || share > 0.96 {
		t.Errorf("a has %v with 40 of 42 weights", share)
	}
	r.Unbind("40", nil, "a")
	if !slices.Equal(placements(r), placements(ringOf(t, nil, "a", "b", "c"))) {
		t.Error("bindings that are gone changed the placement")
	}
	inside := r.(*ring[string])
	if n := len(inside.points.buckets); n > 4*inside.points.count/bucketSize {
		t.Errorf("%d buckets remain for %d points", n, inside.points.count)
	}
	for _, name := range []string{"a", "b", "c"} {
		r.Unbind("1", nil, name)
	}
	if found := placements(r); len(found) > 0 || inside.points.buckets != nil || inside.owners != nil {
		t.Errorf("an empty ring routes %d keys, and holds %+v", len(found), inside)
	}
}

func TestCircleOrdersEqualPointsByOwner(t *testing.T) {
	var c circle
	c.fit(1000)
	for _, owner := range []uint32{2, 1, 3} {
		c.add(pointAt(1<<63, owner), func(other uint32) bool { return other < owner })
	}
	for _, owner := range []uint32{1, 2, 3} {
		if on, past := c.next(1<<63), c.next(1<<63+1); on.owner != owner || past != on {
			t.Fatalf("found %v and %v, want owner %d", on, past, owner)
		}
		c.remove(pointAt(1<<63, owner))
	}
}

func TestCheckRoom(t *testing.T) {
	r := ringOf(t, nil, "a")
	r.(*ring[string]).points.count = (maxRingWeight - 2) * pointsPerWeight // a real one takes seconds to fill
	for _, c := range []struct {
		key, to string
		fits    bool
	}{{"2", "b", true}, {"3", "b", false}, {"3", "a", true}, {"4", "a", false}} {
		if err := CheckRoom(r, c.key, c.to); (err == nil) != c.fits {
			t.Errorf("%v: %v", c, err)
		}
	}
}
