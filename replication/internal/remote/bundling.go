package remote

import (
	"math/bits"

	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/msgstore"
)

// A batch's messages are copied once, into bundles for each set of nodes that any
// of them go to. Its parts only name them. The comment in multiraft's attach.go
// follows a bundle from here to the replicas.

const (
	// maxPinned is how much a queue's unanswered parts may keep in memory of bundles that
	// are mostly for others. Beyond it, that queue's messages get bundles of their own.
	maxPinned = 2 * maxUnanswered
	// fullBundle is the size at which a batch is cut into another bundle. A larger
	// one would grow the receive buffer of every connection that it crosses.
	fullBundle = 240 << 10
	// largeBatch is the size from which a batch is not cut. An entry needs all its bundles
	// at once. A cache keeps one of any size, but many small ones push each other out.
	largeBatch = bundle.Large
	// slowLink is the backlog at which a node that only follows is left to its leaders.
	slowLink = 4 << 20
)

// nodeSet has a bit for each node. Ids that are 64 apart share one, which costs at most a needless copy.
type nodeSet uint64

func setOf(nodes ...uint64) (set nodeSet) {
	for _, id := range nodes {
		set |= 1 << (id % 64)
	}
	return set
}

func (s nodeSet) has(node uint64) bool { return s&setOf(node) != 0 }

// destination is where a message goes. Those with the same one share a bundle.
type destination struct {
	// serving are the nodes that serve its queues, and replicas those that store them.
	serving, replicas nodeSet
	// lagging is one of its queues that is past maxPinned, if any is.
	lagging *Queue
}

// destinationOf also returns how many of targets are reached through a Gateway.
func destinationOf(targets []queue.Queue) (to destination, count int) {
	for _, target := range targets {
		q := standIn(target)
		if q == nil {
			continue
		}
		count++
		to.serving |= nodeSet(q.serving.Load())
		to.replicas |= nodeSet(q.replicas.Load())
		if q.lagging.Load() {
			to.lagging = q
		}
	}
	return to, count
}

// standIn returns the Queue behind a target, or nil.
func standIn(target queue.Queue) *Queue {
	if e, isEntrance := target.(*entrance); isEntrance {
		return e.Queue
	}
	q, _ := target.(*Queue)
	return q
}

// plannedBundle is one that a batch is about to fill.
type plannedBundle struct {
	to          destination
	count, size int
	*bundle.Bundle
}

// bundleUp puts the messages for this Gateway's queues in bundles, unless an earlier
// call has for the same batch. It returns where each message is, and the new bundles.
func (g *Gateway) bundleUp(batch *queue.Batch) ([]bundle.Share, []plannedBundle) {
	shares := batch.Shares
	if shares == nil {
		shares = make([]bundle.Share, len(batch.Messages))
	}
	var planned []plannedBundle
	places := map[destination]int{}
	var payloads []msgstore.SharedPayload
	var last []queue.Queue
	var count, place int
	cuts := !isLarge(batch)
	// Until a message is added, its Index is its place in planned, counted from 1.
	for i := range batch.Messages {
		m := &batch.Messages[i]
		if shares[i].Bundle != nil || len(m.Queues) == 0 {
			continue
		}
		if len(last) != len(m.Queues) || &last[0] != &m.Queues[0] {
			last = m.Queues
			var to destination
			to, count = destinationOf(last)
			if count > 0 && (len(planned) == 0 || planned[place].to != to) {
				place = placeOf(to, places, &planned)
			}
		}
		if count == 0 {
			continue
		}
		if count > 1 && shares[i].Payload == nil {
			if payloads == nil {
				payloads = make([]msgstore.SharedPayload, len(batch.Messages))
			}
			shares[i].Payload = &payloads[i]
		}
		size := queue.Envelope(&m.Content).PlainSize()
		if p := &planned[place]; cuts && p.count > 0 && p.size+size > fullBundle {
			delete(places, p.to)
			place = placeOf(p.to, places, &planned)
		}
		planned[place].count++
		planned[place].size += size
		shares[i].Index = place + 1
	}
	g.fill(planned, batch.Messages, shares)
	return shares, planned
}

