package metrics

import "math"

// Sample is a number at one time. Its JSON form is RabbitMQ's.
type Sample struct {
	Value     int64 `json:"sample"`
	UnixMilli int64 `json:"timestamp"`
}

// Series is how a number has moved, the newest sample first.
type Series []Sample

// Plus returns the sum of two series, with a sample at each time that either
// has. Where one has none, its last value before then stands in, or else its
// first. So a counter that pauses or begins late makes no step in the sum.
func (s Series) Plus(t Series) Series {
	if len(s) == 0 {
		return t
	}
	if len(t) == 0 {
		return s
	}
	sum := make(Series, 0, max(len(s), len(t)))
	for i, j := 0, 0; i < len(s) || j < len(t); {
		at := max(s.timeAt(i), t.timeAt(j))
		sum = append(sum, Sample{Value: s[min(i, len(s)-1)].Value + t[min(j, len(t)-1)].Value, UnixMilli: at})
		if s.timeAt(i) == at && i < len(s) {
			i++
		}
		if t.timeAt(j) == at && j < len(t) {
			j++
		}
	}
	return sum
}

func (s Series) timeAt(i int) int64 {
	if i < len(s) {
		return s[i].UnixMilli
	}
	return math.MinInt64
}

// The methods below need at least one sample.

// Mean returns the average of the samples.
func (s Series) Mean() float64 {
	var sum float64
	for _, p := range s {
		sum += float64(p.Value)
	}
	return sum / float64(len(s))
}

// Rate returns the change a second between the two newest samples, to one decimal.
func (s Series) Rate() float64 { return math.Round(10*slope(s[min(1, len(s)-1)], s[0])) / 10 }

// MeanRate returns the change a second from the oldest sample to the newest.
func (s Series) MeanRate() float64 { return slope(s[len(s)-1], s[0]) }

func slope(from, to Sample) float64 {
	return 1e3 * float64(to.Value-from.Value) / float64(max(to.UnixMilli-from.UnixMilli, 1))
}
