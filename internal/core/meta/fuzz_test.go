package meta

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/siltmq/siltmq/internal/base/wire"
)

func wantNamedRefusal(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNewerFormat) {
		t.Fatalf("refused as neither damaged nor newer: %v", err)
	}
}

// FuzzCommands checks that whatever batch is applied leaves a state that another node can restore.
func FuzzCommands(f *testing.F) {
	var cmds []Command
	for _, o := range samples() {
		cmds = append(cmds, Command{Object: o})
		data, _ := EncodeCommands([]Command{{Object: o, Delete: true}, {Object: o}, {Object: o, guard: true}})
		f.Add(data)
	}
	q := samples()[2].(Queue)
	hidden := q
	hidden.Deletion = &Deletion{At: 1, Until: 2}
	for _, next := range []Command{Unhide(hidden), Hold(hidden, 2), Free(hidden)} {
		data, _ := EncodeCommands([]Command{Hide(q, "u", 1, 2), next})
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		batch, err := DecodeCommands(data)
		if err != nil {
			wantNamedRefusal(t, err)
			return
		}
		l, other := NewMemory(), NewMemory()
		same(t, l.Join(), nil)
		_, err = l.Apply(1, cmds, batch)
		same(t, err, nil)
		index, snapshot := l.Snapshot()
		same(t, other.Restore(index, snapshot), nil)
		_, restored := other.Snapshot()
		same(t, restored, snapshot)
	})
}

// FuzzSnapshot adds the checksum itself, so that input gets past it. Its seeds are
// short, since the fuzzer shrinks each find in time quadratic in its length.
func FuzzSnapshot(f *testing.F) {
	snapshotOf := func(objects ...Object) []byte {
		var entries []*entry
		for i, o := range objects {
			entries = append(entries, &entry{serial: uint64(i + 1), object: o})
		}
		return encodeSnapshot(counters{uint64(len(objects)), 1}, entries)
	}
	v, u := VHost{Name: "v"}, User{Name: "u"}
	x, q := Exchange{VHost: "v", Name: "x"}, Queue{ID: 1, VHost: "v", Name: "q"}
	earlier := snapshotOf(v, u, x)
	for _, objects := range [][]Object{
		{VHost{"v", "d", []string{"t"}, "q"}},
		{User{"u", []byte{1}, "a", []string{"t"}, map[string]int{"l": -1}}},
		{v, Exchange{VHost: "v", Arguments: wire.Table{"a": []any{int8(1), wire.Table{}}}}},
		{v, Queue{ID: 1, VHost: "v", Home: "n", Members: []uint64{1}}},
		{v, Queue{ID: 1, VHost: "v", Deletion: &Deletion{Bindings: []Binding{{}}, Exchanges: []Exchange{x}}}},
		{v, x, q, Binding{VHost: "v", Source: "x", Destination: "q"}},
		{v, x, Binding{"v", "x", "x", true, "k", wire.Table{"a": true}}},
		{v, u, Permission{User: "u", VHost: "v"}, TopicPermission{User: "u", VHost: "v"}},
		{v, Policy{VHost: "v", Priority: -1}, Parameter{Name: "p", Value: []byte("1")}},
	} {
		seed := snapshotOf(objects...)
		f.Add(seed[:len(seed)-checksumSize])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		l := NewMemory()
		same(t, l.Start(func([]Change) {}), nil) // or no difference is worked out
		same(t, l.Restore(1, earlier), nil)
		if err := l.Restore(2, binary.BigEndian.AppendUint32(slices.Clone(body), crc32.Checksum(body, castagnoli))); err != nil {
			wantNamedRefusal(t, err)
			_, kept := l.Snapshot()
			same(t, kept, earlier)
			return
		}
		_, first := l.Snapshot()
		same(t, l.Restore(3, first), nil)
		_, second := l.Snapshot()
		same(t, second, first)
	})
}
