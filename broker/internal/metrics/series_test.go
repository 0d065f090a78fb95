package metrics

import (
	"slices"
	"testing"
)

// seriesOf takes values and their times in seconds, in turn.
func seriesOf(numbers ...int64) (s Series) {
	for pair := range slices.Chunk(numbers, 2) {
		s = append(s, Sample{Value: pair[0], UnixMilli: 1000 * pair[1]})
	}
	return s
}

func TestRatesAndMeanOfASeries(t *testing.T) {
	for _, test := range []struct {
		series               Series
		rate, meanRate, mean float64
	}{
		{series: seriesOf(7, 9), mean: 7},
		{series: seriesOf(0, 3, 10, 0), rate: -3.3, meanRate: -10.0 / 3, mean: 5},
		{series: seriesOf(90, 10, 30, 5, 0, 0), rate: 12, meanRate: 9, mean: 40},
	} {
		s := test.series
		if s.Rate() != test.rate || s.MeanRate() != test.meanRate || s.Mean() != test.mean {
			t.Errorf("%+v: got %v, %v and %v", test, s.Rate(), s.MeanRate(), s.Mean())
		}
	}
}

func TestGapInOnePartMakesNoStepInASum(t *testing.T) {
	steady := seriesOf(5, 5, 4, 4, 3, 3, 2, 2, 1, 1)
	for name, test := range map[string]struct{ other, want Series }{
		"without samples": {other: nil, want: steady},
		"paused":          {other: seriesOf(110, 5, 100, 2, 90, 1), want: seriesOf(115, 5, 104, 4, 103, 3, 102, 2, 91, 1)},
		"begun late":      {other: seriesOf(110, 5, 100, 4), want: seriesOf(115, 5, 104, 4, 103, 3, 102, 2, 101, 1)},
		"begun early":     {other: seriesOf(100, 1, 90, 0), want: seriesOf(105, 5, 104, 4, 103, 3, 102, 2, 101, 1, 91, 0)},
	} {
		if got := steady.Plus(test.other); !slices.Equal(got, test.want) || !slices.Equal(test.other.Plus(steady), got) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
