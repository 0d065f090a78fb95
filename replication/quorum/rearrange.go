package quorum

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/replication/internal/remote"
)

// Placement implements remote.Backend.
func (l *leader) Placement() queue.Placement {
	t := l.owner.typ
	status := l.group.Status()
	placement := queue.Placement{Term: status.Term, Commit: status.Applied}
	for _, n := range t.config.Nodes() {
		voter := slices.Contains(status.Voters, n.ID)
		if !voter && !slices.Contains(status.Learners, n.ID) {
			continue
		}
		replica := queue.Replica{Node: n.Name, Voter: voter, Online: t.config.Engine.Live(n.ID), Stored: status.Stored[n.ID]}
		placement.Replicas = append(placement.Replicas, replica)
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
			return remote.ErrResigned
		case <-cancel:
			return queue.ErrUnavailable
		case <-deadline:
			return fmt.Errorf("the change was not committed within %v", rearrangeTimeout)
		}
	}
}

func (t *Type) node(matches func(Node) bool) (Node, bool) {
	nodes := t.config.Nodes()
	if i := slices.IndexFunc(nodes, matches); i >= 0 {
		return nodes[i], true
	}
	return Node{}, false
}

// HandOver asks this node's leaders to pass the lead on, and returns how many
// of them have a fit node to pass it to.
func (t *Type) HandOver() (leading int) {
	fit := map[uint64]bool{}
	for _, n := range t.config.Nodes() {
		fit[n.ID] = t.fit(n) && n.ID != t.config.Self
	}
	isFit := func(id uint64) bool { return fit[id] }
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.queues {
		g := r.currentGroup()
		if g == nil {
			continue
		}
		if status := g.Status(); status.Leader == t.config.Self && slices.ContainsFunc(status.Voters, isFit) {
			g.Transfer(0, isFit)
			leading++
		}
	}
	return leading
}
