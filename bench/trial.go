package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"
)

// phases are the suffixes of the names of a scenario's measurements.
func (s Scenario) phases() []string {
	if s.Kind == backlogKind {
		return []string{"-fill", "-drain"}
	}
	return []string{""}
}

// trial runs a scenario once, and returns a Result for each phase that it reached.
func (s Scenario) trial(ctx context.Context, b Broker, out io.Writer) (results []Result, err error) {
	cfg := s.Config
	cfg.URL = b.URL
	if s.Kind == backlogKind || s.isOperations() {
		cfg.Consumers = 0
	}
	r := newRun(cfg, out)
	r.series.probe = newProbe(ctx, b)
	defer func() { err = errors.Join(err, r.remove(ctx)) }()
	switch s.Kind {
	case shovelKind:
		r.api, _ = b.api() // checked already
	case rpcKind, declareKind, exclusiveKind:
		r.operations = &operations{run: r, scenario: s}
	case stragglersKind:
		result, err := withStragglers(ctx, r, b.BeforeDrain)
		return []Result{result}, err
	}
	result, err := r.execute(ctx)
	if err == nil {
		err = b.BeforeDrain()
	}
	if err != nil || s.Kind != backlogKind {
		return []Result{result}, err
	}
	drained, err := r.drain(ctx, s.Config.Consumers, result)
	return []Result{result, drained}, err
}

// drain takes back, and so verifies, all that a run without consumers published.
func (r *run) drain(ctx context.Context, consumers int, filled Result) (Result, error) {
	cfg := r.cfg
	cfg.Queue = r.name
	cfg.Producers = 0
	cfg.Consumers = consumers
	cfg.Messages = filled.published
	cfg.Duration = 0
	d := newRun(cfg, r.report.out)
	d.series.probe = r.series.probe
	result, err := d.execute(ctx)
	result.durability = filled.durability
	return result, err
}

// withStragglers runs a flow while a trickle into another queue keeps a little of
// every segment alive. At the end the trickle must have survived compaction.
func withStragglers(ctx context.Context, flow *run, beforeDrain func() error) (Result, error) {
	cfg := flow.cfg
	cfg.Producers = 1
	cfg.Consumers = 0
	cfg.Queues = 1
	cfg.Fanout = false
	cfg.Rate /= stragglerShare
	cfg.Messages = (cfg.Messages + stragglerShare - 1) / stragglerShare
	trickle := newRun(cfg, io.Discard)
	trickling, stop := context.WithCancel(ctx)
	defer stop()
	var left Result
	var background errgroup.Group
	background.Go(func() (err error) {
		left, err = trickle.execute(trickling)
		return err
	})
	result, err := flow.execute(ctx)
	if err != nil {
		stop()
	}
	trickleErr := background.Wait()
	if err == nil && trickleErr == nil {
		err = beforeDrain()
	}
	if err == nil && trickleErr == nil && left.published > 0 {
		_, trickleErr = trickle.drain(ctx, 1, left)
	}
	if trickleErr != nil {
		err = cmp.Or(err, fmt.Errorf("stragglers: %w", trickleErr))
	}
	return result, errors.Join(err, trickle.remove(ctx))
}
