package qindex

import (
	"testing"

	"github.com/siltmq/siltmq/internal/base/varint"
)

func TestRestoreRefusesSpansOutOfPlace(t *testing.T) {
	dir, _ := newDirectory(t)
	// cursor, redelivered, count, bytes, tail start; no tail; nothing outstanding; removed; purged; no expiry index
	for name, state := range map[string][]uint64{
		"purged beyond the cursor":  {0, 0, 0, 0, 0, 0, 0, 0, 1, 48, 1, 0},
		"an empty purged chunk":     {5, 0, 0, 0, 5, 0, 0, 0, 1, 0, 0, 0, 0},
		"removed beyond the end":    {0, 0, 1, 0, 5, 0, 0, 1, 0, 99, 0, 0},
		"removed before the cursor": {3, 0, 1, 0, 5000, 0, 0, 1, 0, 1, 0, 0},
	} {
		if _, err := Restore(dir, testID, varint.Append(nil, state...)); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestVanishedEntriesAtTheEndKeepNoFile(t *testing.T) {
	dir, _ := newDirectory(t)
	x := New(dir, testID)
	appendEntries(x, 1)
	for range 2 * blockEntries {
		x.Append(Entry{Addr: 1, Volatile: true})
	}
	x, err := Restore(dir, testID, publish(t, x))
	noError(t, err)
	x.Recovered(false)
	consume(t, x, 1)
	if publish(t, x); len(fileNames(t, dir)) != 0 {
		t.Errorf("an empty index keeps %v", fileNames(t, dir))
	}
}
