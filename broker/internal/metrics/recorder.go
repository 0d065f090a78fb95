package metrics

import (
	"maps"

	"github.com/siltmq/siltmq/broker/internal/timeseries"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// recorder turns samples into the updates of the stores.
//
// The stores take what a counter has gained, and so keep counting where the
// broker's own counters start again. A gain is recorded only if it is certain.
// When another node begins to count for a queue, its first report is a new
// baseline: a few seconds' messages go uncounted, and no rate leaps or turns negative.
type recorder struct {
	stores *stores
	gauges gaugeReader

	now stretch
	// round numbers the samples from 1. In upsetRound, nodes last came or went.
	round, upsetRound uint64

	// These are as last recorded. Queues and exchanges that have only ever been zero are left out.
	queues    map[uint64]*recordedQueue
	exchanges map[exchangeKey]*recordedExchange
	depths    map[string]Depth // by vhost
	counts    counts
	// unserved are the vhosts in which this round has read a queue that no node serves,
	// and uncounted those in which it has read one whose counts are unknown.
	unserved, uncounted map[string]bool
}

type recordedQueue struct {
	key      timeseries.Key
	round    uint64
	from     source
	depth    Depth
	counters Counters
}

type recordedExchange struct {
	round    uint64
	counters Counters
}

func newRecorder(s *stores, node func() NodeGauges) *recorder {
	return &recorder{
		stores: s, gauges: gaugeReader{read: node}, unserved: map[string]bool{}, uncounted: map[string]bool{},
		queues: map[uint64]*recordedQueue{}, exchanges: map[exchangeKey]*recordedExchange{}, depths: map[string]Depth{},
	}
}

// begin starts a round. The first must be upset, and read all queues and exchanges.
func (r *recorder) begin(t stretch, upset bool) {
	r.now = t
	r.round++
	if upset {
		r.upsetRound = r.round
	}
	clear(r.unserved)
	clear(r.uncounted)
}

// growth returns what counters have gained, or false if they have started again.
func growth(before, now Counters) (gain Counters, ok bool) {
	for i := range now {
		if now[i] < before[i] {
			return Counters{}, false
		}
		gain[i] = now[i] - before[i]
	}
	return gain, true
}

func (r *recorder) queue(def *meta.Queue, status *queue.Status, from source) {
	now := recordedQueue{round: r.round, from: from, depth: Depth{Ready: status.Ready, Unacked: status.Unacked}, counters: QueueCounters(status)}
	last := r.queues[def.ID]
	if last == nil {
		// In the first round even a blank one is set, since the store may have it from the last run.
		if now.isBlank() && r.round > 1 {
			return
		}
		last = &recordedQueue{key: queueKey(def)}
		// It counts from zero, unless it may have been busy where this node could not see it.
		if from == localSource || r.round > r.upsetRound+1 {
			last.from = from
		}
		r.queues[def.ID] = last
	}
	if last.round == r.round {
		return
	}
	if status.Unknown {
		// Nothing was heard of it since the start. Its vhost's sum must not show it as emptied.
		level := r.stores.queues.Level(last.key)
		now.depth = Depth{Ready: level[0], Unacked: level[1]}
		r.uncounted[def.VHost] = true
	}
	update := timeseries.Update{Level: now.depth.level(), Unknown: from == noSource}
	if from == localSource || from == last.from && !r.now.afterGap {
		update.Growth, _ = growth(last.counters, now.counters)
	}
	if update.Unknown {
		r.unserved[def.VHost] = true
	}
	r.stores.queues.Set(last.key, update)
	r.moveDepth(def.VHost, last.depth, now.depth)
	now.key = last.key
	*last = now
}

func (q *recordedQueue) isBlank() bool {
	return q.depth == Depth{} && q.counters == Counters{} && q.from != noSource
}

func (r *recorder) forgetQueue(def *meta.Queue) {
	last := r.queues[def.ID]
	if last != nil && last.round == r.round {
		return // it has only just ended, and is noted for the next round
	}
	r.stores.queues.Forget(queueKey(def))
	if last != nil {
		r.moveDepth(def.VHost, last.depth, Depth{})
		delete(r.queues, def.ID)
	}
}

// forgetDeleted comes before a round's readings, which may be of new objects with these names.
func (r *recorder) forgetDeleted(objects []meta.Object) {
	vhosts := map[string]bool{}
	for _, object := range objects {
		switch o := object.(type) {
		case meta.Exchange:
			r.exchange(exchangeKey{vhost: o.VHost, name: o.Name}, Counters{}, false)
		case meta.VHost:
			vhosts[o.Name] = true
			r.stores.totals.Forget(vhostKey(o.Name))
		}
	}
	if len(vhosts) > 0 {
		r.counts.vhosts = maps.Clone(r.counts.vhosts) // the last sample shares it
		maps.DeleteFunc(r.counts.vhosts, func(vhost string, _ Counters) bool { return vhosts[vhost] })
	}
}

func (r *recorder) moveDepth(vhost string, from, to Depth) {
	if from == to {
		return
	}
	total := r.depths[vhost]
	total.Ready += to.Ready - from.Ready
	total.Unacked += to.Unacked - from.Unacked
	r.depths[vhost] = total
	if total == (Depth{}) {
		delete(r.depths, vhost)
	}
}

func (r *recorder) exchange(key exchangeKey, counters Counters, exists bool) {
	last := r.exchanges[key]
	switch {
	case last != nil && last.round == r.round:
		return
	case !exists:
		r.stores.queues.Forget(key.series())
		delete(r.exchanges, key)
		return
	case last == nil && counters == Counters{} && r.round > 1:
		return
	case last == nil:
		last = new(recordedExchange)
		r.exchanges[key] = last
	}
	recordCounters(r.stores.queues, key.series(), last.counters, counters, timeseries.Update{})
	*last = recordedExchange{round: r.round, counters: counters}
}

// recordCounters is for this node's own counters, which start again only if the
// object was deleted and another has taken its name.
func recordCounters(store *timeseries.Store, key timeseries.Key, before, now Counters, u timeseries.Update) {
	var same bool
	u.Growth, same = growth(before, now)
	if !same {
		store.Forget(key)
		u.Growth = now
	}
	store.Set(key, u)
}

// recordClients records the connections or the channels.
func recordClients[K comparable](store *timeseries.Store, before, now map[K]Counters, key func(K) timeseries.Key) {
	for client := range before {
		if _, open := now[client]; !open {
			store.Forget(key(client))
		}
	}
	for client, counters := range now {
		if counters != before[client] {
			recordCounters(store, key(client), before[client], counters, timeseries.Update{})
		}
	}
}

// finish records the rest of a sample, and ends the round.
func (r *recorder) finish(now *counts) {
	for vhost := range r.counts.vhosts {
		if _, exists := now.vhosts[vhost]; !exists {
			r.stores.totals.Forget(vhostKey(vhost))
		}
	}
	for vhost, counters := range now.vhosts {
		// Just after a start, a sum would lack the queues whose nodes have yet to report.
		early := r.now.afterGap && r.unserved[vhost]
		// Zero would say that the uncounted queues are empty. But a gap would hide the traffic too.
		saysNothing := r.uncounted[vhost] && r.depths[vhost] == (Depth{}) && counters == r.counts.vhosts[vhost]
		update := timeseries.Update{Level: r.depths[vhost].level(), Unknown: early || saysNothing}
		recordCounters(r.stores.totals, vhostKey(vhost), r.counts.vhosts[vhost], counters, update)
	}
	r.gauges.record(r.stores.totals)
	recordClients(r.stores.clients, r.counts.connections, now.connections, connectionKey)
	recordClients(r.stores.clients, r.counts.channels, now.channels, channelOf.series)
	r.counts = counts{vhosts: now.vhosts, connections: now.connections, channels: now.channels}
	if r.round == 1 {
		r.forgetTheDead()
	}
	r.stores.commit(r.now)
}

// forgetTheDead drops what the files had of objects that the first round did
// not find, and what that round has noted of blank ones.
func (r *recorder) forgetTheDead() {
	alive := map[timeseries.Key]bool{}
	queues := map[uint64]*recordedQueue{}
	for id, q := range r.queues {
		alive[q.key] = true
		if !q.isBlank() {
			queues[id] = q
		}
	}
	r.queues = queues
	for key, x := range r.exchanges {
		alive[key.series()] = true
		if x.counters == (Counters{}) {
			delete(r.exchanges, key)
		}
	}
	for vhost := range r.counts.vhosts {
		alive[vhostKey(vhost)] = true
	}
	for g := range nodeGauges {
		alive[gaugeKey(g)] = true
	}
	r.stores.queues.ForgetAllBut(alive)
	r.stores.totals.ForgetAllBut(alive)
}
