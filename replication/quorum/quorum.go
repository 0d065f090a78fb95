package quorum

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/siltmq/siltmq/broker/classic"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/replication/internal/remote"
	"github.com/siltmq/siltmq/replication/multiraft"
)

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
	// IsCurrent, if set, reports whether this node's definitions have every change
	// that was made before this run. It must not block.
	IsCurrent func() bool
	Logger    *slog.Logger
}

// Type is the queue.Type of quorum queues.
type Type struct {
	config  Config
	running sync.WaitGroup
	// started is set once the queues that were defined before this run are open.
	started atomic.Bool

	mu     sync.Mutex
	queues map[uint64]*replicated
	// replicas and leaders count the queues that were first placed on each node.
	replicas, leaders map[uint64]int
	// rotation counts the calls of Place, to vary the node that wins a tie.
	rotation int
}

// New returns the type whose groups run on config's engine.
func New(config Config) *Type {
	t := &Type{
		config:   config,
		queues:   map[uint64]*replicated{},
		replicas: map[uint64]int{},
		leaders:  map[uint64]int{},
	}
	t.config.Server.UseLedger(config.Ledger)
	t.config.Engine.OnStranger(func(id uint64) {
		if r := t.find(id); r != nil {
			r.adopt()
		}
	})
	return t
}

// Close waits for the replicas that are being dropped. It comes after the engine's Close.
func (t *Type) Close() { t.running.Wait() }

// Open implements queue.Type.
func (t *Type) Open(def meta.Queue, settings queue.Settings, host queue.Host) (queue.Queue, error) {
	r := &replicated{typ: t, def: def, host: host, settings: settings, store: t.config.Ledger.Queue(def.ID, true)}
	r.unled = t.started.Load() && t.config.IsCurrent != nil && t.config.IsCurrent()
	r.start() // first, or a leader's heartbeat could have a second group opened on the same replica
	t.mu.Lock()
	t.queues[def.ID] = r
	t.count(def, 1)
	t.mu.Unlock()
	return t.config.Gateway.Open(remote.Spec{
		Name:         fmt.Sprintf("queue '%s' in vhost '%s'", def.Name, def.VHost),
		ID:           def.ID,
		Replicated:   true,
		Type:         t,
		SingleActive: settings.SingleActiveConsumer,
		Configured:   r.configure,
		Deleted:      r.delete,
		OwnReplica:   r.describe,
	}), nil
}

// Start implements queue.Type.
func (t *Type) Start() { t.started.Store(true) }

// Apply implements queue.Type.
func (t *Type) Apply(batch *queue.Batch, done func([]int, error)) {
	t.config.Gateway.Apply(t, batch, done)
}

func (t *Type) find(id uint64) *replicated {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.queues[id]
}
