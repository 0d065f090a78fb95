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
	for name, test := range map[string]struct {
		size, count int
		noSync      bool
		want        [][2]int64
	}{
		"small flushes":   {size: syncStride / 4, count: 10, want: [][2]int64{{0, syncStride}, {syncStride, syncStride}}},
		"two at once":     {size: syncStride * 7 / 4, count: 2, want: [][2]int64{{0, syncStride}, {syncStride, 2 * syncStride}}},
		"a large message": {size: writeBufferSize, count: 2},
		"no syncs":        {size: syncStride / 4, count: 10, noSync: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := openFixture(t, "/store", Options{FS: fakedisk.New(1), Manual: true, NoSync: test.noSync})
			f.piped(1, 1).write() // starts the segment
			file := &begunFile{File: f.writer.file}
			f.writer.file = file
			synced := f.syncer.position()
			for i := range test.count {
				f.piped(uint64(2+i), test.size).write()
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
