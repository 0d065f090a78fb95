package metrics

import (
	"slices"
	"strings"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// Who reports a queue
//
// Sums over a cluster's nodes must count each queue once, and a queue's depth must not
// vanish when it is lost, which would clear the alerts on it. So the node that serves a
// queue reports it. While none does, the oldest member that runs stands in, with the
// counts that it last heard. Every node that misses the queue says that it is down.
//
// A node that is cut off cannot tell that from the loss of all others, and stands in for
// their queues too, as the majority does for its classic ones. Only then is a queue counted
// twice. Prometheus sees both sides, so the shipped rules and dashboard go by the majority.

// queueReading is what this node knows of one queue.
type queueReading struct {
	// vhost and name are fit for labels.
	vhost, name string
	def         *meta.Queue
	at          time.Time
	// serves says that this node serves the queue, and down that none which it can reach does.
	serves, down bool
	// status is nil unless this node serves the queue, or stands in and knows its counts.
	status  *queue.Status
	standIn bool
	// passesOn is set only if it has messages and no consumer.
	passesOn bool
	// replicas is set if it serves a replicated queue or stands in for one, and own if it has a replica.
	replicas *queue.Placement
	own      *queue.OwnReplica
}

func (c *Collector) readQueues() []queueReading {
	running := c.runningMembers()
	standsIn := len(running) == 0 || standIn(running) == c.config.NodeName
	var readings []queueReading
	var served []*broker.Queue
	for _, vhost := range VHosts(c.broker) {
		for _, q := range c.broker.Queues(vhost) {
			remote := q.Remote()
			if remote == nil || remote.Here() {
				served = append(served, q)
				continue
			}
			r := newQueueReading(q)
			r.down = !remote.Served()
			if r.down && standsIn {
				r.standIn = true
				r.setStatus(q, lastKnown(q, r.own))
				r.replicas = lastPlacement(remote, running)
			}
			if r.down || r.own != nil {
				readings = append(readings, r)
			}
		}
	}
	statuses := Statuses(served)
	readings = slices.Grow(readings, len(served))
	for i, q := range served {
		r := newQueueReading(q)
		r.serves = true
		r.setStatus(q, &statuses[i])
		if r.own != nil {
			r.replicas = new(q.Remote().Placement())
		}
		readings = append(readings, r)
	}
	now := time.Now()
	for i := range readings {
		readings[i].at = now
	}
	return readings
}

// isUncounted reports whether this node should report the queue's counts, and does not know them.
func (r *queueReading) isUncounted() bool { return r.standIn && r.status == nil }

func newQueueReading(q *broker.Queue) queueReading {
	def := q.Definition()
	r := queueReading{vhost: label(def.VHost), name: label(def.Name), def: def}
	if replicated, ok := q.Remote().(queue.Replicated); ok {
		if own, found := replicated.OwnReplica(); found {
			r.own = &own
		}
	}
	return r
}

func (r *queueReading) setStatus(q *broker.Queue, status *queue.Status) {
	r.status = status
	if status != nil && status.Ready > 0 && status.Consumers == 0 {
		r.passesOn = PassesOn(q)
	}
}

// lastKnown returns the counts of a queue that is down. A node that has started
// since has heard none, and goes by its own replica, or else returns nil. An empty
// replica proves nothing, since it has missed all that came while its node was down.
func lastKnown(q *broker.Queue, own *queue.OwnReplica) *queue.Status {
	if status := q.Status(); !status.Unknown {
		return &status
	}
	if own != nil && own.Messages > 0 {
		return &queue.Status{Ready: own.Messages, ReadyBytes: own.Bytes}
	}
	return nil
}

// lastPlacement returns the replicas of a queue that is down, if it has any. What
// its leader said of who is online has gone stale.
func lastPlacement(remote queue.Remote, running []broker.Node) *queue.Placement {
	p := remote.Placement()
	if len(p.Replicas) == 0 {
		return nil
	}
	p.Replicas = slices.Clone(p.Replicas)
	for i := range p.Replicas {
		p.Replicas[i].Online = slices.ContainsFunc(running, func(n broker.Node) bool { return n.Name == p.Replicas[i].Node })
	}
	return &p
}

// runningMembers returns this node and those that it reaches, oldest first. A node that runs alone has none.
func (c *Collector) runningMembers() (running []broker.Node) {
	cluster := c.broker.Cluster()
	if cluster == nil {
		return nil
	}
	for _, n := range cluster.Nodes() {
		if n.Running || n.ID == cluster.Self() {
			running = append(running, n)
		}
	}
	return running
}

// standIn names the member that reports the queues that are down. Release 0.1 reports only its own.
func standIn(running []broker.Node) string {
	for _, n := range running {
		if !strings.HasPrefix(n.Release, "0.1.") {
			return n.Name
		}
	}
	return ""
}

// PassesOn reports whether a queue is made to hold messages for a while, and then to send them elsewhere.
func PassesOn(q *broker.Queue) bool {
	def := q.Definition()
	has := func(key string) bool {
		_, isArgument := def.Arguments["x-"+key]
		_, isPolicy := q.Policy().Definition[key]
		return isArgument || isPolicy
	}
	_, delays := def.Delays()
	return delays || has("message-ttl") && has("dead-letter-exchange")
}

// VHosts returns the names of all of b's vhosts.
func VHosts(b *broker.Broker) (names []string) {
	b.View(func(state *meta.State) {
		for v := range state.VHosts() {
			names = append(names, v.Name)
		}
	})
	return names
}
