package multiraft

import (
	"sync"

	"github.com/siltmq/siltmq/internal/base/invariant"
)

const (
	// intakeBudget bounds the bytes of ordinary groups' entries that were read from
	// peers and are not yet on disk, apart from one message for each reader.
	intakeBudget = 32 << 20
	// maxTasks is the backlog at which the loop gets no further messages for
	// ordinary groups that are cheap to repeat. Their readers must not wait.
	maxTasks = 1 << 17
)

// intake holds back the readers of data connections while the log is behind them.
// Its counts are watermarks, in bytes since the start: all that was received before
// the oldest unfinished write is finished. So a write that is dropped needs no refund.
type intake struct {
	budget uint64 // its loop's share of intakeBudget

	mu                 sync.Mutex
	received, finished uint64
	progressed         chan struct{} // if anyone waits, closed when finished grows

	// The loop's own. stepped is what Raft has been given, and earlier what it
	// had been given before this round.
	stepped, earlier uint64
}

// admit waits until size more bytes may be posted to the loop, and reports
// false if either channel was closed first.
func (in *intake) admit(size int, closed, stopped <-chan struct{}) bool {
	for {
		in.mu.Lock()
		if in.received-in.finished < in.budget {
			in.received += uint64(size)
			in.mu.Unlock()
			return true
		}
		if in.progressed == nil {
			in.progressed = make(chan struct{})
		}
		progressed := in.progressed
		in.mu.Unlock()
		select {
		case <-progressed:
		case <-closed:
			return false
		case <-stopped:
			return false
		}
	}
}

// releaseIntake ends a round of the loop, by letting the readers go on as far as the log has come.
func (l *loop) releaseIntake() {
	in := &l.intake
	in.earlier = in.stepped
	finished := in.stepped
	// Writes that wait for disk space do not count. The entries that make room must
	// get past them, and further bodies are declined anyway.
	if len(l.writes) > 0 && !l.stuck {
		finished = min(finished, l.writes[0].intake)
	}
	if len(l.unsynced) > 0 {
		finished = min(finished, l.unsynced[0].intake)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if finished <= in.finished {
		return
	}
	in.finished = finished
	if invariant.Enabled {
		in.checkWatermarks()
	}
	if in.progressed != nil {
		close(in.progressed)
		in.progressed = nil
	}
}

// postFor is post for a peer's message without entries. One for an ordinary group is
// dropped if the loop is far behind, which Raft takes as it does any loss.
func (l *loop) postFor(group uint64, run func()) {
	l.tasksMu.Lock()
	if isUrgent(group) || len(l.tasks) < maxTasks {
		l.tasks = append(l.tasks, task{run: run})
	}
	l.tasksMu.Unlock()
	l.wakeLoop()
}
