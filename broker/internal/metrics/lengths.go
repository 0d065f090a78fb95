package metrics

import (
	"math"
	"slices"
	"time"
)

// Depth is the messages in a queue.
type Depth struct{ Ready, Unacked int64 }

// Timeline is some of the samples of queue depths, and the present.
type Timeline struct {
	now time.Time
	// past has the newest first.
	past []sample
}

// tickJitter is how many seconds too close two samples may be and still count as a step apart.
const tickJitter = 0.5

// Timeline chooses samples that are step seconds apart and at most age seconds old.
func (s *Sampler) Timeline(age, step int) *Timeline {
	t := &Timeline{now: time.Now()}
	previous := t.now
	for _, candidate := range slices.Backward(*s.samples.Load()) {
		farEnough := previous.Sub(candidate.at).Seconds() >= float64(step)-tickJitter
		youngEnough := t.now.Sub(candidate.at).Seconds() <= float64(age)
		if farEnough && youngEnough {
			t.past = append(t.past, candidate)
			previous = candidate.at
		}
	}
	return t
}

// Point is a number of messages at one time.
type Point struct {
	Messages  int64
	UnixMilli int64
}

// Lengths is how a number of messages has moved. It has at least one point, and the newest first.
type Lengths []Point

// Lengths returns the history of the queue with an id, whose depth is now current.
func (t *Timeline) Lengths(id uint64, current Depth) (total, ready, unacked Lengths) {
	add := func(at time.Time, d Depth) {
		total = append(total, Point{Messages: d.Ready + d.Unacked, UnixMilli: at.UnixMilli()})
		ready = append(ready, Point{Messages: d.Ready, UnixMilli: at.UnixMilli()})
		unacked = append(unacked, Point{Messages: d.Unacked, UnixMilli: at.UnixMilli()})
	}
	add(t.now, current)
	for _, s := range t.past {
		add(s.at, s.depths.get(id))
	}
	return total, ready, unacked
}

// Mean returns the average of the points.
func (l Lengths) Mean() (mean float64) {
	for _, p := range l {
		mean += float64(p.Messages) / float64(len(l))
	}
	return mean
}

// Rate returns the change a second between the two newest points.
func (l Lengths) Rate() float64 { return slope(l[min(1, len(l)-1)], l[0]) }

// MeanRate returns the change a second from the oldest point to the newest.
func (l Lengths) MeanRate() float64 { return slope(l[len(l)-1], l[0]) }

// slope is in messages a second, to one decimal.
func slope(from, to Point) float64 {
	millis := max(to.UnixMilli-from.UnixMilli, 1)
	return math.Round(1e4*float64(to.Messages-from.Messages)/float64(millis)) / 10
}
