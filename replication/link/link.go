package link

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/broker"
)

// ErrFinished ends a link whose work is done.
var ErrFinished = errors.New("the link has moved all that it was to")

// Spec describes a Link.
type Spec struct {
	Connector
	// Run connects and moves messages until ctx ends or something fails.
	Run func(ctx context.Context, a *Attempt) error
	// ReconnectDelay is the pause between attempts. With zero there is only
	// one, until Restart.
	ReconnectDelay time.Duration
	// Finished, if set, is called after Run has returned ErrFinished and the
	// connections are closed. It must not wait for Stop.
	Finished func()
	Logger   *slog.Logger
}

// Link keeps trying to move messages until it is stopped.
type Link struct {
	spec     Spec
	stop     context.CancelFunc
	running  sync.WaitGroup
	failures atomic.Int64 // since the start

	mu         sync.Mutex
	health     broker.LinkHealth
	lastCause  string // health.LastError without its detail
	endAttempt context.CancelFunc
}

// Start runs a link in the background.
func Start(spec Spec) *Link {
	ctx, stop := context.WithCancel(context.Background())
	l := &Link{spec: spec, stop: stop, health: broker.LinkHealth{State: broker.LinkStarting, Since: time.Now()}}
	l.running.Go(func() {
		for ctx.Err() == nil {
			l.attempt(ctx)
		}
	})
	return l
}

// Stop ends the link, even one that is connecting, and waits for it.
func (l *Link) Stop() {
	l.stop()
	l.running.Wait()
}

// Restart drops the connections, or cuts the pause short, and connects again.
func (l *Link) Restart() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.endAttempt != nil {
		l.endAttempt()
	}
}

// Health returns the link's state and counts.
func (l *Link) Health() broker.LinkHealth {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.health
}

func (l *Link) update(change func(*broker.LinkHealth)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.health)
}

// enter changes the state. A cause is kept as the last error, and logged unless it is a repeat.
func (l *Link) enter(state broker.LinkState, cause error) { l.enterWith(state, cause, "") }

// enterWith is enter with a detail after the cause. A change of the detail alone is not logged.
func (l *Link) enterWith(state broker.LinkState, cause error, detail string) {
	l.mu.Lock()
	h := &l.health
	isNewCause := cause != nil && l.lastCause != cause.Error()
	changed := h.State != state || isNewCause
	if h.State != state {
		h.State = state
		h.Since = time.Now()
	}
	if cause != nil {
		l.lastCause = cause.Error()
		h.LastError = l.lastCause + detail
	}
	l.mu.Unlock()
	if changed && cause != nil {
		l.spec.Logger.Warn("link is in trouble", "state", state, "reason", cause.Error()+detail)
	} else if changed {
		l.spec.Logger.Info("link changed state", "state", state)
	}
}

// attempt runs the link once, and then pauses.
func (l *Link) attempt(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	l.mu.Lock()
	l.endAttempt = cancel
	l.mu.Unlock()

	a := &Attempt{link: l}
	err := l.spec.Run(ctx, a)
	a.end()
	l.update(func(h *broker.LinkHealth) { h.InFlight = 0 })
	var retry <-chan time.Time
	switch {
	case errors.Is(err, ErrFinished):
		l.enter(broker.LinkFinished, nil)
		if l.spec.Finished != nil {
			l.spec.Finished()
		}
	case ctx.Err() != nil:
		l.update(func(h *broker.LinkHealth) {
			h.State = broker.LinkStarting
			h.Since = time.Now()
		})
	default:
		l.failures.Add(1)
		l.enter(broker.LinkFailed, err)
		if l.spec.ReconnectDelay > 0 {
			retry = time.After(l.spec.ReconnectDelay)
		}
	}
	select {
	case <-retry:
	case <-ctx.Done():
	}
}
