package metrics

import (
	"math"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/internal/timeseries"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// Counters are the numbers of one object that have rates.
type Counters [timeseries.Counters]int64

// The indexes of Counters, for messages.
const (
	Published = iota
	Delivered
	Redelivered
	Acked
	Confirmed
	Returned
	Dropped
)

// The indexes of Counters, for the messages of an exchange and the bytes of a connection.
const (
	In = iota
	Out
)

// QueueCounters returns those of a queue.
func QueueCounters(s *queue.Status) Counters {
	return Counters{Published: s.Published, Delivered: s.Delivered, Redelivered: s.Redelivered, Acked: s.Acked}
}

// TrafficCounters returns those of a channel or a vhost.
func TrafficCounters(t broker.Traffic) Counters {
	return Counters{
		Published: t.Published, Delivered: t.Delivered, Redelivered: t.Redelivered, Acked: t.Acked,
		Confirmed: t.Confirmed, Returned: t.Returned, Dropped: t.Dropped,
	}
}

// ExchangeCounters returns those of an exchange.
func ExchangeCounters(x *broker.ExchangeInfo) Counters {
	return Counters{In: x.PublishedIn, Out: x.PublishedOut}
}

// ConnectionCounters returns those of a connection.
func ConnectionCounters(info *broker.ClientInfo) Counters {
	return Counters{In: info.ReceivedBytes, Out: info.SentBytes}
}

// Window is the time from a recent sample until now. Its methods compare an
// object's present counters with those of that sample.
type Window struct {
	start    counts
	from, to time.Time
	// seconds is the time between them, or minWindow if that is more.
	seconds float64
	// stores is nil unless the readings are to have a past, which query selects.
	stores *stores
	query  Query
}

// minWindow is the shortest time over which a rate means much.
const minWindow = time.Second

// Window starts at the newest sample, or at the one before if that is too recent.
func (s *Sampler) Window() Window {
	samples := *s.samples.Load()
	now := time.Now()
	start := samples[len(samples)-1]
	if now.Sub(start.at) < minWindow {
		start = samples[len(samples)-2]
	}
	return Window{start: start.counts, from: start.at, to: now, seconds: max(now.Sub(start.at), minWindow).Seconds()}
}

// Reading is the counters of an object at the end of a Window, and their growth in it.
type Reading struct {
	Now       Counters
	perSecond [len(Counters{})]float64
	// past has the points of each object that the reading sums up.
	past [][]timeseries.Point
}

// readingOver gives no rate to a counter that has started again from zero, as under a new leader.
func readingOver(seconds float64, now, before Counters) Reading {
	r := Reading{Now: now}
	for i := range now {
		r.perSecond[i] = float64(max(now[i]-before[i], 0)) / seconds
	}
	return r
}

func (w Window) reading(now, before Counters) Reading { return readingOver(w.seconds, now, before) }

// maxLag is how long after a report the next would have come, had the counts changed.
const maxLag = 2 * queue.ReportPeriod

// trueAt returns the last time at which counts that were read at some time are known to have held.
func trueAt(heard, read time.Time) time.Time {
	return read.Add(-min(read.Sub(heard), maxLag))
}

// Queue returns the reading of the queue with an id, without its past.
func (w Window) Queue(id uint64, status *queue.Status) Reading {
	before := w.start.queues.get(id)
	if status.Heard.IsZero() {
		return w.reading(QueueCounters(status), before.Counters)
	}
	// Another node's counters move in steps, one for each report. Over the window's own
	// length, a steady rate would swing by a step, which is up to half of that length.
	elapsed := trueAt(status.Heard, w.to).Sub(trueAt(before.heard, w.from))
	return readingOver(max(elapsed, queue.ReportPeriod).Seconds(), QueueCounters(status), before.Counters)
}

// QueueWithHistory is Queue with the past that the query asks for, as the readings below have it.
func (w Window) QueueWithHistory(def *meta.Queue, status *queue.Status) Reading {
	r := w.Queue(def.ID, status)
	if w.query.MessageRates.asked() {
		r.past = append(r.past, w.read(w.stores.queues, queueKey(def), w.query.MessageRates))
	}
	return r
}

// Exchange returns the reading of an exchange.
func (w Window) Exchange(vhost string, x *broker.ExchangeInfo) Reading {
	key := exchangeKey{vhost: vhost, name: x.Name}
	r := w.reading(ExchangeCounters(x), w.start.exchanges.get(key))
	if w.query.MessageRates.asked() {
		r.past = append(r.past, w.read(w.stores.queues, key.series(), w.query.MessageRates))
	}
	return r
}

// Connection returns the reading of a session's connection.
func (w Window) Connection(session *broker.Session, info *broker.ClientInfo) Reading {
	r := w.reading(ConnectionCounters(info), w.start.connections[session])
	if w.query.DataRates.asked() {
		r.past = append(r.past, w.read(w.stores.clients, connectionKey(session), w.query.DataRates))
	}
	return r
}

// Channel returns the reading of a channel.
func (w Window) Channel(session *broker.Session, ch *broker.Channel) Reading {
	r := w.reading(TrafficCounters(ch.Activity.Traffic()), w.start.channels[channelOf{session: session, channel: ch}])
	if w.query.MessageRates.asked() {
		r.past = append(r.past, w.read(w.stores.clients, channelOf{session: session, channel: ch}.series(), w.query.MessageRates))
	}
	return r
}

// VHosts returns the sum of some vhosts, out of the traffic of all.
func (w Window) VHosts(traffic map[string]broker.Traffic, vhosts ...string) Reading {
	var now, before Counters
	for _, vhost := range vhosts {
		current := TrafficCounters(traffic[vhost])
		earlier := w.start.vhosts[vhost]
		for i := range now {
			now[i] += current[i]
			before[i] += earlier[i]
		}
	}
	r := w.reading(now, before)
	if w.query.MessageRates.asked() {
		r.past = w.readVHosts(vhosts, w.query.MessageRates)
	}
	return r
}

// Add adds another reading of the same Window.
func (r *Reading) Add(other Reading) {
	r.past = append(r.past, other.past...)
	for i, n := range other.Now {
		r.Now[i] += n
		r.perSecond[i] += other.perSecond[i]
	}
}

// Rate returns the growth a second of the counter at an index, to one decimal.
func (r *Reading) Rate(index int) float64 { return math.Round(10*r.perSecond[index]) / 10 }

// AddRates returns the sum of two nodes' rates, to one decimal.
func AddRates(a, b float64) float64 { return math.Round(10*(a+b)) / 10 }
