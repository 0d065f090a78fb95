package metrics

import (
	"testing"
	"time"
)

func TestStretchFollowsTheWallClockAndLastsTheTimeThatPassed(t *testing.T) {
	const last = 1_000_000_000
	for name, test := range map[string]struct {
		wall, elapsed, start, end int64
	}{
		"punctual":        {wall: 5003, elapsed: 5001, start: 0, end: 5000},
		"a little early":  {wall: 4998, elapsed: 5000, start: 0, end: 5000},
		"late":            {wall: 7700, elapsed: 7700, start: 0, end: 7700},
		"closed at once":  {wall: 0, elapsed: 0, start: 0, end: 1},
		"set an hour on":  {wall: 3_605_000, elapsed: 5000, start: 3_600_000, end: 3_605_000},
		"set a little on": {wall: 8000, elapsed: 5000, start: 3000, end: 8000},
		"set back":        {wall: -61_000, elapsed: 5000, start: -66_000, end: -61_000},
	} {
		c := sampleClock{end: last}
		got := c.stretchTo(last+test.wall, millis(test.elapsed), false)
		if got != (stretch{start: last + test.start, end: last + test.end}) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestPauseIsAGap(t *testing.T) {
	var c sampleClock
	start := time.Unix(1_000_001, 0)
	first := c.advance(start)
	if wait := c.untilNext(start); wait != 4*time.Second {
		t.Errorf("the second sample is due in %v", wait)
	}
	second := c.advance(start.Add(4 * time.Second))
	third := c.advance(start.Add(time.Minute))
	if !first.afterGap || second.afterGap || second.start != first.end || !third.afterGap || third.end-third.start != 1 {
		t.Errorf("got %+v, %+v and %+v", first, second, third)
	}
}
