// Package quorum is the replicated queue type: a Raft group for each queue,
// whose entries the ledger applies, and whose leader serves the consumers.
//
// Every node opens every quorum queue, as a stand-in from package remote. Those
// that hold a replica also run its group.
//
// # Invariants
//
//  1. A publish is confirmed once a majority has synced it and the leader has applied it.
//  2. Time and consumers never enter the replicated state. The leader decides
//     what expires, overflows or is acknowledged, and proposes the removal.
//  3. Data that another member id wrote is dropped, and comes back by snapshot,
//     unless that member was the only voter.
//
// # Goroutines
//
// One for each replica that is being dropped. Close waits for them.
//
// # Lock order
//
// Type.mu, replicated.mu, leader.commanding, leader.admitting, leader.mu, then the ledger's locks.
package quorum

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/siltmq/siltmq/broker/classic"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/replication/internal/remote"
	"github.com/siltmq/siltmq/replication/multiraft"
)

// defaultSize is how many replicas a queue has when there are enough nodes.
const defaultSize = 3

// Node is a member of the cluster.
type Node struct {
	ID   uint64
	Name string
	// Drained nodes get no new replicas or leaders.
	Drained bool
}

// Config is what a Type is made of.
type Config struct {
	// Self and Ledger are those that the Engine was made with.
	Self    uint64
	Ledger  *ledger.Ledger
	Engine  *multiraft.Engine
	Classic *classic.Type
	Server  *remote.Server
	Gateway *remote.Gateway
	// Nodes returns a copy of the cluster's members, and LastNodeID the greatest
	// id that one has ever had. Neither may block.
	Nodes      func() []Node
	LastNodeID func() uint64
	Logger     *slog.Logger
}

// Type is the queue.Type of quorum queues.
type Type struct {
	config  Config
	running sync.WaitGroup

	mu     sync.Mutex
	queues map[uint64]*replicated
	// replicas and leaders count the queues that were first placed on each node.
	replicas, leaders map[uint64]int
	turn              int
}

// New returns the type whose groups run on config's engine.
func New(config Config) *Type {
	t := &Type{
		config: config,
		queues: map[uint64]*replicated{}, replicas: map[uint64]int{}, leaders: map[uint64]int{},
	}
	t.config.Engine.OnStranger(func(id uint64) {
		t.mu.Lock()
		r := t.queues[id]
		t.mu.Unlock()
		if r != nil {
			r.adopt()
		}
	})
	return t
}

// Close follows the engine's.
func (t *Type) Close() { t.running.Wait() }

// Open implements queue.Type.
func (t *Type) Open(def meta.Queue, settings queue.Settings, host queue.Host) (queue.Queue, error) {
	r := &replicated{typ: t, def: def, host: host, settings: settings, store: t.config.Ledger.Queue(def.ID, true)}
	t.mu.Lock()
	t.queues[def.ID] = r
	t.count(def, 1)
	t.mu.Unlock()
	r.start()
	return t.config.Gateway.Open(remote.Spec{
		Name: fmt.Sprintf("queue '%s' in vhost '%s'", def.Name, def.VHost),
		ID:   def.ID, Replicated: true, Type: t, SingleActive: settings.SingleActiveConsumer, Configured: r.configure, Deleted: r.delete,
	}), nil
}

func (t *Type) count(def meta.Queue, n int) {
	for i, id := range def.Members {
		t.replicas[id] += n
		if i == 0 {
			t.leaders[id] += n
		}
	}
}

// Start implements queue.Type.
func (t *Type) Start() {}

// Apply implements queue.Type.
func (t *Type) Apply(batch *queue.Batch, done func([]int, error)) {
	t.config.Gateway.Apply(t, batch, done)
}

func sizeOf(def *meta.Queue) int {
	size, _ := wire.Int(def.Arguments["x-quorum-initial-group-size"])
	return cmp.Or(int(size), defaultSize)
}

// Place implements queue.Placer. The leader is on this node, unless the queue
// asks for the one with the fewest.
func (t *Type) Place(def *meta.Queue) {
	nodes := t.config.Nodes()
	t.mu.Lock()
	defer t.mu.Unlock()
	// Queues that are defined together are not counted yet, so ties go round.
	t.turn++
	nodes = slices.Concat(nodes[t.turn%len(nodes):], nodes[:t.turn%len(nodes)])
	locator, _ := def.Arguments["x-queue-leader-locator"].(string)
	leader := slices.MinFunc(nodes, func(a, b Node) int {
		if locator == "" || locator == "client-local" {
			return cmp.Or(t.compareFitness(a, b), compareBools(b.ID == t.config.Self, a.ID == t.config.Self))
		}
		return cmp.Or(t.compareFitness(a, b), cmp.Compare(t.leaders[a.ID], t.leaders[b.ID]))
	})
	def.Members = t.fill([]uint64{leader.ID}, sizeOf(def), nodes)
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

func (t *Type) fit(n Node) bool { return !n.Drained && t.config.Engine.Live(n.ID) }

func (t *Type) compareFitness(a, b Node) int { return compareBools(t.fit(b), t.fit(a)) }

// fill adds the nodes with the fewest replicas until there are size. It needs mu.
func (t *Type) fill(members []uint64, size int, nodes []Node) []uint64 {
	slices.SortStableFunc(nodes, func(a, b Node) int {
		return cmp.Or(t.compareFitness(a, b), cmp.Compare(t.replicas[a.ID], t.replicas[b.ID]))
	})
	for _, n := range nodes {
		if len(members) < size && !slices.Contains(members, n.ID) {
			members = append(members, n.ID)
		}
	}
	return members
}

func (t *Type) node(matches func(Node) bool) (Node, bool) {
	nodes := t.config.Nodes()
	if i := slices.IndexFunc(nodes, matches); i >= 0 {
		return nodes[i], true
	}
	return Node{}, false
}

// HandOver asks this node's leaders to pass the lead on, and returns how many
// of them have a fit node to pass it to.
func (t *Type) HandOver() (leading int) {
	fit := map[uint64]bool{}
	for _, n := range t.config.Nodes() {
		fit[n.ID] = t.fit(n) && n.ID != t.config.Self
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.queues {
		if g := r.currentGroup(); g != nil {
			if status := g.Status(); status.Leader == t.config.Self && slices.ContainsFunc(status.Voters, func(id uint64) bool { return fit[id] }) {
				g.Transfer(0, func(id uint64) bool { return fit[id] })
				leading++
			}
		}
	}
	return leading
}
