package mgmt

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// samplePeriod is about the time over which a rate is averaged.
const samplePeriod = 5 * time.Second

// keptSamples span a minute.
const keptSamples = 13

// counters are the numbers of one object that have rates.
type counters [7]int64

// The places in counters, for messages.
const (
	published = iota
	delivered
	redelivered
	acked
	confirmed
	returned
	dropped
)

// The places in counters, for exchanges and for connections.
const (
	inward = iota
	outward
)

type exchangeKey struct{ vhost, name string }

// vhostKey stands for the sum of a vhost's channels.
type vhostKey string

type sample struct {
	at     time.Time
	counts counts
	depths *moment[uint64, depth] // by queue id
}

// counts are the counters of all objects at one sample.
type counts struct {
	// since has the vhosts, connections and channels, less those whose counters are all zero.
	since     map[any]counters
	queues    *moment[uint64, counters] // by id
	exchanges *moment[exchangeKey, counters]
}

func (c counts) ofQueue(q *broker.Queue) counters { return c.queues.get(q.Definition().ID) }

// sampler keeps the last samples: two of all counters, and more of the depths.
type sampler struct {
	broker  *broker.Broker
	samples atomic.Pointer[[]sample] // the oldest first
	stop    chan struct{}
	running sync.WaitGroup

	changed   *broker.Changed
	depths    history[uint64, depth]
	queues    history[uint64, counters]
	exchanges history[exchangeKey, counters]
}

func startSampler(b *broker.Broker) *sampler {
	s := &sampler{broker: b, stop: make(chan struct{}), changed: b.WatchCounts()}
	first := s.take()
	s.samples.Store(&[]sample{first, first})
	s.running.Go(func() {
		ticker := time.NewTicker(samplePeriod)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				s.advance()
			case <-s.stop:
				return
			}
		}
	})
	return s
}

func (s *sampler) advance() {
	old := *s.samples.Load()
	samples := append(slices.Clone(old[max(len(old)+1-keptSamples, 0):]), s.take())
	samples[len(samples)-3].counts = counts{}
	s.samples.Store(&samples)
}

func (s *sampler) close() {
	close(s.stop)
	s.running.Wait()
}

func queueCounters(s *queue.Status) counters {
	return counters{published: s.Published, delivered: s.Delivered, redelivered: s.Redelivered, acked: s.Acked}
}

func trafficCounters(t broker.Traffic) counters {
	return counters{
		published: t.Published, delivered: t.Delivered, redelivered: t.Redelivered, acked: t.Acked,
		confirmed: t.Confirmed, returned: t.Returned, dropped: t.Dropped,
	}
}

func exchangeCounters(x *broker.ExchangeInfo) counters {
	return counters{inward: x.PublishedIn, outward: x.PublishedOut}
}

func connectionCounters(info *broker.ClientInfo) counters {
	return counters{inward: info.ReceivedBytes, outward: info.SentBytes}
}

func allVHosts(b *broker.Broker) (names []string) {
	b.View(func(state *meta.State) {
		for v := range state.VHosts() {
			names = append(names, v.Name)
		}
	})
	return names
}

func (s *sampler) readQueue(q *broker.Queue, deleted bool) {
	var status queue.Status
	if !deleted {
		status = q.Status()
	}
	s.queues.set(q.Definition().ID, queueCounters(&status))
	s.depths.set(q.Definition().ID, depthIn(&status))
}

func (s *sampler) readExchange(vhost, name string) {
	x, _ := s.broker.Exchange(vhost, name) // a deleted one counts nothing
	s.exchanges.set(exchangeKey{vhost: vhost, name: name}, exchangeCounters(&x))
}

// take reads only the queues and exchanges that have changed.
func (s *sampler) take() sample {
	at := time.Now()
	s.changed.Take(s.readQueue, s.readExchange)
	taken := sample{at: at, depths: s.depths.mark(), counts: counts{since: map[any]counters{}, queues: s.queues.mark(), exchanges: s.exchanges.mark()}}
	keep := func(key any, c counters) {
		if c != (counters{}) {
			taken.counts.since[key] = c
		}
	}
	for vhost, traffic := range s.broker.Traffic() {
		keep(vhostKey(vhost), trafficCounters(traffic))
	}
	for _, session := range s.broker.Sessions() {
		info := session.Client().Info()
		keep(session, connectionCounters(&info))
		for _, ch := range session.Channels() {
			keep(ch, trafficCounters(ch.Activity.Traffic()))
		}
	}
	return taken
}

// window measures rates from a sample until now.
type window struct {
	counts
	seconds float64
}

func (s *sampler) window() window {
	samples := *s.samples.Load()
	from := samples[len(samples)-1]
	if time.Since(from.at) < time.Second { // too short to mean much
		from = samples[len(samples)-2]
	}
	return window{counts: from.counts, seconds: max(time.Since(from.at).Seconds(), 1)}
}

type rate struct {
	Rate float64 `json:"rate"`
}

func (w window) rate(now, before *counters, i int) rate {
	return rate{math.Round(10*float64(max(now[i]-before[i], 0))/w.seconds) / 10}
}

// flowStats are the message_stats of a queue.
type flowStats struct {
	Publish           int64 `json:"publish"`
	PublishDetails    rate  `json:"publish_details"`
	DeliverGet        int64 `json:"deliver_get"`
	DeliverGetDetails rate  `json:"deliver_get_details"`
	Redeliver         int64 `json:"redeliver"`
	RedeliverDetails  rate  `json:"redeliver_details"`
	Ack               int64 `json:"ack"`
	AckDetails        rate  `json:"ack_details"`
}

// trafficStats are the message_stats of a channel, a vhost or the node.
type trafficStats struct {
	flowStats
	Confirm                 int64 `json:"confirm"`
	ConfirmDetails          rate  `json:"confirm_details"`
	ReturnUnroutable        int64 `json:"return_unroutable"`
	ReturnUnroutableDetails rate  `json:"return_unroutable_details"`
	DropUnroutable          int64 `json:"drop_unroutable"`
	DropUnroutableDetails   rate  `json:"drop_unroutable_details"`
}

func (w window) flow(now, before counters) flowStats {
	return flowStats{
		Publish: now[published], PublishDetails: w.rate(&now, &before, published), DeliverGet: now[delivered], DeliverGetDetails: w.rate(&now, &before, delivered),
		Redeliver: now[redelivered], RedeliverDetails: w.rate(&now, &before, redelivered), Ack: now[acked], AckDetails: w.rate(&now, &before, acked),
	}
}

func (w window) traffic(now, before counters) trafficStats {
	return trafficStats{
		flowStats: w.flow(now, before), Confirm: now[confirmed], ConfirmDetails: w.rate(&now, &before, confirmed),
		ReturnUnroutable: now[returned], ReturnUnroutableDetails: w.rate(&now, &before, returned), DropUnroutable: now[dropped], DropUnroutableDetails: w.rate(&now, &before, dropped),
	}
}

// trafficOf adds up the traffic of vhosts.
func (w window) trafficOf(traffic map[string]broker.Traffic, vhosts ...string) trafficStats {
	var now, before counters
	for _, vhost := range vhosts {
		current := trafficCounters(traffic[vhost])
		earlier := w.since[vhostKey(vhost)]
		for i := range now {
			now[i] += current[i]
			before[i] += earlier[i]
		}
	}
	return w.traffic(now, before)
}
