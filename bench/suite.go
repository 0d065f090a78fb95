package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/siltmq/siltmq/internal/base/printable"
)

// Measure runs every scenario on every broker, with the brokers taking turns at
// each repeat, and writes progress to out. A failure ends that scenario on that
// broker alone. The Results hold all that was measured, even with an error.
func Measure(ctx context.Context, scenarios []Scenario, brokers []Broker, out io.Writer) (Results, error) {
	results := Results{Version: resultsVersion, Started: time.Now().UTC().Truncate(time.Millisecond), Hardware: thisMachine()}
	brokers = slices.Clone(brokers)
	if err := prepare(ctx, scenarios, brokers); err != nil {
		return results, err
	}
	alone := len(scenarios) == 1 && len(brokers) == 1
	var failures []error
	var pause cooldown
	for _, s := range scenarios {
		if ctx.Err() != nil {
			failures = append(failures, errInterrupted)
			break
		}
		perBroker := make([]*brokerRuns, len(brokers))
		for i, b := range brokers {
			perBroker[i] = newBrokerRuns(s, b, out, alone)
		}
		s.runRounds(ctx, perBroker, &pause)
		for phase := range s.phases() {
			for _, runs := range perBroker {
				results.Measurements = append(results.Measurements, runs.phases[phase].summarised())
			}
		}
		for _, runs := range perBroker {
			if runs.err != nil && alone {
				return results, runs.err
			} else if runs.err != nil {
				failures = append(failures, fmt.Errorf("%q on %q: %w", s.Name, runs.broker.Name, runs.err))
			}
		}
	}
	if len(failures) > 1 {
		return results, fmt.Errorf("%w (and %d more failures)", failures[0], len(failures)-1)
	}
	return results, errors.Join(failures...)
}

// prepare finds bad input before any time is spent, and names the brokers.
func prepare(ctx context.Context, scenarios []Scenario, brokers []Broker) error {
	for _, s := range scenarios {
		if err := s.validate(); err != nil && len(scenarios) > 1 {
			return fmt.Errorf("scenario %q: %w", s.Name, err)
		} else if err != nil {
			return err
		}
	}
	shovels := slices.ContainsFunc(scenarios, func(s Scenario) bool { return s.Kind == shovelKind })
	for i := range brokers {
		b := &brokers[i]
		err := b.check(ctx, shovels)
		if err == nil {
			b.Name = cmp.Or(b.Name, b.address())
			if slices.ContainsFunc(brokers[:i], func(o Broker) bool { return o.Name == b.Name }) {
				err = fmt.Errorf("the name %q is taken", b.Name)
			}
		}
		if err != nil && len(brokers) > 1 {
			return fmt.Errorf("broker %d: %w", i+1, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// cooldown is the pause between two runs. Without it, the disk's writeback from
// one would be measured in the next.
type cooldown time.Duration

func (c *cooldown) before(ctx context.Context, run func()) {
	select {
	case <-time.After(time.Duration(*c)):
	case <-ctx.Done():
	}
	began := time.Now()
	run()
	*c = cooldown(min(time.Since(began)/5, time.Second))
}

// runRounds runs the warm-up as round 0, and then the repeats, each of which
// starts with the next broker.
func (s Scenario) runRounds(ctx context.Context, perBroker []*brokerRuns, pause *cooldown) {
	repeats := max(s.Repeats, 1)
	for round := range repeats + 1 {
		trial := s
		label := fmt.Sprintf("run %d of %d", round, repeats)
		if round == 0 {
			// A warm-up must not eat a backlog, or add to one that is kept.
			if s.Warmup == 0 || s.Config.Producers == 0 || s.Config.Keep {
				continue
			}
			trial.Config.Duration = s.Warmup
			label = "warm-up"
		}
		for i := range perBroker {
			runs := perBroker[(i+max(round-1, 0))%len(perBroker)]
			if runs.err == nil {
				pause.before(ctx, func() { runs.run(ctx, trial, label, round > 0) })
			}
		}
	}
}

// brokerRuns is one broker's part in a scenario.
type brokerRuns struct {
	broker  Broker
	out     printer
	verbose bool // print each second of a run, and not one line for it
	phases  []*Measurement
	err     error
}

func newBrokerRuns(s Scenario, b Broker, out io.Writer, verbose bool) *brokerRuns {
	runs := &brokerRuns{broker: b, out: printer{out: out}, verbose: verbose}
	metric := rateMetric
	if s.Config.Rate > 0 && s.Config.Producers > 0 && s.Config.ConfirmWindow > 0 && s.Kind != backlogKind {
		metric = latencyMetric
	}
	for _, suffix := range s.phases() {
		runs.phases = append(runs.phases, &Measurement{
			Scenario: s.Name + suffix, Workload: s.String(), Broker: b.Name, Metric: metric,
			Driver: cmp.Or(s.Config.Driver, codecDriver), Durability: unknownDurability,
			Repeats: []Repeat{}, latencies: [2]*hdr.Histogram{newHistogram(), newHistogram()},
		})
	}
	return runs
}

func (runs *brokerRuns) run(ctx context.Context, s Scenario, label string, measured bool) {
	detail := io.Discard
	if runs.verbose && measured {
		detail = runs.out.out
	}
	b := runs.broker
	if !measured || b.BeforeDrain == nil {
		b.BeforeDrain = func() error { return nil }
	}
	results, err := s.trial(ctx, b, detail)
	if !measured && errors.Is(err, errRateNotKept) {
		err = nil // a cold broker may be slow
	}
	runs.err = err
	for i, m := range runs.phases {
		// The error belongs to the last phase that ran, and to those that could not.
		if err != nil && i >= len(results)-1 {
			m.Error = err.Error()
		}
		if i >= len(results) {
			continue
		}
		r := results[i]
		if r.durability != "" {
			m.Product = r.product
			m.Durability = r.durability
		}
		if r.durability != "" && (measured || m.Error != "") {
			m.add(r)
		}
		if runs.verbose && s.Repeats <= 1 && measured {
			continue
		}
		outcome := fmt.Sprintf("%.0f messages/s, confirm p99 %s", r.Rate, percentile(r.ConfirmLatency, 99))
		if s.isOperations() {
			outcome = fmt.Sprintf("%.0f operations/s, p99 %s", r.Rate, percentile(r.ConfirmLatency, 99))
		}
		if m.Error != "" {
			outcome = "failed: " + m.Error
		}
		runs.out.printf("%s\n", printable.Text(fmt.Sprintf("%s on %s (%s, %s), %s: %s", m.Scenario, m.Broker, m.Driver, m.Durability, label, outcome)))
	}
	if err != nil && len(runs.phases[0].Repeats) < max(s.Repeats, 1) {
		runs.phases[0].Error = err.Error()
	}
}
