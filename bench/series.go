package bench

import (
	"fmt"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
)

// series cuts a run into intervals. Only Run's caller uses it.
type series struct {
	probe         *probe
	first, latest *reading
	previous      counts
	cutAt         time.Duration
	spare         [2]*hdr.Histogram // swapped in, to keep the work outside the tally's lock

	seconds   []Second
	intervals []interval
}

// interval is one histogram of an HdrHistogram interval log.
type interval struct {
	tag     string
	start   time.Time
	length  time.Duration
	max     int64
	encoded []byte // in base64
}

// shortestTail keeps a run's last few batches, whose rate means nothing, off the charts.
const shortestTail = 100 * time.Millisecond

var latencyTags = [2]string{"confirm", "delivery"}

// cut ends the current interval.
func (r *run) cut(elapsed time.Duration, blocked bool) Second {
	s := &r.series
	t := &r.tally
	t.mu.Lock()
	c := t.counts
	confirm := t.confirm.recent
	delivery := t.delivery.recent
	t.confirm.recent = s.spare[0]
	t.delivery.recent = s.spare[1]
	t.mu.Unlock()
	s.spare = [2]*hdr.Histogram{confirm, delivery} // they are reset below
	length := elapsed - s.cutAt
	now := s.probe.read()
	second := Second{
		End: elapsed.Seconds(), Blocked: blocked, Usage: now.since(s.latest),
		Published: perSecond(c.settled-s.previous.settled, length), Delivered: perSecond(c.delivered-s.previous.delivered, length),
		ConfirmP50: confirm.ValueAtPercentile(50), ConfirmP99: confirm.ValueAtPercentile(99),
		DeliveryP50: delivery.ValueAtPercentile(50), DeliveryP99: delivery.ValueAtPercentile(99),
	}
	for i, h := range s.spare {
		if h.TotalCount() == 0 {
			continue
		}
		if encoded, err := h.Encode(hdr.V2CompressedEncodingCookieBase); err == nil { // it writes to memory
			s.intervals = append(s.intervals, interval{
				tag:     latencyTags[i],
				start:   r.origin.Add(r.began + s.cutAt),
				length:  length,
				max:     h.Max(),
				encoded: encoded,
			})
		}
		h.Reset()
	}
	if now != nil {
		s.latest = now
	}
	if length >= shortestTail || len(s.seconds) == 0 {
		s.seconds = append(s.seconds, second)
	}
	s.previous = c
	s.cutAt = elapsed
	return second
}

// usage covers all the intervals so far.
func (s *series) usage() *Usage {
	total := s.latest.since(s.first)
	for _, second := range s.seconds {
		if u := second.Usage; u != nil && total != nil {
			total.ResidentBytes = max(total.ResidentBytes, u.ResidentBytes)
			total.DiskBytes = max(total.DiskBytes, u.DiskBytes)
		}
	}
	return total
}

// intervalLog writes version 1.3 of the format, with values in µs and maxima in ms.
func intervalLog(started time.Time, intervals []interval) []byte {
	epoch := float64(started.UnixMilli()) / 1000
	log := fmt.Appendf(nil, "#[Histogram log format version 1.3]\n#[StartTime: %.3f (seconds since epoch), %s]\n#[BaseTime: %.3f (seconds since epoch)]\n"+
		"#Values are in microseconds, and Interval_Max in milliseconds.\n"+
		`"StartTimestamp","Interval_Length","Interval_Max","Interval_Compressed_Histogram"`+"\n", epoch, started.Format(time.RFC3339), epoch)
	for _, i := range intervals {
		log = fmt.Appendf(log, "Tag=%s,%.3f,%.3f,%.3f,%s\n", i.tag, i.start.Sub(started).Seconds(), i.length.Seconds(), float64(i.max)/1000, i.encoded)
	}
	return log
}
