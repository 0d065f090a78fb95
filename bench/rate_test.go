package bench

import (
	"errors"
	"io"
	"math"
	"testing"
	"time"
)

// stalling returns a run of 100 messages whose first is held up past the end.
func stalling(t *testing.T, duration, stall time.Duration) Config {
	cfg := startMock(t, at(1, func(m message) []message { time.Sleep(stall); return []message{m} })).config()
	cfg.Messages, cfg.Duration, cfg.Rate, cfg.ConfirmWindow = 0, duration, int(100*time.Second/duration), 50
	return cfg
}

func TestWhatWasDueIsSentAfterTheEnd(t *testing.T) {
	t.Parallel()
	if got := mustRun(t, stalling(t, 2*time.Second, 2100*time.Millisecond)); got.published != 100 || got.ConfirmLatency.TotalCount() != 100 {
		t.Errorf("got %+v", got)
	}
}

func TestARateThatWasNotKeptFails(t *testing.T) {
	t.Parallel()
	got, err := Run(t.Context(), stalling(t, 100*time.Millisecond, 300*time.Millisecond), io.Discard)
	if !errors.Is(err, errRateNotKept) || got.published > 50 || got.delivered != got.published {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestBurstsAreDueTogetherAndKeepTheRate(t *testing.T) {
	cfg := Defaults()
	cfg.Rate, cfg.Burst, cfg.Producers, cfg.Duration = 10_000, 10, 2, time.Second
	r, due := newRun(cfg, io.Discard), map[time.Duration]int{}
	for i := range cfg.Producers {
		p := newProducer(r, i)
		for n := range p.due() {
			due[p.scheduled(n)]++
		}
	}
	for when := time.Duration(0); when < cfg.Duration; when += time.Millisecond {
		if due[when] != 10 || len(due) != 1000 {
			t.Fatalf("%d are due at %v, in one of %d bursts", due[when], when, len(due))
		}
	}
}

func TestRateLeavesOutABacklogAndRepeats(t *testing.T) {
	cfg := startMock(t, at(1050, func(m message) []message { return []message{m, {m.body, true}} })).config()
	cfg.Queue, cfg.Keep, cfg.Consumers = "backlog", true, 0
	mustRun(t, cfg)
	cfg.Consumers = 1
	if got := mustRun(t, cfg); got.delivered != 2001 || math.Round(got.Rate*got.elapsed.Seconds()) != 1000 {
		t.Errorf("got %+v", got)
	}
}
