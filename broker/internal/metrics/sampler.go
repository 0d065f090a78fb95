package metrics

import (
	"context"
	"maps"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/queue"
)

const (
	// samplePeriod is about the time over which a rate is averaged.
	samplePeriod = 5 * time.Second
	// loadPatience is how long sampling waits for the files of the history, and
	// closePatience how long Close does. The node and its API wait for neither.
	loadPatience  = 20 * time.Second
	closePatience = 250 * time.Millisecond
)

// Sampler reads a broker's counts every few seconds. It keeps the last two
// samples, which is all that a rate needs, and has a recorder keep the history.
type Sampler struct {
	broker *broker.Broker
	// samples has two, the older first. It is replaced and never changed.
	samples atomic.Pointer[[]sample]
	stores  *stores
	stop    context.CancelFunc
	running sync.WaitGroup

	changed   *broker.Changed
	deleted   deletions
	queues    history[uint64, queueCounts] // by queue id
	exchanges history[exchangeKey, Counters]
	// members has the ids of the nodes that run, by name.
	members map[string]uint64
	// unserved are read at each sample, since nothing tells when a link to their node is back.
	unserved map[*broker.Queue]bool
	// recorder is nil until the stores have read their files.
	recorder *recorder
}

type sample struct {
	at     time.Time
	counts counts
}

// counts are the counters of all objects at one sample. Those that are all zero are left out.
type counts struct {
	vhosts      map[string]Counters
	connections map[*broker.Session]Counters
	channels    map[channelOf]Counters
	queues      *snapshot[uint64, queueCounts]
	exchanges   *snapshot[exchangeKey, Counters]
}

// queueCounts are a queue's counters, and when they were heard if another node serves it.
type queueCounts struct {
	Counters
	heard time.Time
}

func countsOf(status *queue.Status) queueCounts {
	counters := QueueCounters(status)
	if counters == (Counters{}) {
		return queueCounts{} // which takes no memory
	}
	return queueCounts{Counters: counters, heard: status.Heard}
}

// StartSampler takes a first sample of b, and more until Close.
func StartSampler(b *broker.Broker, options HistoryOptions) *Sampler {
	s := newSampler(b, options)
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.running.Go(func() { s.run(ctx, options) })
	return s
}

func newSampler(b *broker.Broker, options HistoryOptions) *Sampler {
	s := &Sampler{broker: b, stores: openStores(options), changed: b.WatchCounts()}
	b.Observe(s.deleted.note)
	s.members = s.runningMembers()
	first := s.take(false)
	s.samples.Store(&[]sample{first, first})
	return s
}

// Close takes a last sample, and stops the sampling.
func (s *Sampler) Close() {
	s.stop()
	s.running.Wait()
	s.deleted.close()
}

