// Package scrub reads a node's stored messages in the background, to find rot
// before a consumer does and while the other replicas are still intact.
//
// A pass reads the copies of the checkpoint and each file of the log that holds a
// live record, from the disk and at a bounded rate (msgstore/scrub.go). Only the
// indexes know which records are live, so a file with any fault is merely suspect.
// The queues are then walked, and their messages in such files are read (queues.go).
// What is damaged is a finding, and a replica's is fetched from a peer. The last walk
// of a pass is made even if nothing is suspect, since it checks the indexes too.
//
// # Invariants
//
//  1. A scrub takes no message out of a queue, and counts none as lost.
//  2. A finding lasts until its messages are mended or have left. They are looked at
//     again, and asked for again, every minute.
//  3. A node whose passes are short and find nothing writes no file (state.go).
//
// # Goroutines
//
// A Scrubber has one, which Close stops. Its lock is a leaf, and is held across no I/O.
package scrub

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// Defaults of Options.
const (
	DefaultInterval = 24 * time.Hour
	DefaultRate     = 4 << 20
)

const (
	// warmUp leaves the disk to a node that has just started.
	warmUp = 5 * time.Minute
	// recheckEvery is how often findings are looked at again.
	recheckEvery = time.Minute
)

// Options configure a Scrubber.
type Options struct {
	// Interval is the rest between two passes. With zero, they run only when they are asked for.
	Interval time.Duration
	// Rate is the bytes that are read each second.
	Rate int64
	// Path is the file that carries the progress over restarts.
	FS   disk.FS
	Path string
	// Name returns what to call a queue in the log.
	Name   func(queue uint64) string
	Logger *slog.Logger
}

// Pass describes one pass, under the names of the HTTP API.
type Pass struct {
	// Number counts the passes that were begun.
	Number  int64     `json:"number"`
	Started time.Time `json:"started_at"`
	Ended   time.Time `json:"ended_at,omitzero"`
	// Bytes were read from Files of the log.
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
	// Damaged messages were found, once for each queue, and Mended ones of those were fetched from a peer.
	Damaged int64 `json:"damaged_messages"`
	Mended  int64 `json:"mended_messages"`
	// Rewritten counts the records, blocks and checkpoint copies that were written again from memory.
	Rewritten int64 `json:"rewritten"`
	// Error says why the pass ended early.
	Error string `json:"error,omitempty"`
}

// Status is a Scrubber at one moment.
type Status struct {
	Interval time.Duration
	Rate     int64
	// Current is the pass under way, and Last the one that ended last. Either may be nil.
	Current, Last *Pass
	// Findings are by queue id.
	Findings []Finding
	// ReadBytes and Rewritten count from start-up.
	ReadBytes, Rewritten int64
}

// Damaged adds up the findings.
func (s *Status) Damaged() (messages int64) {
	for _, f := range s.Findings {
		messages += f.Messages
	}
	return messages
}

// Scrubber runs the passes of one ledger.
type Scrubber struct {
	ledger  *ledger.Ledger
	options Options
	stop    context.CancelFunc
	running sync.WaitGroup
	wake    chan struct{}

	// The goroutine's own.
	pacer               pacer
	savedAt, nextWalk   time.Time
	hasFile, saveFailed bool

	mu sync.Mutex
	// Only the goroutine changes these, so it reads them without mu.
	state                state
	readBytes, rewritten int64
	// requested is the rate of a pass that is to start at once, or zero. interrupt ends the work under way.
	requested int64
	interrupt context.CancelFunc
}

// Start returns a running Scrubber.
func Start(l *ledger.Ledger, options Options) *Scrubber {
	s := &Scrubber{ledger: l, options: options, wake: make(chan struct{}, 1), interrupt: func() {}}
	s.load()
	var life context.Context
	life, s.stop = context.WithCancel(context.Background())
	s.running.Go(func() { s.run(life) })
	return s
}

// Close stops the Scrubber, which must be done before the ledger closes.
func (s *Scrubber) Close() {
	s.stop()
	s.running.Wait()
}

// Request starts a pass from the beginning, in place of any that is under way, and
// returns the number that it gets. A rate of zero means the usual one.
func (s *Scrubber) Request(rate int64) (number int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requested = cmp.Or(rate, s.options.Rate)
	s.interrupt()
	select {
	case s.wake <- struct{}{}:
	default:
	}
	return s.state.Passes + 1
}

// Status waits for no I/O.
func (s *Scrubber) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := Status{
		Interval: s.options.Interval, Rate: s.options.Rate, Last: s.state.Last,
		Findings: slices.Clone(s.state.Findings), ReadBytes: s.readBytes, Rewritten: s.rewritten,
	}
	if current := s.state.Current; current != nil {
		status.Current = new(*current)
	}
	return status
}

// update makes a change that Status can see.
func (s *Scrubber) update(change func(*state)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.state)
}

