package multiraft

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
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
}

// Engine runs groups. Its methods are safe for concurrent use.
type Engine struct {
	id            uint64
	boot          uint64 // tells this run's proposals from an earlier one's
	ledger        *ledger.Ledger
	node          *transport.Node
	log           *slog.Logger
	controlDialer transport.Dialer // of the control connections
	dataDialer    transport.Dialer // of the data connections
	room          room
	intake        intake
	allowsOrigins func() bool
	life          context.Context
	end           context.CancelFunc
	running       sync.WaitGroup
	synced        atomic.Uint64 // the last write that is on disk

	mu        sync.Mutex
	tasks     []func()
	wakeup    chan struct{}
	addresses map[uint64]string
	snapshots map[snapshotClass]chan struct{} // a token for each that is being sent
	pipes     map[uint64]*transport.Pipe      // the control connections, to the peers that are alive
	watchers  []func()

	// The loop's own.
	groups map[uint64]*Group
	// dirty holds the groups for which Raft may have work in this round, and
	// awake those that tick.
	dirty, awake map[*Group]struct{}
	dataConns    map[uint64]*dataConn
	writes       []write         // not yet in the log
	unsynced     []unsyncedWrite // in order
	stuck        bool            // the writes wait for disk space
	lastWrite    uint64
	lastPosition msgstore.Address
	adopt        func(group uint64)
	receipts     []ledger.Receipt
	encoded      []byte
}

// New starts an Engine with no groups and no peers.
func New(config Config) *Engine {
	e := newEngine(config)
	e.running.Go(e.run)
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
		wakeup:    make(chan struct{}, 1),
		snapshots: map[snapshotClass]chan struct{}{},
		pipes:     map[uint64]*transport.Pipe{},
		groups:    map[uint64]*Group{},
		dirty:     map[*Group]struct{}{},
		awake:     map[*Group]struct{}{},
		dataConns: map[uint64]*dataConn{},
	}
	e.room.short = map[uint64]time.Time{}
	e.life, e.end = context.WithCancel(context.Background())
	if e.node != nil {
		e.controlDialer = transport.Dialer{Node: e.node, Service: raftService, Run: e.runControl}
		e.dataDialer = transport.Dialer{Node: e.node, Service: raftService, Run: e.runData}
		e.node.Handle(raftService, e.servePeer)
		e.node.Handle(snapshotService, e.receiveSnapshot)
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

// OnStranger has adopt called, on the loop, when a leader addresses a group
// that is not open here: this node is to become one of its replicas.
func (e *Engine) OnStranger(adopt func(group uint64)) { e.post(func() { e.adopt = adopt }) }

// post has the loop run task in its next round.
func (e *Engine) post(task func()) {
	e.mu.Lock()
	e.tasks = append(e.tasks, task)
	e.mu.Unlock()
	e.wakeLoop()
}

func (e *Engine) wakeLoop() {
	select {
	case e.wakeup <- struct{}{}:
	default:
	}
}

// await runs task on the loop, and reports whether it did.
func (e *Engine) await(task func()) bool {
	done := make(chan struct{})
	e.post(func() {
		task()
		close(done)
	})
	select {
	case <-done:
		return true
	case <-e.life.Done():
		return false
	}
}

// run is the loop. Each round runs the posted tasks, ticks the groups that are
// awake if that is due, does what Raft then asks for, and ends in one flush.
func (e *Engine) run() {
	var tick <-chan time.Time
	var tasks []func()
	for {
		if tick == nil && len(e.awake)+len(e.writes) > 0 {
			tick = time.After(tickPeriod)
		}
		ticked := false
		select {
		case <-e.wakeup:
		case <-tick:
			tick = nil
			ticked = true
		case <-e.life.Done():
			return
		}
		e.mu.Lock()
		tasks, e.tasks = e.tasks, tasks // a swap, so that both arrays are used again
		e.mu.Unlock()
		for _, task := range tasks {
			task()
		}
		clear(tasks)
		tasks = tasks[:0]
		if ticked {
			for g := range e.awake {
				g.tick()
			}
		}
		e.answerSynced()
		e.drainOutboxes()
		for len(e.dirty) > 0 {
			e.handleReady()
		}
		e.store()
		e.releaseIntake()
	}
}

// Probe returns once the loop has come round and the log could be written to,
// or the Engine is closed. It does not return while either is stuck.
func (e *Engine) Probe() {
	if e.await(func() {}) {
		_, _ = e.ledger.Begin().Commit() // it wrote nothing
	}
}
