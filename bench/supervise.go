package bench

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

// pollInterval is how often the tally is sampled for stalls and for the end of
// the run. A notification would cost the load a wake-up for each batch. Results
// do not depend on it: they are timed by the last batch.
const pollInterval = 20 * time.Millisecond

// progress notices a count that stands still while more is owed.
type progress struct {
	count int64
	since time.Duration
}

func (p *progress) stalledFor(count, owed int64, now time.Duration) time.Duration {
	if count != p.count || owed <= 0 {
		p.count = count
		p.since = now
	}
	return now - p.since
}

// supervise prints a line a second until the run is complete, fails or stalls.
func (r *run) supervise() error {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	settling := progress{since: r.now()}
	delivering := progress{since: r.now()}
	nextLine := time.Second
	for {
		select {
		case <-ticker.C:
		case <-r.ctx.Done():
			return context.Cause(r.ctx)
		}
		finished := r.publishing.Load() == 0 // read first, so that the counts are final
		c := r.tally.snapshot()
		now := r.now()
		if elapsed := now - r.began; elapsed >= nextLine {
			_, blocked := r.blocked()
			if second := r.cut(elapsed, blocked); r.operations != nil {
				r.report.operationsLine(second)
			} else {
				r.report.line(second)
			}
			nextLine = elapsed.Truncate(time.Second) + time.Second
		}
		unsettled := c.published - c.settled
		undelivered := r.undelivered(c)
		switch {
		case finished && unsettled == 0 && undelivered <= 0:
			return cmp.Or(r.audit(c), r.shortfall())
		case r.cfg.Producers == 0 && now >= r.deadline:
			return nil
		case r.operations != nil && settling.stalledFor(c.settled, unsettled, now) > r.cfg.Timeout:
			return r.stalled(fmt.Errorf("no operation was completed for %v", r.cfg.Timeout))
		case settling.stalledFor(c.settled, unsettled, now) > r.cfg.Timeout:
			return r.stalled(fmt.Errorf("the broker took or confirmed nothing for %v, with %d messages waiting", r.cfg.Timeout, unsettled))
		case delivering.stalledFor(c.delivered, undelivered, now) > r.cfg.Timeout:
			return r.stalled(fmt.Errorf("%w: %d still due after %v without a delivery", errLost, undelivered, r.cfg.Timeout))
		}
	}
}

// undelivered counts the deliveries that the broker owes.
func (r *run) undelivered(c counts) int64 {
	switch {
	case r.cfg.Consumers == 0:
		return 0
	case r.cfg.Producers == 0:
		return r.target - c.delivered
	}
	return c.settled*r.cfg.copies() - c.arrived
}

// audit looks for gaps that no single consumer could see. Consumers that leave
// part of a backlog behind stop at different places, so their gaps prove nothing.
func (r *run) audit(c counts) error {
	if n := r.tally.missing(); n > 0 && c.delivered >= r.backlog {
		return fmt.Errorf("%w: %d never came, though earlier and later ones did", errLost, n)
	}
	return nil
}

// shortfall fails a run whose latencies leave out its most delayed messages.
func (r *run) shortfall() error {
	if n := r.unsent.Load(); n > 0 {
		return fmt.Errorf("%w: %d messages due at %d a second were still unsent %v after the end", errRateNotKept, n, r.cfg.Rate, r.cfg.overtime())
	}
	return nil
}

// stalled names the broker's block on publishers as the cause, if there is one, and otherwise the symptom.
func (r *run) stalled(symptom error) error {
	if reason, blocked := r.blocked(); blocked {
		return fmt.Errorf("the broker has blocked publishing (%q) and made no progress for %v", reason, r.cfg.Timeout)
	}
	return symptom
}

func (r *run) blocked() (reason string, blocked bool) {
	for _, conn := range r.conns {
		if reason, blocked := conn.Blocked(); blocked {
			return reason, true
		}
	}
	return "", false
}
