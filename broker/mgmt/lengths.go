package mgmt

import (
	"strconv"

	"github.com/siltmq/siltmq/broker/internal/metrics"
)

// lengthHistory is how a queue's depth has moved.
type lengthHistory struct {
	// A queue embeds both this and depth. If a field here had the Go name of one
	// there, neither could be found by the query's sort and columns.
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

// timeline returns the samples that lengths_age and lengths_incr select, or nil
// if the query does not ask for any.
func (c *call) timeline() (*metrics.Timeline, error) {
	query := c.URL.Query()
	if !query.Has("lengths_age") && !query.Has("lengths_incr") {
		return nil, nil
	}
	age, _ := strconv.Atoi(query.Get("lengths_age"))
	step, _ := strconv.Atoi(query.Get("lengths_incr"))
	if age < 1 || step < 1 {
		return nil, badRequest("lengths_age and lengths_incr must both be a number of seconds")
	}
	return c.server.sampler.Timeline(age, step), nil
}

func showLengthHistory(timeline *metrics.Timeline, queueID uint64, now depth) lengthHistory {
	if timeline == nil {
		return lengthHistory{}
	}
	total, ready, unacked := timeline.Lengths(queueID, metrics.Depth{Ready: now.Ready, Unacked: now.Unacked})
	return lengthHistory{
		TotalDetails:   showLengths(total),
		ReadyDetails:   showLengths(ready),
		UnackedDetails: showLengths(unacked),
	}
}

func showLengths(lengths metrics.Lengths) *lengthDetails {
	details := &lengthDetails{Rate: lengths.Rate(), AvgRate: lengths.MeanRate(), Avg: lengths.Mean()}
	for _, p := range lengths {
		details.Samples = append(details.Samples, lengthSample{Sample: p.Messages, Timestamp: p.UnixMilli})
	}
	return details
}
