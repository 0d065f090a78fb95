package bench

import (
	"cmp"
	"slices"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
)

const (
	rateMetric    = "rate"
	latencyMetric = "confirm-p99"
)

// add records a repeat, which is partial if m.Error is set.
func (m *Measurement) add(r Result) {
	if m.Error == "" || len(m.Repeats) == 0 {
		m.latencies[0].Merge(r.ConfirmLatency)
		m.latencies[1].Merge(r.deliveryLatency)
	}
	m.intervals = append(m.intervals, r.series.intervals...)
	m.Repeats = append(m.Repeats, Repeat{
		Published: r.published, Confirmed: r.confirmed, Delivered: r.delivered, Seconds: r.elapsed.Seconds(), Rate: r.Rate,
		ConfirmP99: r.ConfirmLatency.ValueAtPercentile(99), Usage: r.series.usage(), Series: r.series.seconds, Error: m.Error,
	})
}

// spread summarises a figure over the repeats that completed or, if none did, the partial one.
func (m *Measurement) spread(figure func(Repeat) float64) Spread {
	var values []float64
	for i, r := range m.Repeats {
		if r.Error == "" || i == 0 {
			values = append(values, figure(r))
		}
	}
	n := len(values)
	if n == 0 {
		return Spread{}
	}
	slices.Sort(values)
	return Spread{Median: (values[(n-1)/2] + values[n/2]) / 2, Min: values[0], Max: values[n-1]}
}

func (m *Measurement) summarised() Measurement {
	m.Rate = m.spread(func(r Repeat) float64 { return r.Rate })
	m.ConfirmP99 = m.spread(func(r Repeat) float64 { return float64(r.ConfirmP99) })
	m.Confirm = latencyCurve(m.latencies[0])
	m.Delivery = latencyCurve(m.latencies[1])
	return *m
}

func latencyCurve(h *hdr.Histogram) (points []Percentile) {
	if h.TotalCount() == 0 {
		return nil
	}
	points = []Percentile{{Percent: 0, Micros: h.Min()}}
	for _, p := range []float64{10, 25, 50, 75, 90, 95, 97.5, 99, 99.5, 99.75, 99.9, 99.95, 99.99, 99.999, 100} {
		points = append(points, Percentile{Percent: p, Micros: h.ValueAtPercentile(p)})
	}
	return points
}

// score returns the figure that comparisons use.
func (m *Measurement) score(r Repeat) float64 {
	if m.Metric == latencyMetric {
		return float64(r.ConfirmP99)
	}
	return r.Rate
}

func (m *Measurement) medianScore() float64 {
	if m.Metric == latencyMetric {
		return m.ConfirmP99.Median
	}
	return m.Rate.Median
}

// medianUsage is nil unless the broker was local.
func (m *Measurement) medianUsage() *Usage {
	if len(m.Repeats) == 0 || m.Repeats[0].Usage == nil {
		return nil
	}
	median := func(figure func(*Usage) float64) float64 {
		return m.spread(func(r Repeat) float64 { return figure(cmp.Or(r.Usage, m.Repeats[0].Usage)) }).Median
	}
	return &Usage{
		Cores:         median(func(u *Usage) float64 { return u.Cores }),
		ResidentBytes: int64(median(func(u *Usage) float64 { return float64(u.ResidentBytes) })),
		ReadBytes:     int64(median(func(u *Usage) float64 { return float64(u.ReadBytes) })),
		WrittenBytes:  int64(median(func(u *Usage) float64 { return float64(u.WrittenBytes) })),
		DiskBytes:     int64(median(func(u *Usage) float64 { return float64(u.DiskBytes) })),
	}
}
