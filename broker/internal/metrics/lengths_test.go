package metrics

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestTimelineChoosesSamplesByAgeAndStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Queue 1 has as many ready messages as the sample is seconds old.
		var s Sampler
		s.samples.Store(&[]sample{{}, {}})
		for age := int64(100); age > 0; age -= 5 {
			s.depths.set(1, Depth{Ready: age, Unacked: 1})
			s.add(sample{at: time.Now().Add(-time.Duration(age) * time.Second), depths: s.depths.snapshot()})
		}
		for _, test := range []struct {
			age, step int
			want      []int64
		}{
			{age: 4, step: 1, want: []int64{0}},
			{age: 15, step: 5, want: []int64{0, 5, 10, 15}},
			{age: 35, step: 6, want: []int64{0, 10, 20, 30}},
			{age: 1000, step: 5, want: []int64{0, 5, 10, 15, 20, 25, 30, 35, 40, 45, 50, 55, 60, 65}},
		} {
			total, ready, unacked := s.Timeline(test.age, test.step).Lengths(1, Depth{Unacked: 1})
			var got []int64
			for i, p := range ready {
				got = append(got, p.Messages)
				if unacked[i].Messages != 1 || total[i].Messages != p.Messages+1 {
					t.Errorf("%+v ready and %+v unacknowledged make %+v", p, unacked[i], total[i])
				}
			}
			if !slices.Equal(got, test.want) {
				t.Errorf("%+v: got %v", test, got)
			}
		}
	})
}

func TestRatesAndMeanOfLengths(t *testing.T) {
	for _, test := range []struct {
		lengths              Lengths
		rate, meanRate, mean float64
	}{
		{lengths: Lengths{{Messages: 7, UnixMilli: 9000}}, mean: 7},
		{lengths: Lengths{{Messages: 0, UnixMilli: 3000}, {Messages: 10}}, rate: -3.3, meanRate: -3.3, mean: 5},
		{lengths: Lengths{{Messages: 90, UnixMilli: 10000}, {Messages: 30, UnixMilli: 5000}, {}}, rate: 12, meanRate: 9, mean: 40},
	} {
		l := test.lengths
		if l.Rate() != test.rate || l.MeanRate() != test.meanRate || l.Mean() != test.mean {
			t.Errorf("%+v: got %v, %v and %v", test, l.Rate(), l.MeanRate(), l.Mean())
		}
	}
}
