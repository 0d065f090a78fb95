package metrics

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/queue"
)

func TestRateIsGrowthASecondAndNeverNegative(t *testing.T) {
	for _, test := range []struct {
		before, now   int64
		seconds, want float64
	}{
		{before: 0, now: 0, seconds: 5, want: 0},
		{before: 10, now: 60, seconds: 5, want: 10},
		{before: 0, now: 2, seconds: 3, want: 0.7},
		{before: 60, now: 10, seconds: 5, want: 0},
	} {
		r := Window{seconds: test.seconds}.reading(Counters{Acked: test.now}, Counters{Acked: test.before})
		if got := r.Rate(Acked); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}

func TestCounterThatStartsAgainDoesNotLowerASum(t *testing.T) {
	w := Window{seconds: 2}
	var sum Reading
	sum.Add(w.reading(Counters{Published: 30}, Counters{Published: 10}))
	sum.Add(w.reading(Counters{Published: 4}, Counters{Published: 1000}))
	if sum.Now[Published] != 34 || sum.Rate(Published) != 10 {
		t.Errorf("got %d at %v a second", sum.Now[Published], sum.Rate(Published))
	}
}

// remoteRate returns the rate of a queue on another node. reportAt gives the last report at each time since the start.
func remoteRate(start time.Time, sampled, asked time.Duration, reportAt func(time.Duration) queue.Status) float64 {
	var queues history[uint64, queueCounts]
	queues.set(1, countsOf(new(reportAt(sampled))))
	w := Window{start: counts{queues: queues.snapshot()}, from: start.Add(sampled), to: start.Add(asked), seconds: (asked - sampled).Seconds()}
	r := w.Queue(1, new(reportAt(asked)))
	return r.Rate(Published)
}

func TestRateOfAnotherNodesQueueIsSteadyBetweenItsReports(t *testing.T) {
	start := time.Now()
	steady := func(elapsed time.Duration) queue.Status {
		reported := elapsed.Truncate(queue.ReportPeriod)
		return queue.Status{Published: reported.Milliseconds(), Heard: start.Add(reported)}
	}
	const step = 70 * time.Millisecond
	for sampled := time.Minute; sampled < time.Minute+queue.ReportPeriod; sampled += step {
		for length := minWindow; length < minWindow+samplePeriod; length += step {
			if got := remoteRate(start, sampled, sampled+length, steady); got != 1000 {
				t.Fatalf("sampled at %v and read %v later, 1000 a second show as %v", sampled, length, got)
			}
		}
	}
}

func TestAnotherNodesQueueThatSendsNoReportsIsIdle(t *testing.T) {
	start := time.Now()
	// It takes 3000 messages in the second after the first hour, and none before or after.
	burst := func(elapsed time.Duration) queue.Status {
		if elapsed < time.Hour+time.Second {
			return queue.Status{Published: 7, Heard: start}
		}
		return queue.Status{Published: 3007, Heard: start.Add(time.Hour + time.Second)}
	}
	if got := remoteRate(start, time.Hour, time.Hour+5*time.Second, burst); got != 600 {
		t.Errorf("3000 messages in five seconds show as %v a second", got)
	}
	if got := remoteRate(start, 2*time.Hour, 2*time.Hour+time.Second, burst); got != 0 {
		t.Errorf("an idle queue has %v a second", got)
	}
}

func TestSumOfRatesHasOneDecimal(t *testing.T) {
	if got := AddRates(0.1, 0.2); got != 0.3 {
		t.Errorf("got %v", got)
	}
}

func TestWindowIsAtLeastASecondLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		taken := func(age time.Duration, published int64) sample {
			return sample{at: time.Now().Add(-age), counts: counts{vhosts: map[string]Counters{"a": {Published: published}}}}
		}
		traffic := map[string]broker.Traffic{"a": {Published: 100}, "new": {Published: 10}, "unasked": {Published: 999}}
		for name, test := range map[string]struct {
			samples []sample
			want    float64
		}{
			"from the newest sample": {samples: []sample{taken(7*time.Second, 0), taken(2*time.Second, 90)}, want: 10},
			"from the one before":    {samples: []sample{taken(5500*time.Millisecond, 0), taken(500*time.Millisecond, 90)}, want: 20},
			"just after the start":   {samples: []sample{taken(0, 0), taken(0, 0)}, want: 110},
		} {
			var s Sampler
			s.samples.Store(&test.samples)
			r := s.Window().VHosts(traffic, "a", "new")
			if got := r.Rate(Published); got != test.want {
				t.Errorf("%s: got %v, want %v", name, got, test.want)
			}
		}
	})
}