// isLarge reports whether a batch's bundles would take about largeBatch or more.
func isLarge(batch *queue.Batch) bool {
	const usualOverhead = 64
	size := 0
	for i := range batch.Messages {
		m := &batch.Messages[i]
		size += len(m.Body) + len(m.Properties) + usualOverhead
	}
	return size >= largeBatch
}

// sizeOfBundles returns the size of all bundles of a batch, also those that an earlier call made.
func sizeOfBundles(shares []bundle.Share) (size int) {
	for _, share := range shares {
		if share.Bundle != nil && share.Index == 0 { // each has one first message
			size += share.Bundle.Size()
		}
	}
	return size
}

func placeOf(to destination, places map[destination]int, planned *[]plannedBundle) int {
	place, known := places[to]
	if !known {
		place = len(*planned)
		places[to] = place
		*planned = append(*planned, plannedBundle{to: to})
	}
	return place
}

func (g *Gateway) fill(planned []plannedBundle, messages []queue.Message, shares []bundle.Share) {
	for i := range messages {
		share := &shares[i]
		if share.Bundle != nil || share.Index == 0 {
			continue
		}
		m := &messages[i]
		p := &planned[share.Index-1]
		if p.Bundle == nil {
			p.Bundle = bundle.New(bundle.ID{Run: g.boot, Number: g.lastBundle.Add(1)}, p.count, p.size+len(m.Origin))
		}
		attributes := bundle.Attributes{TTL: m.TTL, Delay: m.Delay, Priority: m.Priority, Persistent: m.Persistent, Rewound: m.Rewound}
		share.Ref = p.Add(queue.Envelope(&m.Content), attributes, share.Payload)
	}
	for _, p := range planned {
		p.Seal()
	}
}

// loan is a bundle that a Server keeps for the parts that name it.
type loan struct {
	link   *link
	bundle *bundle.Bundle
}

// spread gives new bundles to the nodes that serve their queues. If those are
// several, each would send it to the other replicas, so they get it from here too.
// The loans outlast the caller, since another queue type may have parts that name them.
func (g *Gateway) spread(planned []plannedBundle) (endLoans func()) {
	var loans []loan
	here := setOf(g.self)
	for _, p := range planned {
		if p.to.serving&^here == 0 {
			continue
		}
		links := g.recipients(p.to)
		p.Holders = append(p.Holders, g.self)
		for _, l := range links {
			p.Holders = append(p.Holders, l.node)
		}
		g.server.cache().Add(p.Bundle)
		for _, l := range links {
			if p.to.serving.has(l.node) {
				l.lend(p.Bundle)
				loans = append(loans, loan{link: l, bundle: p.Bundle})
			} else {
				head, rest := p.Encode()
				l.data.SendShared(kindReplicaBundle, head, rest)
			}
		}
	}
	if len(loans) == 0 {
		return func() {}
	}
	return expiring(func() {
		for _, lent := range loans {
			lent.link.endLoan(lent.bundle)
		}
	})
}

// recipients returns the links to the nodes that get a bundle from here.
func (g *Gateway) recipients(to destination) (links []*link) {
	several := bits.OnesCount64(uint64(to.serving)) > 1
	for _, l := range *g.links.Load() {
		follows := several && to.replicas.has(l.node)
		if l.takesBundles && (to.serving.has(l.node) || follows && l.data.Queued() < slowLink) {
			links = append(links, l)
		}
	}
	return links
}

// lend has the Server hold a bundle until endLoan, and sends it unless that holds it already.
func (l *link) lend(b *bundle.Bundle) {
	l.lending.Lock()
	defer l.lending.Unlock()
	l.loans[b]++
	if l.loans[b] == 1 {
		head, rest := b.Encode()
		l.data.SendShared(kindBundle, head, rest)
	}
}

func (l *link) endLoan(b *bundle.Bundle) {
	l.lending.Lock()
	defer l.lending.Unlock()
	l.loans[b]--
	if l.loans[b] == 0 {
		delete(l.loans, b)
		l.remote.Send(kindForget, b.ID.Append(nil))
	}
}
