// Package moment reads a point in time as people type it.
package moment

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"time"
)

const day = 24 * time.Hour

// Go's durations have no unit above the hour.
var withDays = regexp.MustCompile(`^(\d+)d(.*)$`)

// Parse reads a time in RFC 3339, or an age such as 90s, 10m, 1h30m or 2d, which is that long before now.
func Parse(text string, now time.Time) (time.Time, error) {
	if at, err := time.Parse(time.RFC3339Nano, text); err == nil {
		return at, nil
	}
	age, ok := parseAge(text)
	if !ok {
		return time.Time{}, fmt.Errorf("%q is neither a time such as 2026-01-02T15:04:05Z nor an age such as 10m", text)
	}
	return now.Add(-age), nil
}

func parseAge(text string) (time.Duration, bool) {
	var days time.Duration
	if parts := withDays.FindStringSubmatch(text); parts != nil {
		count, err := strconv.ParseInt(parts[1], 10, 64)
		if err != nil || count > int64(math.MaxInt64/day) {
			return 0, false
		}
		days = time.Duration(count) * day
		text = parts[2]
		if text == "" {
			return days, true
		}
	}
	rest, err := time.ParseDuration(text)
	if err != nil || rest < 0 || rest > math.MaxInt64-days {
		return 0, false
	}
	return days + rest, true
}
