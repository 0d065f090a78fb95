//go:build linux && (tools || soak)

package stress

import (
	"fmt"
	"maps"
	"regexp"
	"strconv"
)

// listedQueue is a queue as the API shows it.
type listedQueue struct {
	Name     string
	Messages int
	Ready    int            `json:"messages_ready"`
	Dropped  map[string]int `json:"messages_dropped"`
}

// compareDrops requires the broker's counts to be those that the audit arrived at.
// They are exact unless a nack left open which queues took a message.
func (f *flow) compareDrops(accounts map[*queue]account, dropped map[string]map[string]int) error {
	var gone span // the copies that left the stage other than by an acknowledgement
	refused, counted := 0, 0
	for stage, queues := range f.stages {
		gone = span{gone.least*len(queues) - refused, gone.most*len(queues) - refused}
		refused = 0
		for _, q := range queues {
			a, counts := accounts[q], dropped[q.name]
			if err := f.checkReasons(q, a, counts); err != nil {
				return fmt.Errorf("%s counts the drops %v: %w", q.name, counts, err)
			}
			if stage == 0 {
				gone.shift(a.unseen.least+a.rejected, a.unseen.most+a.rejected)
			} else {
				gone.shift(-a.acked, -a.acked)
			}
			gone.shift(-counts["refused_backlog"], -counts["refused_backlog"])
			refused += counts["dead_letter_refused"]
			counted += counts["expired"] + counts["maxlen"] + counts["rejected"]
		}
	}
	if !gone.has(counted) {
		return fmt.Errorf("the last stage of %s counts %d drops, and %v copies are not accounted for otherwise", f.name, counted, gone)
	}
	return nil
}

func (f *flow) checkReasons(q *queue, a account, counts map[string]int) error {
	for reason, count := range counts {
		justified := false
		switch reason {
		case "expired":
			justified = !f.deadLetters(q) && count <= a.expirable
		case "maxlen":
			justified = !f.deadLetters(q) && count <= a.overflowed
		case "rejected":
			justified = !f.deadLetters(q)
		case "dead_letter_refused":
			justified = f.deadLetters(q) && f.Stages[q.stage+1].refusesWhenFull()
		case "refused_backlog":
			justified = f.deadLetters(q) && q.Overflow == rejectPublishDLX
		}
		if !justified {
			return fmt.Errorf("the shape does not justify %d as %s", count, reason)
		}
	}
	if f.deadLetters(q) {
		return nil
	}
	unseen := a.unseen
	if q.stage > 0 && q.refusesWhenFull() {
		unseen.least = 0 // the queues that they came from count them
	}
	if counts["rejected"] != a.rejected || !unseen.has(counts["expired"]+counts["maxlen"]) {
		return fmt.Errorf("%d were rejected, and %v reached no consumer", a.rejected, a.unseen)
	}
	return nil
}

var droppedSeries = regexp.MustCompile(`(?m)^siltmq_messages_dropped_total\{reason="(\w+)"\} (\S+)$`)

// compareDropMetrics requires the node's totals to be the sums of its queues' counts.
func (r *run) compareDropMetrics(dropped map[string]map[string]int) error {
	sums, totals := map[string]int{}, map[string]int{}
	for _, counts := range dropped {
		for reason, count := range counts {
			sums[reason] += count
		}
	}
	metrics, err := r.get("/metrics")
	if err != nil {
		return err
	}
	for _, s := range droppedSeries.FindAllSubmatch(metrics, -1) {
		total, err := strconv.ParseFloat(string(s[2]), 64)
		if err != nil {
			return err
		}
		if total != 0 {
			totals[string(s[1])] = int(total)
		}
	}
	if !maps.Equal(sums, totals) {
		return fmt.Errorf("the queues count the drops %v, and the metrics %v", sums, totals)
	}
	return nil
}
