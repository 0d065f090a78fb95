package metrics

import (
	"time"

	"github.com/siltmq/siltmq/broker/internal/timeseries"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// Span selects samples that are Step seconds apart and at most Age seconds old. The zero Span selects none.
type Span struct{ Age, Step int64 }

// Query selects the history that readings are to have. Nodes exchange it, so that their samples line up.
type Query struct {
	// Now is in Unix milliseconds.
	Now                                          int64
	Lengths, MessageRates, DataRates, NodeGauges Span
}

const (
	// maxSteps allows a day by the minute.
	maxSteps = 1440
	// maxAge is in seconds. A history reaches that far back only if it has long gaps.
	maxAge = 7 * 24 * 3600
	// settled is how long after its time a sample is sure to be recorded.
	settled = time.Second
)

func (s Span) asked() bool { return s.Age > 0 && s.Step > 0 }

// extraSamples are those that a series has beyond one for each step: its start, the latest and the present.
const extraSamples = 3

// samples returns the most that a series of the span has.
func (s Span) samples() int64 {
	if !s.asked() {
		return 0
	}
	return min(s.Age, maxAge)/s.Step + extraSamples
}

// within returns a span of the same age that has at most so many steps, by making them longer.
func (s Span) within(steps int64) Span {
	if !s.asked() {
		return Span{}
	}
	steps = min(max(steps, 1), maxSteps)
	s = Span{Age: min(s.Age, maxAge), Step: min(s.Step, maxAge)}
	s.Step *= max((s.Age/s.Step+steps-1)/steps, 1)
	return s
}

// The most series that one object has of each kind.
const (
	lengthSeries  = 3
	messageSeries = int64(len(Counters{}))
	dataSeries    = 2
)

// Samples returns the most that one object has. Nodes are few, and do not count.
func (q Query) Samples() int64 {
	return lengthSeries*q.Lengths.samples() + messageSeries*q.MessageRates.samples() + dataSeries*q.DataRates.samples()
}

// Within returns a query for the same ages that gives an object at most so many
// samples, or else the fewest that there can be.
func (q Query) Within(samples int64) Query {
	series := lengthSeries*min(q.Lengths.samples(), 1) + messageSeries*min(q.MessageRates.samples(), 1) + dataSeries*min(q.DataRates.samples(), 1)
	steps := samples/max(series, 1) - extraSamples
	q.Lengths = q.Lengths.within(steps)
	q.MessageRates = q.MessageRates.within(steps)
	q.DataRates = q.DataRates.within(steps)
	return q
}

// times returns those of the span's samples, and one more before them: first
// that of the latest sample taken, and then multiples of the step.
func (q Query) times(s Span) []int64 {
	s = s.within(maxSteps)
	step := s.Step * 1000
	latest := time.UnixMilli(q.Now).Add(-settled).Truncate(samplePeriod).UnixMilli()
	times := append(make([]int64, 0, s.samples()), latest)
	for at := (latest - 1) / step * step; ; at -= step {
		times = append(times, at)
		if at < latest-s.Age*1000 {
			return times
		}
	}
}

// WindowWith is Window for readings that have a past too.
func (s *Sampler) WindowWith(q Query) Window {
	w := s.Window()
	w.stores = s.stores
	w.query = q
	return w
}

func (w Window) read(store *timeseries.Store, key timeseries.Key, s Span) []timeseries.Point {
	return store.Read(key, w.query.times(s))
}

// readVHosts returns the sum of some vhosts, or its parts if they have different gaps.
func (w Window) readVHosts(vhosts []string, s Span) [][]timeseries.Point {
	parts := [][]timeseries.Point{nil}
	for _, vhost := range vhosts {
		points := w.read(w.stores.totals, vhostKey(vhost), s)
		if !addPoints(parts[len(parts)-1], points) {
			parts = append(parts, points)
		}
	}
	return parts
}

// addPoints adds more to sum, if the two have the same times.
func addPoints(sum, more []timeseries.Point) bool {
	if len(sum) != len(more) {
		return false
	}
	for i := range sum {
		if sum[i].UnixMilli != more[i].UnixMilli {
			return false
		}
	}
	for i := range sum {
		sum[i].Level[0] += more[i].Level[0]
		sum[i].Level[1] += more[i].Level[1]
		for j, n := range more[i].Counts {
			sum[i].Counts[j] += n
		}
	}
	return true
}

// sumOf picks a number out of each point, and adds up the parts.
func sumOf(parts [][]timeseries.Point, pick func(*timeseries.Point) int64) (sum Series) {
	for _, points := range parts {
		part := make(Series, len(points))
		for i := range points {
			part[i] = Sample{Value: pick(&points[i]), UnixMilli: points[i].UnixMilli}
		}
		sum = sum.Plus(part)
	}
	return sum
}

// History returns the samples of the counter at an index: none unless the Window's
// query asks for them, or if the node has recorded nothing in that time. They
// go on counting where the counter started again.
func (r *Reading) History(index int) Series {
	return sumOf(r.past, func(p *timeseries.Point) int64 { return p.Counts[index] })
}

// Depth is the messages in one or more queues.
type Depth struct {
	Ready, Unacked int64
	// Partial says that some queue's are unknown, and left out.
	Partial bool
}

func (d Depth) level() [2]int64 { return [2]int64{d.Ready, d.Unacked} }

// Lengths is how a depth has moved. Each series begins with the present, unless that
// is partial, or is empty if the query does not ask for it. Every other sample is the
// depth at its highest since the sample before.
type Lengths struct{ Total, Ready, Unacked Series }

// QueueLengths returns the history of the sum of some queues, whose depth is now current.
func (w Window) QueueLengths(current Depth, queues ...*meta.Queue) Lengths {
	if !w.query.Lengths.asked() {
		return Lengths{}
	}
	var parts [][]timeseries.Point
	for _, def := range queues {
		parts = append(parts, w.read(w.stores.queues, queueKey(def), w.query.Lengths))
	}
	return w.lengths(current, parts)
}

// VHostLengths is QueueLengths for all the queues that some vhosts have had.
func (w Window) VHostLengths(current Depth, vhosts ...string) Lengths {
	if !w.query.Lengths.asked() {
		return Lengths{}
	}
	return w.lengths(current, w.readVHosts(vhosts, w.query.Lengths))
}

func (w Window) lengths(current Depth, parts [][]timeseries.Point) Lengths {
	past := Lengths{
		Total:   sumOf(parts, func(p *timeseries.Point) int64 { return p.Level[0] + p.Level[1] }),
		Ready:   sumOf(parts, func(p *timeseries.Point) int64 { return p.Level[0] }),
		Unacked: sumOf(parts, func(p *timeseries.Point) int64 { return p.Level[1] }),
	}
	if current.Partial {
		return past
	}
	return Lengths{
		Total:   w.fromNow(current.Ready+current.Unacked, past.Total),
		Ready:   w.fromNow(current.Ready, past.Ready),
		Unacked: w.fromNow(current.Unacked, past.Unacked),
	}
}

func (w Window) fromNow(current int64, past Series) Series {
	return append(append(make(Series, 0, len(past)+1), Sample{Value: current, UnixMilli: w.query.Now}), past...)
}

// Gauge returns the history of one of the node's gauges, as Lengths has it, but
// that free disk space is at its lowest.
func (w Window) Gauge(g NodeGauge, current int64) Series {
	if !w.query.NodeGauges.asked() {
		return nil
	}
	parts := [][]timeseries.Point{w.read(w.stores.totals, gaugeKey(g), w.query.NodeGauges)}
	return w.fromNow(current, sumOf(parts, func(p *timeseries.Point) int64 { return g.sign() * p.Level[0] }))
}
