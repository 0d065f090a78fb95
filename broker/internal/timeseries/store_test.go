package timeseries

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	second = int64(1000)
	period = 5 * second
	hour   = 3600 * second
	day    = 24 * hour
	// epoch is a midnight.
	epoch = 20_000 * day
)

// rig is a Store with a clock.
type rig struct {
	*Store
	now int64
}

func newRig(budget int) *rig {
	return &rig{Store: Open(Options{Keep: 25 * time.Hour, Budget: budget}), now: epoch}
}

func (r *rig) tick() { r.pass(period) }

func (r *rig) pass(millis int64) {
	r.Commit(r.now, r.now+millis)
	r.now += millis
}

func (r *rig) setDepth(key Key, depth int64) {
	r.Set(key, Update{Level: [2]int64{depth}})
	r.tick()
}

// read returns the points of the last age.
func (r *rig) read(key Key, age, step int64) []Point {
	var times []int64
	for at := r.now; at >= r.now-age; at -= step {
		times = append(times, at)
	}
	return r.Read(key, times)
}

// depths returns them oldest first, with -1 for a gap.
func (r *rig) depths(key Key, age, step int64) []int64 {
	depths := slices.Repeat([]int64{-1}, int(age/step))
	for _, p := range r.read(key, age, step) {
		depths[(p.UnixMilli-r.now+age)/step-1] = p.Level[0]
	}
	return depths
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// The model keeps every sample. At a step that no frame is wider than, the Store must agree with it.
func TestCoarsePointsAreThePeaksAndSumsOfTheSamples(t *testing.T) {
	const keys, step = 70, 300 * second
	random := rand.New(rand.NewPCG(1, 2))
	r := newRig(1 << 20)
	var latest [keys]Point
	var want [keys][]Point
	for n := range 2 * hour / period {
		for key := range keys {
			p := &latest[key]
			if random.IntN(1+key%10) == 0 {
				// No two sums are equal, so that there is one right peak.
				u := Update{Level: [2]int64{random.Int64N(1000) << 16, n}}
				u.Growth[random.IntN(Counters)] = random.Int64N(1 << 40)
				r.Set(Key(key), u)
				p.Level = u.Level
				for i, gain := range u.Growth {
					p.Counts[i] += gain
				}
			}
			if r.now%step == 0 {
				want[key] = slices.Insert(want[key], 0, Point{UnixMilli: r.now + step})
			}
			coarse := &want[key][0]
			coarse.Counts = p.Counts
			if p.Level[0]+p.Level[1] > coarse.Level[0]+coarse.Level[1] {
				coarse.Level = p.Level
			}
		}
		r.tick()
	}
	for key := range keys {
		wantEqual(t, "points", r.read(Key(key), 2*hour, step), want[key])
	}
	if len(r.frames) > 120+100+12+2 {
		t.Errorf("two hours take %d frames", len(r.frames))
	}
}

func TestBriefBacklogIsStillSeenADayLater(t *testing.T) {
	r := newRig(1 << 20)
	r.pass(hour + 7*period)
	r.setDepth(1, 9000)
	r.setDepth(1, 0)
	for r.now < epoch+day {
		r.pass(min(60*period, epoch+day-r.now))
	}
	wantEqual(t, "depths", r.depths(1, day, 6*hour), []int64{9000, 0, 0, 0})
}

func TestCountersGrowEvenlyWithinACoarseFrame(t *testing.T) {
	r := newRig(1 << 20)
	r.Set(1, Update{Growth: [Counters]int64{400}})
	r.pass(4 * period)
	var got []int64
	for _, p := range r.read(1, 4*period, period) {
		got = append(got, p.Counts[0])
	}
	wantEqual(t, "counts", got, []int64{400, 300, 200, 100})
}

func TestBudgetCoarsensBeforeItDrops(t *testing.T) {
	for _, test := range []struct {
		budget   int
		wholeDay bool
	}{{budget: 100 << 10, wholeDay: true}, {budget: 4 << 10, wholeDay: false}} {
		r := newRig(test.budget)
		random := rand.New(rand.NewPCG(1, 2))
		for r.now < epoch+day+2*hour {
			for key := range Key(50) {
				r.Set(key, Update{Level: [2]int64{random.Int64N(1e6), random.Int64N(100)}, Growth: [Counters]int64{random.Int64N(1e6), 1}})
			}
			r.pass(300 * second)
			if size := sizeOf(r.frames); size > test.budget {
				t.Fatalf("the frames take %d bytes of %d", size, test.budget)
			}
		}
		points := r.read(7, day, hour)
		wantEqual(t, "the newest count", points[0].Counts[1], 26*12)
		wantEqual(t, "a whole day", len(points) == 24, test.wholeDay)
	}
}

func TestOldTimeIsDropped(t *testing.T) {
	r := newRig(1 << 20)
	for range 30 {
		r.pass(hour)
	}
	wantEqual(t, "hours", len(r.read(1, 30*hour, hour)), 25)
}

func TestStillSeriesCostNothingAndEndedOnesGo(t *testing.T) {
	r := newRig(1 << 20)
	for key := range Key(1000) {
		r.Set(key, Update{Level: [2]int64{int64(key % 2)}})
	}
	r.tick()
	wantEqual(t, "series", len(r.byKey), 500)
	for key := range Key(1000) {
		r.Set(key, Update{Level: [2]int64{int64(key % 2)}})
	}
	r.tick()
	wantEqual(t, "bytes of entries", len(r.frames[1].entries), 0)

	r.ForgetAllBut(map[Key]bool{1: true})
	for range 130 {
		r.tick()
	}
	wantEqual(t, "series", len(r.byKey)+len(r.byID), 2)
	if size := len(r.frames[0].entries); size > 4 {
		t.Errorf("the oldest frame has %d bytes for one series", size)
	}
}

func TestSeriesThatBeginsAnewHasNoPast(t *testing.T) {
	r := newRig(1 << 20)
	r.setDepth(1, 50)
	r.Forget(1)
	r.setDepth(1, 3)
	wantEqual(t, "depths", r.depths(1, 2*period, period), []int64{0, 3})
}

func TestGapsSurviveCoarsening(t *testing.T) {
	const minute = 60 * second
	r := newRig(1 << 20)
	r.setDepth(1, 7)
	r.pass(minute - period)
	r.now += minute
	r.pass(minute)
	r.Set(1, Update{Level: [2]int64{7}, Unknown: true})
	r.pass(2 * minute)
	r.Set(1, Update{Level: [2]int64{8}})
	r.pass(minute)
	want := []int64{7, -1, 7, -1, -1, 8}
	wantEqual(t, "depths", r.depths(1, 6*minute, minute), want)
	then := r.now
	for range 20 {
		r.pass(hour)
	}
	r.now = then
	wantEqual(t, "the first minutes, a day later", r.depths(1, 6*minute, minute)[:2], want[:2])
}

func TestClockThatIsSetLosesNothing(t *testing.T) {
	r := newRig(1 << 20)
	r.setDepth(1, 1)
	r.setDepth(1, 2)
	r.now += 365 * day
	r.setDepth(1, 3)
	r.now -= 365*day - period
	r.setDepth(1, 4)
	wantEqual(t, "after a leap and its return", r.depths(1, 5*period, period), []int64{1, 2, -1, 3, 4})
	r.now -= hour
	r.setDepth(1, 5)
	wantEqual(t, "after a step back", r.depths(1, 5*period, period), []int64{1, 2, 3, 4, 5})
}
