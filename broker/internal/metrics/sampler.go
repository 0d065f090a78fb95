package metrics

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/queue"
)

const (
	// samplePeriod is about the time over which a rate is averaged.
	samplePeriod = 5 * time.Second
	// keptSamples span a minute.
	keptSamples = 13
)

// Sampler keeps the last samples of a broker. Only the newest two have counters,
// which is all that a rate needs. The others have just the depths of queues.
type Sampler struct {
	broker *broker.Broker
	// samples has at least two, the oldest first. It is replaced and never changed.
	samples atomic.Pointer[[]sample]
	stop    chan struct{}
	running sync.WaitGroup

	changed   *broker.Changed
	depths    history[uint64, Depth] // by queue id
	queues    history[uint64, Counters]
	exchanges history[exchangeKey, Counters]
}

type exchangeKey struct{ vhost, name string }

type sample struct {
	at     time.Time
	counts counts
	depths *snapshot[uint64, Depth]
}

// counts are the counters of all objects at one sample. Those that are all zero are left out.
type counts struct {
	vhosts      map[string]Counters
	connections map[*broker.Session]Counters
	channels    map[*broker.Channel]Counters
	queues      *snapshot[uint64, Counters]
	exchanges   *snapshot[exchangeKey, Counters]
}

// StartSampler takes a first sample of b, and more until Close.
func StartSampler(b *broker.Broker) *Sampler {
	s := &Sampler{broker: b, stop: make(chan struct{}), changed: b.WatchCounts()}
	first := s.take()
	s.samples.Store(&[]sample{first, first})
	s.running.Go(s.run)
	return s
}

// Close stops the sampling.
func (s *Sampler) Close() {
	close(s.stop)
	s.running.Wait()
}

func (s *Sampler) run() {
	ticker := time.NewTicker(samplePeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			s.add(s.take())
		case <-s.stop:
			return
		}
	}
}

func (s *Sampler) add(newest sample) {
	old := *s.samples.Load()
	expired := max(len(old)+1-keptSamples, 0)
	samples := append(slices.Clone(old[expired:]), newest)
	samples[len(samples)-3].counts = counts{} // no Window starts this far back
	s.samples.Store(&samples)
}

// take reads only the queues and exchanges that have changed.
func (s *Sampler) take() sample {
	at := time.Now()
	s.changed.Take(s.readQueue, s.readExchange)
	c := counts{
		vhosts:      map[string]Counters{},
		connections: map[*broker.Session]Counters{},
		channels:    map[*broker.Channel]Counters{},
		queues:      s.queues.snapshot(),
		exchanges:   s.exchanges.snapshot(),
	}
	for vhost, traffic := range s.broker.Traffic() {
		putUnlessZero(c.vhosts, vhost, TrafficCounters(traffic))
	}
	for _, session := range s.broker.Sessions() {
		info := session.Client().Info()
		putUnlessZero(c.connections, session, ConnectionCounters(&info))
		for _, ch := range session.Channels() {
			putUnlessZero(c.channels, ch, TrafficCounters(ch.Activity.Traffic()))
		}
	}
	return sample{at: at, counts: c, depths: s.depths.snapshot()}
}

func putUnlessZero[K comparable](into map[K]Counters, key K, c Counters) {
	if c != (Counters{}) {
		into[key] = c
	}
}

func (s *Sampler) readQueue(q *broker.Queue, deleted bool) {
	var status queue.Status
	if !deleted {
		status = q.Status()
	}
	id := q.Definition().ID
	s.queues.set(id, QueueCounters(&status))
	s.depths.set(id, Depth{Ready: status.Ready, Unacked: status.Unacked})
}

func (s *Sampler) readExchange(vhost, name string) {
	x, _ := s.broker.Exchange(vhost, name) // a deleted one counts nothing
	s.exchanges.set(exchangeKey{vhost: vhost, name: name}, ExchangeCounters(&x))
}
