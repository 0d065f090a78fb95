package quorum

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/core/queue"
)

func (l *leader) Placement() queue.Placement {
	t := l.owner.typ
	status := l.group.Status()
	placement := queue.Placement{Term: status.Term, Commit: status.Applied}
	for _, n := range t.config.Nodes() {
		if voter := slices.Contains(status.Voters, n.ID); voter || slices.Contains(status.Learners, n.ID) {
			placement.Replicas = append(placement.Replicas, queue.Replica{Node: n.Name, Voter: voter, Online: t.config.Engine.Live(n.ID), Stored: status.Stored[n.ID]})
		}
	}
	return placement
}

func (l *leader) Rearrange(change queue.Rearrangement, cancel <-chan struct{}) error {
	t := l.owner.typ
	g := l.group
	name := change.Add + change.Remove + change.Lead
	n, found := t.node(func(n Node) bool { return n.Name == name })
	if !found {
		return fmt.Errorf("the cluster has no node '%s'", name)
	}
	for deadline := time.After(rearrangeTimeout); ; {
		status := g.Status()
		voter := slices.Contains(status.Voters, n.ID)
		member := voter || slices.Contains(status.Learners, n.ID)
		switch {
		case change.Add != "" && member, change.Remove != "" && !member, change.Lead != "" && n.ID == t.config.Self:
			return nil
		case change.Remove == "" && !t.config.Engine.Live(n.ID):
			return fmt.Errorf("node '%s' is down", name)
		case change.Add != "":
			g.Add(n.ID)
		case change.Lead != "" && !voter:
			return fmt.Errorf("node '%s' has no replica that votes", name)
		case change.Lead != "":
			g.Transfer(n.ID, nil)
		case voter && len(status.Voters) == 1:
			return errors.New("the last replica cannot be removed")
		case n.ID == t.config.Self:
			g.Transfer(0, nil) // the next leader is asked again
		default:
			g.Remove(n.ID)
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-l.resigned:
			return errResigned
		case <-cancel:
			return queue.ErrUnavailable
		case <-deadline:
			return fmt.Errorf("the change was not committed within %v", rearrangeTimeout)
		}
	}
}
