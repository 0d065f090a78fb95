package msgstore

import (
	"bytes"
	"encoding/hex"
	"errors"
	"reflect"
	"slices"
	"testing"
)

// incrementalCheckpoint returns a copy with two parts, and what it stands for.
func incrementalCheckpoint() (file []byte, want *checkpoint) {
	segment := func(first, last uint64, refs int64) savedSegment {
		return savedSegment{first: first, last: last, packed: first != last, size: 4096, used: 64, summary: summary{refs: refs}}
	}
	want = &checkpoint{
		number: 5, salt: 7, position: addressOf(4, 64), state: []byte("base+change"),
		segments: []savedSegment{segment(1, 2, 1), segment(3, 3, 9), segment(4, 4, 2)},
	}
	base := partEdit(want, checkpointBody{}, &checkpointPart{segments: []savedSegment{segment(1, 1, 5), segment(2, 2, 5), segment(3, 3, 9)}, state: []byte("base")})
	next := partEdit(want, base.body, &checkpointPart{removed: []uint64{2}, segments: []savedSegment{segment(4, 4, 2), segment(1, 2, 1)}, state: []byte("+change")})
	return slices.Concat(next.start, bytes.Join(base.part, nil), bytes.Join(next.part, nil)), want
}

// The bytes follow docs/format. Changing them takes a new format version.
func TestAnIncrementalCheckpointIsAsDocumented(t *testing.T) {
	const wantFile = "53494c54434b500a0200000022000000000000000507c080808004004e978c9bdd03eb6dc4f400000000000000000000000000000000000000000000000000000000000000000000" +
		"00030100000080204005000000000200000080204005000000000300000080204009000000000462617365" +
		"010202040000008020400200000000010101008020400100000000072b6368616e6765"
	file, want := incrementalCheckpoint()
	if got := hex.EncodeToString(file); got != wantFile {
		t.Errorf("got\n%s, want\n%s", got, wantFile)
	}
	if got, err := decodeCheckpoint(append(file, "a part whose root is not written yet"...)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestDamageToALaterPartNeverPassesForAnEarlierCheckpoint(t *testing.T) {
	file, _ := incrementalCheckpoint()
	for at := bodyOffset; at < len(file); at++ {
		flipped := bytes.Clone(file)
		flipped[at] ^= 4
		for _, bad := range [][]byte{flipped, file[:at]} {
			if c, err := decodeCheckpoint(bad); !errors.Is(err, ErrDamaged) {
				t.Fatalf("with byte %d wrong or missing: %+v, %v", at, c, err)
			}
		}
	}
}
