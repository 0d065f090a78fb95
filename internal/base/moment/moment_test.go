package moment

import (
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestTimesAndAges(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)
	for text, want := range map[string]time.Time{
		"2026-01-02T15:04:05Z":          time.Date(2026, 1, 2, 15, 4, 5, 0, time.UTC),
		"2026-01-02T15:04:05.250+02:00": time.Date(2026, 1, 2, 13, 4, 5, 250e6, time.UTC),
		"0":                             now,
		"10m":                           now.Add(-10 * time.Minute),
		"1h30m":                         now.Add(-90 * time.Minute),
		"2d":                            now.Add(-48 * time.Hour),
		"1d12h":                         now.Add(-36 * time.Hour),
	} {
		if got, err := Parse(text, now); err != nil || !got.Equal(want) {
			t.Errorf("Parse(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestAnythingElseIsNamed(t *testing.T) {
	for _, text := range []string{"", "10", "-5m", "1d-5m", "d", "yesterday", "2026-01-02", "2026-01-02T15:04:05", "999999999d", "106751d100h"} {
		if _, err := Parse(text, time.Now()); err == nil || !strings.Contains(err.Error(), strconv.Quote(text)) {
			t.Errorf("Parse(%q): %v", text, err)
		}
	}
}
