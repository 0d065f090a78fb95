package bench

import (
	"fmt"
	"sync"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
)

const (
	maxLatency = int64(time.Hour / time.Microsecond)
	// maxGaps is far more than consumers can hold between them at one moment.
	maxGaps = 1 << 20
)

// samples gathers one batch's latencies in µs. Messages that were sent and
// received together share one entry.
type samples []sample

type sample struct{ micros, count int64 }

func (s *samples) add(micros int64) {
	if n := len(*s); n > 0 && (*s)[n-1].micros == micros {
		(*s)[n-1].count++
		return
	}
	*s = append(*s, sample{micros: micros, count: 1})
}

// latency is a histogram for the current line of output and one for the run.
type latency struct{ recent, total *hdr.Histogram }

func newHistogram() *hdr.Histogram { return hdr.New(1, maxLatency, 3) }

func newLatency() latency { return latency{recent: newHistogram(), total: newHistogram()} }

func (l latency) record(batch samples) {
	for _, s := range batch {
		micros := min(max(s.micros, 0), maxLatency) // in range, so recording cannot fail
		_ = l.recent.RecordValues(micros, s.count)
		_ = l.total.RecordValues(micros, s.count)
	}
}

// stream is the messages of one producer in one queue. A message's position in
// it is its sequence divided by Config.stride.
type stream struct {
	producer uint32
	queue    int
}

// receipt is a run of consecutive deliveries from one stream.
type receipt struct {
	stream
	span
	redelivered bool
	own         bool // published by this run
}

type counts struct {
	published   int64
	settled     int64 // confirmed or, without confirms, written
	delivered   int64
	redelivered int64
	arrived     int64         // deliveries of this run's messages, less repeats
	last        time.Duration // when something was last settled or delivered
}

// tally is where all connections report, once per batch.
type tally struct {
	mu sync.Mutex
	counts
	confirm, delivery latency
	seen              map[stream]*spanSet
	gaps              int
}

func (t *tally) snapshot() counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts
}

func (t *tally) publish(n int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.published += n
}

func (t *tally) settle(n int64, latencies samples, now time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.settled += n
	t.last = max(t.last, now)
	t.confirm.record(latencies)
}

func (t *tally) deliver(receipts []receipt, latencies samples, now time.Duration) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.last = max(t.last, now)
	t.delivery.record(latencies)
	for _, r := range receipts {
		l := t.seen[r.stream]
		if l == nil {
			l = new(spanSet)
			t.seen[r.stream] = l
			t.gaps-- // the first span opens none
		}
		t.gaps -= len(*l)
		n := int64(r.end - r.first)
		repeated := int64(l.add(r.span))
		t.gaps += len(*l)
		t.delivered += n
		if r.own {
			t.arrived += n - repeated
		}
		if r.redelivered {
			t.redelivered += n
		} else if repeated > 0 {
			return fmt.Errorf("%w: another consumer already had it, and it is not flagged as redelivered", errDuplicated)
		}
	}
	if t.gaps > maxGaps {
		return fmt.Errorf("%w: over %d gaps in what was delivered", errLost, maxGaps)
	}
	return nil
}

// missing counts the messages that were skipped between delivered ones.
func (t *tally) missing() (n uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.seen {
		n += l.missing()
	}
	return n
}
