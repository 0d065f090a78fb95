package metrics

import "time"

const (
	// A sample that is due at a multiple of the period, and no later than this, counts as punctual.
	punctual = 250 * time.Millisecond
	// longestStretch is the most time between two samples that is not a gap.
	longestStretch = 3 * samplePeriod
)

// stretch is the time that one sample stands for, in Unix milliseconds.
type stretch struct {
	start, end int64
	// afterGap is set at the start, and after the process has stood still.
	afterGap bool
}

// sampleClock times the samples. They fall on multiples of the period, so that
// those of different nodes and runs line up. The wall clock names them, and the
// monotonic clock says how much time has passed.
type sampleClock struct {
	last time.Time
	end  int64
}

func (c *sampleClock) wasPaused(now time.Time) bool {
	return c.last.IsZero() || now.Sub(c.last) > longestStretch
}

// advance returns the stretch that ends now.
func (c *sampleClock) advance(now time.Time) stretch {
	t := c.stretchTo(now.UnixMilli(), now.Sub(c.last), c.wasPaused(now))
	c.last = now
	c.end = t.end
	return t
}

func (c *sampleClock) stretchTo(wall int64, elapsed time.Duration, paused bool) stretch {
	if paused {
		return stretch{start: wall - 1, end: wall, afterGap: true}
	}
	t := stretch{start: c.end, end: wall}
	if due := time.UnixMilli(wall).Round(samplePeriod).UnixMilli(); due != c.end && millis(wall-due).Abs() <= punctual {
		t.end = due
	}
	// If the wall clock was set, this leaves a gap or an overlap, which the store closes.
	if stepped := (millis(t.end-t.start) - elapsed).Abs() > time.Second; stepped {
		t.start = t.end - elapsed.Milliseconds()
	}
	t.end = max(t.end, t.start+1)
	return t
}

func millis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

// untilNext returns how long it is to the next sample.
func (c *sampleClock) untilNext(now time.Time) time.Duration {
	next := time.UnixMilli(c.end).Truncate(samplePeriod).Add(samplePeriod)
	return min(next.Sub(now), samplePeriod+punctual)
}