func (s *Scrubber) run(life context.Context) {
	earliest := time.Now().Add(min(warmUp, s.options.Interval))
	recheckAt := time.Now().Add(recheckEvery)
	for life.Err() == nil {
		passAt, scheduled := s.nextPass(earliest)
		var passDue, recheckDue <-chan time.Time
		if scheduled {
			passDue = time.After(time.Until(passAt))
		}
		if len(s.state.Findings) > 0 {
			recheckDue = time.After(time.Until(recheckAt))
		}
		isDue := false
		select {
		case <-passDue:
			isDue = true
		case <-recheckDue:
		case <-s.wake:
		case <-life.Done():
			return
		}
		s.work(life, isDue)
		recheckAt = later(time.Now().Add(recheckEvery), s.nextWalk)
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// nextPass returns when a pass is to begin or go on.
func (s *Scrubber) nextPass(earliest time.Time) (at time.Time, scheduled bool) {
	if last := s.state.Last; last != nil && s.state.Current == nil {
		rested := max(time.Since(last.Ended), 0) // the clock may have been set back
		earliest = later(earliest, time.Now().Add(s.options.Interval-rested))
	}
	return earliest, s.options.Interval > 0
}

// work runs a pass if one is requested or due, and otherwise looks at the findings again.
func (s *Scrubber) work(life context.Context, isDue bool) {
	ctx, cancel := context.WithCancel(life)
	defer cancel()
	s.mu.Lock()
	s.interrupt = cancel
	requested := s.requested
	s.requested = 0
	if requested > 0 || isDue && s.state.Current == nil {
		s.state.begin()
	}
	s.mu.Unlock()
	s.pacer = pacer{rate: cmp.Or(requested, s.options.Rate)}
	if requested == 0 && !isDue {
		if err := s.recheck(ctx); err != nil && ctx.Err() == nil {
			s.options.Logger.Warn("the scrub could not look at damaged messages again", "error", err)
		}
		return
	}
	err := s.pass(ctx)
	if !errors.Is(err, context.Canceled) {
		s.end(err)
	}
	s.saveIfWorthIt()
}

// pass goes on from the state's position to the end.
func (s *Scrubber) pass(ctx context.Context) error {
	s.savedAt = time.Now()
	store := s.ledger.Store()
	for s.state.Next <= s.lastSegment() {
		found, err := store.Scrub(s.state.Next, func(bytes int64) error { return s.spend(ctx, bytes) })
		if err := cmp.Or(ctx.Err(), err); err != nil {
			return err
		}
		if found.Last == 0 && s.state.Next > 0 {
			break
		}
		s.update(func(st *state) {
			st.advance(found)
			s.rewritten += int64(found.Rewritten)
		})
		if err := s.between(ctx); err != nil {
			return err
		}
	}
	return s.walk(ctx)
}

// lastSegment is where the pass ends. It is fixed, or a log that grows faster than it is read would never let it.
func (s *Scrubber) lastSegment() uint64 {
	if s.state.Through == 0 {
		if files := s.ledger.Store().Segments(); len(files) > 0 {
			s.update(func(st *state) { st.Through = files[len(files)-1].Last })
		}
	}
	return s.state.Through
}

// between does, after a file, what cannot wait for the end of a long pass.
func (s *Scrubber) between(ctx context.Context) error {
	if time.Since(s.savedAt) >= saveEvery {
		s.save()
	}
	switch {
	case time.Now().Before(s.nextWalk):
		return nil
	case len(s.state.Suspects) > 0:
		return s.walk(ctx)
	case time.Since(s.state.checkedAt) >= recheckEvery:
		return s.recheck(ctx)
	}
	return nil
}

func (s *Scrubber) end(err error) {
	s.update(func(st *state) {
		st.Last = st.Current
		st.Current = nil
		st.Last.Ended = time.Now()
		if err != nil {
			st.Last.Error = err.Error()
		}
	})
	p := s.state.Last
	if err != nil {
		s.options.Logger.Warn("a scrub ended early", "error", err)
		return
	}
	s.options.Logger.Info("scrubbed the store", "files", p.Files, "bytes", p.Bytes, "took", p.Ended.Sub(p.Started).Round(time.Millisecond),
		"damaged_messages", p.Damaged, "mended_messages", p.Mended)
}

// spend accounts for a read, and waits for as long as the rate demands.
func (s *Scrubber) spend(ctx context.Context, bytes int64) error {
	s.update(func(st *state) {
		s.readBytes += bytes
		if st.Current != nil {
			st.Current.Bytes += bytes
		}
	})
	return s.pacer.wait(ctx, bytes)
}

// pacer spaces reads. It saves up no credit, so a slow disk is not rushed afterwards.
type pacer struct {
	rate int64
	// owed is the time that reads since the last wait should have taken.
	owed  time.Duration
	since time.Time
}

func (p *pacer) wait(ctx context.Context, bytes int64) error {
	const shortestWait = 10 * time.Millisecond
	if p.since.IsZero() {
		p.since = time.Now()
	}
	p.owed += time.Duration(float64(bytes) / float64(p.rate) * float64(time.Second))
	if p.owed < shortestWait {
		return ctx.Err()
	}
	select {
	case <-time.After(p.owed - time.Since(p.since)):
	case <-ctx.Done():
	}
	p.owed = 0
	p.since = time.Now()
	return ctx.Err()
}
