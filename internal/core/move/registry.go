package move

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"
)

const (
	// maxRunning bounds a node's moves, and maxEnded those that it remembers.
	maxRunning = 16
	maxEnded   = 100
)

// The reasons for which a move cannot start.
var (
	ErrClosed  = errors.New("the node is stopping")
	ErrTooMany = fmt.Errorf("%d moves are running on this node, which is the limit", maxRunning)
)

// Registry runs a node's moves, and remembers the latest that have ended.
type Registry struct {
	log     *slog.Logger
	running sync.WaitGroup

	mu sync.Mutex
	// moves has the oldest first.
	moves  []*Move
	closed bool
}

// NewRegistry returns an empty Registry that logs the end of each move.
func NewRegistry(log *slog.Logger) *Registry { return &Registry{log: log} }

// Start starts a move in the background, and returns its first status.
func (r *Registry) Start(config Config) (Status, error) {
	depth := config.Source.Status()
	first := Status{
		Request: config.Request,
		ID:      config.ID,
		VHost:   config.VHost,
		User:    config.User,
		State:   Running,
		Started: time.Now(),
		Total:   depth.Ready + depth.Unacked,
	}
	if config.Request.Action == Rewind {
		first.Total = depth.Kept.Messages
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.makeRoom(); err != nil {
		return Status{}, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	m := &Move{config: config, cancel: cancel, status: first}
	r.moves = append(r.moves, m)
	r.running.Go(func() {
		defer cancel()
		m.report(first)
		err := m.run(ctx)
		r.finish(m, err, ctx.Err() != nil)
	})
	return first, nil
}

// makeRoom needs r.mu.
func (r *Registry) makeRoom() error {
	var ended []int
	for i, m := range r.moves {
		if m.Status().State != Running {
			ended = append(ended, i)
		}
	}
	switch {
	case r.closed:
		return ErrClosed
	case len(r.moves)-len(ended) >= maxRunning:
		return ErrTooMany
	case len(ended) >= maxEnded:
		r.moves = slices.Delete(r.moves, ended[0], ended[0]+1)
	}
	return nil
}

func (r *Registry) finish(m *Move, err error, cancelled bool) {
	m.update(func(s *Status) {
		s.Ended = time.Now()
		switch {
		case err == nil:
			s.State = Done
		case cancelled:
			s.State = Cancelled
		default:
			s.State = Failed
			s.Error = err.Error()
		}
		// Whoever sees the new state finds this line in the log.
		r.log.Info("a move has ended", "vhost", s.VHost, "queue", s.Request.Queue, "action", s.Request.Action,
			"dry_run", s.Request.DryRun, "user", s.User, "state", s.State, "moved", s.Moved, "error", err)
		m.report(*s)
	})
}

func (m *Move) report(s Status) {
	if m.config.Report != nil {
		m.config.Report(s)
	}
}

// Statuses lists the running and recent moves, oldest first.
func (r *Registry) Statuses() (all []Status) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.moves {
		all = append(all, m.Status())
	}
	return all
}

// Find returns one of a vhost's moves, or nil.
func (r *Registry) Find(vhost, id string) *Move {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.moves {
		if m.config.ID == id && m.config.VHost == vhost {
			return m
		}
	}
	return nil
}

// Close cancels the moves, waits for them, and refuses any more.
func (r *Registry) Close() {
	r.mu.Lock()
	r.closed = true
	for _, m := range r.moves {
		m.Cancel()
	}
	r.mu.Unlock()
	r.running.Wait()
}
