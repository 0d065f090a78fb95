package broker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/core/access"
	"github.com/siltmq/siltmq/internal/core/queue"
)

const (
	// maxRunningMoves bounds a node's moves, and maxEndedMoves those that it remembers.
	maxRunningMoves = 16
	maxEndedMoves   = 100
)

// MoveAction says what becomes of the messages that a move selects.
type MoveAction string

// The actions.
const (
	// MoveToQueue sends them to the Destination.
	MoveToQueue MoveAction = "move"
	// MoveReplay sends each dead letter back to the queue that it last died in.
	MoveReplay MoveAction = "replay"
	// MoveDiscard deletes them.
	MoveDiscard MoveAction = "delete"
)

// MoveRequest selects among the messages that are ready in a queue when the move starts.
type MoveRequest struct {
	Queue       string
	Action      MoveAction
	Destination string
	Filter      queue.Filter
	// Limit bounds the messages that are moved, and Rate those in a second. Zero means no bound.
	Limit, Rate int64
	// DryRun only counts, at full speed.
	DryRun bool
}

// MoveState is how a move stands.
type MoveState string

// The states.
const (
	MoveRunning   MoveState = "running"
	MoveDone      MoveState = "done"
	MoveFailed    MoveState = "failed"
	MoveCancelled MoveState = "cancelled"
)

// MoveStatus is a move at one moment.
type MoveStatus struct {
	MoveRequest
	ID, VHost, User string
	State           MoveState
	// Error says why it failed.
	Error          string
	Started, Ended time.Time
	// Total is what the queue held at the start, and Scanned what was looked at.
	// Moved are safe in their new place, or would be after a dry run. Skipped
	// match, and stay: a replay found no queue that they died in.
	Total, Scanned, Moved, Skipped int64
	// Damaged could not be read. A move that meets any goes on, and fails in the end.
	Damaged int64
}

// moves holds a node's moves, oldest first. Each that runs has a goroutine, which close ends.
type moves struct {
	mu      sync.Mutex
	all     []*move
	closed  bool
	running sync.WaitGroup
}

// StartMove starts a move in the background, with the user's permissions. It
// ends with this node, and whatever it had not moved stays where it is.
func (s *Session) StartMove(request MoveRequest) (MoveStatus, error) {
	m := &move{session: s, request: request}
	if err := m.prepare(); err != nil {
		return MoveStatus{}, err
	}
	ms := &s.broker.moves
	ms.mu.Lock()
	defer ms.mu.Unlock()
	ended := slices.DeleteFunc(slices.Clone(ms.all), func(m *move) bool { return m.status.State == MoveRunning })
	if ms.closed {
		return MoveStatus{}, errorf(NotAllowed, "the node is stopping")
	} else if len(ms.all)-len(ended) >= maxRunningMoves {
		return MoveStatus{}, errorf(Invalid, "%d moves are running on this node, which is the limit", maxRunningMoves)
	} else if len(ended) >= maxEndedMoves {
		ms.all = slices.DeleteFunc(ms.all, func(m *move) bool { return m == ended[0] })
	}
	var life context.Context
	life, m.cancel = context.WithCancel(context.Background())
	ms.all = append(ms.all, m)
	ms.running.Go(func() {
		defer m.cancel()
		err := m.run(life)
		ms.update(m, func(status *MoveStatus) {
			status.State = MoveDone
			status.Ended = time.Now()
			if err != nil && life.Err() != nil {
				status.State = MoveCancelled
			} else if err != nil {
				status.State = MoveFailed
				status.Error = err.Error()
			}
			s.broker.log.Info("a move has ended", "vhost", status.VHost, "queue", request.Queue, "action", request.Action, "dry_run", request.DryRun,
				"user", status.User, "state", status.State, "moved", status.Moved, "error", err)
		})
	})
	return m.status, nil
}

func (ms *moves) update(m *move, change func(*MoveStatus)) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	change(&m.status)
}

// Moves lists this node's running and recent moves, oldest first. It checks no permission.
func (b *Broker) Moves() (all []MoveStatus) {
	b.moves.mu.Lock()
	defer b.moves.mu.Unlock()
	for _, m := range b.moves.all {
		all = append(all, m.status)
	}
	return all
}

// CancelMove asks one of this node's moves to stop, if the user may read its
// queue, and reports whether the vhost has it.
func (s *Session) CancelMove(id string) (found bool, err error) {
	ms := &s.broker.moves
	ms.mu.Lock()
	at := slices.IndexFunc(ms.all, func(m *move) bool { return m.status.ID == id && m.status.VHost == s.vhostName })
	if at < 0 {
		ms.mu.Unlock()
		return false, nil
	}
	m := ms.all[at]
	ms.mu.Unlock()
	if err = s.may(access.Read, queueIn(s.vhostName, m.request.Queue)); err == nil {
		m.cancel()
	}
	return true, err
}

func (ms *moves) close() {
	ms.mu.Lock()
	ms.closed = true
	for _, m := range ms.all {
		m.cancel()
	}
	ms.mu.Unlock()
	ms.running.Wait()
}
