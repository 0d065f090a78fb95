package multiraft

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

// maxLoops is where more loops would only split the batches.
const maxLoops = 8

// defaultLoops leaves half of the cores to the connections, which do as much for each message.
func defaultLoops() int { return min(max(runtime.GOMAXPROCS(0)/2, 1), maxLoops) }

// loop is one goroutine that runs a share of the groups. A group stays with the loop of its id.
type loop struct {
	*Engine
	number int // its place among the loops
	intake intake
	synced atomic.Uint64 // the last write that is on disk

	// ticking says that the loop will look at its tasks within a tick, without being woken.
	ticking atomic.Bool

	tasksMu sync.Mutex
	tasks   []task
	wakeup  chan struct{}

	// The rest is the goroutine's own.
	groups map[uint64]*Group
	// dirty holds the groups for which Raft may have work in this round, and awake those that tick.
	dirty []*Group
	awake map[*Group]struct{}
	// inFlight counts the groups that lead, and wait for proposals to be applied.
	inFlight int
	// arrived holds the bundles of the entries that Raft is given in this round.
	arrived  map[bundle.ID]*bundle.Bundle
	retained retained

	dataConns map[uint64]*dataConn
	frames    []*outFrame
	encoded   []byte

	writes       []write         // not yet in the log
	unsynced     []unsyncedWrite // in order
	stuck        bool            // the writes wait for disk space
	writing      bool            // it is counted in room.writers
	appends      ledger.Appends
	planner      ledger.Planner
	portions     []portion
	lastWrite    uint64
	lastPosition msgstore.Address

	adopt    func(group uint64)
	receipts []ledger.Receipt
}

// task is work for a loop. The two most frequent kinds need no closure.
type task struct {
	run      func()
	proposal proposal // if it has a group
	// proposed is the size of a promise of room that has ended.
	proposed int
}

func newLoop(e *Engine, number, count int) *loop {
	l := &loop{
		Engine:    e,
		number:    number,
		wakeup:    make(chan struct{}, 1),
		groups:    map[uint64]*Group{},
		awake:     map[*Group]struct{}{},
		arrived:   map[bundle.ID]*bundle.Bundle{},
		dataConns: map[uint64]*dataConn{},
	}
	l.intake.budget = intakeBudget / uint64(count)
	return l
}

// loopOf returns the loop that runs a group.
func (e *Engine) loopOf(group uint64) *loop { return e.loops[group%uint64(len(e.loops))] }

// postAll has each loop run task in its next round.
func (e *Engine) postAll(task func(*loop)) {
	for _, l := range e.loops {
		l.post(func() { task(l) })
	}
}

// post has the loop run task in its next round.
func (l *loop) post(run func()) {
	l.add(task{run: run})
	l.wakeLoop()
}

func (l *loop) add(t task) {
	l.tasksMu.Lock()
	defer l.tasksMu.Unlock()
	l.tasks = append(l.tasks, t)
}

func (l *loop) wakeLoop() {
	select {
	case l.wakeup <- struct{}{}:
	default:
	}
}

// await runs task on the loop, and reports whether it did.
func (l *loop) await(task func()) bool {
	done := make(chan struct{})
	l.post(func() {
		task()
		close(done)
	})
	select {
	case <-done:
		return true
	case <-l.life.Done():
		return false
	}
}

// run is the goroutine. Each round runs the posted tasks, ticks the groups that are
// awake if that is due, and does what Raft then asks for. It ends in one frame for
// each connection, and one flush.
func (l *loop) run() {
	var tick <-chan time.Time
	var tasks []task
	for {
		if tick == nil && len(l.awake)+len(l.writes) > 0 {
			tick = time.After(tickPeriod)
			l.ticking.Store(true)
		}
		ticked := false
		select {
		case <-l.wakeup:
		case <-tick:
			tick = nil
			l.ticking.Store(false) // before the tasks are taken
			ticked = true
		case <-l.life.Done():
			return
		}
		l.tasksMu.Lock()
		tasks, l.tasks = l.tasks, tasks // a swap, so that both arrays are used again
		l.tasksMu.Unlock()
		l.runTasks(tasks)
		clear(tasks)
		tasks = tasks[:0]
		if ticked {
			for g := range l.awake {
				g.tick()
			}
		}
		l.answerSynced()
		l.drainOutboxes()
		l.handleReady()
		l.sendFrames()
		l.store()
		l.releaseIntake()
	}
}

func (l *loop) runTasks(tasks []task) {
	proposed := 0
	for i := range tasks {
		switch t := &tasks[i]; {
		case t.run != nil:
			t.run()
		case t.proposal.group != nil:
			t.proposal.group.gather(&t.proposal)
		default:
			proposed += t.proposed
		}
	}
	if proposed != 0 {
		l.room.addProposing(-proposed)
	}
}
