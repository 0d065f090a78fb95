package qindex

import (
	"bytes"
	"errors"
	"testing"
)

func FuzzBlock(f *testing.F) {
	good := appendBlock(nil, testID, 3, []Entry{entryAt(1), {Addr: 9, Volatile: true}})
	f.Add(good[:blockHeaderSize], good[blockSize-2*entrySize:], true)
	f.Add(good[:blockHeaderSize], good[blockSize-2*entrySize:], false)
	f.Add([]byte{}, []byte{0xFF}, true)
	// A block is given by its two ends, since the fuzzer is slow on long inputs.
	f.Fuzz(func(t *testing.T, head, tail []byte, sign bool) {
		b := make([]byte, blockSize)
		copy(b, head)
		copy(b[max(blockSize-len(tail), 0):], tail)
		if sign {
			le.PutUint32(b, blockChecksum(b, testID))
		}
		entries, again := make([]Entry, blockEntries), make([]Entry, blockEntries)
		if decodeBlock(entries, b[:min(len(head), blockSize-1)], testID, 3) {
			t.Fatal("a short block passed")
		}
		if !decodeBlock(entries, b, testID, 3) {
			return
		}
		if decodeBlock(again, b, testID+1, 3) || decodeBlock(again, b, testID, 4) {
			t.Fatal("the block passed for another")
		}
		if !decodeBlock(again, appendBlock(nil, testID, 3, entries), testID, 3) || [blockEntries]Entry(again) != [blockEntries]Entry(entries) {
			t.Fatalf("%v came back as %v", entries, again)
		}
	})
}

func FuzzRestore(f *testing.F) {
	dir, _ := newDirectory(f)
	x := New(dir, testID)
	f.Add(x.Snapshot().Append(nil))
	appendEntries(x, 3)
	_, err := x.Take(new(Item))
	noError(f, errors.Join(err, x.Purge(x.Cursor())))
	appendEntries(x, 4)
	noError(f, x.Remove(5, 6, func(*Entry) {}))
	state := x.Snapshot().Append(nil)
	f.Add(state)
	f.Add(state[:len(state)-1])
	f.Fuzz(func(t *testing.T, state []byte) {
		x, err := Restore(dir, testID, state)
		if err != nil {
			return
		}
		// What Restore accepts must be safe to checkpoint and to use.
		x.Recovered(false)
		if s := x.Snapshot(); len(s.runs) == 0 {
			first := s.Append(nil)
			y, err := Restore(dir, testID, first)
			noError(t, err)
			if second := y.Snapshot().Append(nil); !bytes.Equal(first, second) {
				t.Fatalf("%x came back as %x", first, second)
			}
		}
		var item Item
		for range 20 {
			if ok, _ := x.Take(&item); ok {
				x.Settle(item.Seq)
			}
		}
		_ = x.Sweep(20, func(*Entry) {}) // blocks that the state names are missing
		x.Shrink()
	})
}
