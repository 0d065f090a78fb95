package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/loss"
	"github.com/siltmq/siltmq/replication/multiraft"
)

// A forced recovery makes a cluster of the members that still answer. The node
// that was given the command leads the others through three steps:
//
//  1. Each survivor durably raises a fence against the lost members. From then
//     on none of those can make a majority with it, even if nothing else happens.
//  2. The most advanced replica of the definitions is reseated: its group starts
//     again with that replica as the only voter, and with a roster of the
//     survivors. The others follow by snapshot.
//  3. Each quorum queue without a majority is reseated in the same way.
//
// No step remembers the one before: each goes by a fresh census. So after an
// interruption the same command, on any survivor, finds what is left to do.
//
// For example, of members 1 to 5 only 1 and 2 answer, with the definitions at
// indexes 40 and 42. Both raise a fence that keeps 1 and 2. Node 2 is reseated
// and sends node 1 a snapshot. A queue that was on 1, 2 and 3 has its majority,
// one on 1, 3 and 4 goes on from node 1, and one on 3, 4 and 5 starts empty.

// idGap is how many ids a recovery skips, since the lost majority may have given some out unseen.
const idGap = 1000

var errNoDefinitions = refuse("no survivor has its log of the definitions open")

// Recover makes a working cluster of the members that answer, when a majority is
// lost for good, and reports what may be missing. While a majority is up it only
// revives the quorum queues that have lost theirs. Without confirm it changes nothing.
func (c *Cluster) Recover(ctx context.Context, confirm bool) (*loss.Report, error) {
	var s *census
	c.repeatWhileConnected(ctx, func() bool {
		s = c.findSurvivors(ctx)
		return s.seesSilent()
	})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if running := s.explain(func(why noAnswer) bool { return why.running }); running != "" {
		return nil, refuse("%s", running)
	}
	if s.answers[c.Self()] == nil {
		return nil, refuse("another survivor has dropped this node")
	}
	survivors := s.ofSurvivors()
	majorityAnswered := len(s.answers) > len(s.roster.Members)/2
	if majorityAnswered && survivors.hasMajority(definitionsGroup) {
		return c.recoverQueues(ctx, s.roster, confirm)
	}

	var dropped []loss.Node
	f := &fence{cutoff: survivors.roster.cutoff(), Lost: map[string]string{}}
	for _, m := range s.roster.Members {
		why, lost := s.silent[m.ID]
		if !lost {
			continue
		}
		if witness := s.seenBy(m.ID); witness != "" {
			return nil, refuse("node '%s' does not answer this one, but is running, as '%s' sees", m.Name, witness)
		}
		dropped = append(dropped, loss.Node{Name: m.Name, Reason: why.reason})
		f.Lost[m.Name] = c.addressOf(m)
	}
	if len(survivors.replicas(definitionsGroup)) == 0 {
		return nil, errNoDefinitions
	}
	report := c.describeLosses(survivors, dropped, survivors.stranded(c.queuesOfType(broker.QuorumType)))
	report.DefinitionsFrom = s.roster.byID(survivors.replicas(definitionsGroup)[0].node).Name
	if !confirm {
		return report, nil
	}
	if err := c.forceRecovery(survivors.roster, f, report); err != nil {
		return nil, fmt.Errorf("the recovery is not finished, so run it again: %w", err)
	}
	c.logLosses(report)
	return report, nil
}

// findSurvivors takes a census of the latest roster that any member has, less those that any has dropped.
func (c *Cluster) findSurvivors(ctx context.Context) *census {
	s := c.takeCensus(ctx, c.roster.Load(), 0)
	latest := s.roster
	for _, answer := range s.answers {
		if answer.Roster.Version > latest.Version {
			latest = answer.Roster
		}
	}
	for _, answer := range s.answers {
		latest = latest.limitedTo(answer.Roster.cutoff())
	}
	if !slices.Equal(latest.cutoff().Kept, s.roster.cutoff().Kept) {
		return c.takeCensus(ctx, latest, 0)
	}
	s.roster = latest
	return s
}

// ofSurvivors returns the census as it is once the silent members have been dropped.
func (s *census) ofSurvivors() *census {
	return &census{roster: s.roster.limitedTo(cutoff{LastID: s.roster.LastID + idGap, Kept: s.answered()}), answers: s.answers}
}

