package msgstore

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

// evict drops the log from the page cache.
func (f *fixture) evict() {
	f.files.close()
	for _, g := range f.files.segments {
		file, err := os.Open(f.files.path(g))
		noError(f.tb, err)
		noError(f.tb, errors.Join(unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close()))
	}
}

// BenchmarkColdRead reads one in so many records of 128 MiB that are not cached,
// in batches as a consumer does.
func BenchmarkColdRead(b *testing.B) {
	const size, batchSize = 1 << 10, 128
	f := openFixture(b, b.TempDir(), Options{Manual: true})
	all := make([]Location, (128<<20)/size)
	for batch := range slices.Chunk(all, batchSize) {
		f.appendBatch(batch, noise(0, size))
	}
	f = f.reopen()
	for _, every := range []int{1, 10, 100, 1000} {
		var wanted []Location
		for i := 0; i < len(all); i += every {
			wanted = append(wanted, all[i])
		}
		b.Run(fmt.Sprint("every ", every), func(b *testing.B) {
			b.SetBytes(int64(len(wanted)) * size)
			for b.Loop() {
				b.StopTimer()
				f.evict()
				b.StartTimer()
				for batch := range slices.Chunk(wanted, batchSize) {
					noError(b, f.View(func(r *Reader) error {
						r.Prefetch(len(batch), func(i int) Location { return batch[i] })
						for _, loc := range batch {
							if _, err := r.Read(loc); err != nil {
								return err
							}
						}
						return nil
					}))
				}
			}
		})
	}
}
