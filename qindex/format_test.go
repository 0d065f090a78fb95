package qindex

import (
	"encoding/hex"
	"errors"
	"strings"
	"testing"
)

// The bytes in this file follow docs/format. Changing them takes a new format version.

func TestABlockIsAsDocumented(t *testing.T) {
	want := "e9d655f5010000000300000000000000" + strings.Repeat("00", 169*24) + "40000010000000001e000000050000000068e5cf8b010001"
	entry := Entry{Addr: 1<<28 | 64, Size: 30, BodySize: 5, Expires: 1_700_000_000_000, Volatile: true}
	if got := hex.EncodeToString(appendBlock(nil, 2<<32|testID, 3, []Entry{entry})); got != want {
		t.Errorf("got\n%s, want\n%s", got, want)
	}
}

func TestTheStateIsAsDocumented(t *testing.T) {
	const want = "020001020148" +
		"a40000000000000033000000010000000000000000020000" +
		"080100000000000034000000020000000000000000040000" +
		"6c0100000000000035000000030000000000000000000000" +
		"01020118400000000000000032000000000000000000000000000000" +
		"010000080800000000000000" + "010000080200000000000000" + "0100808080808080010101"
	dir, _ := newDirectory(t)
	x := New(dir, testID)
	appendEntries(x, 2)
	_, err := x.Take(new(Item))
	noError(t, errors.Join(err, x.Purge(x.Cursor())))
	appendEntries(x, 2)
	noError(t, x.Remove(3, 4, func(*Entry) {}))
	if got := hex.EncodeToString(x.Snapshot().Append(nil)); got != want {
		t.Errorf("got\n%s, want\n%s", got, want)
	}
}

func TestABlockOfANewerFormatIsNotRead(t *testing.T) {
	b, entries := appendBlock(nil, testID, 0, nil), make([]Entry, blockEntries)
	for version, want := range map[uint32]bool{formatVersion: true, formatVersion + 1: false} {
		le.PutUint32(b[4:], version)
		le.PutUint32(b, blockChecksum(b, testID))
		if got := decodeBlock(entries, b, testID, 0); got != want {
			t.Errorf("a block of version %d was read: %t", version, got)
		}
	}
}

func TestAnExtentIsAsDocumented(t *testing.T) {
	const wantChunks = "40000000000000001e00000000000000000000000000000047aa9983" + "5e000000000000001e000000000000000000000000000000c0c1caef"
	const wantState = "02" + "02024c401e" + "0301000402"
	entries := []Entry{{Addr: 64, Size: 30}, {Addr: 94, Size: 30}}
	if got := hex.EncodeToString(appendChunks(nil, testID, blockEntries-1, entries)); got != wantChunks {
		t.Errorf("got\n%s, want\n%s", got, wantChunks)
	}
	extents := []extent{{count: 3, file: 1, firstAddr: 4, lastAddr: 6}, {from: 3, count: 2, file: 2, offset: 76, firstAddr: 64, lastAddr: 94}}
	if got := hex.EncodeToString(appendExtents(nil, extents)); got != wantState {
		t.Errorf("got\n%s, want\n%s", got, wantState)
	}
}
