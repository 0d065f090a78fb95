package msgstore

import (
	"encoding/hex"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// These bytes follow docs/format. Changing them takes a new format version.
const (
	wantSegment = "53494c544c4f470a0100000001000000000000002800001000000000efcdab89674523019e60664f" +
		"f921e58608000000ff0000001ab2314c2800001000000000" +
		"a53edef905000000070400006f92f11f68656c6c6f0eac0205" +
		"71a2832408000000ff0000001ab2314c2800001000000000"
	wantPack = "4000001000000000a53edef905000000070400006f92f11f68656c6c6f0eac020507336816" +
		"4000001000000000000000000000000000bb62b036" +
		"53494c5450414b0a0100000001000000000000001900000000000000efcdab89674523010c8b0868"
	wantCheckpoint = "53494c54434b500a010000003a00000000000000" +
		"04ef9bafcdf8acd19101c080808002010101000102f403840703bc05d804a0060973746174658536f5ac"
)

func TestFormatsAreAsDocumented(t *testing.T) {
	check := func(name string, b []byte, want string) {
		if got := hex.EncodeToString(b); got != want {
			t.Errorf("the %s is\n%s, want\n%s", name, got, want)
		}
	}
	f := fakeFixture(t)
	f.salt = fuzzSalt
	ref := Ref{Owner: 3, Seq: 300, Tag: 5}
	w := f.Lock()
	noError(t, w.Reserve(RecordSize(5, 1)))
	f.refs.held[ref] = w.Append(fixtureKind, []Ref{ref}, []byte("hello"))
	end, err := w.Flush()
	w.Unlock()
	noError(t, err)
	b, err := disk.ReadFile(f.fs, f.segmentPath(1))
	noError(t, err)
	check("segment", b[:end.Offset()], wantSegment)

	noError(t, f.compact([]*segment{f.files.find(1)}, f.refs.held, &pacer{store: f.Store}))
	b, err = disk.ReadFile(f.fs, "/store/segments/000000000001-000000000001.pack")
	noError(t, err)
	check("pack", b, wantPack)

	c := checkpoint{number: 4, salt: fuzzSalt, position: addressOf(2, 64), clean: true, state: []byte("state"), segments: []savedSegment{{
		first: 1, last: 1, packed: true, compression: Zstd, size: 500, used: 900,
		summary: summary{refs: 4, volatileRefs: 1, weight: 750, volatileWeight: 50, measuredLive: 600, measuredWeight: 800, fanout: 9},
	}}}
	check("checkpoint", c.encode(), wantCheckpoint)
}
