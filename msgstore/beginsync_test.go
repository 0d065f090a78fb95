package msgstore

import (
	"slices"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

// begunFile notes the offset and length of each BeginSync.
type begunFile struct {
	disk.File
	begun [][2]int64
}

func (f *begunFile) BeginSync(offset, length int64) {
	f.begun = append(f.begun, [2]int64{offset, length})
}

func TestPipelinedFlushesBeginTheSyncOfEachWholeStride(t *testing.T) {
	const short, long = idleSyncStride, syncStride
	for name, test := range map[string]struct {
		size, count              int
		syncing, noSync, hurried bool
		want                     [][2]int64
	}{
		"small flushes":   {size: short / 4, count: 10, want: [][2]int64{{0, short}, {short, short}}},
		"two at once":     {size: short * 7 / 4, count: 2, want: [][2]int64{{0, short}, {short, 2 * short}}},
		"during a sync":   {size: long / 4, count: 10, syncing: true, want: [][2]int64{{0, long}, {long, long}}},
		"a large message": {size: writeBufferSize, count: 2},
		"no syncs":        {size: long, count: 2, noSync: true},
		"not asked for":   {size: long, count: 2, hurried: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := openFixture(t, "/store", Options{FS: fakedisk.New(1), Manual: true, NoSync: test.noSync})
			f.piped(1, 1).write() // starts the segment
			file := &begunFile{File: f.writer.file}
			f.writer.file = file
			synced := f.syncer.position()
			if test.syncing {
				f.syncer.current.Store(1)
			}
			for i := range test.count {
				flush := f.piped(uint64(2+i), test.size)
				flush.hurried = test.hurried
				flush.write()
			}
			if !slices.Equal(file.begun, test.want) {
				t.Errorf("began %v, want %v", file.begun, test.want)
			}
			if f.syncer.position() != synced {
				t.Error("a sync that was only begun counts as done")
			}
		})
	}
}
