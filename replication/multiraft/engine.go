package multiraft

import (
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/replication/transport"
)

const (
	tickPeriod     = 50 * time.Millisecond
	heartbeatTicks = 2
	electionTicks  = 30
)

// Config is what an Engine is made of.
type Config struct {
	// ID is this node's in every group.
	ID     uint64
	Ledger *ledger.Ledger
	// Node is nil on a node that runs alone.
	Node   *transport.Node
	Logger *slog.Logger
	// Loops is how many goroutines share the groups. Zero means one for every two cores, and at most eight.
	Loops int
}

// Engine runs groups. Its methods are safe for concurrent use.
type Engine struct {
	id            uint64
	boot          uint64 // tells this run's proposals from an earlier one's
	ledger        *ledger.Ledger
	node          *transport.Node
	log           *slog.Logger
	nameOf        func(id uint64) string
	mended        atomic.Int64
	controlDialer transport.Dialer // of the control connections
	dataDialer    transport.Dialer // of the data connections
	room          room
	joint         joint
	loops         []*loop
	allowsOrigins func() bool
	life          context.Context
	end           context.CancelFunc
	running       sync.WaitGroup
	// pipes holds the control connections, to the peers that are alive. The map is
	// replaced under mu, and never changed.
	pipes atomic.Pointer[map[uint64]*transport.Pipe]

	mu        sync.Mutex
	addresses map[uint64]string
	snapshots map[snapshotClass]chan struct{} // a token for each that is being sent
	watchers  []func()
}

// New starts an Engine with no groups and no peers.
func New(config Config) *Engine {
	e := newEngine(config)
	for _, l := range e.loops {
		e.running.Go(l.run)
	}
	e.running.Go(e.watchRoom)
	return e
}

func newEngine(config Config) *Engine {
	e := &Engine{
		id:        config.ID,
		boot:      rand.Uint64(),
		ledger:    config.Ledger,
		node:      config.Node,
		log:       config.Logger,
		snapshots: map[snapshotClass]chan struct{}{},
	}
	count := min(cmp.Or(config.Loops, defaultLoops()), maxLoops)
	for number := range count {
		e.loops = append(e.loops, newLoop(e, number, count))
	}
	e.pipes.Store(&map[uint64]*transport.Pipe{})
	e.room.short = map[uint64]time.Time{}
	e.joint.receiving = make(chan struct{}, 1)
	e.life, e.end = context.WithCancel(context.Background())
	if e.node != nil {
		e.controlDialer = transport.Dialer{Node: e.node, Service: raftService, Run: e.runControl}
		e.dataDialer = transport.Dialer{Node: e.node, Service: raftService, Run: e.runData}
		e.node.Handle(raftService, e.servePeer)
		e.node.Handle(snapshotService, e.receiveSnapshot)
		e.node.Handle(jointService, e.serveJoint)
		e.node.Handle(fetchService, e.serveFetch)
	}
	return e
}

// Close stops the groups where they are. It calls no Machine.
func (e *Engine) Close() {
	e.end()
	e.controlDialer.Close()
	e.dataDialer.Close()
	e.running.Wait()
}

// OnStranger has adopt called, on a loop, when a leader addresses a group that
// is not open here: this node is to become one of its replicas.
func (e *Engine) OnStranger(adopt func(group uint64)) {
	e.postAll(func(l *loop) { l.adopt = adopt })
}

// Probe returns once the loops have come round and the log could be written to,
// or the Engine is closed. It does not return while either is stuck.
func (e *Engine) Probe() {
	for _, l := range e.loops {
		if !l.await(func() {}) {
			return
		}
	}
	_, _ = e.ledger.Begin().Commit() // it wrote nothing
}