// recoverQueues is Recover in a cluster that has its majority.
func (c *Cluster) recoverQueues(ctx context.Context, r *roster, confirm bool) (*loss.Report, error) {
	s, stranded := c.findStranded(ctx, r)
	if err := s.incomplete(); err != nil {
		return nil, refuse("a majority of the cluster is up, so use forget_cluster_node for members that are lost: %v", err)
	}
	if len(stranded) == 0 {
		return nil, refuse("a majority of the cluster is up, and every quorum queue has one; there is nothing to recover")
	}
	report := c.describeLosses(s, nil, stranded)
	if !confirm {
		return report, nil
	}
	revived, err := c.reviveQueues()
	if err != nil {
		return nil, fmt.Errorf("the recovery is not finished, so run it again: %w", err)
	}
	report.QuorumQueues = revived
	report.Done = true
	c.logLosses(report)
	return report, nil
}

// forceRecovery takes the three steps, and brings the report up to date. It goes on even if its caller has left.
func (c *Cluster) forceRecovery(survivors *roster, f *fence, report *loss.Report) error {
	for _, m := range survivors.Members {
		if _, err := c.requestRecovery(c.life, m, recoveryRequest{Fence: f}); err != nil {
			return fmt.Errorf("node '%s' did not drop the lost members: %w", m.Name, err)
		}
	}
	if err := c.recoverDefinitions(survivors, report); err != nil {
		return err
	}
	revived, err := c.reviveQueues()
	if err != nil {
		return err
	}
	// A lone survivor may have started a queue empty by itself, and another command may have been quicker.
	for _, planned := range report.QuorumQueues {
		if !slices.ContainsFunc(revived, func(q loss.QuorumQueue) bool { return q.Queue == planned.Queue }) {
			revived = append(revived, planned)
		}
	}
	report.Done = true
	report.QuorumQueues = revived
	return nil
}

// recoverDefinitions gives the definitions a majority among the survivors, and a roster of them.
func (c *Cluster) recoverDefinitions(survivors *roster, report *loss.Report) error {
	s := c.takeCensus(c.life, survivors, 0)
	if err := s.incomplete(); err != nil {
		return err
	}
	if s.hasMajority(definitionsGroup) { // another command was quicker, or the lost members had no vote yet
		return c.changeRoster(func(r *roster) (*roster, error) { return r.limitedTo(survivors.cutoff()), nil })
	}
	replicas := s.replicas(definitionsGroup)
	if len(replicas) == 0 {
		return errNoDefinitions
	}
	// A snapshot replaces the whole of the definitions, so every survivor can follow.
	order := &reseatOrder{Seam: seamAt(replicas[0], replicas), Roster: survivors}
	seat := survivors.byID(replicas[0].node)
	order.Learners = survivors.without(seat.Name).cutoff().Kept
	if _, err := c.requestRecovery(c.life, seat, recoveryRequest{Reseat: order}); err != nil {
		return fmt.Errorf("node '%s' did not take over the definitions: %w", seat.Name, err)
	}
	report.DefinitionsFrom = seat.Name
	if _, err := c.awaitApplied(c.life, order.Index()); err != nil {
		return fmt.Errorf("node '%s': %w", c.config.Name, err)
	}
	return nil
}

// seamAt describes where a group's old history ends and its new one begins: after
// seat's last entry, and beyond every index and term that any replica has seen.
func seamAt(seat replica, replicas []replica) multiraft.Seam {
	seam := multiraft.Seam{Last: seat.Last, LastTerm: seat.LastTerm}
	for _, r := range replicas {
		seam.HighestIndex = max(seam.HighestIndex, r.reach)
		seam.HighestTerm = max(seam.HighestTerm, r.Term)
	}
	return seam
}

// describeLosses reports what goes with the dropped nodes, given a census of the members that stay.
func (c *Cluster) describeLosses(s *census, dropped []loss.Node, stranded []strandedQueue) *loss.Report {
	report := &loss.Report{
		Survivors: s.names(), Dropped: append([]loss.Node{}, dropped...),
		QuorumQueues: []loss.QuorumQueue{}, ClassicQueues: []loss.ClassicQueue{},
	}
	for _, q := range stranded {
		report.QuorumQueues = append(report.QuorumQueues, q.QuorumQueue)
	}
	for _, def := range c.queuesOfType(broker.ClassicType) {
		if home := c.homeOf(&def); s.roster.byName(home).ID == 0 {
			report.ClassicQueues = append(report.ClassicQueues, loss.ClassicQueue{Queue: loss.Queue{VHost: def.VHost, Name: def.Name}, Node: home})
		}
	}
	return report
}

func (c *Cluster) logLosses(report *loss.Report) {
	for _, q := range report.ClassicQueues {
		c.log.Warn("a classic queue goes with its node", "vhost", q.VHost, "queue", q.Name, "node", q.Node)
	}
	if report.DefinitionsFrom != "" {
		c.log.Warn("recovered the cluster by force", "survivors", report.Survivors, "definitions_from", report.DefinitionsFrom)
	}
}
