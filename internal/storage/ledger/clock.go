package ledger

import "time"

// clockTolerance is how far the wall clock may be from the ledger's without a warning.
const clockTolerance = 2 * time.Second

// clock is the wall clock as it was at start-up, moved on by the monotonic one.
// A step of the wall clock thus makes nothing expire early or late.
type clock struct {
	wall    time.Time
	started time.Time
	// reported is the difference from the wall clock that was last logged.
	reported time.Duration
}

func startClock(wall time.Time) clock { return clock{wall: wall.Round(0), started: time.Now()} }

func (c *clock) now() time.Time { return c.wall.Add(time.Since(c.started)) }

// Now returns the time in the Unix milliseconds of expiry times. It never steps.
func (l *Ledger) Now() int64 { return l.clock.now().UnixMilli() }

// WallAhead returns by how many milliseconds the wall clock, which dates arrivals, is ahead of Now.
func (l *Ledger) WallAhead() int64 { return l.options.Clock().Sub(l.clock.now()).Milliseconds() }

// checkClock logs a step of the wall clock, which the next start will follow. Only the sweeper calls it.
func (l *Ledger) checkClock() {
	ahead := l.options.Clock().Sub(l.clock.now())
	if (ahead - l.clock.reported).Abs() > clockTolerance {
		l.clock.reported = ahead
		l.log.Warn("the system clock has stepped; delays and expiry ignore that until the next start", "ahead_by", ahead.Round(time.Second))
	}
}
