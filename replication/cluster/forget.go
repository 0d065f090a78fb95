package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/loss"
)

func refuse(format string, args ...any) error {
	return &broker.Error{Kind: broker.Invalid, Text: fmt.Sprintf(format, args...)}
}

// Forget implements broker.Cluster.
func (c *Cluster) Forget(name string) error {
	_, err := c.ForgetNode(c.life, name, false)
	return err
}

// ForgetNode drops a stopped member, and reports what goes with it. It refuses
// to leave a quorum queue without a majority. If forced to, it has each such
// queue go on from its most advanced replica.
//
// The definitions keep their majority in any case: the change needs one, and
// the stopped member is no part of it.
func (c *Cluster) ForgetNode(ctx context.Context, name string, force bool) (*loss.Report, error) {
	var report *loss.Report
	// The queues are judged within the change, so that no other member is dropped meanwhile.
	err := c.changeMember(name, func(r *roster, m member) (_ *roster, err error) {
		report, err = c.checkForget(ctx, r, m, force)
		return r.without(name), err
	})
	if errors.Is(err, errNoMajority) {
		return nil, fmt.Errorf("%w; if they are lost for good, see recover_cluster", err)
	}
	if err != nil {
		return nil, err
	}
	report.Done = true
	if len(report.QuorumQueues) > 0 {
		report.QuorumQueues, err = c.reviveQueues()
	}
	if err != nil {
		return nil, fmt.Errorf("node '%s' is forgotten, but %w; finish with recover_cluster", name, err)
	}
	c.logLosses(report)
	return report, nil
}

// checkForget returns what forgetting m would cost, or why that is refused.
func (c *Cluster) checkForget(ctx context.Context, r *roster, m member, force bool) (*loss.Report, error) {
	if c.isRunning(ctx, m) {
		return nil, refuse("node '%s' is running; stop it first", m.Name)
	}
	var s *census
	var stranded []strandedQueue
	c.repeatWhileConnected(ctx, func() bool {
		s, stranded = c.findStranded(ctx, r.without(m.Name))
		return s.seenBy(m.ID) != ""
	})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if witness := s.seenBy(m.ID); witness != "" {
		return nil, refuse("node '%s' is running, as '%s' sees; stop it first", m.Name, witness)
	}
	report := c.describeLosses(s, []loss.Node{{Name: m.Name}}, stranded)
	if len(stranded) == 0 {
		return report, nil
	}
	if old := s.explain(func(why noAnswer) bool { return why.old }); old != "" {
		return nil, refuse("%s, and that cannot be forced: %s", describeRisk(m.Name, s, report), old)
	}
	if !force {
		return nil, refuse("%s. Bring it back, or use --force (?force=true): they then go on from what survives, and may lack confirmed messages", describeRisk(m.Name, s, report))
	}
	return report, nil
}

// isRunning reports whether a member is this node, or is connected and still answers.
func (c *Cluster) isRunning(ctx context.Context, m member) bool {
	if m.ID == c.Self() {
		return true
	}
	if !c.engine.Live(m.ID) {
		return false
	}
	_, err := c.greet(ctx, m)
	return err == nil
}

// describeRisk names the queues that forgetting a node would harm.
func describeRisk(name string, s *census, report *loss.Report) string {
	var quorum, classic []string
	for _, q := range report.QuorumQueues {
		if q.Outcome == loss.Empty {
			quorum = append(quorum, q.String()+" (no other replica)")
		} else {
			quorum = append(quorum, q.String())
		}
	}
	for _, q := range report.ClassicQueues {
		classic = append(classic, q.String())
	}
	verb := "would"
	if len(s.silent) > 0 {
		verb = "may" // a member that cannot be asked may know of other voters
	}
	risk := fmt.Sprintf("without node '%s', these quorum queues %s never have a majority again: %s", name, verb, strings.Join(quorum, ", "))
	if len(classic) > 0 {
		risk += "; and these classic queues would be deleted with their messages: " + strings.Join(classic, ", ")
	}
	return risk
}
