package mgmt

import (
	"math"
	"slices"
	"strconv"
	"time"
)

// lengthHistory is how a queue's depth has moved.
type lengthHistory struct {
	// A name shared with depth, beside it in a queue, would hide both from sort and columns.
	TotalDetails   *lengthDetails `json:"messages_details,omitempty"`
	ReadyDetails   *lengthDetails `json:"messages_ready_details,omitempty"`
	UnackedDetails *lengthDetails `json:"messages_unacknowledged_details,omitempty"`
}

type lengthDetails struct {
	// Rate is the change a second between the two newest samples, and AvgRate
	// that over all of them.
	Rate    float64        `json:"rate"`
	AvgRate float64        `json:"avg_rate"`
	Avg     float64        `json:"avg"`
	Samples []lengthSample `json:"samples"`
}

type lengthSample struct {
	Sample    int64 `json:"sample"`
	Timestamp int64 `json:"timestamp"`
}

// lengthSamples returns, newest first, an empty sample for the present and
// those that lengths_age and lengths_incr select. It returns none if the query
// does not ask.
func (c *call) lengthSamples() ([]sample, error) {
	query := c.URL.Query()
	if !query.Has("lengths_age") && !query.Has("lengths_incr") {
		return nil, nil
	}
	age, _ := strconv.Atoi(query.Get("lengths_age"))
	step, _ := strconv.Atoi(query.Get("lengths_incr"))
	if age < 1 || step < 1 {
		return nil, badRequest("lengths_age and lengths_incr must both be a number of seconds")
	}
	chosen := []sample{{at: time.Now()}}
	for _, s := range slices.Backward(*c.server.rates.samples.Load()) {
		// The sampler's ticks jitter, so allow them to be a little close.
		if gap := chosen[len(chosen)-1].at.Sub(s.at).Seconds(); gap >= float64(step)-0.5 && chosen[0].at.Sub(s.at).Seconds() <= float64(age) {
			chosen = append(chosen, s)
		}
	}
	return chosen, nil
}

func historyOf(queueID uint64, now depth, samples []sample) lengthHistory {
	if samples == nil {
		return lengthHistory{}
	}
	details := func(part func(depth) int64) *lengthDetails {
		d := &lengthDetails{}
		for i, s := range samples {
			then := now
			if i > 0 {
				then = s.depths.get(queueID)
			}
			d.Samples = append(d.Samples, lengthSample{Sample: part(then), Timestamp: s.at.UnixMilli()})
			d.Avg += float64(part(then)) / float64(len(samples))
		}
		if len(samples) > 1 {
			d.Rate, d.AvgRate = slope(d.Samples[1], d.Samples[0]), slope(d.Samples[len(samples)-1], d.Samples[0])
		}
		return d
	}
	return lengthHistory{
		TotalDetails: details(func(d depth) int64 { return d.Messages }), ReadyDetails: details(func(d depth) int64 { return d.Ready }), UnackedDetails: details(func(d depth) int64 { return d.Unacked }),
	}
}

func slope(from, to lengthSample) float64 {
	return math.Round(1e4*float64(to.Sample-from.Sample)/float64(max(to.Timestamp-from.Timestamp, 1))) / 10
}