func (s *Sampler) run(ctx context.Context, options HistoryOptions) {
	defer s.stores.close()
	if !s.startRecording(ctx, options) {
		return
	}
	var clock sampleClock
	for {
		s.step(clock.advance(time.Now()))
		if ctx.Err() != nil {
			return
		}
		sleep(ctx, clock.untilNext(time.Now()))
		if clock.wasPaused(time.Now()) {
			// What other nodes report is stale at first, and would then seem to leap.
			sleep(ctx, time.Second)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}

// startRecording waits for the stores' files, and reports whether the Sampler is still open then.
func (s *Sampler) startRecording(ctx context.Context, options HistoryOptions) bool {
	loading, cancel := context.WithTimeout(ctx, loadPatience)
	defer cancel()
	s.stores.await(loading.Done())
	if ctx.Err() != nil {
		return false // a sample would replace the files that are not read yet
	}
	if loading.Err() != nil {
		options.Logger.Warn("the history of the charts is too slow to read, and starts anew; messages are not affected", "directory", options.Dir)
	}
	s.recorder = newRecorder(s.stores, options.Node)
	return true
}

// step takes the sample that ends a stretch of time, and records it.
func (s *Sampler) step(t stretch) {
	members := s.runningMembers()
	// No queue tells that its node has gone, so all are read then.
	upset := t.afterGap || !maps.Equal(members, s.members)
	s.members = members
	s.recorder.begin(t, upset)
	s.recorder.forgetDeleted(s.deleted.take())
	newest := s.take(upset)
	s.recorder.finish(&newest.counts)
	s.samples.Store(&[]sample{(*s.samples.Load())[1], newest})
}

func (s *Sampler) runningMembers() map[string]uint64 {
	members := map[string]uint64{}
	if cluster := s.broker.Cluster(); cluster != nil {
		for _, n := range cluster.Nodes() {
			if n.Running {
				members[n.Name] = n.ID
			}
		}
	}
	return members
}

// take reads the queues and exchanges that have changed, or all.
func (s *Sampler) take(all bool) sample {
	at := time.Now()
	unserved := s.unserved
	s.unserved = map[*broker.Queue]bool{}
	s.changed.Take(s.readQueue, s.readExchange)
	for q := range unserved {
		if def := q.Definition(); s.broker.Queue(def.VHost, def.Name) == q {
			s.readQueue(q, false)
		}
	}
	c := counts{vhosts: map[string]Counters{}, connections: map[*broker.Session]Counters{}, channels: map[channelOf]Counters{}}
	for vhost, traffic := range s.broker.Traffic() {
		c.vhosts[vhost] = TrafficCounters(traffic) // even if zero: it tells the recorder which there are
		if all {
			s.readVHost(vhost)
		}
	}
	c.queues = s.queues.snapshot()
	c.exchanges = s.exchanges.snapshot()
	for _, session := range s.broker.Sessions() {
		info := session.Client().Info()
		putUnlessZero(c.connections, session, ConnectionCounters(&info))
		for _, ch := range session.Channels() {
			putUnlessZero(c.channels, channelOf{session: session, channel: ch}, TrafficCounters(ch.Activity.Traffic()))
		}
	}
	return sample{at: at, counts: c}
}

func putUnlessZero[K comparable](into map[K]Counters, key K, c Counters) {
	if c != (Counters{}) {
		into[key] = c
	}
}

func (s *Sampler) readVHost(vhost string) {
	for _, q := range s.broker.Queues(vhost) {
		s.readQueue(q, false)
	}
	for _, x := range s.broker.Exchanges(vhost) {
		s.readExchange(vhost, x.Name)
	}
}

// unknownCounters stand for those of a queue that no node serves. No rate is
// taken from them, so the first report of a busy queue does not pass for a burst.
var unknownCounters = Counters{Published: math.MaxInt64, Delivered: math.MaxInt64, Redelivered: math.MaxInt64, Acked: math.MaxInt64}

func (s *Sampler) readQueue(q *broker.Queue, deleted bool) {
	def := q.Definition()
	if deleted {
		s.queues.set(def.ID, queueCounts{})
		if s.recorder != nil {
			s.recorder.forgetQueue(def)
		}
		return
	}
	// In this order, so that a new leader's counts are never taken for the old one's.
	status := s.changed.Counts(q)
	from := s.sourceOf(q.Remote())
	if status.Unknown {
		from = noSource // its node's first report is on the way
	}
	if from == noSource {
		s.queues.set(def.ID, queueCounts{Counters: unknownCounters})
		s.unserved[q] = true
	} else {
		s.queues.set(def.ID, countsOf(&status))
	}
	if s.recorder != nil {
		s.recorder.queue(def, &status, from)
	}
}

// source is who counts for a queue. The counters of two sources cannot be compared.
type source struct{ node, term uint64 }

var (
	noSource    = source{}
	localSource = source{node: math.MaxUint64}
)

func (s *Sampler) sourceOf(remote queue.Remote) source {
	if remote == nil {
		return localSource
	}
	placement := remote.Placement()
	if s.broker.Cluster() == nil && placement.Leader != "" {
		return localSource // a quorum queue on a node that runs alone
	}
	if node, runs := s.members[placement.Leader]; runs {
		return source{node: node, term: placement.Term}
	}
	return noSource
}

func (s *Sampler) readExchange(vhost, name string) {
	key := exchangeKey{vhost: vhost, name: name}
	x, exists := s.broker.Exchange(vhost, name) // a deleted one counts nothing
	s.exchanges.set(key, ExchangeCounters(&x))
	if s.recorder != nil {
		s.recorder.exchange(key, ExchangeCounters(&x), exists)
	}
}
