package msgstore

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

// backlog is a store with one record of a page in each of its segments, which are of the default size.
type backlog struct {
	*fixture
	fs      *mappingFS
	records []Location
}

// idleAtFirst is how many of a backlog's files fit under the lowest cap.
const idleAtFirst = minIdleCap / DefaultSegmentSize

func newBacklog(tb testing.TB, segments int) *backlog {
	b := new(backlog)
	b.fixture, b.fs = mappedFixture(tb, DefaultSegmentSize)
	for range segments {
		b.records = append(b.records, b.put(noise(0, pageSize), 1).Location)
		w := b.Lock()
		noError(tb, w.Reserve(DefaultSegmentSize-pageSize)) // which starts the next segment
		w.Unlock()
	}
	return b
}

// readEach has as many readers each take a turn in a file of its own.
func (b *backlog) readEach(readers int) {
	for _, loc := range b.records[:readers] {
		noError(b.tb, b.View(func(r *Reader) error {
			_, err := r.Read(loc)
			return err
		}))
	}
}

func (b *backlog) wantMapped(want int, when string) {
	b.tb.Helper()
	if mapped := b.fs.mapped.Load(); mapped != int64(want) {
		b.tb.Fatalf("%s, %d files are mapped, want %d", when, mapped, want)
	}
}

func TestTheMappingCapFollowsTheReaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const readers = 10
		b := newBacklog(t, readers)
		for range 2 {
			b.readEach(readers)
			b.wantMapped(idleAtFirst, "after a pass over the backlog")
		}
		for range 3 {
			for range 4 {
				b.readEach(readers)
			}
			b.wantMapped(readers, "while each file has a reader")
			time.Sleep(idlePeriod + time.Millisecond)
		}
		time.Sleep(5 * idlePeriod)
		b.wantMapped(idleAtFirst, "once the readers have stopped")

		for range 4 {
			b.readEach(readers)
			time.Sleep(idlePeriod)
			b.wantMapped(idleAtFirst, "with readers that seldom come")
		}
	})
}

func TestTheMappingCapHasABound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const most = maxIdleCap / DefaultSegmentSize
		b := newBacklog(t, most+2)
		for range 5 {
			b.readEach(most + 2)
		}
		b.wantMapped(most, "with too many readers")
		noError(t, b.Close())
		b.wantMapped(0, "after Close")
	})
}

// BenchmarkScatteredReaders reports the cost of one View, for readers that are each in another file.
func BenchmarkScatteredReaders(b *testing.B) {
	for _, readers := range []int{4, 8, 32} {
		b.Run(fmt.Sprint(readers), func(b *testing.B) {
			backlog := newBacklog(b, readers)
			for b.Loop() {
				backlog.readEach(readers)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*readers), "ns/view")
		})
	}
}
