package broker

import (
	"errors"
	"time"

	"github.com/siltmq/siltmq/internal/core/access"
	"github.com/siltmq/siltmq/internal/core/move"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// MoveAction says what becomes of the messages that a move selects.
type MoveAction string

// The actions.
const (
	// MoveToQueue sends them to the Destination.
	MoveToQueue = MoveAction(move.ToQueue)
	// MoveReplay sends each dead letter back to the queue that it last died in.
	MoveReplay = MoveAction(move.Replay)
	// MoveDiscard deletes them.
	MoveDiscard = MoveAction(move.Discard)
	// MoveRewind queues again those that have left the queue and are still kept: there, or as copies in the Destination.
	MoveRewind = MoveAction(move.Rewind)
)

// MoveRequest selects among the messages that are ready in a queue when the move starts.
type MoveRequest struct {
	Queue       string
	Action      MoveAction
	Destination string
	Filter      queue.Filter
	// Past is for MoveRewind. It is no part of the stable API.
	Past queue.Past
	// Limit bounds the messages that are moved, and Rate those in a second. Zero means no bound.
	Limit, Rate int64
	// DryRun only counts, at full speed.
	DryRun bool
}

// MoveState is how a move stands.
type MoveState string

// The states.
const (
	MoveRunning   = MoveState(move.Running)
	MoveDone      = MoveState(move.Done)
	MoveFailed    = MoveState(move.Failed)
	MoveCancelled = MoveState(move.Cancelled)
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
	// Destinations divides the Moved of a replay by the queue that they went back to.
	Destinations map[string]int64
	// Notice says why a rewind may find less than it asks for. It is no part of the stable API.
	Notice string
}

// StartMove starts a move in the background, with the user's permissions. It
// ends with this node, and whatever it had not moved stays where it is.
func (s *Session) StartMove(request MoveRequest) (MoveStatus, error) {
	host, err := s.newMoveHost(request.internal())
	if err != nil {
		return MoveStatus{}, err
	}
	return s.startMove(host.request, host, host, s.recordMove)
}

func (s *Session) startMove(request move.Request, source move.Source, host move.Host, report func(move.Status)) (MoveStatus, error) {
	config := &s.broker.config
	status, err := s.broker.moves.Start(move.Config{
		Request:        request,
		ID:             RandomName("move-"),
		VHost:          s.vhostName,
		User:           s.User(),
		Source:         source,
		Host:           host,
		Report:         report,
		Memory:         config.Memory.Transfers,
		MaxMessageSize: config.Limits.MaxMessageSize,
	})
	switch {
	case errors.Is(err, move.ErrClosed):
		return MoveStatus{}, withKind(NotAllowed, err)
	case err != nil:
		return MoveStatus{}, withKind(Invalid, err)
	}
	return publicMoveStatus(status), nil
}

// newMoveHost checks the request, the user's rights and the two queues.
func (s *Session) newMoveHost(request move.Request) (*moveHost, error) {
	if err := request.Check(); err != nil {
		return nil, withKind(Invalid, err)
	}
	source, err := s.queueFor(access.Read, request.Queue)
	if err != nil && request.Action == move.Rewind {
		return nil, s.explainIfSharded(request.Queue, err)
	}
	if err != nil {
		return nil, err
	}
	host := &moveHost{session: s, request: request, source: source}
	if err := host.Permit(); err != nil {
		return nil, err
	}
	if request.Destination != "" {
		if _, err := host.destination(request.Destination); err != nil {
			return nil, err
		}
	}
	if request.Action == move.Rewind {
		return host, host.prepareRewind()
	}
	return host, nil
}

// Moves lists this node's running and recent moves, oldest first. It checks no permission.
func (b *Broker) Moves() (all []MoveStatus) {
	for _, status := range b.moves.Statuses() {
		all = append(all, publicMoveStatus(status))
	}
	return all
}

// CancelMove asks one of this node's moves to stop, if the user may read its
// queue, and reports whether the vhost has it.
func (s *Session) CancelMove(id string) (found bool, err error) {
	m := s.broker.moves.Find(s.vhostName, id)
	if m == nil {
		return false, nil
	}
	if err := s.may(access.Read, queueIn(s.vhostName, m.Status().Request.Queue)); err != nil {
		return true, err
	}
	m.Cancel()
	return true, nil
}

// The types above are part of the stable API, and so are converted field by field.

func (r *MoveRequest) internal() move.Request {
	return move.Request{
		Queue:       r.Queue,
		Action:      move.Action(r.Action),
		Destination: r.Destination,
		Filter:      r.Filter,
		Past:        r.Past,
		Limit:       r.Limit,
		Rate:        r.Rate,
		DryRun:      r.DryRun,
	}
}

func publicMoveStatus(s move.Status) MoveStatus {
	return MoveStatus{
		MoveRequest: MoveRequest{
			Queue:       s.Request.Queue,
			Action:      MoveAction(s.Request.Action),
			Destination: s.Request.Destination,
			Filter:      s.Request.Filter,
			Past:        s.Request.Past,
			Limit:       s.Request.Limit,
			Rate:        s.Request.Rate,
			DryRun:      s.Request.DryRun,
		},
		ID:      s.ID,
		VHost:   s.VHost,
		User:    s.User,
		State:   MoveState(s.State),
		Error:   s.Error,
		Started: s.Started,
		Ended:   s.Ended,
		Total:   s.Total,
		Scanned: s.Scanned,
		Moved:   s.Moved,
		Skipped: s.Skipped,
		Damaged: s.Damaged,

		Destinations: s.Destinations,
		Notice:       s.Request.Notice,
	}
}
