package msgstore

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

var ampleRoom = packRoom{ordinary: 1 << 40, borrowed: 1 << 40, utmost: 1 << 40}

func TestGCTakesSparseSegmentsBeforeColdOnes(t *testing.T) {
	options := manualOn(fakedisk.New(1))
	options.Compression = S2
	f := openFixture(t, "/store", options)
	filled := f.fill(5, 1, prose)
	f.thin(filled[2], 4)
	f.thin(filled[4], 4)
	noError(t, f.Checkpoint())
	tried := map[*segment]bool{}
	for _, next := range []int{2, 4, 0, 1, 3} {
		run, _ := f.plan(tried, ampleRoom)
		if want := filled[next][0].Addr.Segment(); len(run) != 1 || run[0].first != want {
			t.Fatalf("the run is %+v, want segment %d alone", run, want)
		}
		tried[run[0]] = true
	}
}

// ripeFixture has sparse segments that are ready for GC. It waits and paces as
// a running store does, but has no goroutines. It needs synctest's clock.
func ripeFixture(t *testing.T, segments int, rate int64) *fixture {
	options := manualOn(fakedisk.New(1))
	options.GCRate = rate
	f := openFixture(t, "/store", options)
	f.thin(slices.Concat(f.fill(segments, 1, noise)...), 8)
	noError(t, f.Checkpoint())
	f.options.Manual = false
	t.Cleanup(func() { f.options.Manual = true })
	if noError(t, f.Collect()); f.Stats().CopiedBytes != 0 {
		t.Fatal("GC did not wait out the grace period")
	}
	time.Sleep(gracePeriod)
	return f
}

func TestGCKeepsToItsRate(t *testing.T) {
	const segments = 24
	for _, rate := range []int64{64 << 10, 1 << 20} {
		synctest.Test(t, func(t *testing.T) {
			f := ripeFixture(t, segments, rate)
			start := time.Now()
			noError(t, f.Collect())
			// A byte read counts as a quarter, and the last 256 KiB may go unpaced.
			work := segments*fixtureSegment/4 + f.Stats().CopiedBytes
			if paced := int64(time.Since(start).Seconds() * float64(rate)); paced > work || paced < work-256<<10 {
				t.Errorf("at %d bytes a second, GC took the time for %d bytes, and did %d", rate, paced, work)
			}
		})
	}
}

func TestGCThatIsBehindDropsItsPacing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := ripeFixture(t, 2*behindSegments, 1)
		f.plan(nil, ampleRoom)
		start := time.Now()
		if noError(t, (&pacer{store: f.Store, since: start}).spend(1<<20)); time.Since(start) != 0 {
			t.Errorf("GC paused for %v", time.Since(start))
		}
	})
}

func TestThrottleHoldsWritersWhileGCIsBehind(t *testing.T) {
	for segments, wantHeld := range map[int]int{behindSegments: 0, 2 * behindSegments: 2} {
		synctest.Test(t, func(t *testing.T) {
			f := ripeFixture(t, segments, DefaultGCRate)
			f.plan(nil, ampleRoom)
			cancel, passed := make(chan struct{}), make(chan struct{}, 2)
			for _, c := range []chan struct{}{cancel, nil} {
				go func() {
					f.Throttle(c)
					passed <- struct{}{}
				}()
			}
			held := func(when string, want int) {
				if synctest.Wait(); cap(passed)-len(passed) != want {
					t.Errorf("%d sparse segments, %s: %d writers are held, want %d", segments, when, cap(passed)-len(passed), want)
				}
			}
			held("at first", wantHeld)
			close(cancel)
			held("after one gave up", wantHeld/2)
			noError(t, f.Collect())
			held("after GC", 0)
		})
	}
}

func TestSmallWritesPassTheThrottleLongerThanLargeOnes(t *testing.T) {
	for pressure, want := range map[int64]int{throttlePressure - 1: 2, throttlePressure: 1, smallThrottlePressure: 0} {
		synctest.Test(t, func(t *testing.T) {
			f := ripeFixture(t, 1, DefaultGCRate)
			f.unsavedLog.Store(pressure * min(checkpointEvery, 64*f.SegmentSize()))
			cancel, passed := make(chan struct{}), make(chan bool, 2)
			defer close(cancel)
			go func() { f.ThrottleSmall(cancel); passed <- true }()
			go func() { f.Throttle(cancel); passed <- false }()
			if synctest.Wait(); len(passed) != want || want == 1 && !<-passed {
				t.Errorf("at a pressure of %d, want %d to pass, and the small write first", pressure, want)
			}
		})
	}
}
